measures: [recall@5, recall@1, recall@3, recall@10, mrr@10, char_precision@5, char_recall@5]
min_overlap: 0.05 # spans match above this intersection over union
