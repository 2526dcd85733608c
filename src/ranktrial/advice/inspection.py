"""What can be seen of a job's search: through its index, or for an API or a function through its corpus."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from rapidfuzz import process
from rapidfuzz.distance import OSA

from ranktrial.advice.words import (
    STOP_WORDS,
    UNSPACED,
    WORD,
    Forms,
    Text,
    atoms_of,
    folded,
    most_edits,
    splits_of,
    words_of,
)
from ranktrial.backends.elastic.clauses import Filter, SavedRequest, constant_clauses
from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.indexing.corpus import OWN_ID_FIELDS
from ranktrial.backends.elastic.indexing.sharing import index_in_use
from ranktrial.backends.elastic.msearch import FailedSearch
from ranktrial.backends.elastic.probes import IndexProbe
from ranktrial.backends.elastic.target import RatedIndexes, Target
from ranktrial.config.schema import SavedConfig, read_saved_config
from ranktrial.core import diagnosis as causes
from ranktrial.core.records import Json, Query, Span, field_value
from ranktrial.core.warnings import warn
from ranktrial.datasets.corpus import Corpus
from ranktrial.errors import InputError, shorten
from ranktrial.job.connection import connect, searched_corpus, searched_target
from ranktrial.retrieval.query_stages import REWRITE
from ranktrial.retrieval.searcher import is_abridged
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.work import Progress
from ranktrial.store.file_names import CONFIG_FILE
from ranktrial.store.job_folder import JobFolder, refuse_held_out

_LONGEST_TEXT = 100_000
_OF_WRITING = (causes.WORD_FORM, causes.JOINED_OR_SPLIT, causes.SPELLING, causes.OTHER_WORDS)
_OF_THE_CLAUSE = (causes.UNSEARCHED_FIELD, causes.TOO_STRICT)
_OF_THE_REQUEST = (causes.FILTERED, *_OF_THE_CLAUSE)
_OF_WORDS = (*_OF_THE_CLAUSE, *_OF_WRITING)
_OF_THE_DOCUMENTS = (causes.NOT_INDEXED, *_OF_WRITING)


@dataclass(frozen=True)
class Seen:
    """One document, as one query's search sees it."""

    searched: dict[str, str]
    """The text of each field that is searched."""
    unsearched: dict[str, str] = field(default_factory=dict)
    source: Json | None = None
    words: Collection[str] = ()
    """The query's words that the search finds in it."""
    failed: Sequence[Filter] = ()
    matches: bool | None = None
    """Whether it matches the whole query, or None if that is not known."""

    @cached_property
    def text(self) -> Text:
        """What is searched. If the source has no such field, it may be one that the others are copied into."""
        return Text("\n".join(dict.fromkeys((self.searched or self.unsearched).values())))

    def value_of(self, name: str) -> Any:
        """Return a field's value. A subfield, such as brand.keyword, has that of its parent."""
        value = field_value(self.source or {}, name)
        parent = field_value(self.source or {}, name.rpartition(".")[0])
        return parent if value is None and not isinstance(parent, dict) else value


def texts_of(sources: Iterable[Json]) -> dict[str, str]:
    """Return the text of each field of a document's passages, by the field's dotted name."""
    values: dict[str, dict[str, None]] = {}

    def add(name: str, value: Any) -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                add(f"{name}.{key}" if name else key, inner)
        elif isinstance(value, list):
            for inner in value:
                add(name, inner)
        elif isinstance(value, str | int) and not isinstance(value, bool) and name not in OWN_ID_FIELDS:
            values.setdefault(name, {})[str(value)] = None

    add("", list(sources))
    return {name: shorten("\n".join(texts), _LONGEST_TEXT) for name, texts in values.items()}


