# @package _global_
# One row of: -m embedding=minilm experiment=bm25,dense,hybrid,reranked
defaults:
  - override /search: hybrid
  - override /rerank: minilm
