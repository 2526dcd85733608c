"""The retrieval task that a set of labels poses: to find documents, or to find spans of files.

`task_for` in scored_runs.py chooses the task once, and the task then answers all that differs between the two. The
task of finding spans is in spans.py, which a run of documents does not load.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from ranktrial.analysis.findings import SHOWN_HITS, RunSpans
from ranktrial.analysis.inputs import RunSource
from ranktrial.analysis.options import Options
from ranktrial.core.labels import Labels
from ranktrial.core.run import Run
from ranktrial.core.scores import JudgedList, Scores
from ranktrial.datasets.labels import LoadedLabels
from ranktrial.errors import InputError
from ranktrial.retrieval.documents import CorpusDocuments, DocumentSource
from ranktrial.scoring.documents import DocumentScorer, UnlabelledScorer
from ranktrial.scoring.measures import Measure
from ranktrial.store.job_folder import JobFolder

if TYPE_CHECKING:
    from ranktrial.retrieval.searcher import Searcher

Scored = tuple[Scores, RunSpans | None]
"""A run's scores and, where its hits are spans, what a report shows of them."""
_DEEPEST_PRIMARY, _DEEPEST_OTHER = 100, 50
_MOST_LISTED_HITS = 30_000


@dataclass(frozen=True)
class Task(ABC):
    """How runs are scored against one set of labels, and what their hits refer to."""

    hits_are_spans: ClassVar[bool]
    loaded: LoadedLabels
    options: Options

    @property
    def labels(self) -> Labels:
        return self.loaded.labels

    @property
    def measures(self) -> list[Measure]:
        return self.options.chosen_measures(spans=self.hits_are_spans)

    @property
    @abstractmethod
    def listed_depth(self) -> int:
        """How far down a report lists every hit. Below that it lists only those with a label above 0."""

    @abstractmethod
    def check_measures(self) -> None:
        """Refuse measures that cannot be computed, before any search is made."""

    @abstractmethod
    def ids_to_find(self) -> list[str]:
        """Return the relevant ids that an index must hold."""

    @abstractmethod
    def documents_of(self, corpus: CorpusDocuments) -> DocumentSource:
        """Return the source that looks up a hit's text in the corpus."""

    @abstractmethod
    def searcher_of(self, outside: "Searcher", name: str) -> "Searcher":
        """Return a search whose hits can be scored, given an API or a function."""

    @abstractmethod
    def score_searched(self, run: Run) -> Scored:
        """Score a run that was just made, so that it holds every query that was asked."""

    @abstractmethod
    def score_stored(self, run: RunSource) -> Scored:
        """Score a run file or a job's folder."""


@dataclass(frozen=True)
class DocumentTask(Task):
    """The task of ranking documents, which the labels name by id."""

    hits_are_spans = False
    keep_hits: bool
    """Whether a report will list the hits. Without them, a large run takes less memory."""
    all_were_asked: bool = False
    """Whether every query of the labels counts as asked, so that a run scores 0 for those that it lacks."""

    @property
    def listed_depth(self) -> int:
        if self.labels.is_empty:
            return SHOWN_HITS
        measures = self.measures
        primary = min(measures[0].k or _DEEPEST_PRIMARY, _DEEPEST_PRIMARY)
        deepest = max([primary, *(measure.k for measure in measures if measure.k and measure.k <= _DEEPEST_OTHER)])
        return max(SHOWN_HITS, min(deepest, _MOST_LISTED_HITS // len(self.labels.qrels)))

    def check_measures(self) -> None:
        self._scorer()

    def ids_to_find(self) -> list[str]:
        return self.labels.relevant_ids()

    def documents_of(self, corpus: CorpusDocuments) -> DocumentSource:
        return corpus

    def searcher_of(self, outside: "Searcher", name: str) -> "Searcher":
        return outside

    def score_searched(self, run: Run) -> Scored:
        scorer = self._scorer()
        return scorer.finish([scorer.summarise(run)], asked_is_known=True), None

    def score_stored(self, run: RunSource) -> Scored:
        job = run.job
        scorer, other_ids = self._scorer(), {} if job else self.loaded.other_ids
        if job and job.own_scores and self._scores_as(job, job.own_scores):
            if isinstance(scorer, DocumentScorer):
                scorer.warn_of_doubts(job.own_scores)
            return job.own_scores, None
        parts = run.map(lambda block: scorer.summarise(block.renamed(other_ids) if other_ids else block))
        lists = {qid: judged for part in parts for qid, judged in part.items()}
        if job:
            own = job.details.scores if scorer.keep_top and scorer.conventions.order == "score" else {}
            lists = {query.id: _with_scores(lists[query.id], own.get(query.id, ())) for query in job.queries}
        asked = self.labels.judged_qids() if self.all_were_asked else () if job else self.loaded.asked
        # A list that shares no id with the run is of other queries, and says nothing of what this run was asked.
        is_listed = not lists.keys().isdisjoint(asked)
        if is_listed:
            lists |= scorer.summarise(Run.from_hits({qid: [] for qid in asked if qid not in lists}))
        with naming(run):
            return scorer.finish([lists], asked_is_known=bool(job) or is_listed), None

    def _scorer(self) -> DocumentScorer | UnlabelledScorer:
        labels, conventions = self.labels, self.options.conventions()
        if labels.is_empty:
            return UnlabelledScorer(conventions, SHOWN_HITS)
        if self.keep_hits:
            return DocumentScorer(labels, self.measures, conventions, self.listed_depth)
        # A report says whose labels the first hits have, even where it lists no hits.
        return DocumentScorer(labels, self.measures, conventions, SHOWN_HITS if labels.sources else 0)

    def _scores_as(self, job: JobFolder, scores: Scores) -> bool:
        """Return whether scoring a job again would give the scores that it has."""
        return (
            self.labels is job.labels.labels
            and not self.all_were_asked
            and list(map(str, self.measures)) == job.record.settings["measures"]
            and scores.conventions == self.options.conventions().on(self.labels.scale).applied_to("documents")
        )


def _with_scores(judged: JudgedList, own: Sequence[float]) -> JudgedList:
    """Restore a search's own scores, which a job's run file replaces where trec_eval would misread them."""
    if len(own) != judged.returned:
        return judged
    deeper = [(rank, doc, own[rank - 1]) for rank, doc, _ in judged.deeper]
    return judged._replace(scores=own[: len(judged.top)], deeper=deeper)


@contextmanager
def naming(run: RunSource) -> Iterator[None]:
    """Put the run's name before any error in its input."""
    try:
        yield
    except InputError as error:
        raise (InputError(f"{run.name}: {error}") if run.name else error) from None
