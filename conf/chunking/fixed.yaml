method: fixed
size: 1000 # characters
overlap: 0.1 # characters, or a share of the size if below 1
