"""`ranktrial evaluate` beside trec_eval, pytrec_eval, ir_measures and ranx: whole processes, taking turns."""

import argparse
import subprocess
from dataclasses import astuple

from measuring import HERE, RANKTRIAL, WORK, generated, measure, print_table, read_json, scoring_python, summed_up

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


def trec_eval():
    if not (program := WORK / "trec_eval/bin/trec_eval").exists():
        create = ["micromamba", "create", "-qy", "-p", program.parents[1], "-c", "conda-forge", "trec_eval=9.0.8"]
        subprocess.run(create, check=True)
    return [program, "-m", "recip_rank", "-m", "recall.100,1000", "-m", "ndcg_cut.10"]


def against_peers(python, ids, rounds):
    def commands(folder):
        files = [folder / "qrels.txt", folder / "run.trec"]
        in_python = {name: [python, HERE / "peers/score.py", name, *files] for name in PEERS}
        return {"ranktrial": ours(folder), "trec_eval": [*trec_eval(), *files], **in_python}

    for command in commands(generated("run", ids, 10, 10)).values():
        measure(command)  # Writes bytecode, and ranx's compiled functions.
    timed = commands(generated("run", ids, QUERIES, HITS))
    runs = {name: [] for name in timed}
    for _ in range(rounds):
        for name, command in timed.items():
            runs[name].append(measure(command))
    values = {name: float(runs[name][-1].output) for name in PEERS}
    values["trec_eval"] = float(runs["trec_eval"][-1].output.split()[-1])
    values["ranktrial"] = read_json(WORK / "scored/metrics.json")["metrics"]["ndcg@10"]
    base = summed_up(runs["ranktrial"]).seconds
    rows = []
    for name in runs:
        seconds, megabytes, _ = astuple(summed_up(runs[name]))
        rows.append([name, f"{seconds:.2f}", f"{seconds / base:.1f}", f"{megabytes:.0f}", f"{values[name]:.6f}"])
    print_table([f"{ids} ids", "seconds", "times ranktrial's", "peak MB", "nDCG@10"], rows)


def growth(rounds):
    rows = []
    for queries, hits in ((10, 10), (QUERIES, HITS), (QUERIES * 10, HITS)):
        command = ours(generated("run", "short", queries, hits))
        seconds, megabytes, _ = astuple(summed_up([measure(command) for _ in range(rounds)]))
        rows.append([f"{queries * hits:,}", f"{seconds:.2f}", f"{megabytes:.0f}"])
    print_table(["lines", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    python = scoring_python()
    against_peers(python, "short", rounds)
    against_peers(python, "long", rounds)
    growth(rounds)
