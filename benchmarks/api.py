"""Queries a second against an API that takes 20 ms a reply, beside what the concurrency allows and a plain loop."""

import argparse
import json
import statistics
import subprocess
import sys

from measuring import HERE, RANKTRIAL, WORK, measure, print_table, read_json

REPLY_SECONDS = 0.02
QUERIES_A_CONNECTION = 250


def ranktrial_seconds(url: str, concurrency: int, queries: int) -> float:
    rows = (json.dumps({"id": f"q{number}", "text": f"words {number}"}) + "\n" for number in range(queries))
    (WORK / "api-queries.jsonl").write_text("".join(rows))
    (WORK / "api-qrels.txt").write_text("".join(f"q{number} 0 d{number} 1\n" for number in range(queries)))
    data = ["dataset=files", "dataset.queries=api-queries.jsonl", "dataset.qrels=api-qrels.txt"]
    search = [f"search.url={url}?q={{{{question}}}}", "search.hits=hits", "search.id=id", "search.score=score"]
    measure([*RANKTRIAL, *data, *search, f"search.concurrency={concurrency}", "output_dir=api-job"])
    summary = read_json(WORK / "api-job/metrics.json")
    assert (summary["metrics"]["mrr@10"], summary["latency"]["cached"]) == (1, 0)
    return summary["provenance"]["seconds"]["retrieval"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    WORK.mkdir(parents=True, exist_ok=True)
    rows = []
    with subprocess.Popen([sys.executable, HERE / "slow_api.py", str(REPLY_SECONDS)], stdout=subprocess.PIPE) as server:
        try:
            url = server.stdout.readline().decode().strip()
            for concurrency in (1, 4, 8, 16):
                queries, allowed = QUERIES_A_CONNECTION * concurrency, concurrency / REPLY_SECONDS
                loop = [sys.executable, HERE / "peers/api_loop.py", url, concurrency, queries]
                turns = [
                    (ranktrial_seconds(url, concurrency, queries), float(measure(loop).output)) for _ in range(rounds)
                ]
                ours, theirs = (queries / statistics.median(seconds) for seconds in zip(*turns, strict=True))
                figures = [
                    f"{allowed:.0f}",
                    f"{ours:.0f}",
                    f"{ours / allowed:.0%}",
                    f"{theirs:.0f}",
                    f"{ours / theirs:.2f}",
                ]
                rows.append([concurrency, *figures])
        finally:
            server.kill()
    print_table(["Concurrency", "Allowed", "ranktrial", "Share of allowed", "Plain loop", "Ratio"], rows)


if __name__ == "__main__":
    main()
