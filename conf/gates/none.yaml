require: [] # such as ["ndcg@10>=0.5"]
baseline: null # a job folder or a run file
max_drop: null # how far the primary measure may fall below the baseline's
