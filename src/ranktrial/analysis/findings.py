"""Everything that a report may say, gathered in one place, with the spans that runs missed and how two jobs differ."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from ranktrial.analysis.options import DIGITS, USUAL_MEASURES
from ranktrial.comparison.audit import Agreement, can_audit
from ranktrial.comparison.behaviour import RBO, Behaviour
from ranktrial.comparison.gates import GateResult
from ranktrial.comparison.matched import Comparison, Doubt
from ranktrial.comparison.pairs import AllPairs
from ranktrial.comparison.raters import raters_agreement
from ranktrial.comparison.segments import Breakdown, QueryFigures
from ranktrial.comparison.statistics import UNDECIDED, PairedTest
from ranktrial.core.job_facts import Improvement, JobFacts
from ranktrial.core.labels import ANSWERS, QUESTIONS, Labels, Pair
from ranktrial.core.records import Input, Json, Query, Span
from ranktrial.core.scores import Answers, Conventions, Scores, mean_of, name_with_depth
from ranktrial.core.warnings import messages_so_far, notes_among, warnings_among
from ranktrial.formats.folders import FORMAT_1_EXCLUSIONS
from ranktrial.runtime.files import shortened
from ranktrial.scoring.measures import DEFAULT_DEPTH, JUDGED_ANSWER_MEASURES, Measure, parse_measure, per_query_values
from ranktrial.scoring.spans import SpanMatch, SpanMatcher, spans_of

if TYPE_CHECKING:
    from ranktrial.models.tokenizer import Tokenizer

SHOWN_HITS = 10
ROLES = ("run", "baseline", "candidate")
UNLABELLED = "unlabelled"
ShownFields = dict[str, dict[str, dict[str, str]]]
"""The texts that the user wants to see beside the hits, by query, document and field."""


@dataclass(frozen=True)
class RunSpans:
    """The true spans and the texts as one run saw them. Each run has its own, since the files may change."""

    matcher: SpanMatcher
    texts: dict[str, str]
    """The texts of the first hits and of the true spans, by id, where they could be read."""
    tokenizer: "Tokenizer | None" = None
    """The tokenizer that the user named, or that a measure needed."""

    def text_of(self, found: SpanMatch) -> str | None:
        return self.texts.get(found.location.id) or found.truth.text or (found.truth.given and found.truth.given.text)


@dataclass(frozen=True)
class ScoredRun:
    """One run's scores, with all that a report says about where the run came from."""

    scores: Scores
    """The scores on all the queries that count for this run, whether other runs have them or not."""
    source: Input
    job: JobFacts | None = None
    requests: Mapping[str, Json] = field(default_factory=dict)
    """The bodies that were sent, by query and then by the search's name."""
    parameters: dict[str, str] = field(default_factory=dict)
    """The overrides that vary across a sweep, by config key."""
    milliseconds: dict[str, float] = field(default_factory=dict)
    """Each query's time, if a gate needs it."""
    place: str | None = None
    """Its file or folder, as a command would name it."""
    rerankers: list[str] = field(default_factory=list)
    """The names by which its reranker may be known."""
    own_name: str | None = None
    """The `name` in its job's config."""
    tag: str | None = None
    """The last column of its TREC lines."""
    job_name: str = ""
    """What its job's own report calls it. Empty for a run that has no job folder."""
    config_yaml: str = ""
    titles: dict[str, str] = field(default_factory=dict)
    """The documents' titles as its job saw them, since a document may change between two jobs."""
    fields: ShownFields = field(default_factory=dict)
    spans: RunSpans | None = None
    answers: Answers | None = None
    warnings: Sequence[str] = ()
    """The warnings about this run alone, which a comparison gives together with the run's name."""


