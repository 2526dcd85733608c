measures:
  [ndcg@10, precision@10, recall@100, mrr@10, map, cg@10, fpr@10, bpref, judged@10,
   dcg@10, success@10, rprec, f1@10, err@10, rbp]
