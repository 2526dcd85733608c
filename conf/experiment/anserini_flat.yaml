# @package _global_
# Anserini's flat BM25 for BEIR: the title and the text as one field. Its figures are in docs/published.md.
defaults:
  - override /index: english
  - override /search: custom

index:
  params: { k1: 0.9, b: 0.4 }
  mappings:
    properties:
      title: { copy_to: title_and_text }
      text: { copy_to: title_and_text }
      title_and_text: { type: text, analyzer: "${index.params.analyzer}" }
search:
  template:
    query:
      match: { title_and_text: "{{ question }}" }
metrics:
  measures: [ndcg@10, recall@100, recall@1000]
