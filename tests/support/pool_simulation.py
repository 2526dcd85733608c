"""Comparisons of TREC DL 2021's runs on labels that cover only some runs' hits. NIST's full labels are the truth."""

import warnings
from dataclasses import dataclass

import numpy as np

import ranktrial
from support.audit_simulation import Collection

POOLS = {
    "The baseline's top ten": {"others": 0},
    "70% of that": {"others": 0, "share": 0.7},
    "Its relevant hits alone": {"others": 0, "only_relevant": True},
    "The baseline and three other runs": {"others": 3},
    "Three other runs": {"others": 3, "with_baseline": False},
    "Twenty other runs": {"others": 20, "with_baseline": False},
    "Everything": {"others": None},
}


def _scored(docs):
    return {doc: -float(rank) for rank, doc in enumerate(docs)}


@dataclass
class Tally:
    """How often a verdict has the wrong sign, with the check of the labels and without it."""

    trials: int = 0
    wrong_unchecked: int = 0
    wrong: int = 0
    right_unchecked: int = 0
    right: int = 0
    undecided: int = 0


class Pools(Collection):
    def tally(self, trials, seed=0, **pool):
        random, tally = np.random.default_rng(seed), Tally(trials)
        everything = self._labels(self.labels["human"])
        scored = [{qid: _scored(docs) for qid, docs in run.items()} for run in self.runs]
        with warnings.catch_warnings(action="ignore", category=ranktrial.RanktrialWarning):
            truths = [ranktrial.evaluate(run, everything, "ndcg@10").metrics["ndcg@10"] for run in scored]
            for _ in range(trials):
                baseline, candidate, *others = random.permutation(len(self.runs)).tolist()
                labels = self._pooled(random, baseline, others, **pool)
                selection = ranktrial.compare(scored[baseline], scored[candidate], labels, "ndcg@10").selection
                tally.undecided += selection["verdict"] == "undecided"
                if selection["p_value"] < 0.05:
                    is_right = selection["held_out_delta"] * (truths[candidate] - truths[baseline]) > 0
                    is_given = selection["verdict"] != "undecided"
                    tally.right_unchecked += is_right
                    tally.wrong_unchecked += not is_right
                    tally.right += is_right and is_given
                    tally.wrong += not is_right and is_given
        return tally

    def _pooled(self, random, baseline, rest, others, with_baseline=True, share=1, only_relevant=False):
        human = self.labels["human"]
        if others is None:
            return self._labels(human)
        runs = [self.runs[number] for number in [*([baseline] if with_baseline else []), *rest[:others]]]
        pairs = sorted({(qid, doc) for run in runs for qid, docs in run.items() for doc in docs[:10]} & human.keys())
        kept = [pair for pair in pairs if random.random() < share and (human[pair] > 0 or not only_relevant)]
        return self._labels({pair: human[pair] for pair in kept})

    @staticmethod
    def _labels(by_pair):
        labels = {}
        for (qid, doc), grade in by_pair.items():
            labels.setdefault(qid, {})[doc] = grade
        return labels
