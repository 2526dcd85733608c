"""What a written report says, in order. The terminal shows its brief sections."""

from pathlib import Path

from ranktrial.analysis.findings import Findings
from ranktrial.comparison.matched import Comparison, best_by_measure
from ranktrial.comparison.movement import BUCKETS
from ranktrial.comparison.verdict import format_p, verdict_sentence
from ranktrial.core.records import Json
from ranktrial.core.scores import Conventions
from ranktrial.errors import counted, shorten
from ranktrial.reports.blocks import Block, Bullets, Grid, Paragraph, Section, figure, signed
from ranktrial.reports.json_documents import missed_spans, summary
from ranktrial.scoring.answers import CAVEAT

_MOST_MISSES = 50
_COVERAGE = {
    "n_run_qids": "in the run",
    "n_evaluable_qids": "scored",
    "n_no_hits": "no hits",
    "n_qrels_only": "not in the run",
    "n_skipped_missing_qrels": "never judged",
    "n_skipped_empty_qrels": "nothing relevant",
}


def title(findings: Findings) -> str:
    if (comparison := findings.comparison) is None:
        return next(iter(findings.runs))
    if len(findings.runs) == 2:
        return f"{comparison.challenger} against {comparison.baseline}"
    return f"{len(findings.runs)} runs compared"


def outline(findings: Findings) -> list[Section]:
    comparison = findings.comparison
    sections = [
        *(_compared(findings, comparison) if comparison else _evaluated(findings)),
        failures_section(findings.failures),
        Section("Gates", _gates(findings), brief=True),
        Section("Warnings", [Bullets(findings.warnings)] if findings.warnings else []),
        Section("Segments", _segments(findings)),
        Section("Missed", _missed(findings)),
        Section("Coverage", [_coverage(findings)]),
        Section("Method", [Bullets(method_notes(findings))]),
    ]
    return [section for section in sections if section.blocks]


def failures_section(failures: dict[str, str]) -> Section:
    listed = [f"{label}: {message}" for label, message in failures.items()]
    return Section("Failed jobs", [Bullets(listed)] if listed else [])


def _evaluated(findings: Findings) -> list[Section]:
    [(name, run)] = findings.runs.items()
    means = run.scores.means()
    if findings.judged_measure:
        means.setdefault(findings.judged_measure, findings.judged(name))
    header, rows = ["measure", "value"], [[measure, figure(value)] for measure, value in means.items()]
    if field := findings.breakdown.weight_field:
        header.append(f"weighted by {field}" if field != "weight" else "weighted")
        rows = [[*row, figure(findings.breakdown.weighted[name].get(row[0]))] for row in rows]
    facts = [f"{counted(len(run.scores.qids), 'query', 'queries')} scored.", *job_facts(run.job)]
    blocks: list[Block] = [Grid(header, rows), Paragraph(" ".join(facts))]
    if run.scores.conventions.labels == "answers":
        blocks.append(Paragraph(CAVEAT))
    return [Section("", blocks, brief=True)]


def job_facts(job: Json) -> list[str]:
    if not job:
        return []
    index, latency = job["index"], job["latency"]
    size = f", {size_text(index['size_bytes'])}" if index["size_bytes"] is not None else ""
    size = f" in {counted(index['passages'], 'passage')}{size}" if index.get("passages") else size
    state = "read only" if index["checkpoint"] is None else "reused" if index["reused"] else "built"
    facts = [f"Index {index['name']}: {counted(index['documents'], 'document')}{size}, {state}."]
    cached = ", from an earlier run" if latency["cached"] else ""
    facts.append(f"Latency p50 {latency['p50_ms']:.0f} ms, p95 {latency['p95_ms']:.0f} ms{cached}.")
    return facts + ([f"Dense search: {job['search']['dense']}."] if job["search"]["dense"] else [])


def size_text(size: int | None) -> str:
    if size is None:
        return "n/a"
    if size < 1e6:
        return f"{size / 1e3:.0f} kB"
    return f"{size / 1e9:.2f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _compared(findings: Findings, comparison: Comparison) -> list[Section]:
    verdict = Paragraph(verdict_sentence(comparison), strong=True)
    pair = findings.kind == "compare"
    table = _pair_table(findings, comparison) if pair else _matrix_table(findings, comparison)
    moves = [[name, *map(str, m.summary()["buckets"].values())] for name, m in comparison.movements.items()]
    k_rank = comparison.movements[comparison.challenger].k_rank
    return [
        Section("", [verdict, table], brief=True),
        Section(f"{comparison.primary} against {comparison.baseline}", [] if pair else [_deltas(comparison)], True),
        Section(f"First relevant hit in the top {k_rank}", [Grid(["run", *BUCKETS], moves)], brief=pair),
    ]


def _test_cells(comparison: Comparison, name: str, measure: str) -> list[str]:
    test = comparison.tests[name][measure]
    interval = "n/a" if test.ci_low is None else f"[{signed(test.ci_low)}, {signed(test.ci_high)}]"
    return [signed(test.delta), interval, format_p(test.p_adjusted), f"{test.wins}/{test.ties}/{test.losses}"]


def _pair_table(findings: Findings, comparison: Comparison) -> Grid:
    names = [comparison.baseline, comparison.challenger]
    rows = [
        [m, *(figure(comparison.runs[name].mean(m)) for name in names), *_test_cells(comparison, names[1], m)]
        for m in comparison.measures
    ]
    for label, cells in _side_figures(findings).items():
        rows.append([label, *(cells[name] for name in names), "", "", "", ""])
    return Grid(["measure", *names, "delta", "95% interval", "p", "win/tie/loss"], rows)


