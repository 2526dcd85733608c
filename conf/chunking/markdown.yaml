# Reads every text as Markdown, whatever its name.
method: markdown
size: 1000 # characters, at most
overlap: 0
