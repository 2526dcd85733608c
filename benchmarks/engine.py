"""Indexing and retrieval beside BEIR and elasticsearch-ir-evaluator, on one warm local engine."""

import argparse
import json
import sys
from statistics import median

from measuring import HERE, HOME, RANKTRIAL, WORK, engine, generated, measure, peer_python, print_table, read_json

PASSAGES = 200_000
QUERIES_AT_DEPTH = {100: 1000, 1000: 300}


def job(folder, depth):
    files = {"corpus": "corpus.jsonl", "queries": "queries.jsonl", "qrels": "qrels.txt"}
    overrides = ["dataset=files", *(f"dataset.{key}={folder / name}" for key, name in files.items())]
    overrides += [
        f"search.depth={depth}",
        f"dataset.max_queries={QUERIES_AT_DEPTH[depth]}",
        "cache=false",
        "output_dir=job",
    ]
    process = measure([*RANKTRIAL, *overrides], **HOME)
    return read_json(WORK / "job/metrics.json")["provenance"]["seconds"], process


def ours(folder):
    """Indexing includes the pass that fingerprints the corpus."""
    first, deep = job(folder, 100)[0], job(folder, 1000)[0]
    engine("clean")
    return {"index": first["preparing"] + first["indexing"], "100": first["retrieval"], "1000": deep["retrieval"]}


def against_peers(rounds):
    url = engine("start")
    pythons = {
        "beir": peer_python("beir", "elasticsearch==7.9.1", "tqdm", "numpy<2", bare=("beir==2.2.0",)),
        "evaluator": peer_python("evaluator", "elasticsearch-ir-evaluator==0.4.4", "elasticsearch==8.19.1"),
    }
    asked = [f"{depth}:{count}" for depth, count in QUERIES_AT_DEPTH.items()]
    runs = {"ranktrial": [], "beir": [], "evaluator": []}
    for passages in [PASSAGES] * (1 + rounds):  # The first round only warms the engine.
        folder = generated("corpus", passages)
        runs["ranktrial"].append(ours(folder))
        for name, python in pythons.items():
            output = measure([python, HERE / "peers/search.py", name, url, folder, *asked]).output
            runs[name].append(json.loads(output.splitlines()[-1]))
        print("seconds:", {name: timed[-1] for name, timed in runs.items()}, file=sys.stderr)
    rows = []
    for step, amount in {"index": PASSAGES, **QUERIES_AT_DEPTH}.items():
        own, *peers = (amount / median(run[str(step)] for run in timed[1:]) for timed in runs.values())
        label = "documents/s" if step == "index" else f"queries/s at depth {step}"
        rows.append([label, f"{own:,.0f}", *(f"{rate:,.0f} ({own / rate:.2f}x)" for rate in peers)])
    print_table(["", "ranktrial", "BEIR", "elasticsearch-ir-evaluator"], rows)


def growth(rounds):
    rows = []
    for passages in (PASSAGES, PASSAGES * 10):
        took, peaks = [], []
        for _ in range(rounds):
            seconds, process = job(generated("corpus", passages), 100)
            engine("clean")
            took.append(seconds["preparing"] + seconds["indexing"])
            peaks.append(process.megabytes)
        rows.append([f"{passages:,}", f"{median(took):.1f}", f"{max(peaks):.0f}"])
    print_table(["passages", "seconds to index", "client's peak MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    WORK.mkdir(parents=True, exist_ok=True)
    rounds = parser.parse_args().rounds
    try:
        engine("clean")
        against_peers(rounds)
        growth(rounds)
    finally:
        engine("stop")
