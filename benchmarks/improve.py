"""`ranktrial improve` on Home Depot's queries, beside 30 Optuna trials over the clauses that it keeps.

It takes the folder that holds train.csv.zip, from Kaggle's Home Depot Product Search Relevance, and needs the extra
`tune`. Every timed run starts with no index and no cache.
"""

import csv
import io
import json
import random
import sys
import zipfile
from pathlib import Path

from measuring import HOME, RANKTRIAL, WORK, engine, measure, print_table, read_json

TRIALS = 30


def write_sets(table: Path) -> None:
    with zipfile.ZipFile(table) as archive:
        rows = list(csv.DictReader(io.StringIO(archive.read(archive.namelist()[0]).decode("latin-1"))))
    products = {row["product_uid"]: {"id": row["product_uid"], "title": row["product_title"]} for row in rows}
    (WORK / "products.jsonl").write_text("".join(json.dumps(product) + "\n" for product in products.values()))
    queries = sorted({row["search_term"].strip() for row in rows})
    random.Random(1).shuffle(queries)
    for name, chosen in {"1000": queries[:1000], "others": queries[-1000:], "5000": queries[:5000]}.items():
        wanted = set(chosen)
        ratings = (
            {"query": row["search_term"].strip(), "doc_id": row["product_uid"], "rating": float(row["relevance"])}
            for row in rows
            if row["search_term"].strip() in wanted
        )
        (WORK / f"ratings-{name}.jsonl").write_text("".join(json.dumps(rating) + "\n" for rating in ratings))


def from_nothing(*words: str):
    engine("clean", "--caches")
    return measure([*RANKTRIAL, *words], **HOME)


def on_others(*words: str) -> float:
    measure([*RANKTRIAL, *words, "dataset.qrels=ratings-others.jsonl", "output_dir=others"], **HOME)
    return read_json(WORK / "others/metrics.json")["metrics"]["ndcg@10"]


if __name__ == "__main__":
    WORK.mkdir(parents=True, exist_ok=True)
    write_sets(Path(sys.argv[1]) / "train.csv.zip")
    data = ["dataset=files", "dataset.corpus=products.jsonl", "dataset.scale=[1,3]"]
    try:
        engine("start")
        before = on_others(*data)
        ours = from_nothing("improve", *data, "dataset.qrels=ratings-1000.jsonl", "output_dir=improved")
        signals = read_json(WORK / "improved/improvement.json")["signals"]
        winner = ["--config-dir", "improved", "experiment=winner"]
        ranges = [f"search.params.{signal['name']}=interval(0,1)" for signal in signals if signal["name"] != "present"]
        tuner = ["-m", "hydra/sweeper=optuna", f"hydra.sweeper.n_trials={TRIALS}", *ranges, "output_dir=tuned"]
        theirs = from_nothing(*winner, *tuner)
        # The sweep's own winner may be the untuned config, which has the fitted weights.
        best = read_json(WORK / "tuned/sweep.json")["jobs"][1:]
        unseen = set(best[0]["held_out"])

        def on_its_own_queries(job: dict) -> float:
            rows = map(json.loads, (WORK / "tuned" / job["folder"] / "per_query.jsonl").read_text().splitlines())
            return sum(row["ndcg@10"] for row in rows if row["qid"] not in unseen)

        tuned = ["--config", f"tuned/{max(best, key=on_its_own_queries)['folder']}/config.yaml"]
        gains = [on_others(*words) / before - 1 for words in (winner, tuned)]
        larger = from_nothing("improve", *data, "dataset.qrels=ratings-5000.jsonl", "output_dir=larger")
    finally:
        engine("stop")
    promised = read_json(WORK / "improved/matrix.json")["selection"]["held_out_delta"]
    print(f"{len(signals)} clauses. On the others: {before:.4f}, {gains[0] * before:+.4f}; promised {promised:+.4f}.\n")
    rows = [("improve", "1,000", ours, gains[0]), (f"{TRIALS} Optuna trials", "1,000", theirs, gains[1])]
    print_table(
        ["", "queries", "seconds", "ratio", "peak MB", "gain on 1,000 others"],
        [
            [
                name,
                queries,
                f"{run.seconds:.0f}",
                f"{run.seconds / ours.seconds:.1f}",
                f"{run.megabytes:.0f}",
                gain and f"{gain:+.1%}",
            ]
            for name, queries, run, gain in (*rows, ("improve", "5,000", larger, ""))
        ],
    )
