"""`ranktrial evaluate` beside pytrec_eval, ir_measures and ranx: whole processes, taking turns."""

import argparse
from statistics import median

from measuring import HERE, RANKTRIAL, WORK, generated, measure, peer_python, print_table, read_json

QUERIES, HITS = 6980, 1000
PEERS = ("pytrec_eval", "ir_measures", "ranx")


def ours(folder):
    return [
        *RANKTRIAL,
        "evaluate",
        "--run",
        folder / "run.trec",
        "--qrels",
        folder / "qrels.txt",
        "--output-dir",
        "scored",
    ]


def summed_up(runs):
    return median(run.seconds for run in runs), max(run.megabytes for run in runs)


def against_peers(python, ids, rounds):
    def commands(folder):
        files = [folder / "qrels.txt", folder / "run.trec"]
        return {"ranktrial": ours(folder), **{name: [python, HERE / "peers/score.py", name, *files] for name in PEERS}}

    for command in commands(generated("run", ids, 10, 10)).values():
        measure(command)  # Writes bytecode, and ranx's compiled functions.
    timed = commands(generated("run", ids, QUERIES, HITS))
    runs = {name: [] for name in timed}
    for _ in range(rounds):
        for name, command in timed.items():
            runs[name].append(measure(command))
    values = {name: float(runs[name][-1].output) for name in PEERS}
    values["ranktrial"] = read_json(WORK / "scored/metrics.json")["metrics"]["ndcg@10"]
    base = summed_up(runs["ranktrial"])[0]
    rows = []
    for name in runs:
        seconds, megabytes = summed_up(runs[name])
        rows.append([name, f"{seconds:.2f}", f"{seconds / base:.1f}", f"{megabytes:.0f}", f"{values[name]:.6f}"])
    print_table([f"{ids} ids", "seconds", "times ranktrial's", "peak MB", "nDCG@10"], rows)


def growth(rounds):
    rows = []
    for queries, hits in ((10, 10), (QUERIES, HITS), (QUERIES * 10, HITS)):
        command = ours(generated("run", "short", queries, hits))
        seconds, megabytes = summed_up([measure(command) for _ in range(rounds)])
        rows.append([f"{queries * hits:,}", f"{seconds:.2f}", f"{megabytes:.0f}"])
    print_table(["lines", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    python = peer_python("scoring", "pytrec-eval-terrier==0.5.11", "ir_measures==0.4.3", "ranx==0.3.21")
    against_peers(python, "short", rounds)
    against_peers(python, "long", rounds)
    growth(rounds)
