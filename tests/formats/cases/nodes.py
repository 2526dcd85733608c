"""Hits shaped like LlamaIndex's, whose test sets label the nodes' random ids."""

from types import SimpleNamespace as Thing

HITS = {"red kettle": ["12", "11"], "tea towel": ["21"]}


def search(question, depth):
    ids = ["5d1c7e0a-3b6f-4c2d-9e41-7a8b9c0d00" + n for n in HITS[question]]
    nodes = [Thing(id_=i, node_id=i, text="words", metadata={"file_name": "manual.txt"}) for i in ids]
    return [Thing(node=node, score=1 / rank) for rank, node in enumerate(nodes, 1)]
