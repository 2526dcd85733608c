method: fixed
size: null # by default 1000, or less if the embedding model reads less
overlap: 0.1 # in units, or a share of the size if below 1
unit: characters # or tokens
