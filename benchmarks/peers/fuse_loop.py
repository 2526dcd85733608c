"""Reciprocal rank fusion as one would write it by hand."""

import sys
from collections import Counter, defaultdict
from pathlib import Path

*inputs, output = map(Path, sys.argv[1:])
fused = defaultdict(Counter)
for path in inputs:
    hits = defaultdict(list)
    with path.open() as lines:
        for qid, _, doc, _, score, _ in map(str.split, lines):
            hits[qid].append((float(score), doc))
    for qid, listed in hits.items():
        for rank, (_, doc) in enumerate(sorted(listed, reverse=True), 1):
            fused[qid][doc] += 1 / (60 + rank)
with output.open("w") as file:
    for qid, scores in fused.items():
        for rank, (doc, score) in enumerate(scores.most_common(), 1):
            file.write(f"{qid} Q0 {doc} {rank} {score} fused\n")
