"""The manual's sweep of HNSW settings on SciFact, on the local engine and on Elasticsearch, checked against numpy.

It needs the extra `neural`, and Maven for Elasticsearch's test build.
"""

import re
import shlex
import sys

import ir_datasets
import numpy as np
from measuring import HERE, HOME, RANKTRIAL, WORK, engine, measure, print_table, read_json
from sentence_transformers import SentenceTransformer

sys.path.insert(0, str(HERE.parent / "tests"))
from support.commands import ranking
from support.elasticsearch_server import elasticsearch_server


def manuals_sweep() -> list[str]:
    page = (HERE.parent / "docs" / "dense.md").read_text().replace("\\\n", " ")
    return shlex.split(re.findall(r"(?m)^ranktrial (-m dataset=scifact .*index=hnsw.*)", page)[0])


def nearest_by_numpy() -> dict[str, set[str]]:
    """Each query's ten nearest abstracts, from vectors that ranktrial had no part in."""
    collection = ir_datasets.load("beir/scifact/test")
    docs, queries = list(collection.docs_iter()), list(collection.queries_iter())
    saved = WORK / "scifact-cosines.npy"
    if not saved.exists():
        model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
        vectors = model.encode([f"{doc.title} {doc.text}" for doc in docs], normalize_embeddings=True)
        np.save(saved, model.encode([query.text for query in queries]) @ vectors.T)
    order = np.argsort(-np.load(saved), axis=1)[:, :10]
    return {query.query_id: {docs[d].doc_id for d in row} for query, row in zip(queries, order, strict=True)}


def report(name: str, cluster: list[str], nearest: dict[str, set[str]]) -> None:
    folder = WORK / f"approximate-{name}"
    measure([*RANKTRIAL, *manuals_sweep(), *cluster, f"output_dir={folder}"], **HOME)
    matrix, rows = read_json(folder / "matrix.json"), []
    for run, figures in matrix["approximation"]["runs"].items():
        found = ranking(folder / str(matrix["run_order"].index(run)))
        recall = np.mean([len(true.intersection(found[qid][:10])) / 10 for qid, true in nearest.items()])
        if abs(recall - figures["recall@10"]) > 1e-9:
            sys.exit(f"{run}: ranktrial gives {figures['recall@10']}, and numpy {recall}.")
        job = matrix["runs"][run]
        interval = f"{figures['delta']:+.4f} [{figures['ci_low']:+.4f}, {figures['ci_high']:+.4f}]"
        costs = f"{job['latency']['mean_ms']:.1f}", f"{job['index']['size_bytes'] / 1e6:.1f}"
        rows.append([run, f"{figures['recall@10']:.4f}", f"{recall:.4f}", f"{figures['value']:.4f}", interval, *costs])
    print_table([name, "true hits found", "by numpy", "nDCG@10", "change", "mean ms", "MB"], rows)


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    nearest = nearest_by_numpy()
    try:
        report("local", [], nearest)
    finally:
        engine("stop")
    with elasticsearch_server("9.1.4") as server:
        HOME["ES_API_KEY"] = server.api_key
        login = [f"cluster.url={server.url}", f"cluster.ca_certs={server.ca_certs}", "cluster.api_key_env=ES_API_KEY"]
        report("elasticsearch", ["cluster=elasticsearch", *login], nearest)
