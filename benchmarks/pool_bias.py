"""How often labels that favour one run give a verdict of the wrong sign, on TREC DL 2021. Give its folder."""

import sys
from pathlib import Path

from measuring import HERE, print_table

sys.path.insert(0, str(HERE.parent / "tests"))
from support.pool_simulation import POOLS, Pools

TRIALS = 400

if __name__ == "__main__":
    pools, rows = Pools(Path(sys.argv[1])), []
    for name, pool in POOLS.items():
        tally = pools.tally(TRIALS, **pool)
        shares = (tally.wrong_unchecked / TRIALS, tally.wrong / TRIALS, tally.right / tally.right_unchecked)
        rows.append([name, *(f"{share:.1%}" for share in (*shares, tally.undecided / TRIALS))])
    print_table(["the labels cover", "wrong sign, unchecked", "wrong sign", "right verdicts kept", "undecided"], rows)
