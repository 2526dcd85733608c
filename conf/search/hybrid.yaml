defaults:
  - bm25@searches.bm25
  - dense@searches.dense
  - _self_

fusion:
  method: rrf # or minmax, zscore
  k: 60
  weights: {} # by the search's name; 1 unless given
