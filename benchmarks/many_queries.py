"""A comparison of two runs on 50,000 queries, with its page, beside ranx's test of the same runs."""

import json
import sys

from measuring import HERE, RANKTRIAL, WORK, generated, measure, print_table, read_json, scoring_python, summed_up

QUERIES, DEPTH, ROUNDS = 50_000, 100, 3

if __name__ == "__main__":
    folder = generated("pair", QUERIES, DEPTH)
    qrels, old, new = folder / "qrels.txt", folder / "a.trec", folder / "b.trec"
    compare = [*RANKTRIAL, "compare", "--baseline-run", old, "--candidate-run", new, "--qrels", qrels]
    compare += ["--query-file", folder / "queries.tsv", "--queries", "judged", "--output-dir", "many"]
    ranx = [scoring_python(), HERE / "peers/pairs_ranx.py", qrels, old, new]
    ours, peer = map(summed_up, zip(*((measure(compare), measure(ranx)) for _ in range(ROUNDS)), strict=True))
    ndcg = read_json(WORK / "many/comparison.json")["candidate"]["metrics"]["ndcg@10"]
    if abs(ndcg - json.loads(peer.output)["b"]) > 1e-4:
        sys.exit("The two disagree on nDCG@10.")
    figures = [f"{ours.seconds:.1f}", f"{ours.megabytes:.0f}", f"{peer.seconds:.1f}"]
    row = ["Comparison", *figures, f"{peer.seconds / ours.seconds:.1f}", f"{peer.megabytes:.0f}"]
    print_table(["", "seconds", "peak MB", "ranx: seconds", "ratio", "peak MB"], [row])
