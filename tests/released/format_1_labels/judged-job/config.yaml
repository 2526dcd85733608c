cluster:
  url: []
  cloud_id: null
  username: null
  password_env: null
  api_key_env: null
  ca_certs: null
  verify_certs: true
  client_cert: null
  client_key: null
  aws_region: null
  aws_service: es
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
  qrels: []
  model_qrels: []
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
  encoding: null
  label_map: {}
  conflicts: error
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
  definition: null
  resolved_definition: null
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
  kind: engine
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
  cache: false
  syntax: jinja
  stored: null
  question_param: query
  verbatim: false
  function: null
  url: null
  method: GET
  hits: null
  id: null
  score: null
  fields: {}
  errors:
  - error
  - errors
  - success == `false`
  - ok == `false`
  - timed_out
  - _shards.failed
  - responseHeader.partialResults
  - status && contains(['error', 'ERROR', 'fail', 'failed', 'failure'], status)
  - code && to_number(code) >= `400` && to_number(code) < `600`
  headers: {}
  headers_env: {}
  query_env: {}
  concurrency: null
  rate: null
  page_size: null
  timeout: 60
  retry_seconds: 90
  ca_certs: null
  client_cert: null
  client_key: null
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
  trust_remote_code: false
  batch_size: 16
  fields:
  - title
  - text
  url: null
  api_key_env: null
  query_prefix: null
  document_prefix: null
  dimensions: null
  similarity: cosine
rewrite:
  function: null
  params: {}
  concurrency: 1
  cache: false
rerank:
  model: null
  revision: null
  device: null
  max_length: null
  trust_remote_code: false
  batch_size: 16
  fields:
  - title
  - text
  top_n: 20
  function: null
  params: {}
  url: null
  api: null
  api_key_env: null
  concurrency: null
  cache: false
judge:
  url: http://127.0.0.1:44661/v1
  model: m
  api_key_env: null
  prompt: null
  function: null
  params: {}
  thresholds: []
  revision: null
  device: null
  fields: []
  depth: 10
  max_pairs: null
  shared_pairs: 0
  concurrency: null
  cache: true
chunking:
  method: none
  size: null
  overlap: 0
  unit: characters
  tokenizer: null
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
  match: null
  tokenizer: null
  test: t
gates:
  require: []
  baseline: null
  max_drop: null
  max_query_drop: null
  weighted: false
name: null
output_dir: null
baseline: null
holdout: 0.3
cache: true
show_fields: []
