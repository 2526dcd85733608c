"""`ranktrial clicks` on one and ten million events, beside a loop that holds them all."""

import argparse
import json
import math
import sys

from measuring import HERE, RANKTRIAL, WORK, generated, measure, print_table, summed_up


def one_round(shape, log, labels):
    labels.unlink(missing_ok=True)
    ours = measure([*RANKTRIAL, "clicks", log, "--model", "sdbn", "--prior-weight", 0, "--output", labels])
    return ours, measure([sys.executable, HERE / "peers/click_loop.py", shape, log])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, rows = parser.parse_args().rounds, []
    for shape in ("ubi", "table"):
        for events in (1_000_000, 10_000_000):
            log, labels = generated("clicks", shape, events) / "log", WORK / "click-labels.jsonl"
            ours, peer = map(summed_up, zip(*(one_round(shape, log, labels) for _ in range(rounds)), strict=True))
            with labels.open() as file:
                grades = [json.loads(line)["label"] for line in file]
            if not math.isclose(sum(grades), float(peer.output), rel_tol=1e-8):
                sys.exit(f"The labels add up to {sum(grades)}, and the loop's to {peer.output}")
            figures = [f"{ours.seconds:.1f}", f"{ours.megabytes:.0f}", f"{peer.seconds:.1f}", f"{peer.megabytes:,.0f}"]
            rows.append([shape, f"{events:,}", f"{len(grades):,}", *figures, f"{peer.seconds / ours.seconds:.2f}"])
    print_table(["log", "events", "labels", "seconds", "peak MB", "loop: seconds", "peak MB", "ratio"], rows)
