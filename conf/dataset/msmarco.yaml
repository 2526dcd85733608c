# 8.8 million passages, which ir_datasets downloads on first use.
defaults:
  - ir_datasets
  - _self_

id: msmarco-passage/dev/small
