# Nothing but your own template: a .json or .j2 file, or a body given in an experiment.
params: {}
template: ???
