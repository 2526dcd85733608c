require: [] # such as ["ndcg@10>=0.5"]
baseline: null # a job folder or a run file
max_drop: null # how far the primary measure may fall below the baseline's
max_query_drop: null # how far it may fall on any one query
accept: [] # queries whose loss is accepted: ids, texts, or a file that lists them
weighted: false # true weighs queries by their traffic
