measures: [recall@5, recall@1, recall@3, recall@10, mrr@10, char_precision@5, char_recall@5]
min_overlap: 0.05 # with iou, spans match above this intersection over union
match: null # iou or contains; by default contains for quotes, and iou for offsets
