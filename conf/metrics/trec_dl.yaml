# TREC Deep Learning counts a passage as relevant from label 2.
measures: [ndcg@10, map, mrr@10, recall@1000, judged@10]
min_relevance: 2