@dataclass(frozen=True)
class Audit:
    """A comparison by people's ratings of a sample."""

    measure: str
    baseline: str
    candidate: str
    method: str
    """How the candidate was picked, as in a selection."""
    test: PairedTest
    verdict: str
    as_measured: PairedTest
    """The test of the candidate on every query, whereas `test` is that of each fold's pick. A verdict needs both."""
    other_picks: list[str]
    n_labels: int
    n_rows: int
    n_skipped: int
    n_known: int
    agreement: Agreement | None
    sheets: list[Input]
    ratings: dict[Pair, float]
    """People's grade for each pair of the sheets."""
    relevant_from: float | None
    """The lowest of those grades that is relevant, or None for any above 0."""
    raters: Agreement | None
    """How far two raters agree, on the pairs that several rated."""
    differences: dict[str, float]
    """The candidate's estimated gain on each audited query."""
    doubts: Sequence[Doubt] = ()
    gate_doubts: Sequence[Doubt] = ()
    """Why the labels, even with these ratings merged in, cannot carry a drop gate that the audit does not decide."""

    @property
    def deciding_test(self) -> PairedTest:
        """The one of the two tests whose interval explains the verdict."""
        return self.as_measured if self.test.significant and not self.as_measured.significant else self.test


@dataclass(frozen=True)
class AgainstTruth:
    """What one run loses against the run that is its truth."""

    truth: str
    recall: float | None
    by_labels: float | None = None
    """Its figure by the labels, where there are any."""
    change: PairedTest | None = None
    """How that figure differs from the truth's."""


@dataclass(frozen=True)
class Approximation:
    """How near the runs come to exact search, or to another truth."""

    depth: int
    measure: str | None
    """The primary measure of the labels, where there are any."""
    runs: dict[str, AgainstTruth]


@dataclass(frozen=True)
class RecallByK:
    """What a run of spans finds with its first chunk, its first two and so on, and their tokens for a mean question."""

    measure: str
    recall: list[float]
    tokens: list[float]
    tokens_are_estimated: bool
    smallest_k: int
    """The smallest k whose recall is within noise of the best."""

    @property
    def best_k(self) -> int:
        return self.recall.index(max(self.recall)) + 1


