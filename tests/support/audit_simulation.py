"""Audits of TREC DL 2021's runs, in which NIST's labels play the people.

Each trial resamples the 53 queries, so the truth is the difference on all of them.
"""

import tarfile
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from ranktrial.comparison.audit import (
    AuditDesign,
    corrected_difference,
    draw_sample,
    fold_picks,
    larger_weights,
    pair_weights,
    picked_rankings,
    verdict_of,
)
from ranktrial.comparison.statistics import FOLD_WIDENING, paired_test
from ranktrial.scoring.measures import Measure

DCG = Measure("dcg", 10)
DISCOUNTS = 1 / np.log2(np.arange(2, 12))
UNDECIDED = "no_detectable_difference"


@dataclass
class Outcome:
    truth: float
    audited: object
    all_human: object
    model_alone: object


class Collection:
    def __init__(self, folder):
        self.labels = {name: _qrels(folder / f"{name}.qrels") for name in ("human", "gpt-4o", "llama3-8b")}
        self.labels[None] = {}
        self.qids = sorted({qid for qid, _ in self.labels["human"]})
        with tarfile.open(folder / "runs.tar.gz") as archive:
            files = sorted((member for member in archive if member.isfile()), key=lambda member: member.name)
            self.runs = [_run(archive.extractfile(member).read().decode()) for member in files]

    def dcg(self, labels, qid, docs):
        return sum(self.labels[labels].get((qid, doc), 0) * d for doc, d in zip(docs, DISCOUNTS, strict=False))

    def any_two(self, random, judge):
        return [self.runs[number] for number in random.choice(len(self.runs), 2, replace=False)]

    def pool_reranked(self, random, judge):
        """A run, and the judge's own top ten of all that it graded. Equal grades come in a random order."""
        pooled = {qid: [] for qid in self.qids}
        for ((qid, doc), grade), tie in zip(self.labels[judge].items(), random.random(20_000).tolist(), strict=False):
            pooled[qid].append((-grade, tie, doc))
        return self.any_two(random, judge)[0], {q: [doc for *_, doc in sorted(pooled[q])[:10]] for q in self.qids}

    def two_runs_reranked(self, random, judge):
        """A run, and the judge's own top ten of its hits and another run's. Most queries change little."""
        baseline, other = self.any_two(random, judge)
        grades = self.labels[judge]
        pooled = {qid: dict.fromkeys([*baseline[qid], *other[qid]]) for qid in self.qids}
        return baseline, {q: sorted(docs, key=lambda doc: -grades.get((q, doc), 0))[:10] for q, docs in pooled.items()}

    def trials(self, count, judge, runs=any_two, budget=200, rows=None, seed=0):
        """`rows` is how many of the sheet's first rows are rated."""
        random = np.random.default_rng(seed)
        outcomes = []
        for trial in range(count):
            baseline, candidate = runs(self, random, judge)
            human, model = (
                np.array([self.dcg(by, q, candidate[q]) - self.dcg(by, q, baseline[q]) for q in self.qids])
                for by in ("human", judge)
            )
            places = random.integers(len(self.qids), size=len(self.qids))
            origin = {f"q{number}": self.qids[place] for number, place in enumerate(places)}
            before, after = ({qid: run[old] for qid, old in origin.items()} for run in (baseline, candidate))
            audited = self._audit(origin, before, after, judge, budget, rows, trial)
            outcomes.append(Outcome(human.mean(), audited, paired_test(human[places]), paired_test(model[places])))
        return outcomes

    def picks_called_better(self, count, judge, equal_runs=30, seed=0):
        """Shares for the cross-validated pick and the plain winner. Each query deals the real runs' lists out anew."""
        random, origin, better = np.random.default_rng(seed), {qid: qid for qid in self.qids}, []
        scored = {q: [self.dcg(judge, q, run[q]) for run in self.runs] for q in self.qids}
        for trial in range(count):
            dealt = {qid: random.permutation(len(self.runs))[:equal_runs] for qid in self.qids}
            runs = [{q: self.runs[dealt[q][number]][q] for q in self.qids} for number in range(equal_runs)]
            values = np.array([[scored[q][run] for run in dealt[q]] for q in self.qids]).T
            scores = {n: SimpleNamespace(qids=self.qids, values={"dcg@10": values[n]}) for n in range(1, equal_runs)}
            picked = picked_rankings([runs[pick] for pick in fold_picks(scores, "dcg@10", self.qids)], self.qids)
            winner = runs[1 + values[1:].sum(axis=1).argmax()]
            of_picks, of_winner = (pair_weights(runs[0], after, self.qids, DCG) for after in (picked, winner))
            design, gains, predictions = self._rated(
                origin, larger_weights(of_picks, of_winner), judge, 200, None, trial
            )
            both = design.weighted(of_picks, FOLD_WIDENING), design.weighted(of_winner)
            tests = [corrected_difference(one, gains, {}, predictions, 3).test for one in both]
            plain = self._audit(origin, runs[0], winner, judge, 200, None, trial)
            better.append([verdict_of(*tests) == "better", verdict_of(plain) == "better"])
        return np.mean(better, axis=0).tolist()

    def _audit(self, origin, before, after, judge, budget, rows, seed):
        if not (weights := pair_weights(before, after, origin, DCG)):
            return paired_test(np.zeros(len(origin)))
        design, gains, predictions = self._rated(origin, weights, judge, budget, rows, seed)
        return corrected_difference(design, gains, {}, predictions, 3).test

    def _rated(self, origin, weights, judge, budget, rows, seed):
        sample = draw_sample(weights, (), budget, seed)
        gains = [self.labels["human"].get((origin[qid], doc), 0) for (qid, doc), _ in sample[:rows]]
        grades = self.labels[judge]
        predictions = {(qid, doc): grades[origin[qid], doc] for qid, doc in weights if (origin[qid], doc) in grades}
        return AuditDesign(list(origin), weights, sample), gains, predictions


def figures(outcomes, of="audited"):
    tests = [getattr(outcome, of) for outcome in outcomes]
    both = list(zip(outcomes, tests, strict=True))
    decided = [(o, t) for o, t in both if verdict_of(o.all_human) != UNDECIDED]
    return {
        "coverage": np.mean([t.ci_low - 1e-9 <= o.truth <= t.ci_high + 1e-9 for o, t in both]),
        "wrong_sign": np.mean([t.significant and t.delta * o.truth < 0 for o, t in both]),
        "kept": np.mean([verdict_of(t) == verdict_of(o.all_human) for o, t in decided]),
        "width": np.median([t.detectable / o.all_human.detectable for o, t in both if o.all_human.detectable]),
    }


def _qrels(path):
    return {(qid, doc): float(grade) for qid, _, doc, grade in map(str.split, path.read_text().splitlines())}


def _run(text):
    hits = {}
    for qid, _, doc, _, score, _ in map(str.split, text.splitlines()):
        hits.setdefault(qid, []).append((float(score), doc))
    return {qid: [doc for _, doc in sorted(listed, reverse=True)[:10]] for qid, listed in hits.items()}
