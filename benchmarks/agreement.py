"""How far judges agree with NIST's assessors on TREC DL 2021. Give the folder of its labels, topics and passages."""

import sys
from pathlib import Path

import numpy as np
from measuring import HERE, print_table

import ranktrial
from ranktrial.comparison.audit import agreement_of

sys.path.insert(0, str(HERE.parent / "tests"))
from support.audit_simulation import Collection

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    labels, run, rows = Collection(folder).labels, {}, []
    for qid, doc in (human := labels["human"]):
        run.setdefault(qid, {})[doc] = 1.0
    texts = {"query_file": folder / "topics.tsv", "corpus": folder / "passages.tsv.gz"}
    judged = ranktrial.judge(run, model="minilm", depth=max(map(len, run.values())), **texts)
    labels["minilm"] = {(row["qid"], row["doc_id"]): row["label"] for row in judged}
    for name in ("gpt-4o", "llama3-8b", "minilm"):
        ours, theirs = np.array([(grade, human[pair]) for pair, grade in labels[name].items() if pair in human]).T
        graded, binary = agreement_of(ours, theirs, 3, 3), agreement_of(1 * (ours >= 2), 1 * (theirs >= 2), 1, 1)
        figures = np.corrcoef(ours, theirs)[0, 1], graded.kappa, binary.kappa
        rows.append([name, f"{graded.n_pairs:,}", f"{graded.same:.0%}", *(f"{figure:.2f}" for figure in figures)])
    print_table(["judge", "pairs", "same grade", "correlation", "kappa", "kappa, grades 2 and 3 against 0 and 1"], rows)
