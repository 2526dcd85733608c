"""A measure as it was asked for, with its cutoff and parameters, and the spellings that ask for one.

A measure is spelt `name@k`, or as trec_eval, ir_measures or ranx spell it. `formulas` defines what each name means.
"""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ranktrial.core.run import Floats
from ranktrial.core.scores import Conventions, JudgedList
from ranktrial.errors import InputError, did_you_mean
from ranktrial.scoring.formulas import DEFINITIONS, Columns, Definition

DEFAULT_DEPTH = 100
OFFICIAL = "official"
ZERO_RESULTS = "zero_results"
"""The share of queries with no hits. It needs no labels, and reports show it beside the measures."""
DOCUMENT_MEASURES = tuple(name for name, d in DEFINITIONS.items() if d.documents)
SPAN_MEASURES = tuple(name for name, d in DEFINITIONS.items() if d.spans or d.spans_as_documents)
ANSWER_MEASURES = tuple(name for name, d in DEFINITIONS.items() if d.answer or d.sources or d.claims)
JUDGED_ANSWER_MEASURES = tuple(name for name, d in DEFINITIONS.items() if d.claims)
TOTALS = tuple(name for name, d in DEFINITIONS.items() if d.total)

Spellings = Iterable[str] | str
_NAME_BY_SPELLING = {
    spelling.lower(): name
    for name, d in DEFINITIONS.items()
    for spelling in (name, d.trec_eval, d.trec_eval_cut, *d.spellings)
    if spelling
}
_CUTOFFS = (5, 10, 15, 20, 30, 100, 200, 500, 1000)
_RECALLS = [f"iprec_at_recall_{tenth / 10:.2f}" for tenth in range(11)]
# These bare names stand for the measure on the whole ranking, and at each of trec_eval's nine cutoffs.
_SETS = {name: [name, *(f"{name}@{k}" for k in _CUTOFFS)] for name in ("P", "ndcg_cut", "map_cut")}
_SETS |= {"iprec_at_recall": _RECALLS, OFFICIAL: ["map", *TOTALS, "Rprec", "bpref", "mrr", *_RECALLS, *_SETS["P"][1:]]}
_SPELLING = re.compile(r"(?P<name>[^(]+?)(?:\((?P<parameters>[^()]*)\))?(?:[@._](?P<k>\d{1,9}))?(?:-l(?P<rel>\d))?")
_PERSISTENCE = re.compile(r"rbp(?:\.(?P<digits>\d{1,9})|[._]p=(?P<p>[^@]+?))(?P<level>-l\d)?")
_RECALL_LEVEL = re.compile(r"(iprec\w*?(?:\(.*\))?)[@._]([01]?\.\d+|[01])")
_BUDGETED = re.compile(r"(?P<name>\w+)@(?P<size>[1-9]\d{0,8})(?:(?P<chars>char(?:acter)?s)|tokens)")
_WORD = re.compile(r"(?:[^,\s(]|\([^()]*\)|\()+")
_GAINS = {"log2": "linear", "exp-log2": "exponential", **{name: name for name in ("linear", "binary", "exponential")}}


class Budget(NamedTuple):
    """A cutoff by the amount of text, in place of the number of hits."""

    size: int
    unit: str
    """`chars` or `tokens`."""

    def __str__(self) -> str:
        return f"{self.size}{self.unit}"


class Measure(NamedTuple):
    """A measure's name, with its cutoff and parameters. As a string, it is the key of its results."""

    name: str
    k: int | None = None
    rel: float | None = None
    """The lowest relevant label. This and `gain` override the conventions."""
    gain: str | None = None
    judged_only: bool = False
    p: float | None = None
    """The persistence of rbp, or the recall at which iprec is taken."""
    spelling: str = ""
    """How the user spelt it. This is kept only for a measure with parameters."""
    budget: Budget | None = None

    def __str__(self) -> str:
        if self.spelling:
            return self.spelling
        parameters = [f"{key}={value}" for key, value in (("rel", self.rel), ("gain", self.gain)) if value is not None]
        name = f"{self.name}({','.join(parameters)})" if parameters else self.name
        cutoff = self.budget or self.k
        return f"{name}@{cutoff}" if cutoff else name

    @property
    def definition(self) -> Definition:
        return DEFINITIONS[self.name]

    @property
    def meaning(self) -> "Measure":
        """The measure without its spelling, so that two spellings of one measure compare equal."""
        return self._replace(spelling="")

    @property
    def description(self) -> str:
        """The explanation that reports show, with this measure's cutoff and parameters filled in."""
        if self.budget:
            hits = f"the first {self.budget.size:,} {self.budget.unit.replace('chars', 'characters')} retrieved"
        else:
            hits = f"the top {self.k:,} hits" if self.k else "the hits"
        parts = [self.definition.description.format(hits=hits)]
        if self.definition.lower_is_better:
            parts.append("lower is better")
        if self.judged_only:
            parts.append("once the unjudged hits are taken out")
        if self.rel:
            parts.append(f"where relevant means a label of {self.rel:g} or more")
        if self.gain:
            parts.append(f"with {self.gain} gain")
        return "; ".join(parts)

    def under(self, conventions: Conventions) -> Conventions:
        """Return the conventions, with this measure's own threshold and gain in place of theirs."""
        return replace(
            conventions, min_relevance=self.rel or conventions.min_relevance, gain=self.gain or conventions.gain
        )


