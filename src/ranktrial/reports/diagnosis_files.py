"""The files of a diagnosis: its JSON, a row for each query, and the synonyms in Solr's format."""

from collections.abc import Iterator
from dataclasses import asdict

from ranktrial.core.diagnosis import CauseTotal, Diagnosis, Finding, QueryDiagnosis, SynonymRule, Trial, solr_rule
from ranktrial.core.records import Json
from ranktrial.core.warnings import notes_among, warnings_among
from ranktrial.errors import printable
from ranktrial.formats.json_files import FORMAT_VERSION
from ranktrial.reports.diagnosis import EXAMPLES, change, diagnosis_outline, diagnosis_title
from ranktrial.reports.writers import to_markdown
from ranktrial.runtime.files import FileSet, json_lines, json_text
from ranktrial.store import file_names as names


def add_diagnosis_report(files: FileSet, diagnosis: Diagnosis) -> None:
    from ranktrial.reports.html.page import render_diagnosis  # Jinja is slow to import.

    files.add(names.MARKDOWN_FILE, to_markdown(diagnosis_title(diagnosis), diagnosis_outline(diagnosis)))
    files.add(names.PAGE_FILE, printable(render_diagnosis(diagnosis)))
    files.add(names.PER_QUERY_FILE, json_lines(query_rows(diagnosis)))
    files.add(names.SYNONYMS_FILE, (printable(line) + "\n" for line in _solr_lines(diagnosis)))
    checksums = {names.SYNONYMS_FILE: files.sha256(names.SYNONYMS_FILE)}
    files.add(names.DIAGNOSIS_FILE, json_text(diagnosis_json(diagnosis) | {"checksums": checksums}))


def diagnosis_json(diagnosis: Diagnosis) -> Json:
    baseline = diagnosis.baseline
    return {
        "format_version": FORMAT_VERSION,
        "job": diagnosis.job,
        "measure": diagnosis.measure,
        "lost": diagnosis.lost,
        "weight_field": diagnosis.weight_field,
        "n_queries": sum(query.weight > 0 for query in diagnosis.queries),
        "left_out_of_means": list(diagnosis.left_out_of_means),
        "causes": [_cause_json(diagnosis, total) for total in diagnosis.causes],
        "unseen": {cause: reason for reason, causes in diagnosis.unseen.items() for cause in causes},
        "synonyms": list(map(_rule_json, diagnosis.synonyms)),
        "baseline": baseline
        and {"job": baseline.job, "n_queries": len(baseline.queries), "causes": list(map(asdict, baseline.causes))},
        "warnings": warnings_among(diagnosis.messages),
        "notes": notes_among(diagnosis.messages),
    }


def _cause_json(diagnosis: Diagnosis, total: CauseTotal) -> Json:
    cause, remedy = total.cause, diagnosis.remedies[total.cause]
    return {
        "cause": cause,
        "n_queries": len(total.queries),
        "lost": total.lost,
        "share": diagnosis.share_of(total),
        "guessed": total.guessed,
        "examples": [
            {"qid": one.qid, "query": one.query, "lost": one.lost_by_cause[cause], **_finding_json(one.finding(cause))}
            for one in total.queries[:EXAMPLES]
        ],
        "remedy": "\n".join(filter(None, [remedy.text, remedy.paste])),
        "paste": remedy.paste or None,
        **_trial_json(remedy.trial),
    }


def _finding_json(finding: Finding | None) -> Json:
    if finding is None:
        return dict.fromkeys(["term", "suggestion", "evidence", "guess"])
    return {
        "term": finding.term,
        "suggestion": finding.suggestion,
        "evidence": finding.evidence,
        "guess": finding.is_guess,
    }


def _trial_json(trial: Trial | None) -> Json:
    return asdict(trial) if trial else dict.fromkeys(["won_back", "helps", "hurts"])


def _rule_json(rule: SynonymRule) -> Json:
    return {
        "term": rule.term,
        "synonym": rule.synonym,
        "cause": rule.cause,
        "suggested_by": list(rule.suggested_by),
        "fits_one_query": rule.fits_one_query,
        **_trial_json(rule.trial),
    }


def query_rows(diagnosis: Diagnosis) -> Iterator[Json]:
    for query in diagnosis.queries:
        row: Json = {
            "qid": query.qid,
            "query": query.query,
            "cause": query.cause,
            "lost": query.lost,
            "weight": query.weight,
        }
        row |= _finding_json(query.finding(query.cause))
        if diagnosis.baseline:
            before = diagnosis.baseline.queries.get(query.qid)
            row |= {"baseline_cause": before and before.cause, "baseline_lost": before and before.lost}
        yield row | {"misses": _misses_json(query)}


def _misses_json(query: QueryDiagnosis) -> list[Json]:
    return [
        {
            "doc_id": miss.document and miss.document.doc,
            "rank": miss.document and miss.document.rank,
            "cause": miss.finding.cause,
            "lost": miss.lost,
            **_finding_json(miss.finding),
        }
        for miss in sorted(query.misses, key=lambda miss: -miss.lost)
    ]


def _solr_lines(diagnosis: Diagnosis) -> Iterator[str]:
    yield "# Proposed rules for a synonym_graph filter in the search analyzer. Read each before you use it."
    for rule in diagnosis.synonyms:
        trial, queries = rule.trial, diagnosis.some_queries
        if trial is None:
            effect = f"Not tried. Suggested by {queries(rule.suggested_by)}."
        else:
            helps, hurts = (
                f"{len(qids):,} ({queries(qids)})" if qids else "none" for qids in (trial.helps, trial.hurts)
            )
            effect = f"{change(diagnosis, trial.won_back)}. Of the queries, it helps {helps} and hurts {hurts}."
        yield ""
        yield f"# {rule.cause}: {effect}{' Fits only one query.' if rule.fits_one_query else ''}"
        yield ("# Left out, since it loses: " if rule.is_harmful else "") + solr_rule(rule.term, rule.synonym)
