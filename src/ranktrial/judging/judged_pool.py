"""Pools the unjudged hits of some runs, and has a judge grade them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ranktrial.comparison.selection import shuffled
from ranktrial.comparison.unjudged import unjudged_pairs
from ranktrial.core.job_facts import FailedPair, JudgeFacts
from ranktrial.core.labels import CLICKS, HUMAN, MODEL, Labels, ModelGrade, Pair
from ranktrial.core.records import Query
from ranktrial.core.run import Run
from ranktrial.core.scores import Conventions
from ranktrial.errors import EngineError, InputError, counted, some_of
from ranktrial.judging.judges import Judge, Task
from ranktrial.judging.paid_work import MOST_FAILURES_IN_A_ROW, PaidWork, Worker, about_tokens
from ranktrial.retrieval.readable import MOST_CHARACTERS, Documents, check_fields, document_text
from ranktrial.retrieval.rerankers import HitText
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.progress import Progress
from ranktrial.scoring.span_matches import without_matches


def pairs_to_judge(
    runs: Sequence[Run], labels: Labels, rules: Conventions, depth: int, shared_pairs: int
) -> list[Pair]:
    """Return the pairs to judge, query by query, so that a limit leaves whole queries.

    Up to `shared_pairs` that people have labelled come first, to measure the judge's agreement with them.
    """
    hits = [(qid, doc) for qid, doc, _ in unjudged_pairs(runs, {}, depth) if doc not in labels.excluded.get(qid, ())]
    hits = without_matches(hits, labels, rules)
    by_people, unjudged = set(), []
    for qid, doc in hits:
        source = labels.source_of(qid, doc) if doc in labels.qrels.get(qid, ()) else None
        if source is None or source.startswith(CLICKS):  # A model's grade wins over one from clicks.
            unjudged.append((qid, doc))
        elif source == HUMAN and doc not in labels.model_grades.get(qid, ()):
            by_people.add((qid, doc))
    position = {qid: number for number, qid in enumerate(shuffled({qid for qid, _ in hits}))}
    shared = sorted(by_people, key=fingerprint)[:shared_pairs]
    return [*shared, *sorted(unjudged, key=lambda pair: position[pair[0]])]


@dataclass(frozen=True)
class Judged:
    """The grades that a judge gave to a pool."""

    facts: JudgeFacts
    grades: dict[Pair, ModelGrade] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def labels(self) -> Labels:
        nested: dict[str, dict[str, ModelGrade]] = {}
        for (qid, doc), given in self.grades.items():
            nested.setdefault(qid, {})[doc] = given
        return Labels(model_grades=nested).models_alone()

    def summary(self) -> str:
        facts = self.facts
        tokens = f"{facts.prompt_tokens:,} prompt and {facts.completion_tokens:,} completion tokens"
        return (
            f"{facts.source} labelled {facts.n_labelled:,} of {counted(facts.n_pairs, 'pair')}, "
            f"{facts.n_cached:,} from the cache{f', and used {tokens}' if facts.prompt_tokens else ''}."
        )


class PoolJudging:
    """A pool of pairs, ready for its judge. Nothing is sent until `run`."""

    def __init__(
        self,
        judge: Judge,
        pairs: Sequence[Pair],
        queries: Mapping[str, Query],
        documents: Documents,
        fields: Sequence[str],
        max_pairs: int | None,
        progress: Progress,
    ) -> None:
        check_fields("judge.fields", fields, documents)
        self._judge, self._pairs = judge, pairs
        self._source = f"{MODEL}:{judge.name}"
        self._tasks: dict[Pair, Task] = {}
        for qid, doc in pairs:
            text = document_text(documents.get((qid, doc), {}), fields)
            if text:
                self._tasks[qid, doc] = Task(queries[qid], HitText(text, doc, documents[qid, doc]))
        if pairs and not self._tasks:
            raise InputError(
                f"There is no title or text for any hit ({some_of((doc for _, doc in pairs), 3)}), so a judge has "
                "nothing to read. Give the documents as --corpus or dataset.corpus, or name their text in judge.fields."
            )
        self._keys = {pair: fingerprint(judge.identity(task)) for pair, task in self._tasks.items()}
        worker: Worker[Task] = Worker(
            judge.grade,
            lambda count, cause: self._broken(f"{count} pairs in a row", cause),
            judge.concurrency,
            judge.batch,
            judge.cached,
            judge.url,
        )
        self._work = PaidWork(worker, {key: self._tasks[pair] for pair, key in self._keys.items()}, max_pairs, progress)
        self._n_cached = sum(key in self._work.cached for key in self._keys.values())

    def forecast(self) -> str:
        """Say how many of the pairs are cached, and what the rest will cost."""
        work = self._work
        return (
            f"{self._source}: {counted(len(self._pairs), 'pair')} to label, {self._n_cached:,} in the cache, "
            f"{len(work.to_send):,} to judge now{about_tokens(sum(map(self._judge.tokens, work.to_send.values())))}"
            + (f". max_pairs leaves {work.n_past_limit:,}." if work.n_past_limit else ".")
        )

    def run(self) -> Judged:
        """Send the pairs that are not cached, and return all the grades."""
        fresh = self._work.run("Judging")
        results = self._work.cached | fresh
        grades, failed = {}, []
        for pair, key in self._keys.items():
            result = results.get(key)
            if result is None:  # It is past max_pairs.
                continue
            if result.value is None:
                failed.append(FailedPair(*pair, result.reason))
            else:
                grades[pair] = ModelGrade(float(result.value), self._source, result.reason, self._judge.top)
        if failed and not grades:
            raise self._broken(_describe_pairs([(pair.qid, pair.doc_id) for pair in failed]), failed[-1].cause)
        tokens = sum(one.prompt_tokens for one in fresh.values()), sum(one.completion_tokens for one in fresh.values())
        facts = JudgeFacts(self._source, len(self._pairs), len(grades), self._n_cached, *tokens, failed)
        return Judged(facts, grades, list(self._warnings(grades, failed)))

    def _broken(self, pairs: str, cause: str) -> EngineError:
        resuming = "; the same command resumes" if self._judge.cached else ""
        return EngineError(f"{self._source} gave no grade for {pairs}: {cause.rstrip('.')}. Check the judge{resuming}.")

    def _warnings(self, grades: dict[Pair, ModelGrade], failed: list[FailedPair]) -> Iterator[str]:
        if failed:
            yield (
                f"{self._source} gave no grade for {_describe_pairs([(p.qid, p.doc_id) for p in failed])}, "
                "so they stay unjudged. The same command asks for them again."
            )
        textless = [pair for pair in self._pairs if pair not in self._tasks]
        if textless:
            yield f"There is no text to judge for {_describe_pairs(textless)}, so they stay unjudged."
        if self._work.n_past_limit:
            yield (
                f"The judge stopped at max_pairs, and left {counted(self._work.n_past_limit, 'pair')} unjudged. "
                + ("The same command continues with the next ones." if self._judge.cached else "Raise it.")
            )
        cut = [pair for pair in grades if len(str(self._tasks[pair].document.get("text"))) == MOST_CHARACTERS]
        if cut:
            yield f"The judge read only the first {MOST_CHARACTERS:,} characters for {_describe_pairs(cut)}."
        given = {one.grade for one in grades.values()}
        if len(grades) >= MOST_FAILURES_IN_A_ROW and len(given) == 1:
            yield f"{self._source} gave every pair the grade {given.pop():g}, which cannot distinguish the runs."


def _describe_pairs(pairs: Sequence[Pair]) -> str:
    return f"{counted(len(pairs), 'pair')} ({some_of((f'{qid}: {doc}' for qid, doc in pairs), 3)})"
