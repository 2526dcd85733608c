"""Lucene's explanation tree as a flat list of parts that add up to the score."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from ranktrial.core.job_facts import ScorePart
from ranktrial.core.records import Json
from ranktrial.errors import shorten

_TERM = re.compile(r"weight\((?!FunctionScoreQuery)(.*) in \d+\)", re.DOTALL)
_TIE_BREAKER = re.compile(r"max plus ([\d.E-]+) times others")
_FIELD_AND_TERM = re.compile(r"([^\s:()]+):(.*)", re.DOTALL)
_RESCORE_WEIGHTS = ("primaryWeight", "secondaryWeight")
_UNINFORMATIVE = re.compile(
    r"maxBoost|\w+aryWeight|match filter|constant score 1\.0|(function score|product of|min of|sum of)\b"
)


def score_parts(explanation: Json) -> list[ScorePart]:
    """Return the parts of a score, the largest first. A term that matches in several clauses is listed once."""
    merged: dict[str, ScorePart] = {}
    for part in _parts(explanation, 1.0):
        if part.name in merged:
            part = replace(part, score=part.score + merged[part.name].score)
        merged[part.name] = part
    return sorted(merged.values(), key=lambda part: -part.score)


def _parts(node: Json, scale: float) -> Iterator[ScorePart]:
    """Yield the parts of one node of the explanation, with their scores multiplied by `scale`."""
    text, value, children = node["description"], float(node["value"]), node.get("details", [])
    if term := _TERM.match(text):
        yield _term_part(term[1], scale * value, node)
    elif text.startswith("match on required clause"):  # A filter adds nothing to the score.
        return
    elif text.startswith("max ") and children:
        found = _TIE_BREAKER.match(text)
        tie_breaker = float(found[1]) if found else 0.0
        best = max(children, key=lambda child: child["value"])
        for child in children:
            yield from _parts(child, scale if child is best else scale * tie_breaker)
    elif text.startswith("sum") and math.isclose(sum(child["value"] for child in children), value, rel_tol=1e-4):
        for child in children:
            yield from _parts(child, scale)
    elif inner := next(filter(_has_terms, children), None):
        yield from _parts_around(node, inner, scale)
    elif value:
        yield ScorePart(_name_of(node), scale * value)


def _parts_around(node: Json, inner: Json, scale: float) -> Iterator[ScorePart]:
    """Yield the parts of a node, such as a function, that changes the score of the terms in `inner`."""
    text, value, before = node["description"], float(node["value"]), float(inner["value"])
    others = [child for child in node["details"] if child is not inner]
    is_scaling = any(child["description"] in _RESCORE_WEIGHTS for child in others)
    if before and (is_scaling or math.isclose(value, before, rel_tol=1e-6)):
        yield from _parts(inner, scale * value / before)
        return
    yield from _parts(inner, scale)
    name = ", ".join(filter(None, map(_name_of, others))) or _name_of(node | {"details": []})
    if nested := re.match(r"Score based on (\d+) child docs.*score mode (\w+)", text):
        name = f"the {nested[2].lower()} of {nested[1]} nested documents, beside the best"
    factor = f"times {value / before:.3g}: " if before and "product of" in text else ""
    yield ScorePart(shorten(factor + (name or "a function"), 100), scale * (value - before))


def _has_terms(node: Json) -> bool:
    return bool(_TERM.match(node["description"])) or any(map(_has_terms, node.get("details", [])))


def _term_part(query: str, score: float, node: Json) -> ScorePart:
    named = {re.split("[,= ]", inner["description"])[0]: float(inner["value"]) for inner in _descendants(node)}
    is_one_term = sum(inner["description"].startswith("n, ") for inner in _descendants(node)) == 1
    frequency = next((named[key] for key in ("freq", "termFreq", "phraseFreq") if key in named), None)
    return ScorePart(_readable(query), score, frequency, int(named["n"]) if is_one_term else None, named.get("dl"))


def _descendants(node: Json) -> Iterator[Json]:
    for child in node.get("details", []):
        yield child
        yield from _descendants(child)


def _name_of(node: Json) -> str:
    """Return a short name for a node, or for its children if the node itself says nothing. It may be empty."""
    text = node["description"].strip()
    if text == "weight":
        return f"weight {node['value']:g}"
    if text.startswith(("weight(FunctionScoreQuery", "FunctionScoreQuery")):
        return "a boosting clause"
    if term := _TERM.match(text):
        return _readable(term[1])
    if factor := re.search(r"(\w+)\(doc\['(.*)'\]\.value.* factor=([\d.E-]+)\)", text):
        value = factor[2] if float(factor[3]) == 1 else f"{factor[3]} * {factor[2]}"
        return f"the value of {value}" if factor[1] == "none" else f"{factor[1]}({value})"
    if _UNINFORMATIVE.match(text):
        return ", ".join(filter(None, map(_name_of, node.get("details", []))))
    if script := re.search(r"idOrCode='(.*?)', options", text, re.DOTALL):
        return shorten(f"script {' '.join(script[1].split())}", 80)
    return _readable(text.removeprefix("field value function: ").removesuffix(":"))


def _readable(query: str) -> str:
    """Return a short name for a query as Lucene prints it."""
    if query == "*:*":
        return "every document"
    query = re.sub(r"IndexOrDocValuesQuery\(indexQuery=(.*?), dvQuery=[^)]*\)", r"\1", query)
    query = re.sub(r"\[(\S+) TO \1\]", r"\1", query)
    if constant := re.fullmatch(r"ConstantScore\((.*)\)(\^[\d.]+)?", query, re.DOTALL):
        return f"{_readable(constant[1])} (constant score)"
    if synonyms := re.fullmatch(r"Synonym\(([^\s:]+):(.*)\)", query, re.DOTALL):
        return shorten(f"{synonyms[1]}: {synonyms[2].replace(f' {synonyms[1]}:', ' or ')}", 100)
    if combined := re.fullmatch(r"CombinedFieldQuery\(\((.*?)\)\((.*)\)\)", query, re.DOTALL):
        return shorten(f"{combined[1].replace(' ', ' + ')}: {combined[2]}", 100)
    pair = _FIELD_AND_TERM.fullmatch(query)
    return shorten(f"{pair[1]}: {pair[2]}" if pair else query, 100)