class Inspector:
    """A view of a job's search. This one sees only the hits, and its subclasses see the documents too."""

    sees_documents = False
    sees_words = False
    """Whether it can tell which of a query's words the search finds in a document."""
    place = "index"
    size = 0
    """The number of documents."""
    concurrency = 1
    is_reranked = False
    question_tag = ""
    """What stands for the query's text in the job's template."""

    def __init__(self, job: JobFolder) -> None:
        self._details = job.details
        self.forms = Forms(" ".join([*job.details.titles.values(), *(query.text for query in job.queries)]))
        self.unseen: dict[str, Sequence[str]] = {
            "The search ran outside the engine, and no corpus is at hand": (*_OF_THE_DOCUMENTS, *_OF_THE_REQUEST)
        }
        """The causes that it cannot show, by the reason."""
        self.why_no_trials: str | None = "the search ran outside the engine"

    def question(self, query: Query) -> str:
        """Return the text that was searched for."""
        return str(self._details.requests.get(query.id, {}).get(REWRITE, query.text))

    def request(self, query: Query) -> SavedRequest | None:
        """Return the query's request, if it was sent to the engine."""
        return None

    def title_of(self, doc: str) -> str:
        return self._details.span_texts.get(doc) or self._details.titles.get(doc, "")

    def words(self, query: Query) -> list[str]:
        """Return the query's words. In a script without spaces, these are its pairs of characters."""
        words: list[str] = []
        for word in words_of(self.question(query)):
            is_unspaced = UNSPACED.fullmatch(word) and len(word) > 1
            words += map("".join, pairwise(word)) if is_unspaced else [word]
        return words

    def counts(self, query: Query, words: Iterable[str]) -> dict[str, int | None]:
        """Return how many documents have each word, or None for a word that the search ignores."""
        return dict.fromkeys(words)

    def look_at(self, query: Query, words: Sequence[str], docs: Sequence[str]) -> dict[str, Seen]:
        """Return the documents that exist, as the query's search sees them."""
        return {}

    def lookalikes(self, query: Query, word: str, beside: Sequence[str]) -> list[Seen] | None:
        """Return a few texts that may have what an unknown word means, best first, or None if the engine refuses.

        `beside` are the known words.
        """
        return []

    def with_word_elsewhere(self, query: Query, word: str) -> list[Seen]:
        """Return a few documents that have the word in a field that is not searched."""
        return []

    def can_search(self, field: str) -> bool:
        """Return whether a clause could look for words in a field, as it is mapped."""
        return False

    def chunks_of(self, path: str) -> list[Span] | None:
        """Return a file's chunks, or None if it is not known how the files were cut."""
        return None

    def rankings(self, searches: Sequence[tuple[Query, Json]], depth: int) -> list[list[str]]:
        """Return the hits that the job would have with each of these requests, or nothing if that cannot be tried."""
        return []


