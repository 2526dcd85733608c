function: null