def _side_figures(findings: Findings) -> dict[str, dict[str, str]]:
    """What stands beside the measures, by label and then by run."""
    side = {}
    if (judged := findings.judged_measure) and judged not in findings.measures:
        side[judged] = {name: figure(findings.judged(name)) for name in findings.runs}
    jobs = {name: run.job for name, run in findings.runs.items()}
    if all(jobs.values()):
        for level in ("p50", "p95"):
            side[f"{level} ms"] = {name: f"{job['latency'][f'{level}_ms']:.0f}" for name, job in jobs.items()}
        side["index"] = {name: size_text(job["index"]["size_bytes"]) for name, job in jobs.items()}
    return side


def _matrix_table(findings: Findings, comparison: Comparison) -> Grid:
    side = _side_figures(findings)
    rows = [
        [name, *map(figure, scores.means().values()), *(cells[name] for cells in side.values())]
        for name, scores in comparison.runs.items()
    ]
    tops = [figure(value) for _, value in best_by_measure(comparison.runs).values()]
    best = {(r, c) for c, top in enumerate(tops, 1) for r, row in enumerate(rows) if row[c] == top != "n/a"}
    return Grid(["run", *comparison.measures, *side], rows, best=best)


def _deltas(comparison: Comparison) -> Grid:
    rows = [[name, *_test_cells(comparison, name, comparison.primary)] for name in comparison.tests]
    return Grid(["run", "delta", "95% interval", "p (Holm)", "win/tie/loss"], rows)


def _gates(findings: Findings) -> list[Block]:
    several = len(findings.runs) > 1
    lines = [
        f"{'PASS' if gate.passed else 'FAIL'} {gate.gate}: {gate.detail}{f' ({gate.run_name})' if several else ''}"
        for gate in findings.gates
    ]
    return [Bullets(lines)] if lines else []


def _segments(findings: Findings) -> list[Block]:
    breakdown, primary, names = findings.breakdown, findings.primary, list(findings.runs)
    rows = [
        [f"{field}: {value}", str(len(segment.qids)), *(figure(segment.means[name][primary]) for name in names)]
        for field, segments in breakdown.segments.items()
        for value, segment in segments.items()
    ]
    if breakdown.weight_field:
        queries = str(len(findings.scores[names[0]].qids))
        weighted = (figure(breakdown.weighted[name][primary]) for name in names)
        rows.append([f"all, weighted by {breakdown.weight_field}", queries, *weighted])
    return [Grid([primary, "queries", *names], rows)] if rows else []


def _missed(findings: Findings) -> list[Block]:
    if findings.comparison or next(iter(findings.scores.values())).conventions.labels != "spans":
        return []
    missed = missed_spans(findings)
    rows = []
    for miss in missed[:_MOST_MISSES]:
        if near := miss["nearest"]:
            nearest = f"{_place(near)} at rank {near['rank']}, overlap {near['overlap']:.2f}"
        else:
            nearest = f"another file: {_place(miss['first_hit'])}" if miss["first_hit"] else "nothing retrieved"
        rows.append([miss["question_id"], shorten(miss["question"] or "", 120), _place(miss["source"]), nearest])
    more = f" The first {_MOST_MISSES} are shown; metrics.json has all." if len(missed) > _MOST_MISSES else ""
    intro = Paragraph(f"{counted(len(missed), 'true span')} missed by {findings.primary}.{more}")
    return [intro, Grid(["id", "question", "true span", "nearest"], rows, text_columns=4)] if missed else []


def _place(source: Json) -> str:
    return f"{source['file_path']}:{source['first_character_index']}-{source['last_character_index']}"


def _coverage(findings: Findings) -> Grid:
    counts = {name: summary(findings, name)["coverage"] for name in findings.runs}
    return Grid(
        ["queries", *_COVERAGE.values()], [[name, *(str(c[key]) for key in _COVERAGE)] for name, c in counts.items()]
    )


def method_notes(findings: Findings) -> list[str]:
    """The conventions behind the figures, and where the inputs came from."""
    notes = [_conventions(scores.conventions) for scores in findings.scores.values()]
    if comparison := findings.comparison:
        test = "Paired t-test" if comparison.test == "t" else "Paired randomisation test, with Student's intervals,"
        notes.append(
            f"{test} on {counted(len(comparison.qids), 'matched query', 'matched queries')}; "
            "p-values have Holm's correction across candidates, intervals do not."
        )
        notes += {
            "cross_validation": [
                "The verdict picks the best run on four folds of the queries and scores it on the fifth, in turn."
            ],
            "holdout": ["The verdict rests on queries that the tuner never saw. The tables use all queries."],
        }.get(comparison.selection.method, [])
    for run in findings.runs.values():
        if run.job:
            engine = run.job["provenance"]["engine"]
            notes.append(f"Engine: {engine['product']} {engine['version']}.")
            notes.append(f"Latency is {run.job['latency']['timed']}.")
            notes += ["A cached result keeps the time of its first run."] if run.job["latency"]["cached"] else []
            notes += [f"Dense search: {run.job['search']['dense']}."] if run.job["search"]["dense"] else []
    notes += [f"Labels: {Path(source.path).name if source.sha256 else source.path}" for source in findings.labels]
    return list(dict.fromkeys(notes))


def _conventions(used: Conventions) -> str:
    if used.labels != "documents":
        return (
            f"A span matches a true one in the same file when intersection over union is above "
            f"{used.min_overlap:g}. An unanswered question scores 0."
        )
    relevant = "above 0" if used.min_relevance is None else f"of {used.min_relevance:g} or more"
    order = "score, then id descending" if used.order == "score" else "the rank column"
    queries = "every judged query" if used.queries == "all" else "each query that was asked and has a label above 0"
    return f"Relevant means a label {relevant}; {used.gain} gain; ordered by {order}; {queries} counts."
