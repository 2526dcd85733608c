"""Who gave the labels behind a report, and how well a model's labels agree with people's."""

from collections import Counter
from dataclasses import asdict

from ranktrial.analysis.findings import SHOWN_HITS, Findings
from ranktrial.comparison.agreement import Agreement, ModelScale, model_scales
from ranktrial.core.labels import HUMAN
from ranktrial.core.records import Json
from ranktrial.errors import counted
from ranktrial.reports.blocks import Cell, Column, Table
from ranktrial.reports.figures import percent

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
        owners = ["the baseline's", "the candidate's"] if findings.pair else ["the"]
        columns += [Column(f"of {owner} top ten") for owner in owners]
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
