"""The command that asks one query of a finished job's index again, to tell why it ranks as it does."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from ranktrial.analysis.options import JOB_CONVENTIONS, Options
from ranktrial.backends.elastic.explain import Explainer
from ranktrial.backends.elastic.indexing.sharing import index_in_use
from ranktrial.backends.elastic.target import IndexDocuments
from ranktrial.commands.calling import Caller, command
from ranktrial.config.schema import SavedConfig, read_saved_config
from ranktrial.core.job_facts import ExplainedDocument, ExplainedRank, Explanation, Reason
from ranktrial.core.records import Json, Query, Span
from ranktrial.core.warnings import warn, warnings_so_far
from ranktrial.errors import InputError, did_you_mean, some_of
from ranktrial.formats.text_file import PathLike
from ranktrial.job.connection import connect, searched_target
from ranktrial.options import Flag
from ranktrial.reports.blocks import Section
from ranktrial.reports.explanation import explanation_outline, explanation_title
from ranktrial.reports.writers import to_markdown, to_notebook_html
from ranktrial.retrieval.query_stages import REWRITE
from ranktrial.retrieval.searcher import TOP
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.work import Progress
from ranktrial.scoring.spans import SpanMatcher, overlap, span_conventions, spans_of
from ranktrial.store.file_names import CONFIG_FILE
from ranktrial.store.job_folder import JobFolder, refuse_held_out

_MOST_MISSED = 5


class Explained:
    """An explanation of a query's ranking. It prints as Markdown, and renders in a notebook."""

    def __init__(self, explanation: Explanation) -> None:
        self._explanation = explanation
        self.documents = explanation.documents
        self.warnings = explanation.warnings

    def to_dict(self) -> Json:
        return asdict(self._explanation)

    def to_markdown(self) -> str:
        return to_markdown(explanation_title(self._explanation), explanation_outline(self._explanation))

    def __repr__(self) -> str:
        return self.to_markdown()

    def _repr_html_(self) -> str:
        return to_notebook_html(explanation_title(self._explanation), explanation_outline(self._explanation))


@command
def explain(
    caller: Caller,
    job: Annotated[PathLike, Flag(positional=True)],
    query: Annotated[str | int, Flag(positional=True)],
    doc: Annotated[str | int | None, Flag(positional=True)] = None,
    *,
    baseline: Annotated[PathLike | None, Flag(metavar="JOB")] = None,
) -> Explained:
    """Tell why a document ranks as it does, or was missed.

        $ ranktrial explain after 'sleeping bags' --baseline before
        >>> ranktrial.explain("after", "sleeping bags", baseline="before")

    Args:
        job: A job's output folder. Its index must still exist.
        query: A query's id or text.
        doc: A document's id (default: the first hits and the missed ones, in brief).
        baseline: Another job's folder, to show beside it.
    """
    explanation = _explain_query(job, str(query), None if doc is None else str(doc), baseline, caller.progress)
    caller.show([Section(explanation_title(explanation), [], brief=True), *explanation_outline(explanation)])
    caller.show_warnings(explanation.warnings)
    if doc is None:
        caller.say("For all of one document's terms and tokens, add its id to the command.")
    return Explained(explanation)


def _explain_query(
    job: PathLike, asked: str, doc: str | None, baseline: PathLike | None, progress: Progress
) -> Explanation:
    folders = {"job": JobFolder(Path(job).expanduser())}
    folders |= {} if baseline is None else {"baseline": JobFolder(Path(baseline).expanduser())}
    query = _query_of(folders["job"], asked)
    with ExitStack() as resources:
        sides = {name: _Side(folder, query, resources, progress) for name, folder in folders.items()}
        if not any(side.explainers for side in sides.values()):
            raise InputError(
                f"{job} searched outside the engine, where a score cannot be looked into. "
                "Its report.html shows each query's request and hits."
            )
        grades = _grades(folders["job"], query.id, list(sides["job"].hits))
        docs = _worth_showing(list(sides.values()), grades) if doc is None else [doc]
        titles = {doc: title for side in reversed(sides.values()) for doc, title in side.titles(docs).items()}
        if doc is not None and doc not in {*titles, *grades} and not any(side.has(doc) for side in sides.values()):
            raise InputError(
                f"There is no document '{doc}'. The query's first hits are {some_of(sides['job'].hits, 3)}."
            )
        documents = [
            ExplainedDocument(one, titles.get(one, ""), grades.get(one), {n: s.standing(one) for n, s in sides.items()})
            for one in docs
        ]
    notes = [f"The {name} {note}" for name, side in sides.items() for note in side.notes]
    for name, side in sides.items():
        if side.changed:
            warn(f"The index of the {name} has changed since it ran: {some_of(side.changed, 3)} had other scores then.")
    hits = {name: len(side.hits) for name, side in sides.items()}
    return Explanation(query.id, query.text, hits, documents, doc is not None, notes, warnings_so_far())


def _query_of(job: JobFolder, asked: str) -> Query:
    """Find a query by its id, or else by its text."""
    alike = [query for query in job.queries if query.id == asked or query.text.lower().split() == asked.lower().split()]
    if alike:
        return max(alike, key=lambda query: (query.id == asked, query.text == asked))
    hint = did_you_mean(asked, {name for query in job.queries for name in (query.id, query.text)})
    example = f"Give its id or text, such as {some_of([job.queries[0].id])}."
    raise InputError(f"{job.path} has no query '{asked}'. {hint if hint.startswith('Did') else example}")


