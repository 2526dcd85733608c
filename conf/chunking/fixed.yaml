method: fixed
size: 1000
overlap: 0.1 # in units, or a share of the size if below 1
unit: characters # or tokens
