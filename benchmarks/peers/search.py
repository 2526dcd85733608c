"""Index and search with a peer's own code. Prints the seconds that each step took, as JSON."""

import json
import logging
import sys
import time
from pathlib import Path

tool, url, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
asked = {int(depth): int(count) for depth, count in (word.split(":") for word in sys.argv[4:])}
seconds = {}


def rows(name):
    with (folder / name).open() as file:
        return [json.loads(line) for line in file]


def timed(step, work):
    started = time.perf_counter()
    work()
    seconds[step] = time.perf_counter() - started


def beir():
    from beir.retrieval.search.lexical import BM25Search

    BM25Search.__abstractmethods__ = frozenset()  # BEIR 2.2.0 leaves two unused ones undefined.
    search = BM25Search("benchmark-beir", hostname=url, number_of_shards=1, initialize=True)
    search.initialize = False  # Or each search would index again.

    def index():
        search.index({row["_id"]: row for row in rows("corpus.jsonl")})
        search.es.es.indices.refresh(index=search.es.index_name)

    timed("index", index)
    for depth, count in asked.items():
        queries = {row["_id"]: row["text"] for row in rows("queries.jsonl")[:count]}
        timed(depth, lambda: search.search({}, queries, depth))  # noqa: B023
    search.es.es.indices.delete(index=search.es.index_name)


def evaluator():
    from elastic_transport import Urllib3HttpNode
    from elasticsearch import Elasticsearch
    from elasticsearch_ir_evaluator import Document, ElasticsearchIrEvaluator, QandA

    class OpenSearchNode(Urllib3HttpNode):
        """Lets the official client talk to OpenSearch. Only headers change."""

        def perform_request(self, method, target, body=None, headers=None, **options):
            headers["accept"] = "application/json"
            headers["content-type"] = "application/x-ndjson" if "_bulk" in target else "application/json"
            response = super().perform_request(method, target, body, headers, **options)
            response.meta.headers["x-elastic-product"] = "Elasticsearch"
            return response

    client = Elasticsearch(url, node_class=OpenSearchNode, request_timeout=120)
    peer = ElasticsearchIrEvaluator(client)
    logging.disable(logging.INFO)
    peer.set_text_field_config({"analyzer": "english"})
    fields = {"query": "{{question}}", "type": "best_fields", "fields": ["title", "text"], "tie_breaker": 0.5}
    peer.set_search_template({"query": {"multi_match": fields}})

    def index():
        peer.index([Document(id=row["_id"], title=row["title"], text=row["text"]) for row in rows("corpus.jsonl")])
        client.indices.refresh(index=peer.index_name)

    timed("index", index)
    for depth, count in asked.items():
        questions = [QandA(question=row["text"], answers=[row["_id"][1:]]) for row in rows("queries.jsonl")[:count]]
        timed(depth, lambda: peer.calculate_recall(questions, depth))  # noqa: B023
    client.indices.delete(index=peer.index_name)


{"beir": beir, "evaluator": evaluator}[tool]()
print("\n" + json.dumps(seconds))
