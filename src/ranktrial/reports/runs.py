"""What a report says about its inputs: the runs' names, how their configs differ, and who gave the labels."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import takewhile
from typing import Any

from ranktrial.analysis.findings import SHOWN_HITS, Findings, config_differences, corpus_differs
from ranktrial.comparison.audit import Agreement, ModelScale, model_scales
from ranktrial.core.job_facts import Provenance
from ranktrial.core.labels import HUMAN
from ranktrial.core.records import Json
from ranktrial.errors import counted, shorten
from ranktrial.reports.blocks import Cell, Column, Paragraph, Section, Table, percent
from ranktrial.runtime.files import shortened
from ranktrial.scoring.measures import direction

Namer = Callable[[str], str]
"""A function that returns the name under which a format shows a run."""
LINKED_NAME = re.compile("\x02(.*?)\x03", re.DOTALL)
_KEY_PREFIX = re.compile(r"(?<!\S)(?:\w+\.)+(?=\w+=)")


def linked_name(name: str) -> str:
    """Mark a run's name in a sentence, so that the page can shorten it and link it to its job."""
    return f"\x02{name}\x03"


def short_names(findings: Findings) -> dict[str, str]:
    """Shorten `search.params.title_boost=2` to `title_boost=2`, unless two keys or two runs would then look alike."""
    keys = short_keys(key for run in findings.runs.values() for key in run.parameters)
    short = {name: _KEY_PREFIX.sub("", name) for name in findings.runs}
    keys_are_distinct = keys and not any("." in key for key in keys.values())
    return short if keys_are_distinct and len(set(short.values())) == len(short) else {name: name for name in short}


def short_keys(keys: Iterable[str]) -> dict[str, str]:
    """Shorten each config key to its last part, unless another key ends in the same way."""
    last_parts = {key: key.rpartition(".")[2] for key in keys}
    uses = Counter(last_parts.values())
    return {key: last if uses[last] == 1 else key for key, last in last_parts.items()}


def best_first(findings: Findings) -> list[str]:
    """Return the runs' names, ordered by the primary measure."""
    if not findings.is_labelled:
        return list(findings.runs)
    sign = direction(findings.primary)
    means = {name: scores.mean(findings.primary) for name, scores in findings.scores.items()}
    return sorted(means, key=lambda name: (means[name] is None, -sign * (means[name] or 0)))


_CHARACTERS_BEFORE_A_DIFFERENCE = 12


def compared_jobs(findings: Findings, on_page: bool) -> Iterator[Section]:
    """Yield a table of the compared jobs. Bare run files need none, nor does a sweep, whose names say what differs."""
    runs = findings.runs.values()
    if len(runs) < 2 or not any(run.job_name for run in runs) or any(run.parameters for run in runs):
        return
    most_keys, width = (50, 300) if on_page else (8, 50)
    facts = {
        "read from": [shortened(run.place) if run.place else "" for run in runs],
        "ran at": [_time_text(run.job.provenance) if run.job else "" for run in runs],
        "commit": [commit_text(run.job.provenance) if run.job else "" for run in runs],
    }
    texts_by_title = {title: texts for title, texts in facts.items() if any(texts)}
    differences = config_differences(findings.configs)
    for key, values in list((differences or {}).items())[:most_keys]:
        texts = setting_texts(values.values(), width)
        by_run = dict(zip(values, texts, strict=True))
        texts_by_title[key] = [by_run.get(name, "") for name in findings.runs]
    columns = [Column("setting", is_text=True), *(Column(name, is_text=True, run=name) for name in findings.runs)]
    rows = [[Cell("name"), *(Cell(run.job_name, run=name) for name, run in findings.runs.items())]]
    rows += [[Cell(title), *map(Cell, texts)] for title, texts in texts_by_title.items()]
    note = _differences_note(findings, differences, most_keys)
    yield Section("What was compared", [Paragraph(note), Table(columns, rows)], key="compared")


def commit_text(provenance: Provenance) -> str:
    """Return the short git commit, followed by a + if there were uncommitted changes."""
    return (provenance.git_commit or "")[:8] + ("+" if provenance.git_dirty else "")


def _time_text(provenance: Provenance) -> str:
    return f"{provenance.time[:16].replace('T', ' ')} UTC" if provenance.time else "not recorded"


def differences_point(findings: Findings) -> str:
    """Name in a few words what differs between compared jobs, unless their names say so."""
    jobs = [run.job for run in findings.runs.values() if run.job and run.job_name]
    if len(jobs) < 2 or any(run.parameters for run in findings.runs.values()):
        return ""
    corpus = ["the corpus"] if any(corpus_differs(jobs[0], other) for other in jobs[1:]) else []
    differing = [*corpus, *(config_differences(findings.configs) or ())]
    return f"They differ in {first_few(differing)}." if differing else ""


def first_few(names: Sequence[str], most: int = 2) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _differences_note(findings: Findings, differences: dict[str, Any] | None, most_keys: int) -> str:
    jobs = [run.job for run in findings.runs.values() if run.job and run.job_name]
    if differences is None:
        note = "Fewer than two of them have a config to compare."
    elif differences:
        note = f"Their configs differ in {counted(len(differences), 'key')}."
        if len(differences) > most_keys:
            note += f" The first {most_keys} are shown; the JSON file has all."
    else:
        note = "Their configs are the same."
    if any(corpus_differs(jobs[0], other) for other in jobs[1:]):
        note += " Their corpora differ."
    if any(job.provenance.git_dirty for job in jobs):
        note += " A + marks uncommitted changes."
    return note


