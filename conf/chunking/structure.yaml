# By each file's extension: Markdown at its headings, code at its definitions, other text at paragraphs.
method: structure
size: null # at most; by default 1000, or less if the embedding model reads less
overlap: 0
unit: characters # or tokens
