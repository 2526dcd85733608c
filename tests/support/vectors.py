"""Datasets with vectors, and their right ranking."""

import numpy as np

from support.commands import dataset, ranking

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def vector_dataset(passages=False, seed=0):
    """The overrides, and each query's ten nearest documents by cosine."""
    generator = np.random.default_rng(seed)
    vectors, asked = generator.normal(size=(80, 3 if passages else 1, 6)), generator.normal(size=(4, 6))
    docs = {}
    for n, own in enumerate(vectors.tolist()):
        parts = [{"text": f"word{n % 7}", "vector": vector} for vector in own]
        docs[f"d{n}"] = {"passages": parts} if passages else parts[0]
    queries = {f"q{n}": {"text": f"word{n}", "vector": vector} for n, vector in enumerate(asked.tolist())}
    cosines = (vectors / np.linalg.norm(vectors, axis=2, keepdims=True) @ asked.T).max(axis=1)
    nearest = {f"q{n}": [f"d{d}" for d in np.argsort(-cosines[:, n])[:10]] for n in range(len(asked))}
    overrides = dataset(docs, queries, {qid: {ranked[0]: 1} for qid, ranked in nearest.items()})
    return [*overrides, "metrics.measures=[mrr@10]", "search.depth=10"], nearest


def hard_dataset(similarity="cosine", labelled=True, size=1500):
    """The overrides for vectors among which a small graph misses many, and each query's ten nearest."""
    generator = np.random.default_rng(3)
    vectors = generator.normal(size=(size, 24)) * generator.uniform(0.5, 2, size=(size, 1))
    asked = generator.normal(size=(30, 24))
    nearness = {
        "cosine": vectors / np.linalg.norm(vectors, axis=1, keepdims=True) @ asked.T,
        "dot_product": vectors @ asked.T,
        "l2_norm": -np.linalg.norm(vectors[:, None] - asked[None], axis=2),
    }[similarity]
    nearest = {f"q{n}": [f"d{d}" for d in np.argsort(-nearness[:, n])[:10]] for n in range(len(asked))}
    docs = {f"d{n}": {"text": "word", "vector": vector} for n, vector in enumerate(vectors.tolist())}
    queries = {f"q{n}": {"text": "word", "vector": vector} for n, vector in enumerate(asked.tolist())}
    overrides = dataset(docs, queries, {qid: {ranked[0]: 1} for qid, ranked in nearest.items()})
    kept = [word for word in overrides if labelled or "qrels" not in word]
    return [*kept, "search=dense", "search.depth=10", "metrics.measures=[ndcg@10]"], nearest


def recall_of(folder, nearest):
    found = ranking(folder)
    return np.mean([len(set(found[qid][:10]).intersection(true)) / 10 for qid, true in nearest.items()])