@dataclass(frozen=True)
class Findings:
    """Everything that is known about one evaluation or comparison, from which each form of report is made."""

    kind: str
    """The command whose report this is: `evaluate`, `compare` or `matrix`."""
    runs: dict[str, ScoredRun]
    labels: Labels
    label_inputs: list[Input]
    behaviour: Behaviour
    queries: dict[str, Query] = field(default_factory=dict)
    titles: dict[str, str] = field(default_factory=dict)
    comparison: Comparison | None = None
    """The comparison of the runs' measures, which is None for a single run or with no labels."""
    breakdown: Breakdown = field(default_factory=Breakdown)
    gates: list[GateResult] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    """The warnings and the notes."""
    failures: dict[str, str] = field(default_factory=dict)
    """The error of each job of a sweep that failed, by the job's name."""
    next_commands: list[str] = field(default_factory=list)
    """The commands that would settle the verdict, if it is undecided or provisional, or there are no labels."""
    accepted: Sequence[str] = ()
    """The queries whose loss the drop gates accept."""
    audit: Audit | None = None
    """If there is an audit, it gives the verdict. It does not correct the other figures."""
    spellings: dict[str, str] = field(default_factory=dict)
    """The key of each measure, by the spelling that was asked for. It is empty if all are spelt as their keys."""
    improvement: Improvement | None = None
    """What was tried and kept, if the runs are those of `improve`."""
    approximation: Approximation | None = None
    pairs: AllPairs | None = None
    """The tests of every pair of runs, if those were asked for."""
    digits: int = DIGITS
    """How many decimals a table gives a run's mean."""
    recall_by_k: dict[str, RecallByK] = field(default_factory=dict)

    def with_warnings(self) -> "Findings":
        """Return the findings with the warnings that have been collected so far, ready to be reported."""
        return replace(self, messages=messages_so_far())

    @property
    def warnings(self) -> list[str]:
        return warnings_among(self.messages)

    @property
    def notes(self) -> list[str]:
        return notes_among(self.messages)

    @property
    def is_labelled(self) -> bool:
        return any(run.scores.values for run in self.runs.values())

    @property
    def primary(self) -> str:
        """The measure that gives the verdict. There is none without labels."""
        return self.measures[0]

    @property
    def pair(self) -> tuple[str, str] | None:
        """The baseline, and the candidate that the verdict is about. With no labels, the one that changed most."""
        if self.comparison:
            return self.comparison.baseline, self.comparison.challenger
        baseline, overlaps = self.behaviour.baseline, self.behaviour.overlaps
        return None if baseline is None else (baseline, min(overlaps, key=lambda name: overlaps[name].mean(RBO) or 0))

    @property
    def doubts(self) -> list[Doubt]:
        """Why the verdict is undecided, if it is."""
        if self.audit:
            return list(self.audit.doubts)
        return self.comparison.deciding_doubts if self.comparison else []

    @property
    def all_doubts(self) -> list[Doubt]:
        """The doubts about every candidate, those behind the verdict first. An audit's replace its candidate's."""
        others = self.comparison.doubts if self.comparison else ()
        audited = self.audit.candidate if self.audit else None
        unaudited = (doubt for doubt in others if doubt.candidate != audited)
        return list(dict.fromkeys([*self.doubts, *(self.audit.gate_doubts if self.audit else ()), *unaudited]))

    @property
    def verdict(self) -> str | None:
        if self.doubts:
            return UNDECIDED
        if self.audit:
            return self.audit.verdict
        return self.comparison.verdict if self.comparison else UNLABELLED if self.pair else None

    @property
    def is_overturned(self) -> bool:
        """Whether an audit gives another verdict than the labels alone do."""
        return bool(self.audit and self.comparison and self.verdict != self.comparison.verdict)

    @property
    def unconfirmed_sources(self) -> set[str]:
        """The kinds of label behind the figures that no person gave."""
        judged = {ANSWERS} if self.is_labelled and self.primary in JUDGED_ANSWER_MEASURES else set()
        kinds = self.labels.kinds_of_source(next(iter(self.scores.values())).qids)
        return (kinds & {QUESTIONS} if kinds and self._rests_on_people else kinds) | judged

    @cached_property
    def _rests_on_people(self) -> bool:
        """Whether every measure looks only at first hits, and no label of those is a model's or from clicks."""
        measures = list(map(parse_measure, self.measures))
        are_of_hits = all(one.k and one.definition.needs_only_hits and not one.judged_only for one in measures)
        if self.labels.spans is not None or not are_of_hits:
            return False
        depth = max((one.k or 0 for one in measures), default=0)
        lists = ((qid, hits) for run in self.runs.values() for qid, hits in run.scores.asked.items())
        return all(
            len(hits.top) >= min(depth, hits.returned)
            and self.labels.sources.get(qid, {}).keys().isdisjoint(hits.top[:depth])
            for qid, hits in lists
        )

    @property
    def raters(self) -> Agreement | None:
        """How far the raters behind the verdict agree, if several rated the same pairs."""
        return self.audit.raters if self.audit else raters_agreement(self.labels.rated_twice)

    @property
    def is_provisional(self) -> bool:
        return self.audit is None and bool(self.unconfirmed_sources)

    @property
    def labels_hits(self) -> bool:
        """Whether any hit has a label. Answers may be scored with nothing known of what should be retrieved."""
        return any(judged.labels for scores in self.scores.values() for judged in scores.lists.values())

    @property
    def can_be_audited(self) -> bool:
        has_spans = any(run.spans for run in self.runs.values())
        return self.is_provisional and not has_spans and can_audit(parse_measure(self.primary))

    @property
    def scores(self) -> dict[str, Scores]:
        """What the tables show: each run on the matched queries."""
        return self.comparison.runs if self.comparison else {name: run.scores for name, run in self.runs.items()}

    @property
    def per_query(self) -> Mapping[str, Scores | QueryFigures]:
        """Each run's scores or, with no labels, the figures of what it did."""
        if self.is_labelled:
            return self.scores
        return {name: listing.figures for name, listing in self.behaviour.runs.items()}

    @property
    def inputs(self) -> list[Input]:
        return [
            *(run.source for run in self.runs.values()),
            *self.label_inputs,
            *(self.audit.sheets if self.audit else []),
        ]

    @property
    def configs(self) -> dict[str, str]:
        return {name: run.config_yaml for name, run in self.runs.items()}

    @property
    def measures(self) -> list[str]:
        return list(next(iter(self.scores.values())).values)

    @property
    def judged_measure(self) -> str | None:
        """The measure `judged`, as deep as the primary one. Spans and a truth leave no hit unjudged."""
        if self.labels.spans is not None or self.labels.are_truth or not self.is_labelled:
            return None
        return str(Measure("judged", parse_measure(self.primary).k))

    @property
    def passed(self) -> bool:
        """Whether every gate passed. A job that failed was held to no gate, and so passed none."""
        return all(gate.passed and not self.failures for gate in self.gates)

    def shown_name(self, name: str) -> str:
        """Return the name to show for a run. A job's own name says more than its role."""
        taken = {*self.runs, *(run.own_name for other, run in self.runs.items() if other != name)}
        own = self.runs[name].own_name
        return own if own and name in ROLES and own not in taken else name

    def text_of(self, qid: str) -> str:
        return self.queries[qid].text if qid in self.queries else qid

    def label(self, measure: str) -> str:
        return label_of(measure, self.scores.values())

    def as_typed(self, measure: str) -> str:
        return as_typed(measure, self.spellings)

    def label_as_typed(self, measure: str) -> str:
        return label_of(measure, self.scores.values(), self.spellings)

    def judged(self, name: str, measure: str) -> float | None:
        if (name, measure) not in self._judged:
            scores = self.scores[name]
            lists = [scores.lists[qid] for qid in scores.qids]
            self._judged[name, measure] = mean_of(
                per_query_values(lists, [parse_measure(measure)], Conventions())[measure]
            )
        return self._judged[name, measure]

    @cached_property
    def _judged(self) -> dict[tuple[str, str], float | None]:
        """The judged shares computed so far, since each form of a report asks for them again."""
        return {}


