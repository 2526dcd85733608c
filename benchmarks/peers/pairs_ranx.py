"""ranx's comparison of every pair of runs, by the paired t-test. It prints each run's nDCG@10."""

import json
import sys
from pathlib import Path

from ranx import Qrels, Run, compare

qrels, *files = sys.argv[1:]
runs = [Run.from_file(file, kind="trec", name=Path(file).stem) for file in files]
measures = ["ndcg@10", "mrr@10", "recall@100", "recall@1000"]
report = compare(Qrels.from_file(qrels, kind="trec"), runs, measures, stat_test="student", make_comparable=True)
print(json.dumps({name: float(means["ndcg@10"]) for name, means in report.results.items()}))
