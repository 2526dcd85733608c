"""The sweep that a user would write: BEIR's calls and pytrec_eval, with no file written. Prints each nDCG@10."""

import itertools
import json
import sys
from pathlib import Path

import pytrec_eval
from elasticsearch import Elasticsearch
from elasticsearch.helpers import streaming_bulk

INDEX = "benchmark-loop"
url, folder, grid = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3])
client = Elasticsearch([url], timeout=100)


def rows(name):
    with (folder / name).open() as file:
        return {row["_id"]: row for row in map(json.loads, file)}


def build(k1, b):
    client.indices.delete(index=INDEX, ignore=[404])
    settings = {"number_of_shards": 1, "similarity": {"default": {"type": "BM25", "k1": k1, "b": b}}}
    fields = {name: {"type": "text", "analyzer": "english"} for name in ("title", "text")}
    client.indices.create(index=INDEX, body={"settings": settings, "mappings": {"properties": fields}})
    actions = ({"_id": doc, "title": row["title"], "text": row["text"]} for doc, row in corpus.items())
    for _ in streaming_bulk(client, actions, index=INDEX):
        pass
    client.indices.refresh(index=INDEX)


def search(title_boost, tie_breaker):
    run, qids = {}, list(qrels)
    for first in range(0, len(qids), 128):
        batch, lines = qids[first : first + 128], []
        for qid in batch:
            match = {"query": queries[qid]["text"], "type": "best_fields", "fields": [f"title^{title_boost}", "text"]}
            body = {"_source": False, "query": {"multi_match": match | {"tie_breaker": tie_breaker}}, "size": 101}
            lines += [{"index": INDEX, "search_type": "dfs_query_then_fetch"}, body]
        for qid, reply in zip(batch, client.msearch(body=lines)["responses"], strict=True):
            run[qid] = {hit["_id"]: hit["_score"] for hit in reply["hits"]["hits"]}
    return run


corpus, queries, qrels = rows("corpus.jsonl"), rows("queries.jsonl"), {}
for line in (folder / "qrels/test.tsv").read_text().splitlines()[1:]:
    qid, doc, label = line.split("\t")
    qrels.setdefault(qid, {})[doc] = int(label)
evaluator = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut.10", "recip_rank", "recall.100"})
means, built = [], None
for values in itertools.product(*grid.values()):
    params = {"k1": 1.2, "b": 0.75, "title_boost": 1, "tie_breaker": 0.5} | dict(zip(grid, values, strict=True))
    if built != (built := (params["k1"], params["b"])):
        build(*built)
    per_query = evaluator.evaluate(search(params["title_boost"], params["tie_breaker"]))
    means.append(sum(one["ndcg_cut_10"] for one in per_query.values()) / len(per_query))
client.indices.delete(index=INDEX)
print(json.dumps(means))
