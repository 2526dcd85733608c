kind: beir
path: ??? # the folder that holds corpus.jsonl, queries.jsonl and qrels/
split: test