def per_query_values(
    lists: Sequence[JudgedList], measures: Iterable[Measure], conventions: Conventions
) -> dict[str, Floats]:
    """Compute document measures, and return for each one an array with a value for each judged list."""
    values = {}
    columns: dict[object, Columns] = {}
    for measure in measures:
        key = (measure.rel, measure.gain, measure.judged_only)
        if key not in columns:
            ranked = list(map(_condensed, lists)) if measure.judged_only else lists
            columns[key] = Columns(ranked, measure.under(conventions), gains_by_threshold=measure.rel is not None)
        formula = measure.definition.documents
        assert formula is not None
        p = () if measure.p is None else (measure.p,)
        values[str(measure)] = formula(columns[key], measure.k or np.inf, *p)
    return values


def _condensed(judged: JudgedList) -> JudgedList:
    """Remove the unjudged hits, as trec_eval -J does. It treats a negative label as no label."""
    hits = list(enumerate((label for _, label in judged.hits if label >= 0), 1))
    return judged._replace(returned=len(hits), hits=hits)


def require_kind(measures: Iterable[Measure], allowed: tuple[str, ...], labels: str) -> None:
    """Refuse any measure that cannot be scored from this kind of labels."""
    for measure in measures:
        if measure.name not in allowed:
            raise InputError(f"'{measure}' cannot be scored from {labels}. Choose from: {', '.join(allowed)}.")
        if measure.budget and allowed is not SPAN_MEASURES:
            raise InputError(f"'{measure}' counts the text of chunks, which {labels} lack. It needs dataset=spans.")
        if measure.spelling and allowed is not DOCUMENT_MEASURES:
            raise InputError(f"'{measure}' has parameters, which {labels} give no meaning. Leave them out.")


def direction(measure: str) -> int:
    """Return 1 if a higher value of the measure is better, and -1 if a lower one is."""
    return -1 if measure == ZERO_RESULTS or parse_measure(measure).definition.lower_is_better else 1


def depth_for(measures: Iterable[Measure]) -> int:
    """Return how many hits a search must fetch for these measures."""
    return max(DEFAULT_DEPTH, *(measure.k or 0 for measure in measures))


@lru_cache(1024)
def parse_measure(spelling: str) -> Measure:
    """Read one measure, in any of the accepted spellings."""
    spelling = spelling.strip()
    text = spelling.lower()
    budgeted = _BUDGETED.fullmatch(text)
    if budgeted and budgeted["name"] in SPAN_MEASURES:
        unit = "chars" if budgeted["chars"] else "tokens"
        return Measure(budgeted["name"], budget=Budget(int(budgeted["size"]), unit))

    # Some tools write a parameter into the name, as in rbp.80, IPrec@0.5 and ndcg_burges.
    parameters: dict[str, Any] = {}
    if found := _PERSISTENCE.fullmatch(text):
        text = f"rbp(p={found['p'] or '0.' + found['digits']}){found['level'] or ''}"
    elif found := _RECALL_LEVEL.fullmatch(text):
        text, parameters = found[1], {"p": float(found[2])}
    match = _SPELLING.fullmatch(re.sub(r"^(n?dcg)_burges", r"\1(gain=exponential)", text))
    if match is None or match["name"] not in _NAME_BY_SPELLING:
        raise _unreadable_measure(spelling, text)

    name = _NAME_BY_SPELLING[match["name"]]
    k = None if match["k"] is None else int(match["k"])
    if name == "iprec" and (k is not None or not 0 <= parameters.get("p", -1) <= 1):
        raise InputError(f"'{spelling}' needs a recall from 0 to 1, as in IPrec@0.5.")
    if k == 0:
        raise InputError(f"The cutoff in '{spelling}' must be 1 or more.")
    given = [*(match["parameters"] or "").split(","), f"rel={match['rel']}" if match["rel"] else ""]
    parameters |= _parameters(DEFINITIONS[name], filter(str.strip, given), spelling)
    if name == "num_ret" and "rel" in parameters:  # This is how ir_measures spells the count of relevant hits.
        name = "num_rel_ret"
    is_plain = not parameters and match["parameters"] is None
    return Measure(name, k, **parameters, spelling="" if is_plain else spelling)


