"""`ranktrial evaluate-spans` locating 10,000 quotes in 10,000 files, beside a loop that reads every file for each."""

import json
import statistics
import sys

from measuring import HERE, RANKTRIAL, WORK, generated, measure, print_table, read_json, summed_up

QUOTES, IN_THE_LOOP, ROUNDS = 10_000, 40, 3

if __name__ == "__main__":
    folder, report = generated("quotes", QUOTES), WORK / "quotes-report"
    files = [folder / "results.json", folder / "quotes.jsonl", "--corpus", folder / "files"]
    ours = summed_up([measure([*RANKTRIAL, "evaluate-spans", *files, "--output-dir", report]) for _ in range(ROUNDS)])
    loop = [sys.executable, HERE / "peers/quote_loop.py", folder, IN_THE_LOOP]
    loop_seconds = statistics.median(json.loads(measure(loop).output)["seconds"] for _ in range(ROUNDS))
    summary = read_json(report / "metrics.json")
    located = QUOTES - len(summary["unplaced"])
    right = round(summary["metrics"]["recall@1"] * QUOTES)  # A quote that is not located is a miss.
    rates = QUOTES / ours.seconds, IN_THE_LOOP / loop_seconds
    print_table(
        ["located", "at the true location", "seconds", "peak MB", "quotes a second", "the loop", "ratio"],
        [
            [
                f"{located:,}",
                f"{right:,}",
                f"{ours.seconds:.1f}",
                f"{ours.megabytes:.0f}",
                f"{rates[0]:.0f}",
                f"{rates[1]:.1f}",
                f"{rates[0] / rates[1]:,.0f}",
            ]
        ],
    )
