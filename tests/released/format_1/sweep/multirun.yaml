hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}
  sweep:
    dir: /project/sweep
    subdir: ${hydra.job.num}
  launcher:
    _target_: hydra._internal.core_plugins.basic_launcher.BasicLauncher
  sweeper:
    _target_: hydra._internal.core_plugins.basic_sweeper.BasicSweeper
    max_batch_size: null
    params: null
  help:
    app_name: ${hydra.job.name}
    header: '${hydra.help.app_name} is powered by Hydra.

      '
    footer: 'Powered by Hydra (https://hydra.cc)

      Use --hydra-help to view Hydra specific help

      '
    template: '${hydra.help.header}

      == Configuration groups ==

      Compose your configuration from those groups (group=option)


      $APP_CONFIG_GROUPS


      == Config ==

      Override anything in the config (foo.bar=value)


      $CONFIG


      ${hydra.help.footer}

      '
  hydra_help:
    template: 'Hydra (${hydra.runtime.version})

      See https://hydra.cc for more info.


      == Flags ==

      $FLAGS_HELP


      == Configuration groups ==

      Compose your configuration from those groups (For example, append hydra/job_logging=disabled
      to command line)


      $HYDRA_CONFIG_GROUPS


      Use ''--cfg hydra'' to Show the Hydra config.

      '
    hydra_help: ???
  hydra_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  job_logging:
    version: 1
    root: null
    disable_existing_loggers: false
  env: {}
  mode: MULTIRUN
  searchpath: []
  callbacks: {}
  output_subdir: null
  overrides:
    hydra:
    - hydra.sweep.dir='/project/sweep'
    - hydra.sweep.subdir=${hydra.job.num}
    - hydra.output_subdir=null
    - hydra.job.chdir=false
    - hydra.mode=MULTIRUN
    - hydra/job_logging=none
    - hydra/hydra_logging=none
    task:
    - dataset=files
    - ++dataset.corpus=corpus.jsonl
    - ++dataset.queries=queries.jsonl
    - ++dataset.qrels=qrels.json
    - index=standard,english
    - ++index.params.b=0.3,7
    - ++metrics.test=randomisation
    - ++output_dir=sweep
  job:
    name: ranktrial
    chdir: false
    override_dirname: ++dataset.corpus=corpus.jsonl,++dataset.qrels=qrels.json,++dataset.queries=queries.jsonl,++index.params.b=0.3,7,++metrics.test=randomisation,++output_dir=sweep,dataset=files,index=standard,english
    id: ???
    num: ???
    config_name: ranktrial
    env_set: {}
    env_copy: []
    config:
      override_dirname:
        kv_sep: '='
        item_sep: ','
        exclude_keys: []
  runtime:
    version: 1.3.8
    version_base: '1.1'
    cwd: /project
    config_sources:
    - path: /ranktrial/conf
      schema: file
      provider: ranktrial:/ranktrial/conf
    - path: hydra.conf
      schema: pkg
      provider: hydra
    - path: ''
      schema: structured
      provider: schema
    output_dir: ???
    choices:
      experiment: null
      dataset: files
      gates: none
      metrics: default
      chunking: none
      rerank: none
      embedding: none
      search: bm25
      index: english
      cluster: local
      hydra/env: default
      hydra/callbacks: null
      hydra/job_logging: none
      hydra/hydra_logging: none
      hydra/hydra_help: default
      hydra/help: default
      hydra/sweeper: basic
      hydra/launcher: basic
      hydra/output: default
  verbose: false
cluster:
  timeout: 120
  concurrency: null
index:
  params:
    k1: 1.2
    b: 0.75
    analyzer: english
  settings:
    number_of_shards: 1
    number_of_replicas: 0
    similarity:
      default:
        type: BM25
        k1: ${index.params.k1}
        b: ${index.params.b}
  mappings:
    date_detection: false
    dynamic_templates:
    - strings:
        match_mapping_type: string
        mapping:
          type: text
          analyzer: ${index.params.analyzer}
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
        analyzer: ${index.params.analyzer}
      text:
        type: text
        analyzer: ${index.params.analyzer}
  pipeline: null
search:
  params:
    title_boost: 1
    tie_breaker: 0.5
  template:
    query:
      multi_match:
        query: '{{ question }}'
        type: best_fields
        fields:
        - title^{{ params.title_boost }}
        - text
        tie_breaker: '{{ params.tie_breaker }}'
  depth: null
embedding:
  model: null
  similarity: cosine
rerank:
  model: null
chunking:
  method: none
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
  test: randomisation
gates:
  require: []
  baseline: null
  max_drop: null
dataset:
  kind: files
  corpus: corpus.jsonl
  queries: queries.jsonl
  qrels: qrels.json
name: null
output_dir: sweep
baseline: null
holdout: 0.3
cache: true