def _unreadable_measure(spelling: str, text: str) -> InputError:
    """Return an error that says which part of the spelling is wrong: its brackets, its cutoff or its name."""
    stem, at, cutoff = re.sub(r"\([^()]*\)", "", text).partition("@")
    if "(" in stem or ")" in stem or "(" in text.partition("@")[2]:
        return InputError(f"Cannot read the measure '{spelling}'. Write it like 'P(rel=2)@10', in quotes.")
    if at and stem in _NAME_BY_SPELLING:
        budgets = ", nor a budget such as 4000chars or 1000tokens" if stem in SPAN_MEASURES else ""
        return InputError(f"The cutoff '{cutoff}' in '{spelling}' is not a whole number of 1 or more{budgets}.")
    return InputError(f"Unknown measure '{spelling}'. {did_you_mean(stem, [*DEFINITIONS, OFFICIAL])}")


def _parameters(definition: Definition, given: Iterable[str], spelling: str) -> dict[str, Any]:
    """Read parameters that are written as `key=value`, and return them as fields of a `Measure`."""
    allowed = definition.parameters
    parameters: dict[str, Any] = {}
    for parameter in given:
        key, _, text = (part.strip(" '\"") for part in parameter.partition("="))
        if key not in allowed:
            raise InputError(f"'{spelling}': {definition.name} has no parameter '{key}'. {did_you_mean(key, allowed)}")
        parameters["gain" if key == "dcg" else key] = _parameter_value(key, text, spelling)
    if "p" in allowed and parameters and "p" not in parameters:
        raise InputError(f"'{spelling}' needs its persistence, on whose default tools differ. Add p=0.8 or the like.")
    if definition.graded and "rel" in parameters:
        parameters["gain"] = "binary"
    return parameters


def _parameter_value(key: str, text: str, spelling: str) -> float | str | bool:
    if key in ("rel", "p"):
        with suppress(ValueError):
            if 0 < float(text) < (1 if key == "p" else math.inf):
                return float(text)
        bounds = "above 0 and below 1" if key == "p" else "above 0"
        raise InputError(f"'{spelling}': {key} is '{text}'. Give a number {bounds}.")
    choices = ("true", "false") if key == "judged_only" else _GAINS
    if text not in choices:
        raise InputError(f"'{spelling}': {key} cannot be '{text}'. {did_you_mean(text, choices)}")
    return text == "true" if key == "judged_only" else _GAINS[text]


def words_of(spellings: Spellings) -> list[str]:
    """Split a list of measures at its commas and spaces. trec_eval's `P.5,10` becomes `P.5` and `P.10`."""
    words: list[str] = []
    for word in _WORD.findall(spellings if isinstance(spellings, str) else ",".join(map(str, spellings))):
        if words and word.isdecimal():
            cut = re.fullmatch(r"(.+)([@._])\d+", words[-1])
            word = f"{cut[1]}{cut[2]}{word}" if cut else f"{words[-1]}@{word}"
        words.append(word)
    return words


def parse_measures(spellings: Spellings) -> list[Measure]:
    """Read a list of measures and sets. Return each measure once, in the given order, but with the totals last."""
    measures = [measure for word in words_of(spellings) for measure in _expanded(word)]
    if not measures:
        raise InputError("No measure was given. Name at least one, such as ndcg@10.")
    if all(measure.name in TOTALS for measure in measures):
        measures.append(Measure("map"))  # A verdict needs a measure that can be tested.
    return sorted(dict.fromkeys(measures), key=lambda measure: measure.name in TOTALS)


def _expanded(word: str) -> list[Measure]:
    """Return the members of the set that the word names, or else the one measure that it spells."""
    return list(map(parse_measure, _SETS.get(word) or _SETS.get(word.lower()) or [word]))


def named_cutoffs(spellings: Spellings) -> list[Measure]:
    """Return one measure for each word, leaving out the further cutoffs that a set such as `official` adds."""
    return [_expanded(word)[0] for word in words_of(spellings)]


def other_spellings(spellings: Spellings) -> dict[str, str]:
    """Map each spelling that was asked for to the key of its result. Return nothing if all are their own keys."""
    keys = {
        word: str(_expanded(word)[0])
        for word in words_of(spellings)
        if word.lower() not in (OFFICIAL, "iprec_at_recall")
    }
    return keys if any(word != key for word, key in keys.items()) else {}


def key_among(keys: Iterable[str], spelling: object) -> str | None:
    """Return the key that names the same measure as the spelling, or None if there is none."""
    with suppress(InputError):
        wanted = parse_measure(str(spelling)).meaning
        return next((key for key in keys if parse_measure(key).meaning == wanted), None)
    return None
