# An index or alias that somebody else owns. It is only read.
existing: true
name: ???
id_field: _id # the field that the judgments name
vector_field: vector # for search=dense