class IndexInspector(Inspector):
    """A view through the job's own index and requests."""

    sees_documents = True

    def __init__(self, job: JobFolder, config: SavedConfig, cluster: Cluster, target: Target) -> None:
        super().__init__(job)
        self.size, self.concurrency = cluster.count(target.name) or 0, cluster.client.concurrency
        self._first_refusal = ""
        self._excludes_self = config.dataset.exclude_self
        self._probe = IndexProbe(cluster, target, all(config.on_engine.values()))
        sent = {query.id: [job.details.requests[query.id][name] for name in config.on_engine] for query in job.queries}
        bodies = {query.id: _as_one(sent[query.id], self.question(query)) for query in job.queries}
        if target.indexes and target.name not in target.indexes:
            self.place = f"alias {target.name}, or is hidden by its filter"
        self.is_reranked, self.question_tag = config.is_reranked, config.question_tag
        constants = constant_clauses(bodies.values())
        self._saved = {
            query.id: SavedRequest(bodies[query.id], self.question(query), constants) for query in job.queries
        }
        self.sees_words = any(request.matching for request in self._saved.values())
        self.unseen = {} if self.sees_words else {"The search has no full-text clause, such as a match": _OF_WORDS}
        obstacles = {
            "the job fuses several searches": len(config.searches) > 1,
            "the job reranks its hits": config.is_reranked,
            "the job's requests hold vectors, which it does not save": any(map(is_abridged, bodies.values())),
        }
        self.why_no_trials = next((reason for reason, holds in obstacles.items() if holds), None)

    def request(self, query: Query) -> SavedRequest:
        return self._saved[query.id]

    def can_search(self, field: str) -> bool:
        return self._probe.is_text(field)

    def rankings(self, searches: Sequence[tuple[Query, Json]], depth: int) -> list[list[str]]:
        if self.why_no_trials:
            return []
        if self._excludes_self:
            searches = [(replace(query, excluded=query.excluded | {query.id}), body) for query, body in searches]
        with self._warning_if_refused():
            return self._probe.rankings(searches, depth)
        return []

    def words(self, query: Query) -> list[str]:
        """Return the query's words. In a script without spaces, these are the index's own tokens."""
        words = []
        for word in words_of(self.question(query)):
            tokens = self._probe.tokens(self.request(query), word) if UNSPACED.search(word) else []
            units = word.encode("utf-16-le", "surrogatepass")  # The engine counts as Java does.
            words += [units[2 * start : 2 * end].decode("utf-16-le", "replace") for start, end in tokens] or [word]
        return words

    def counts(self, query: Query, words: Iterable[str]) -> dict[str, int | None]:
        request = self.request(query)
        return self._probe.counts(request, words) if request.matching else dict.fromkeys(words)

    def look_at(self, query: Query, words: Sequence[str], docs: Sequence[str]) -> dict[str, Seen]:
        return {
            doc: replace(self._seen(query, one.sources), words=one.words, failed=one.failed, matches=one.matches)
            for doc, one in self._probe.probe(self.request(query), words, docs).items()
        }

    def lookalikes(self, query: Query, word: str, beside: Sequence[str]) -> list[Seen] | None:
        # A slip in its ending keeps a word from being stemmed, which takes it far from the stem in the index.
        near = [word, *(word[:-cut] for cut in (2, 3) if len(word) - cut > 4)] if most_edits(word) else []
        with self._warning_if_refused():  # A cluster may forbid fuzzy queries.
            sources = self._probe.lookalikes(self.request(query), near, _respellings(word, beside), " ".join(beside))
            return [self._seen(query, [source]) for source in sources]
        return None

    def with_word_elsewhere(self, query: Query, word: str) -> list[Seen]:
        return [self._seen(query, [source]) for source in self._probe.with_word_elsewhere(self.request(query), word)]

    def chunks_of(self, path: str) -> list[Span]:
        return self._probe.documents.chunks_of(path)

    @contextmanager
    def _warning_if_refused(self) -> Iterator[None]:
        """Go on without a search of our own making that the engine will not run."""
        try:
            yield
        except FailedSearch as error:
            # The engine may word each refusal differently, and one warning is enough.
            reason = self._first_refusal = self._first_refusal or error.reason
            warn(f"The engine refused a trial search, so some causes are guesses or remedies untried: {reason}.")

    def _seen(self, query: Query, sources: Sequence[Json]) -> Seen:
        texts, names = texts_of(sources), self._probe.searched_fields(self.request(query))
        searched = {name: texts[name] for name in names if name in texts}
        unsearched = {name: text for name, text in texts.items() if text not in searched.values()}
        return Seen(searched, unsearched, sources[0])


def _as_one(bodies: Sequence[Json], question: str) -> Json:
    """Return a request that finds by its words what any of some fused requests does."""
    for_words = [body for body in bodies if SavedRequest(body, question).matching]
    if len(for_words) > 1:
        return {"query": {"dis_max": {"queries": [body["query"] for body in for_words]}}}
    return (for_words or bodies)[0]


