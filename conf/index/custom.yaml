# Nothing but your own: index.definition, index.settings and index.mappings.
definition: null
settings: {}
mappings: {}