def as_typed(measure: str, spellings: Mapping[str, str]) -> str:
    return next((spelling for spelling, key in spellings.items() if key == measure), measure)


def label_of(measure: str, runs: Collection[Scores], spellings: Mapping[str, str] | None = None) -> str:
    """Return a measure's name in a table. A default one that looks deeper than a run goes has the runs' depths."""
    # Short lists of all lengths ran out of matches. Long ones, as a fusion has, come from runs that were cut.
    is_cut = any(scores.cut_at or scores.longest > DEFAULT_DEPTH for scores in runs)
    name, depths = (
        as_typed(measure, spellings or {}),
        sorted({s.cut_at or s.longest for s in runs} - {0}) if is_cut else [],
    )
    is_default = any(measure in usual and set(usual) <= set(next(iter(runs)).values) for usual in USUAL_MEASURES)
    if is_default and depths and (parse_measure(measure).k or 0) > depths[0]:
        return f"{name} (depth {', '.join(map(str, depths))})"
    return name + name_with_depth(measure, runs).removeprefix(measure)


@dataclass(frozen=True)
class MissedSpan:
    """A true span that a run did not find, and what it retrieved instead."""

    qid: str
    question: str | None
    truth: Span
    nearest: tuple[int, Span] | None
    """The nearest hit and its rank, or None if no hit came from the right file."""
    first_hit: Span | None
    true_text: str | None
    retrieved_text: str | None
    """The text of the nearest hit, or else of the first."""


