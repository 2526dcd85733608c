"""Choosing the signals and their weights, from some queries' pools and labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ranktrial.advice.listwise import L2, ListwiseLoss, Scores
from ranktrial.advice.pools import Pools, Rule
from ranktrial.advice.signals import SYNONYMS, Signal
from ranktrial.core.run import Floats

MOST_CLAUSES = 6
_PRESENT, _REST = 0, -1
_CLEAR = 2.0
"""A difference is beyond noise if it is so many standard errors."""
_CLEAR_OF_LUCK = 2.5
"""The same for the best of many signals, which leads by some luck."""
_AS_GOOD = 0.002
"""Fewer signals do as well if they lose no more nDCG than this."""
_LEAST_WEIGHT = 1e-3
_TOKEN_BOOST = 0.01


@dataclass(frozen=True)
class Model:
    weights: dict[int, float]
    """The boost of each signal that is kept, by its number."""
    rules: Sequence[Rule] = ()


PRESENT_ALONE = Model({_PRESENT: 1})


@dataclass(frozen=True)
class _Fit:
    columns: list[int]
    weights: Floats
    losses: Floats
    """The loss on each query."""
    ndcg: float


class Fitter:
    """A fit to some of the queries. `gains` has the worth of each document of each pool."""

    def __init__(
        self,
        pools: Pools,
        gains: Scores,
        rows: NDArray[np.bool_],
        signals: Sequence[Signal],
        rules: Sequence[Rule],
        cutoff: int,
    ) -> None:
        """`rules` are those that the chosen queries suggest."""
        self._rows = np.flatnonzero(rows & (gains.sum(axis=1) > 0))
        self._signals, self._gains = signals, gains[self._rows]
        self._discounts = 1 / np.log2(np.arange(min(cutoff, gains.shape[1])) + 2)
        self._ideal = -np.sort(-self._gains, axis=1)[:, : len(self._discounts)] @ self._discounts
        self._loss = ListwiseLoss(self._gains, pools.is_filled[self._rows])
        self._scores = pools.scores[self._rows]
        self._synonyms = next((number for number, signal in enumerate(signals) if signal.name == SYNONYMS), None)
        self._rules = self._add_synonyms(pools, rules)
        self._spreads = self._loss.spreads(self._scores)
        self._scores /= np.maximum(self._spreads, 1e-9)

    def model(self, needs_present: bool) -> Model:
        """Return the fewest signals that do as well as all, or the present clause if they are not clearly better.

        With `needs_present`, that clause stays even if it adds nothing, at a weight too low to matter.
        """
        usable = self._distinct_signals()
        plain = [column for column in usable if column != self._synonyms]
        if not any(self._signals[column].finds for column in plain):
            return PRESENT_ALONE
        rest = [_REST] if self._spreads[_REST] > 1e-6 else []
        chosen = self._fit([_PRESENT, *rest])
        # Synonyms fit the queries that suggested them, so they must earn their place against the best without them.
        for columns in (plain, usable) if self._rules else (plain,):
            fewest = self._fewest([*columns, *rest], {_PRESENT} if needs_present else set())
            if fewest.ndcg > chosen.ndcg + _AS_GOOD and _is_clearly_lower(fewest.losses, chosen.losses, _CLEAR_OF_LUCK):
                chosen = fewest
        if set(chosen.columns) <= {_PRESENT, _REST}:
            return PRESENT_ALONE
        boosts = ({_PRESENT: _TOKEN_BOOST} if needs_present else {}) | self._boosts(chosen)
        return Model(boosts, self._rules if self._synonyms in chosen.columns else ())

    def _distinct_signals(self) -> list[int]:
        """Return the signals that tell documents apart. Of those that score alike, the first is the plainest.

        A fit would choose among them by its rounding errors, which differ between processors.
        """
        kept: list[int] = []
        for column in (column for column in range(len(self._signals)) if self._spreads[column] > 1e-6):
            scores = self._scores[:, :, column]
            if not any(np.allclose(scores, self._scores[:, :, other], rtol=1e-3) for other in kept):
                kept.append(column)
        return kept

    def _fewest(self, columns: list[int], staying: set[int]) -> _Fit:
        """Drop the least useful signal in turn, for as long as the others do as well."""
        best = current = self._fit(columns)
        while (fewer := self._without_the_weakest(current)) is not None:
            does_as_well = fewer.ndcg >= best.ndcg - _AS_GOOD or not _is_clearly_lower(current.losses, fewer.losses)
            if not does_as_well and len({*current.columns, *staying} - {_REST}) <= MOST_CLAUSES:
                break
            current, best = fewer, max(best, fewer, key=lambda fit: fit.ndcg)
        # The loss also rewards what happens below the cutoff, so a signal may lower it and yet do harm.
        for column in list(current.columns):
            others = [other for other in current.columns if other != column]
            if column != _REST and any(other != _REST and self._signals[other].finds for other in others):
                current = max(current, self._fit(others), key=lambda fit: fit.ndcg)
        return current

    def _add_synonyms(self, pools: Pools, rules: Sequence[Rule]) -> list[Rule]:
        """Put the rules that help several queries into the scores of the synonyms signal, and return them."""
        column = self._synonyms
        if column is None:
            return []
        plain = self._scores[:, :, column].copy()
        before, reworded = self._ndcgs(plain), dict[Rule, dict[int, Scores]]()
        for at, row in enumerate(self._rows):
            for rule in pools.by_rule[row]:
                scores = pools.by_rule[row][rule]
                reworded.setdefault(rule, {})[at] = np.maximum(
                    plain[at], np.pad(scores, (0, len(plain[at]) - len(scores)))
                )
        kept = []
        for rule in (rule for rule in rules if rule in reworded):
            places, scores = list(reworded[rule]), np.array(list(reworded[rule].values()))
            changes = self._ndcgs(scores, places) - before[places]
            if changes.sum() > 0 and (changes > 0).sum() > max(1, (changes < 0).sum()):
                kept.append(rule)
                self._scores[places, :, column] = np.maximum(self._scores[places, :, column], scores)
        return kept

    def _ndcgs(self, scores: Scores, places: list[int] | slice = slice(None)) -> Floats:
        """Return each query's nDCG within its pool. A document with no score is no hit."""
        order = np.argsort(-scores, axis=1, kind="stable")[:, : len(self._discounts)]
        gains = np.take_along_axis(self._gains[places] * (scores > 0), order, axis=1)
        return np.asarray(gains @ self._discounts / self._ideal[places], float)

    def _fit(self, columns: list[int], start: Floats | None = None) -> _Fit:
        """Fit weights of 0 or more, and leave out the signals that get none."""
        signals, shape = self._scores[:, :, columns], self._gains.shape
        weights, scores = self._loss.best_weights(signals, start), signals.reshape(-1, len(columns))
        finding = [at for at, column in enumerate(columns) if column != _REST and self._signals[column].finds]
        strongest = max(finding, key=weights.__getitem__)  # Without one, nothing would be found.
        weights[strongest] = max(weights[strongest], 2 * _LEAST_WEIGHT)
        kept = [at for at, column in enumerate(columns) if weights[at] > _LEAST_WEIGHT or column == _REST]
        total = (scores[:, kept] @ weights[kept].astype(np.float32)).reshape(shape)
        is_hit = scores[:, [at for at in finding if at in kept]].any(axis=1).reshape(shape)
        losses = self._loss.by_query(total)
        return _Fit([columns[at] for at in kept], weights[kept], losses, float(self._ndcgs(total * is_hit).mean()))

    def _without_the_weakest(self, fit: _Fit) -> _Fit | None:
        """Fit again without the signal that the others best make up for, by Wald's test."""
        scores = self._scores[:, :, fit.columns]
        shares = np.exp(self._loss.log_shares(scores @ fit.weights.astype(np.float32)))
        weighted = scores * shares[:, :, None]
        means, width = weighted.sum(axis=1, dtype=float), len(fit.columns)
        curvature = weighted.reshape(-1, width).T @ scores.reshape(-1, width) - means.T @ means
        worths = fit.weights**2 / np.diag(np.linalg.pinv(curvature / len(scores) + 2 * L2 * np.eye(width)))
        signals = [at for at, column in enumerate(fit.columns) if column != _REST]
        finding = [at for at in signals if self._signals[fit.columns[at]].finds]
        weakest = min((at for at in signals if [at] != finding), key=worths.__getitem__, default=None)
        if weakest is None:
            return None
        return self._fit(
            [column for at, column in enumerate(fit.columns) if at != weakest], np.delete(fit.weights, weakest)
        )

    def _boosts(self, fit: _Fit) -> dict[int, float]:
        """Round the weights, on a scale on which the rest of the template keeps its say."""
        weights = dict(zip(fit.columns, (fit.weights / self._spreads[fit.columns]).tolist(), strict=True))
        rest = weights.pop(_REST, None)
        # With this unit, the clauses together spread the scores about as widely as the present one did.
        alike = sum(weight * self._spreads[column] for column, weight in weights.items()) / (
            self._spreads[_PRESENT] or 1
        )
        unit = weights.get(_PRESENT, alike) if rest is None else max(rest, alike / 10)
        return {column: float(f"{weight / unit:.2g}") for column, weight in sorted(weights.items())}


def _is_clearly_lower(losses: Floats, others: Floats, errors: float = _CLEAR) -> bool:
    differences = others - losses
    return bool(differences.mean() * np.sqrt(len(differences)) > errors * differences.std())
