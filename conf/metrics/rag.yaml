# The first measure gives each run the same amount of text. At a fixed k the largest chunks would win.
measures: [char_recall@4000chars, recall@5, recall@1, recall@3, recall@10, mrr@10, char_precision@5, char_recall@5]
min_overlap: 0.05 # with iou, spans match above this intersection over union
match: null # iou or contains; by default contains for quotes, and iou for offsets
