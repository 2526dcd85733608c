cluster:
  url: []
  cloud_id: null
  username: null
  password_env: null
  api_key_env: null
  ca_certs: null
  verify_certs: true
  timeout: 120.0
  retry_seconds: 90
  concurrency: null
dataset:
  kind: spans
  id: null
  path: null
  split: test
  corpus: null
  queries: null
  qrels: []
  root: /project/files
  questions: /project/questions.json
  include:
  - '*'
  exclude:
  - .git
  - .hg
  - .svn
  - .venv
  - node_modules
  - __pycache__
  - .env*
  - '*.pem'
  - '*.key'
  id_field: null
  fields: {}
  query_field: null
  query_param: null
  repeated_ids: error
  max_queries: null
  exclude_self: false
  segment_by: []
  weight_field: null
index:
  existing: false
  name: null
  id_field: _id
  vector_field: vector
  params:
    k1: 1.2
    b: 0.75
    analyzer: english
  resolved_params:
    k1: 1.2
    b: 0.75
    analyzer: english
  settings:
    number_of_shards: 1
    number_of_replicas: 0
    similarity:
      default:
        type: BM25
        k1: 1.2
        b: 0.75
  mappings:
    date_detection: false
    dynamic_templates:
    - strings:
        match_mapping_type: string
        mapping:
          type: text
          analyzer: english
          fields:
            keyword:
              type: keyword
              ignore_above: 256
    - whole_numbers:
        match_mapping_type: long
        mapping:
          type: double
    - fractions:
        match_mapping_type: double
        mapping:
          type: double
    properties:
      title:
        type: text
        analyzer: english
      text:
        type: text
        analyzer: english
  pipeline: null
  max_rejected: 0
search:
  template:
    query:
      bool:
        should:
        - match:
            text:
              query: '{{ question }}'
              auto_generate_synonyms_phrase_query: false
        - match:
            path:
              query: '{{ question }}'
              boost: '{{ params.path_boost }}'
              auto_generate_synonyms_phrase_query: false
  params:
    path_boost: 1
  depth: null
  searches: {}
  fusion:
    method: rrf
    k: 60
    weights: {}
embedding:
  model: null
  revision: null
  device: null
  max_length: null
  batch_size: 16
  fields:
  - title
  - text
  url: null
  api_key_env: null
  query_prefix: ''
  document_prefix: ''
  dimensions: null
  similarity: cosine
rerank:
  model: null
  revision: null
  device: null
  max_length: null
  batch_size: 16
  fields:
  - title
  - text
  top_n: 20
chunking:
  method: fixed
  size: 40
  overlap: 0.1
metrics:
  measures:
  - recall@5
  - recall@1
  - recall@3
  - recall@10
  - mrr@10
  - char_precision@5
  - char_recall@5
  min_relevance: null
  gain: linear
  min_overlap: 0.05
  test: t
gates:
  require: []
  baseline: null
  max_drop: null
name: null
output_dir: null
baseline: null
holdout: 0.3
cache: true
