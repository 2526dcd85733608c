# By each file's extension: Markdown at its headings, code at its definitions, other text at paragraphs.
method: structure
size: 1000 # at most
overlap: 0
unit: characters # or tokens
