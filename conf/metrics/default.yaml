measures: [ndcg@10, mrr@10, map, precision@10, recall@100, judged@10] # the first is the primary one
min_relevance: null # by default, any label above 0 is relevant
gain: linear
