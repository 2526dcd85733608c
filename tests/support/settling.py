"""Follow the commands that a verdict prints, as a person would."""

import csv
import shlex
from pathlib import Path

from support.commands import ranktrial, read_json


def selection_in(folder):
    [path] = [path for name in ("comparison.json", "matrix.json") if (path := Path(folder, name)).is_file()]
    return read_json(path)["selection"]


def rate(sheet, rating_of):
    """Fill in a sheet with rating_of(query, document), and return its number of rows."""
    with Path(sheet).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row["rating"] = rating_of(row.get("qid") or row["query"], row["docid"])
    with Path(sheet).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return len(rows)


def follow(commands, rating_of=None, status=0):
    """Run the commands, with rating_of in place of the person. The last one writes its report to settled/."""
    *first, last = (shlex.split(command)[1:] for command in commands)
    rated = 0
    for words in first:
        if words[0] == "label":
            rated = rate(words[1], rating_of)
        else:
            ranktrial(*words)
    ranktrial(*last, "--output-dir", "settled", status=status)
    return rated
