# With the default index and search, nDCG@10 is 0.3466.
defaults:
  - ir_datasets
  - _self_

id: cranfield
