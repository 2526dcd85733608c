# Nothing but your own template: a .json, .j2 or .mustache file, a body given in an experiment, or a stored one.
params: {}
template: null
