# The same verdict as rag, beside a smaller and a larger budget.
measures: [char_recall@4000chars, char_recall@2000chars, char_recall@8000chars, recall@4000chars, recall@2000chars, recall@8000chars, recall@5, mrr@10, char_precision@5]
