"""`ranktrial diagnose` on Home Depot's queries, beside the job that it diagnoses.

It takes the folder that holds train.csv.zip, from Kaggle's Home Depot Product Search Relevance.
"""

import sys
from pathlib import Path

from measuring import HOME, RANKTRIAL, WORK, engine, measure, print_table, summed_up

ROUNDS = 3

if __name__ == "__main__":
    table = Path(sys.argv[1]).resolve() / "train.csv.zip"
    WORK.mkdir(parents=True, exist_ok=True)
    data = ["dataset=files", f"dataset.table={table}", "dataset.scale=[1,3]", "cache=false"]
    rows, per_query = [], []
    try:
        for queries in (1_000, 5_000):
            folder = WORK / f"depot-{queries}"
            searching = [*RANKTRIAL, *data, f"dataset.max_queries={queries}", f"output_dir={folder}"]
            diagnosing = [*RANKTRIAL, "diagnose", folder, "--output-dir", WORK / "diagnosis"]
            measure(searching, **HOME)  # It builds the index and warms the engine.
            rounds = [(measure(searching, **HOME), measure(diagnosing, **HOME)) for _ in range(ROUNDS)]
            job, diagnosis = map(summed_up, zip(*rounds, strict=True))
            per_query.append(diagnosis.seconds / queries)
            figures = (diagnosis.seconds, job.seconds, diagnosis.seconds / job.seconds)
            rows.append(
                [
                    f"{queries:,}",
                    f"{diagnosis.megabytes:.0f}",
                    *(f"{figure:.1f}" for figure in figures),
                    f"{per_query[-1] / per_query[0]:.2f}",
                ]
            )
    finally:
        engine("stop")
    print_table(["queries", "peak MB", "seconds", "the job's", "ratio", "time per query, to the first"], rows)
