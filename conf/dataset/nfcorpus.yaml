# Medical questions, in BEIR's edition.
defaults:
  - ir_datasets
  - _self_

id: beir/nfcorpus/test