def missed_spans(findings: Findings) -> list[MissedSpan] | None:
    """Describe the true spans that a run missed. This applies only to findings of one run on spans."""
    scores, spans = next(iter(findings.scores.values())), next(iter(findings.runs.values())).spans
    if findings.pair or spans is None or scores.conventions.labels != "spans":
        return None
    primary, missed = parse_measure(findings.primary), []
    for qid in scores.qids:
        retrieved = spans_of(scores.lists[qid].top)
        question = findings.queries[qid].text if qid in findings.queries else None
        seen, first = spans.matcher.seen_by(primary, retrieved), retrieved[0] if retrieved else None
        matcher = spans.matcher.for_measure(primary)
        judged = matcher.judged(qid, seen)
        for found in matcher.finds(qid, seen) if len(judged.hits) < len(judged.labels) else ():
            if not found.rank:
                close = spans.matcher.nearest(found.location, retrieved)
                shown = close[1] if close else first
                texts = spans.text_of(found), shown and spans.texts.get(shown.id)
                missed.append(MissedSpan(qid, question, found.location, close, first, *texts))
    return missed


_LEFT_OUT = (
    "name", "output_dir", "baseline", "holdout", "gates", "show_fields", "resume", "judge.cache",
    "index.resolved_params",
)  # fmt: skip
"""None of these changes a figure."""


def gated_against(run: ScoredRun) -> str | None:
    """Return the gates.baseline of a run's job, if it has one."""
    baseline = (config_tree(run.config_yaml).get("gates") or {}).get("baseline")
    return shortened(str(baseline)) if baseline else None


def config_differences(configs: Mapping[str, str]) -> dict[str, Json] | None:
    """Return the values that differ, by key (shallowest first) and by run. It takes two readable configs."""
    trees = {name: config_tree(config_yaml) for name, config_yaml in configs.items() if config_tree(config_yaml)}
    if len(trees) < 2:
        return None
    settings = {name: dict(_leaves(_known_to_all(tree, list(trees.values())))) for name, tree in trees.items()}
    keys = sorted(dict.fromkeys(key for own in settings.values() for key in own), key=lambda key: key.count("."))
    values = {key: {name: own.get(key) for name, own in settings.items()} for key in keys}
    return {key: by_run for key, by_run in values.items() if len(set(map(json.dumps, by_run.values()))) > 1}


def _known_to_all(tree: Json, trees: list[Json], depth: int = 2) -> Json:
    """Leave out the groups and their keys that some job lacks, since those came with a later release."""
    if not depth or not all(isinstance(other, dict) for other in trees):
        return tree
    shared = [key for key in tree if all(key in other for other in trees)]
    return {key: _known_to_all(tree[key], [other[key] for other in trees], depth - 1) for key in shared}


def corpus_differs(one: JobFacts, other: JobFacts) -> bool:
    """Compare two jobs' corpora by the best sign that both have. Of a live index only the size is known."""

    def signs(facts: JobFacts) -> list[object]:
        known = facts.provenance.fingerprints
        return [known.corpus_file, known.corpus, facts.index and facts.index.documents]

    return next(
        (old != new for old, new in zip(signs(one), signs(other), strict=True) if None not in (old, new)), False
    )


def config_values(config_yaml: str) -> Json:
    """Return a job's stored config by dotted key, without the keys that change no figure."""
    return dict(_leaves(config_tree(config_yaml)))


@lru_cache(maxsize=64)
def config_tree(config_yaml: str) -> Json:
    """Read a job's stored config, which is empty if it is missing or damaged."""
    if not config_yaml:
        return {}
    import yaml  # Run files have no config, and start sooner without it.

    try:
        tree = json.loads(
            json.dumps(yaml.load(config_yaml, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), default=str)
        )
    except (yaml.YAMLError, TypeError, ValueError):
        return {}
    return tree if isinstance(tree, dict) else {}


def _leaves(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Flatten a config. A list of plain values is one leaf, and what is null or empty counts as absent."""
    if key in _LEFT_OUT or (key, node) == ("dataset.exclude", FORMAT_1_EXCLUSIONS):
        return
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        node = dict(enumerate(node))
    if isinstance(node, dict):
        for name, child in node.items():
            yield from _leaves(child, f"{key}.{name}" if key else name)
    elif node not in (None, []):
        yield key, int(node) if isinstance(node, float) and node.is_integer() else node