def _setting_text(value: Any) -> str:
    if value is None:
        return "not set"
    return " ".join(value.split()) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def setting_texts(values: Iterable[Any], width: int) -> list[str]:
    """Write a key's values. Long templates may begin alike, so they start just before their first difference."""
    texts = list(map(_setting_text, values))
    common_prefix = list(takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False)))
    start = len(common_prefix) - _CHARACTERS_BEFORE_A_DIFFERENCE
    if start > 0 and max(map(len, texts)) > width:
        texts = [f"\u2026{text[start:]}" for text in texts]
    return [shorten(text, width) for text in texts]


UNJUDGED = "unjudged"


def _labels_by_source(findings: Findings) -> Counter[str]:
    """Count the labels of the scored queries by their source."""
    labels, qids = findings.labels, next(iter(findings.scores.values())).qids
    of_spans = Counter(labels.writers.get(qid, HUMAN) for qid in qids for _ in (labels.spans or {}).get(qid, ()))
    return of_spans + Counter(labels.source_of(qid, doc) for qid in qids for doc in labels.qrels.get(qid, ()))


def _hit_shares(findings: Findings, name: str) -> dict[str, float]:
    """Return the share of a run's top ten hits that each source labelled, and the share that is unjudged."""
    labels = findings.labels
    hits = Counter(
        labels.source_of(qid, doc) if doc in labels.qrels.get(qid, ()) else UNJUDGED
        for qid in findings.scores[name].qids
        for doc in findings.scores[name].lists[qid].top[:SHOWN_HITS]
    )
    return {source: count / hits.total() for source, count in hits.items()}


def has_other_sources(findings: Findings) -> bool:
    """Return whether any label came from a model or from clicks."""
    labels = findings.labels
    return bool(labels.sources or labels.model_grades or labels.writers)


def sources_table(findings: Findings) -> Table:
    """Return a row for each source, with its share of the labels and of each run's top ten."""
    counts = _labels_by_source(findings)
    columns = [Column("source", is_text=True), Column("labels"), Column("share")]
    of_hits = []
    if findings.labels.spans is None:  # With span labels, most hits have no label of their own.
        of_hits = [_hit_shares(findings, name) for name in findings.pair or findings.runs]
        titles = ["of the baseline's top ten", "of the candidate's top ten"] if findings.pair else ["of the top ten"]
        if findings.pair and len(findings.runs) > 2:
            titles[1] = f"of the top ten of {short_names(findings)[findings.pair[1]]}"
        columns += map(Column, titles)
    rows = [
        [Cell(source), Cell(f"{count:,}", count), _share_cell(count / counts.total())]
        + [_share_cell(shares.get(source, 0)) for shares in of_hits]
        for source, count in counts.most_common()
    ]
    if any(UNJUDGED in shares for shares in of_hits):
        rows.append([Cell(UNJUDGED), Cell(), Cell(), *(_share_cell(shares.get(UNJUDGED, 0)) for shares in of_hits)])
    return Table(columns, rows)


def _share_cell(share: float) -> Cell:
    return Cell(percent(share), share)


def source_notes(findings: Findings) -> list[str]:
    """Say how each model's grades agree with people's and are scaled, and list the pairs that got no grade."""
    notes = []
    for source, scale in model_scales(findings.labels).items():
        if scale.agreement:
            notes.append(f"{source} and people: {agreement_text(scale.agreement)}.")
        notes.append(_scale_note(source, scale))
    judges = {str(run.job.judge): run.job.judge for run in findings.runs.values() if run.job and run.job.judge}
    for judge in judges.values():
        notes += [f"No grade for query {pair.qid!r}, document {pair.doc_id!r}: {pair.cause}" for pair in judge.failed]
    return notes


def agreement_text(agreement: Agreement) -> str:
    kappa = "" if agreement.kappa is None else f", kappa {agreement.kappa:.2f}"
    return f"the same grade for {percent(agreement.same)} of {counted(agreement.n_pairs, 'pair')}{kappa}"


def _scale_note(source: str, scale: ModelScale) -> str:
    if scale.means is not None:
        means = ", ".join(f"{grade:g} as {mean:.2f}" for grade, mean in scale.means.items())
        return f"A grade of {source} counts as people's mean label for it: {means}."
    if scale.model_top == scale.human_top or min(scale.model_top, scale.human_top) <= 0:
        return f"The grades of {source} count as they are: too few pairs, relevant and not, have people's labels too."
    return f"The grades of {source} are scaled by the top grades: {scale.model_top:g} counts as {scale.human_top:g}."


def labels_json(findings: Findings) -> Json:
    counts = _labels_by_source(findings)
    return {
        "n_labels": dict(counts),
        "shares": {source: count / counts.total() for source, count in counts.items()},
        "models": {source: _scale_json(scale) for source, scale in model_scales(findings.labels).items()},
    }


def _scale_json(scale: ModelScale) -> Json:
    means = {f"{grade:g}": mean for grade, mean in (scale.means or {}).items()}
    return asdict(scale) | {"means": means or None}
