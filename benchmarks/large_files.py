"""Two million labels beside pytrec_eval, and the fusion of two runs of that length beside a plain loop."""

import argparse
import math
import sys

from measuring import HERE, RANKTRIAL, WORK, generated, measure, print_table, read_json, scoring_python, summed_up

QUERIES, DEPTH = 2000, 1000


def row(name, own, theirs, rounds):
    """And what the peer printed."""
    ours, peer = map(summed_up, zip(*((measure(own), measure(theirs)) for _ in range(rounds)), strict=True))
    figures = [
        f"{ours.seconds:.1f}",
        f"{ours.megabytes:.0f}",
        f"{peer.seconds:.1f}",
        f"{peer.seconds / ours.seconds:.1f}",
    ]
    return [name, *figures, f"{peer.megabytes:.0f}"], peer.output


def weighted_sum(path):
    """It tells which document got which score."""
    with path.open() as lines:
        return math.fsum(int(cells[2]) * float(cells[4]) for cells in map(str.split, lines))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, folder = parser.parse_args().rounds, generated("pools", QUERIES, DEPTH)
    qrels, runs = folder / "qrels.txt", [folder / "a.trec", folder / "b.trec"]
    evaluate = [*RANKTRIAL, "evaluate", "--run", runs[0], "--qrels", qrels, "--output-dir", "scored"]
    pytrec_eval = [scoring_python(), HERE / "peers/score.py", "pytrec_eval", qrels, runs[0]]
    scoring, ndcg = row("Scoring", evaluate, pytrec_eval, rounds)
    fuse = [*RANKTRIAL, "fuse", "--run", *runs, "--output", "fused.trec"]
    fusion, _ = row("Fusion", fuse, [sys.executable, HERE / "peers/fuse_loop.py", *runs, "looped.trec"], rounds)
    if not math.isclose(read_json(WORK / "scored/metrics.json")["metrics"]["ndcg@10"], float(ndcg)):
        sys.exit("The two disagree on nDCG@10.")
    if not math.isclose(weighted_sum(WORK / "fused.trec"), weighted_sum(WORK / "looped.trec"), rel_tol=1e-11):
        sys.exit("The two fused runs differ.")
    print_table(["", "seconds", "peak MB", "the peer: seconds", "ratio", "peak MB"], [scoring, fusion])
