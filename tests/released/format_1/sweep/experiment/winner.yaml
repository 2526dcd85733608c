# @package _global_
defaults:
- override /cluster: local
- override /index: english
- override /search: bm25
- override /embedding: none
- override /rerank: none
- override /chunking: none
- override /metrics: default
- override /gates: none
- override /dataset: files
index:
  params:
    b: 0.3
metrics:
  test: randomisation
dataset:
  corpus: corpus.jsonl
  queries: queries.jsonl
  qrels: qrels.json
