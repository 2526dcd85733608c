"""How often an audit of 200 pairs is right, on TREC DL 2021. Give the folder of its labels and runs."""

import sys
from pathlib import Path

from measuring import HERE, print_table

sys.path.insert(0, str(HERE.parent / "tests"))
from support.audit_simulation import Collection, figures

TRIALS = 5000
CASES = {
    "GPT-4o": {"judge": "gpt-4o"},
    "Llama-3-8B": {"judge": "llama3-8b"},
    "No model": {"judge": None},
    "GPT-4o, first 100 rows": {"judge": "gpt-4o", "rows": 100},
    "GPT-4o, first 30 rows": {"judge": "gpt-4o", "rows": 30},
    "GPT-4o reranks the pool": {"judge": "gpt-4o", "runs": Collection.pool_reranked},
    "Llama reranks the pool": {"judge": "llama3-8b", "runs": Collection.pool_reranked},
    "GPT-4o reranks two runs' hits": {"judge": "gpt-4o", "runs": Collection.two_runs_reranked},
    "Llama reranks two runs' hits": {"judge": "llama3-8b", "runs": Collection.two_runs_reranked},
}

if __name__ == "__main__":
    collection, rows = Collection(Path(sys.argv[1])), []
    for name, case in CASES.items():
        outcomes = collection.trials(TRIALS, **case)
        audited, everything, alone = (figures(outcomes, of) for of in ("audited", "all_human", "model_alone"))
        rows.append(
            [
                name,
                *(f"{audited['coverage']:.1%}", f"{audited['wrong_sign']:.2%}", f"{audited['kept']:.0%}"),
                *(f"{audited['width']:.2f}", f"{everything['coverage']:.1%}"),
                f"{alone['coverage']:.0%}" if case["judge"] else "",
            ]
        )
    print_table(["case", "coverage", "wrong sign", "kept", "width", "all rated: coverage", "model alone"], rows)
    picked, winner = collection.picks_called_better(TRIALS, "gpt-4o")
    print(f"Of 30 equal runs, the cross-validated pick is called better {picked:.1%}, the plain winner {winner:.1%}.")
