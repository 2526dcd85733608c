"""How far a model's grades agree with people's, and how to put both on one scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ranktrial.core.ids import Floats
from ranktrial.core.labels import HUMAN, Labels

FEWEST_SHARED = 30
_FEWEST_OF_A_GRADE = 5
_MOST_GRADES = 11


@dataclass(frozen=True)
class Agreement:
    """How far a model and people agree on the pairs that both graded."""

    n_pairs: int
    same: float
    """The share of those pairs that got the same grade."""
    kappa: float | None
    """Cohen's kappa. None if both gave one and the same grade throughout."""


@dataclass(frozen=True)
class ModelScale:
    """How one model's scale of grades relates to the scale that people used."""

    model_top: float
    human_top: float
    agreement: Agreement | None
    means: dict[float, float] | None
    """The human grade that each of the model's grades counts as. None unless enough pairs have both."""

    def converter(self) -> Callable[[float], float]:
        """Return a function that turns one of the model's grades into a grade on people's scale."""
        if self.means is not None:
            return self.means.__getitem__
        ratio = self.human_top / self.model_top if min(self.human_top, self.model_top) > 0 else 1
        return lambda grade: round(grade * ratio, 6)


def agreement_of(model: Sequence[float], human: Sequence[float], model_top: float, human_top: float) -> Agreement:
    """Measure the agreement, after rounding each of the model's grades to the nearest on people's scale."""
    ratio = human_top / model_top if min(human_top, model_top) > 0 else 1
    by_model, by_people = np.floor(np.array(model) * ratio + 0.5), np.floor(np.maximum(human, 0) + 0.5)
    same = float((by_model == by_people).mean())
    by_chance = sum(float((by_model == grade).mean() * (by_people == grade).mean()) for grade in np.unique(by_model))
    return Agreement(len(by_model), same, (same - by_chance) / (1 - by_chance) if by_chance < 1 else None)


def model_scales(labels: Labels) -> dict[str, ModelScale]:
    """Return each model's scale, by source. There are none unless both people and a model gave labels."""
    human = labels.human_grades() if labels.model_grades else {}
    if not human:
        return {}
    given = [((qid, doc), one) for qid, of_query in labels.model_grades.items() for doc, one in of_query.items()]
    human_top, scales = max(human.values()), {}
    for source in dict.fromkeys(one.source for _, one in given):
        own = [(pair, one) for pair, one in given if one.source == source]
        top = max(max(one.top or 0, one.grade) for _, one in own)
        model = [one.grade for pair, one in own if pair in human]
        people = [human[pair] for pair, _ in own if pair in human]
        scales[source] = ModelScale(
            top,
            human_top,
            agreement_of(model, people, top, human_top) if model else None,
            _human_means(sorted({one.grade for _, one in own}), np.array(model), np.array(people), top, human_top),
        )
    return scales


def _human_means(
    grades: list[float], model: Floats, human: Floats, model_top: float, human_top: float
) -> dict[float, float] | None:
    """Map each of a model's grades to the mean that people gave the same pairs, or return None on thin evidence.

    Human labels that list only relevant documents are not used: they say nothing of low grades, and would raise them.
    """
    common = [grade for grade in grades if (model == grade).sum() >= _FEWEST_OF_A_GRADE]
    if len(model) < FEWEST_SHARED or len(grades) > _MOST_GRADES or len(common) < 2 or human.min() > 0:
        return None
    human_labels = [np.maximum(human[model == grade], 0) for grade in common]
    # Anything above 0 is relevant, so a grade that people mostly found irrelevant stays at 0.
    means = [float(labels.mean()) if np.median(labels) > 0 else 0.0 for labels in human_labels]
    if means[-1] <= means[0]:
        return None
    points = dict(sorted(({0.0: 0.0, model_top: human_top} | dict(zip(common, means, strict=True))).items()))
    values = np.interp(grades, list(points), np.maximum.accumulate(list(points.values())))
    return dict(zip(grades, values.round(3).tolist(), strict=True))


def on_human_scale(labels: Labels, scales: dict[str, ModelScale]) -> Labels:
    """Return the labels with every model's grades converted to people's scale."""
    if not scales:
        return labels
    converters = {source: scale.converter() for source, scale in scales.items()}
    qrels = dict(labels.qrels)
    for qid, of_query in labels.model_grades.items():
        not_overridden = {doc: one for doc, one in of_query.items() if labels.source_of(qid, doc) != HUMAN}
        qrels[qid] = qrels[qid] | {doc: converters[one.source](one.grade) for doc, one in not_overridden.items()}
    return replace(labels, qrels=qrels)


def scale_warnings(scales: dict[str, ModelScale]) -> list[str]:
    return [
        f"The grades of {source} reach {scale.model_top:g} and people's {scale.human_top:g}, so they were scaled by "
        f"those. With {FEWEST_SHARED} pairs that both labelled, relevant and not, each would take people's mean for "
        "it: judge.shared_pairs or --shared-pairs has a judge grade some."
        for source, scale in scales.items()
        if scale.means is None and scale.model_top != scale.human_top and min(scale.model_top, scale.human_top) > 0
    ]