def _respellings(word: str, beside: Sequence[str]) -> list[str]:
    """Return the word split in each way, joined to each of the others, and without its last letter."""
    splits = (
        [" ".join(parts) for parts in splits_of(word, shortest=2)] if word.isalpha() else [" ".join(atoms_of(word))]
    )
    return [*splits, *(word + other for other in beside), *(other + word for other in beside), word[:-1]]


class CorpusInspector(Inspector):
    """A view through the corpus of an API or a function. A document has a word if a field has it as written."""

    sees_documents = sees_words = True
    place = "corpus"

    def __init__(self, job: JobFolder, corpus: Corpus, wanted: Collection[str]) -> None:
        super().__init__(job)
        self.unseen = {"The search ran outside the engine, so its request cannot be looked into": _OF_THE_REQUEST}
        self._has_spans = job.record.spans
        self._vocabulary: Counter[str] = Counter()
        self._texts: dict[str, dict[str, str]] = {}
        unspaced = {word for query in job.queries for word in self.words(query) if UNSPACED.search(word)}
        for _, record in corpus.read_quietly():
            texts = texts_of([record.fields])
            self.size += 1
            self._vocabulary.update(_written_in(Text("\n".join(texts.values())), unspaced))
            if record.id in wanted:
                self._texts[record.id] = {"text": record.fields["text"]} if self._has_spans else texts
        self._by_frequency = [word for word, _ in self._vocabulary.most_common()]

    def counts(self, query: Query, words: Iterable[str]) -> dict[str, int | None]:
        parts = {word: set(WORD.findall(folded(word))) - STOP_WORDS for word in words}
        return {word: min((self._vocabulary[part] for part in some), default=None) for word, some in parts.items()}

    def look_at(self, query: Query, words: Sequence[str], docs: Sequence[str]) -> dict[str, Seen]:
        found = {}
        for doc in docs:
            span = Span.from_id(doc) if self._has_spans else None
            texts = self._texts.get(span.path if span else doc)
            if texts is not None:
                seen = Seen({"text": texts["text"][span.start : span.end]} if span else texts)
                written = _written_in(seen.text, list(filter(UNSPACED.search, words)))
                found[doc] = replace(
                    seen, words=[word for word in words if written.issuperset(WORD.findall(folded(word)))]
                )
        return found

    def lookalikes(self, query: Query, word: str, beside: Sequence[str]) -> list[Seen]:
        near = process.extract(folded(word), self._by_frequency, scorer=OSA.distance, score_cutoff=most_edits(word))
        respelt = [
            text for text, count in self.counts(query, filter(None, _respellings(word, beside))).items() if count
        ]
        return [Seen({"text": text}) for text in (*(one[0] for one in near), *respelt)]


def _written_in(text: Text, unspaced: Collection[str]) -> set[str]:
    """Return the text's words, and which of some words of a script without spaces it has."""
    return set(map(folded, [*text.pieces, *(word for word in unspaced if word in text.text)]))


@contextmanager
def open_inspector(job: JobFolder, wanted: Collection[str], progress: Progress) -> Iterator[Inspector]:
    """Yield the best view of a job's search. `wanted` are the documents, or the files, that will be looked at."""
    refuse_held_out(job)
    config = read_saved_config(job.path / CONFIG_FILE)
    if not config.on_engine:
        corpus = searched_corpus(job, config, wanted)
        with progress.task("Reading the corpus"):
            inspector = Inspector(job) if corpus is None else CorpusInspector(job, corpus, wanted)
        yield inspector
        return
    if not job.details.requests:
        raise InputError(f"{job.path} has not kept its requests, which a diagnosis needs. Run the job again.")
    with connect(config.cluster, progress) as cluster:
        target = searched_target(job, config, cluster)
        if len(target.indexes) > 1:  # Its labels may name a document by its index too.
            target = replace(target, rated=RatedIndexes({}))
        with index_in_use(ranktrial_home(), target.name):
            yield IndexInspector(job, config, cluster, target)
