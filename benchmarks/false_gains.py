"""How often `improve` claims a gain on labels that are random, so that no signal can help."""

import contextlib
import os
import sys
import warnings
from collections import Counter

from measuring import HERE, HOME, WORK, engine, print_table

import ranktrial

sys.path.append(str(HERE.parent / "tests"))
from support.commands import dataset
from support.null_labels import null_dataset

TRIALS = 100

if __name__ == "__main__":
    os.environ.update(HOME)
    warnings.simplefilter("ignore", ranktrial.RanktrialWarning)
    (WORK / "null").mkdir(parents=True, exist_ok=True)
    verdicts = Counter()
    try:
        with contextlib.chdir(WORK / "null"):
            for seed in range(TRIALS):
                verdicts[ranktrial.improve([*dataset(*null_dataset(seed)), "output_dir=better"]).verdict] += 1
    finally:
        engine("stop")
    print_table(["verdict", f"of {TRIALS} trials"], list(map(list, verdicts.most_common())))
