"""Every pair of TREC DL 2021's 63 runs, beside ranx. Give the folder of `human.qrels` and `runs.tar.gz`."""

import json
import sys
import tarfile
from pathlib import Path

from measuring import HERE, RANKTRIAL, WORK, measure, print_table, read_json, scoring_python, summed_up

ROUNDS = 3

if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    with tarfile.open(folder / "runs.tar.gz") as archive:
        archive.extractall(WORK / "dl21", filter="data")
    qrels, runs = folder / "human.qrels", sorted((WORK / "dl21/runs").iterdir())
    matrix = [*RANKTRIAL, "matrix", "--run", *runs, "--qrels", qrels, "--against", "all", "--output-dir", "pairs"]
    table = [*RANKTRIAL, "table", "--dataset", "dl21", qrels, *runs, "--against", "all", "--format", "latex"]
    commands = {
        "ranx, with no correction": [scoring_python(), HERE / "peers/pairs_ranx.py", qrels, *runs],
        "`table`, Holm": table,
        "`table`, Tukey": [*table, "--correction", "tukey"],
        "`matrix`, Holm, with its page": matrix,
        "`matrix`, Tukey, with its page": [*matrix, "--correction", "tukey"],
    }
    measure(next(iter(commands.values())))  # ranx compiles its code on the first run.
    rounds = [[measure(command) for command in commands.values()] for _ in range(ROUNDS)]
    results = [summed_up(of_command) for of_command in zip(*rounds, strict=True)]
    ours, theirs = read_json(WORK / "pairs/matrix.json"), json.loads(results[0].output)
    assert len(ours["pairs"]) == 4 * len(runs) * (len(runs) - 1) // 2
    assert all(abs(run["metrics"]["ndcg@10"] - theirs[name]) < 1e-9 for name, run in ours["runs"].items())
    rows = [
        [name, f"{one.seconds:.1f}", f"{results[0].seconds / one.seconds:.1f}", f"{one.megabytes:.0f}"]
        for name, one in zip(commands, results, strict=True)
    ]
    print_table(["Tool", "Seconds", "Times as fast as ranx", "Peak MB"], rows)
