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
  kind: files
  id: null
  path: null
  split: test
  corpus: /project/corpus.jsonl
  queries: /project/queries.jsonl
  qrels:
  - /project/qrels.json
  root: null
  questions: null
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
      multi_match:
        query: '{{ question }}'
        type: best_fields
        fields:
        - title^{{ params.title_boost }}
        - text
        tie_breaker: '{{ params.tie_breaker }}'
  params:
    title_boost: 1
    tie_breaker: 0.5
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
  method: none
  size: null
  overlap: 0
metrics:
  measures:
  - ndcg@10
  - mrr@10
  - map
  - precision@10
  - recall@100
  - judged@10
  min_relevance: null
  gain: linear
  min_overlap: 0.05
  test: t
gates:
  require:
  - mrr@10>=0.5
  baseline: /project/sweep/0
  max_drop: null
name: null
output_dir: null
baseline: null
holdout: 0.3
cache: true
