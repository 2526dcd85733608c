# @package _global_
# Anserini's multifield BM25 for BEIR: the title's score plus the text's. Its figures are in docs/published.md.
defaults:
  - override /index: english
  - override /search: bm25

index:
  params: { k1: 0.9, b: 0.4 }
search:
  params: { tie_breaker: 1 }
metrics:
  measures: [ndcg@10, recall@100, recall@1000]
