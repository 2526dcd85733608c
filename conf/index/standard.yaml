# Lower-cased words, with no stemming and no stop words.
params:
  k1: 1.2
  b: 0.75
  analyzer: standard

settings:
  number_of_shards: 1
  number_of_replicas: 0
  similarity:
    default:
      type: BM25
      k1: ${index.params.k1}
      b: ${index.params.b}

mappings:
  # Left to guess, the engine types a field by whichever document arrives first.
  date_detection: false
  dynamic_templates:
    - strings:
        match_mapping_type: string
        mapping:
          type: text
          analyzer: ${index.params.analyzer}
          fields: { keyword: { type: keyword, ignore_above: 256 } }
    - whole_numbers: { match_mapping_type: long, mapping: { type: double } }
    - fractions: { match_mapping_type: double, mapping: { type: double } }
  properties:
    title: { type: text, analyzer: "${index.params.analyzer}" }
    text: { type: text, analyzer: "${index.params.analyzer}" }

pipeline: null # an ingest pipeline's name, or its definition