def _grades(job: JobFolder, qid: str, hits: list[str]) -> dict[str, float]:
    """Return a query's labels. With spans, grade each hit and each true span that all of them miss."""
    labels = job.labels.labels
    if labels.spans is None:
        return labels.qrels.get(qid, {})
    rules = Options().filled_from([job.record.settings], JOB_CONVENTIONS).conventions()
    matcher, retrieved = SpanMatcher(labels, span_conventions(rules, labels)), spans_of(hits)
    matching = matcher.matching_ranks(qid, retrieved)
    missed = {found.location.id: 1.0 for found in matcher.finds(qid, retrieved) if not found.rank}
    return {doc: float(rank in matching) for rank, doc in enumerate(hits, 1)} | missed


def _worth_showing(sides: list["_Side"], grades: dict[str, float]) -> list[str]:
    """Return the first hits, then the relevant documents that they lack: first the baseline's, then the best."""
    top, before = list(sides[0].hits)[:TOP], list(sides[-1].hits)[:TOP]
    missed = [doc for doc, grade in grades.items() if grade > 0 and doc not in top]
    return [*top, *sorted(missed, key=lambda doc: (doc not in before, -grades[doc]))[:_MOST_MISSED]]


def _notes(config: SavedConfig, requests: Json) -> Iterator[str]:
    """Yield what the engine's scores leave out. Each note follows the words 'The job' or 'The baseline'."""
    if REWRITE in requests:
        yield f"searched for {requests[REWRITE]!r}."
    if len(config.searches) > 1:
        yield f"fused {' and '.join(config.searches)}, so its ranks follow no one score."
    outside = [name for name in config.searches if name not in config.on_engine]
    if outside:
        yield f"ran {some_of(outside)} outside the engine, where a score cannot be looked into."
    if config.is_reranked:
        yield "reranked its first hits, so these scores only chose them."


class _Side:
    """The job or its baseline, for one query."""

    def __init__(self, job: JobFolder, query: Query, resources: ExitStack, progress: Progress) -> None:
        refuse_held_out(job)
        requests = job.details.requests.get(query.id)
        if requests is None:
            raise InputError(f"{job.path} did not ask the query '{query.id}'. Give jobs of one dataset.")
        self._job, config, run = job, read_saved_config(job.path / CONFIG_FILE), job.whole_run()
        block = next(block for block in run.in_blocks() if query.id in block.qids)
        self.hits = dict(block.hits()[query.id])
        self._qid = query.id
        self.changed: list[str] = []
        self.explainers: dict[str, Explainer] = {}
        self._documents = None
        if config.on_engine:
            cluster = resources.enter_context(connect(config.cluster, progress))
            target = searched_target(job, config, cluster)
            resources.enter_context(index_in_use(ranktrial_home(), target.name))
            self._documents = IndexDocuments(cluster, target)
            self.explainers = {
                name: Explainer(cluster, target, requests[name], verbatim)
                for name, verbatim in config.on_engine.items()
            }
        self.notes = list(_notes(config, requests))
        self._kept_the_engines_scores = len(config.searches) == 1 and not config.is_reranked

    def has(self, doc: str) -> bool:
        return doc in self.hits or self._indexed_as(doc) != doc

    def titles(self, docs: list[str]) -> dict[str, str]:
        stored = {doc: self._job.details.titles[doc] for doc in docs if doc in self._job.details.titles}
        return (self._documents.titles(docs) if self._documents else {}) | stored

    def _indexed_as(self, doc: str) -> str:
        """Return the indexed id: for a span the chunk that overlaps it most, and for a file the one ranked first."""
        if not self._job.record.spans or doc in self.hits or self._documents is None:
            return doc
        span = Span.from_id(doc)
        path = span.path if span else doc
        chunks = [*(hit for hit in spans_of(self.hits) if hit.path == path), *self._documents.chunks_of(path)]
        best = max(chunks, key=lambda chunk: overlap(span, chunk) if span else 0, default=None)
        if best and best.id != doc:
            self.notes.append(f"has the chunk {best.id} for {doc}.")
        return best.id if best else doc

    def standing(self, asked: str) -> ExplainedRank:
        doc, scores = self._indexed_as(asked), list(self.hits.values())
        reasons = {name: explainer.reason(doc) for name, explainer in self.explainers.items()}
        has_scores = scores != list(range(len(scores), 0, -1))  # Where only the order is known, they count down.
        if self._kept_the_engines_scores and self._has_changed(doc, *reasons.values(), has_scores=has_scores):
            self.changed.append(doc)
        if doc not in self.hits:
            return ExplainedRank(None, None, reasons)
        return ExplainedRank(list(self.hits).index(doc) + 1, self.hits[doc] if has_scores else None, reasons)

    def _has_changed(self, doc: str, reason: Reason | None = None, *, has_scores: bool) -> bool:
        if reason is None or reason.failures or reason.score is None:
            return bool(reason and reason.failures) and doc in self.hits
        if doc in self.hits:
            return has_scores and not math.isclose(reason.score, self.hits[doc], rel_tol=1e-4)
        # dataset.exclude_self leaves out the document that has the query's id.
        may_be_left_out = reason.notes or doc == self._qid or not has_scores
        return not may_be_left_out and reason.score > 1.0001 * min(self.hits.values(), default=0)
