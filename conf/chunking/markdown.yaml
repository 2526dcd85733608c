# Reads every text as Markdown, whatever its name.
method: markdown
size: null # at most; by default 1000, or less if the embedding model reads less
overlap: 0
unit: characters # or tokens
