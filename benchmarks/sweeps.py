"""Whole sweeps beside the loop that a user would write, on one warm local engine, taking turns."""

import argparse
import json
import math
import shutil
import sys
from pathlib import Path
from statistics import median

from measuring import HERE, HOME, RANKTRIAL, WORK, engine, generated, measure, peer_python, print_table, read_json

BOOSTS = {"title_boost": [0.5, 1, 1.5, 2, 3], "tie_breaker": [0, 0.3, 0.5, 1]}
BM25 = {"k1": [0.6, 0.9, 1.2, 1.6], "b": [0.4, 0.75, 0.9]}
PASSAGES, QUERIES = 200_000, 300


def ours(folder, grid, cached=False):
    """Unless it is `cached`, it starts with no index and no result."""
    if not cached:
        engine("clean", "--caches")
    shutil.rmtree(WORK / "sweep", ignore_errors=True)
    group = "index" if grid is BM25 else "search"
    swept = [f"{group}.params.{name}={','.join(map(str, values))}" for name, values in grid.items()]
    process = measure([*RANKTRIAL, "-m", "dataset=beir", f"dataset.path={folder}", *swept, "output_dir=sweep"], **HOME)
    matrix = read_json(WORK / "sweep/matrix.json")
    return process.seconds, [matrix["runs"][name]["metrics"]["ndcg@10"] for name in matrix["run_order"]]


def loop(url, folder, grid):
    python = peer_python("loop", "elasticsearch==7.9.1", "pytrec-eval-terrier==0.5.11", "numpy<2")
    process = measure([python, HERE / "peers/sweep_loop.py", url, folder, json.dumps(grid)])
    return process.seconds, json.loads(process.output)


def row(name, own, theirs):
    for (_, values), (_, expected) in zip(own, theirs, strict=True):
        if not all(math.isclose(a, b, abs_tol=1e-9) for a, b in zip(values, expected, strict=True)):
            sys.exit(f"{name}: nDCG@10 is {values}, and the loop's {expected}.")
    seconds, loops = (median(seconds for seconds, _ in rounds) for rounds in (own, theirs))
    print(name, [(round(a, 1), round(b, 1)) for (a, _), (b, _) in zip(own, theirs, strict=True)], file=sys.stderr)
    return [name, f"{seconds:.1f}", f"{loops:.1f}", f"{loops / seconds:.2f}"]


def on_a_collection(url, folder, rounds):
    def one_round():
        boosts = ours(folder, BOOSTS), ours(folder, BOOSTS, cached=True), loop(url, folder, BOOSTS)
        return *boosts, ours(folder, BM25), loop(url, folder, BM25)

    for _ in range(2):  # They warm the engine.
        one_round()
    boosts, cached, boost_loops, bm25, bm25_loops = zip(*(one_round() for _ in range(rounds)), strict=True)
    return [
        row("20 boosts and tie-breakers", boosts, boost_loops),
        row("The same, all cached", cached, boost_loops),
        row("12 values of k1 and b", bm25, bm25_loops),
    ]


def on_many_passages(url, rounds):
    folder = generated("corpus", PASSAGES)
    (folder / "qrels").mkdir(exist_ok=True)
    labels = [line.split() for line in (folder / "qrels.txt").read_text().splitlines()[:QUERIES]]
    lines = (f"{qid}\t{doc}\t{label}\n" for qid, _, doc, label in labels)
    (folder / "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(lines))
    timed = [(ours(folder, BM25), loop(url, folder, BM25)) for _ in range(rounds)]
    return [row(f"The same, on {PASSAGES:,} passages", *zip(*timed, strict=True))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="SciFact, as BEIR publishes it")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="leave out the large corpus")
    flags = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    try:
        address = engine("start")
        rows = on_a_collection(address, flags.folder.resolve(), flags.rounds)
        rows += [] if flags.quick else on_many_passages(address, flags.rounds)
        print_table(["sweep", "seconds", "the loop", "ratio"], rows)
    finally:
        engine("stop")
