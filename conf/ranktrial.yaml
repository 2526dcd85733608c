# The root config. Each line of `defaults` picks one file from the folder of that name.
defaults:
  - cluster: local
  - index: english
  - search: bm25
  - embedding: none
  - rewrite: none
  - rerank: none
  - judge: none
  - chunking: none
  - metrics: default
  - gates: none
  - dataset: sample # late, so that a dataset can choose its own chunking and metrics
  - _self_
  - experiment: null

name: null # the run's name in reports; by default, its overrides
output_dir: null # by default, outputs/<date>/<time>
baseline: null # of a sweep: a job's number or overrides; by default, the first job
holdout: null # the share of queries kept for a sweep's verdict; by default 0.3 with a tuner, and else none
cache: true # false searches again, to measure latency afresh
resume: false # true keeps what an unfinished job got from an API, a function or a live index
show_fields: [] # document fields that the report shows beside each hit, as in [brand,price]
