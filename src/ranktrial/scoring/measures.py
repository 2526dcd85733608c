"""A measure is a value with one spelling, `name@k`. Other tools' spellings are read too."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ranktrial.errors import InputError, did_you_mean

DEFAULT_DEPTH = 100
DOCUMENT_MEASURES = (
    "precision", "recall", "map", "mrr", "success", "rprec", "f1", "err", "rbp",
    "cg", "dcg", "ndcg", "bpref", "fpr", "judged",
)  # fmt: skip
GRADED_MEASURES = ("err", "rbp", "cg", "dcg", "ndcg", "judged")
"""No threshold of relevance changes these."""
UNBOUNDED_MEASURES = ("cg", "dcg")
"""These can pass 1."""
SPAN_MEASURES = ("recall", "mrr", "success", "precision", "char_precision", "char_recall")
ANSWER_MEASURES = ("exact_match", "token_f1", "rouge_l", "source_precision", "source_recall")

_NAMES = {*DOCUMENT_MEASURES, *SPAN_MEASURES, *ANSWER_MEASURES}
_ALIASES = {
    "p": "precision", "set_p": "precision", "setp": "precision",
    "r": "recall", "set_recall": "recall", "setr": "recall",
    "ap": "map", "map_cut": "map", "ndcg_cut": "ndcg",
    "rr": "mrr", "recip_rank": "mrr",
    "set_f": "f1", "setf": "f1",
    "hit_rate": "success", "r-precision": "rprec",
}  # fmt: skip
_SPELLING = re.compile(r"(.+?)(?:[@._](\d{1,9}))?")


class Measure(NamedTuple):
    name: str
    k: int | None = None

    def __str__(self) -> str:
        return self.name if self.k is None else f"{self.name}@{self.k}"


def parse_measure(spelling: str) -> Measure:
    if "(" in spelling:
        raise InputError(
            f"The measure '{spelling}' has parameters. Leave them out, and use --min-relevance or --gain; "
            "in a config, metrics.min_relevance or metrics.gain."
        )
    match = _SPELLING.fullmatch(spelling.strip().lower())
    name = _ALIASES.get(match[1], match[1]) if match else ""
    if match is None or name not in _NAMES:
        stem, at, cutoff = (name or spelling).partition("@")
        if at and _ALIASES.get(stem, stem) in _NAMES:
            raise InputError(f"The cutoff '{cutoff}' in '{spelling}' is not a whole number of 1 or more.")
        raise InputError(f"Unknown measure '{spelling}'. {did_you_mean(stem, _NAMES)}")
    if match[2] is not None and int(match[2]) < 1:
        raise InputError(f"The cutoff in '{spelling}' must be 1 or more.")
    return Measure(name, None if match[2] is None else int(match[2]))


def parse_measures(spellings: Iterable[str] | str) -> list[Measure]:
    """Without repeats, in order. Commas separate, and trec_eval's `P.5,10` is two measures."""
    measures: list[Measure] = []
    for spelling in [spellings] if isinstance(spellings, str) else spellings:
        for part in filter(None, re.split(r"[,\s]+", str(spelling))):
            another_cutoff = part.isdecimal() and measures
            measures.append(parse_measure(f"{measures[-1].name}@{part}" if another_cutoff else part))
    if not measures:
        raise InputError("No measure was given. Name at least one, such as ndcg@10.")
    return list(dict.fromkeys(measures))


def require_kind(measures: Iterable[Measure], allowed: tuple[str, ...], labels: str) -> None:
    for measure in measures:
        if measure.name not in allowed:
            raise InputError(f"'{measure}' cannot be scored from {labels}. Choose from: {', '.join(allowed)}.")


def direction(measure: str) -> int:
    """1 where higher is better, -1 where lower is."""
    return -1 if measure.partition("@")[0] == "fpr" else 1


def depth_for(measures: Iterable[Measure]) -> int:
    """How many hits to ask for."""
    return max(DEFAULT_DEPTH, *(measure.k or 0 for measure in measures))
