"""Datasets with vectors, and their right ranking."""

import numpy as np

from support.commands import dataset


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
