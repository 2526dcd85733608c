# Reads every text as Markdown, whatever its name.
method: markdown
size: 1000 # at most
overlap: 0
unit: characters # or tokens
