# With the default index and search, nDCG@10 is 0.6906.
defaults:
  - ir_datasets
  - _self_

id: beir/scifact/test
