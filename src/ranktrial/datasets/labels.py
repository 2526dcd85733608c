"""Loading one set of labels from any number of files, ids and dicts, for jobs and commands alike.

Judgment tools know a query by its text, so the files' queries are matched before their labels are merged.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from ranktrial.comparison.audit import model_scales, on_human_scale
from ranktrial.core.labels import MODEL, LabelConflict, LabelMerger, Labels, ModelGrade, Pair, id_within
from ranktrial.core.records import Input, Query, Span
from ranktrial.core.scale import FOUR_GRADES
from ranktrial.core.warnings import note, warn
from ranktrial.datasets.scales import on_one_scale
from ranktrial.errors import InputError, some_of
from ranktrial.formats.cells import folded, id_from_text, query_key
from ranktrial.formats.inputs import AS_IT_COMES, Reading
from ranktrial.formats.judgment_tools import whole_key
from ranktrial.formats.label_collector import LabelFile, conflict_message
from ranktrial.formats.labels import QrelsReader
from ranktrial.runtime.files import fingerprint

if TYPE_CHECKING:
    from ranktrial.datasets.span_files import SpanFiles


class _QueryMatcher:
    """A matcher that gives a query that a judgment tool knows only by its text the id that the other files use."""

    def __init__(self, given: Sequence[Query], files: Sequence[LabelFile]) -> None:
        self._given = {query.id: query for query in given}
        self._several_files = len(files) > 1
        self._by_id_alone = [file.labels.qrels for file in files if not file.queries]
        named = [query for file in files for query in _with_own_id(file)]
        to_match = given if any(file.queries for file in files) else ()  # Most files hold ids alone.
        self._texts = {query.id: folded(query.text) for query in (*named, *to_match)}
        self._given_ids, self._named_ids = _ids_by_text(to_match), _ids_by_text(named)
        self._found: dict[str, tuple[Query, str]] = {}
        """Each query of the files, with the name of the last file that held it."""

    def ids_for(self, file: LabelFile) -> dict[str, list[str]]:
        """Map each of the file's query ids that must change to its new ids. One text may stand for several queries."""
        text_only = [query for query in file.queries if query.id == id_from_text(query.text)]
        own = {query.id for query in _with_own_id(file)}
        new_ids = {}
        for query in text_only:
            text = query_key(query.text.strip())
            joined = whole_key(query)
            if joined and joined in self._given_ids:
                text = joined  # The # was part of the query after all.
            ids = self._given_ids.get(text)
            if not ids and query.id not in own:
                ids = self._named_ids.get(text)
            if ids:
                new_ids[query.id] = ids
        new_ids |= self._loose_matches(file, new_ids)
        taken_ids = [q.id for q in text_only if q.id in self._texts and self._texts[q.id] != folded(q.text)]
        if self._are_ids(taken_ids, len(new_ids), len(text_only), file.origin.path):
            return {}
        new_ids = {qid: [f"{qid} (text)"] for qid in taken_ids} | new_ids
        self._refuse_other_texts([query for query in file.queries if query.id not in new_ids], file)
        for query in file.queries:
            for qid in new_ids.get(query.id, [query.id]):
                self._remember(replace(query, id=qid), file.origin.path)
        return {old: new for old, new in new_ids.items() if new != [old]}

    def queries(self) -> dict[str, Query]:
        return {qid: query for qid, (query, _) in self._found.items()} | self._given

    def _loose_matches(self, file: LabelFile, matched: dict[str, list[str]]) -> dict[str, list[str]]:
        """Return new ids for the queries that equal a given, still unlabelled one except for case and spacing.

        Two queries that each have an id of their own are never matched this way.
        """
        if not file.queries:
            return {}
        labelled = {qid for old in file.labels.qrels for qid in matched.get(old, [old])}
        unlabelled: dict[str, list[Query]] = {}
        for query in self._given.values():
            if query.id not in labelled:
                unlabelled.setdefault(folded(query.text), []).append(query)
        new_ids = {}
        for query in file.queries:
            text = folded(query.text)
            if query.id in matched or query.id not in file.labels.qrels or text not in unlabelled:
                continue
            is_text_only = query.id == id_from_text(query.text)
            ids = [other.id for other in unlabelled[text] if is_text_only or _is_known_by_text(other)]
            if ids and (is_text_only or query.id not in self._given):
                new_ids[query.id] = ids
        return new_ids

    def _are_ids(self, known_ids: list[str], known_texts: int, queries: int, path: str) -> bool:
        """Return whether a file's column of queries holds ids, as `pool` writes it when it has no texts."""
        if len(known_ids) <= max(known_texts, queries / 2):
            return False
        if self._several_files and queries == 1 and known_ids[0].isdecimal():
            if known_ids[0] not in self._given:
                return False  # A label file has that id's text, so a sheet would show the text.
            raise InputError(
                f"{path}: its one query, '{known_ids[0]}', may be a text or another query's id. If it is that id, "
                "name the column qid. If not, add a column qid with an id of its own."
            )
        note(f"{path}: its queries ({some_of(known_ids, 3)}) are other queries' ids, and were read as ids.")
        return True

    def _refuse_other_texts(self, queries: list[Query], file: LabelFile) -> None:
        """Refuse an id under which two files label different queries. The queries themselves may be reworded."""
        if file.labels.scale == FOUR_GRADES and file.labels.has_human_grades:
            return  # A sheet has its ids from ranktrial, and a spreadsheet may have changed its texts.
        for query in queries:
            given = query.id in self._given and any(query.id in qrels for qrels in self._by_id_alone)
            earlier, place = self._found.get(query.id) or (self._given[query.id] if given else query, "the queries")
            if folded(earlier.text) != folded(query.text):
                raise InputError(
                    f"The query id '{query.id}' has the text {some_of([earlier.text])} in {place} and "
                    f"{some_of([query.text])} in {file.origin.path}. Give each query its own id, or both one text."
                )

    def _remember(self, query: Query, path: str) -> None:
        if query.id in self._found:
            earlier = self._found[query.id][0]
            query = replace(query, fields={**earlier.fields, **query.fields}, vector=query.vector or earlier.vector)
        self._found[query.id] = query, path


def _with_own_id(file: LabelFile) -> list[Query]:
    """Return the queries whose id is not made from their text. Those that share a text count too."""
    uses = Counter(query.text for query in file.queries)
    return [query for query in file.queries if query.id != id_from_text(query.text) or uses[query.text] > 1]


def _is_known_by_text(query: Query) -> bool:
    return query.id in (id_from_text(query.text), id_from_text(folded(query.text)))


def _ids_by_text(queries: Iterable[Query]) -> dict[str, list[str]]:
    ids: dict[str, dict[str, None]] = {}
    for query in queries:
        ids.setdefault(query_key(query.text.strip()), {})[query.id] = None
    return {text: list(found) for text, found in ids.items()}


def _merged_labels(files: Sequence[tuple[LabelFile, Mapping[str, list[str]]]], conflicts: str) -> Labels:
    """Merge the labels of several files, each of which comes with the ids that its queries have elsewhere."""
    merger = LabelMerger(conflicts)
    for file, renamed in files:
        for qid, doc, grade, source, votes in _label_entries(file, renamed):
            try:
                if isinstance(source, ModelGrade):
                    merger.add_model_grade(qid, doc, source, votes)
                else:
                    merger.add(qid, doc, grade, source, votes)
            except LabelConflict as conflict:
                label = qid, doc, conflict.earlier
                other = next(one for one, ids in files if label in (entry[:3] for entry in _label_entries(one, ids)))
                now, earlier = f"{grade:g} in {file.origin.path}", f"{conflict.earlier:g} in {other.origin.path}"
                raise InputError(f"The labels disagree: {conflict_message(qid, doc, now, earlier)}") from None
        for qid, docs in file.labels.excluded.items():
            merger.labels.excluded.setdefault(qid, set()).update(docs)
    with_spans = [(file.labels, ids) for file, ids in files if file.labels.spans is not None]
    if len(with_spans) > 1:
        raise InputError("Two files label spans, and those cannot be merged. Give one dataset.")
    return _with_spans(merger.labels, *with_spans[0]) if with_spans else merger.labels


def _ratings_of_copies(files: Sequence[tuple[LabelFile, Mapping[str, list[str]]]]) -> dict[Pair, list[float]]:
    """Return the grades of each pair that several sheets rate. A file that is given twice counts once."""
    ratings: dict[Pair, list[float]] = {}
    for file, renamed in {file.origin.path: (file, ids) for file, ids in files if file.is_copy}.values():
        for (old, doc), grade in file.labels.human_grades().items():
            ratings.setdefault((renamed.get(old, [old])[0], doc), []).append(grade)
    return {pair: grades for pair, grades in ratings.items() if len(grades) > 1}


def _with_means(file: LabelFile, renamed: Mapping[str, list[str]], copies: Mapping[Pair, list[float]]) -> LabelFile:
    """Give a sheet the raters' mean wherever they disagree, which is no conflict: they were asked to rate alike."""
    if not file.is_copy:
        return file
    qrels = {qid: dict(grades) for qid, grades in file.labels.qrels.items()}
    for old, doc in file.labels.human_grades():
        if grades := copies.get((renamed.get(old, [old])[0], doc)):
            qrels[old][doc] = fmean(grades)
    return replace(file, labels=replace(file.labels, qrels=qrels))


def _with_spans(ratings: Labels, of_spans: Labels, new_ids: Mapping[str, list[str]]) -> Labels:
    """Add the true spans and their answers to the merged ratings, which must all be of chunks."""

    def renamed(by_question: Mapping[str, Any]) -> dict[str, Any]:
        return {qid: value for old, value in by_question.items() for qid in new_ids.get(old, [old])}

    documents = [doc for doc in ratings.judged_ids() if Span.from_id(doc) is None]
    if documents:
        raise InputError(
            f"Span labels cannot be merged with those of documents ({some_of(sorted(documents), 3)}). "
            "Give one dataset, and beside it only ratings of chunks, whose ids read path:start-end."
        )
    spans = renamed(of_spans.spans or {})
    return replace(
        ratings,
        spans=spans | {qid: [] for qid in ratings.qrels if qid not in spans},
        answers=renamed(of_spans.answers),
        writers=renamed(of_spans.writers),
        unlocated=[one._replace(qid=qid) for one in of_spans.unlocated for qid in new_ids.get(one.qid, [one.qid])],
    )


def _label_entries(
    file: LabelFile, renamed: Mapping[str, list[str]]
) -> Iterator[tuple[str, str, float, str | ModelGrade, int]]:
    """Yield each label's query, document, grade, source and votes.

    A model's grades come as it gave them, to be scaled anew beside all the human labels.
    """
    for old, grades in file.labels.qrels.items():
        by_model = file.labels.model_grades.get(old, {})
        for qid in renamed.get(old, [old]):
            for doc, grade in grades.items():
                source, votes = file.labels.source_of(old, doc), file.votes.get((old, doc), 1)
                if not (doc in by_model and source.startswith(MODEL)):
                    yield qid, doc, grade, source, votes
                if doc in by_model:
                    yield qid, doc, by_model[doc].grade, by_model[doc], votes


_FILE_SUFFIXES = {".txt", ".tsv", ".csv", ".json", ".jsonl", ".gz", ".qrels", ".trec", ".parquet", ".xlsx", ".zip"}


@dataclass(frozen=True)
class LoadedLabels:
    """One set of labels, with its queries and the files that it came from."""

    labels: Labels
    queries: dict[str, Query]
    """The queries that were given, and those whose text the label files hold."""
    inputs: list[Input]
    indexes: dict[str, dict[str, str]] = field(default_factory=dict)
    """The index that each rating names, by query and document."""
    listed: Sequence[str] = ()
    """The queries that were given, and not only found among the labels."""
    are_id_lists: bool = False
    span_files: "SpanFiles | None" = None
    asked: Sequence[str] = ()
    """The queries that the caller says every run was asked. A job's folder says so only of its own run."""

    @property
    def other_ids(self) -> dict[str, str]:
        """Map the Workbench's `text#answer`, by which a run may call a query, to the query's id."""
        ids = {}
        for qid, query in self.queries.items():
            key = whole_key(query)
            if key and id_from_text(key) not in self.labels.qrels:
                ids[id_from_text(key)] = qid
        return ids


@dataclass(frozen=True)
class ByModel:
    """A file, dict or frame whose labels are a model's, unless they name another source."""

    source: Any


def load_labels(
    sources: Iterable[Any],
    queries: Sequence[Query] = (),
    reading: Reading = AS_IT_COMES,
    span_files: "SpanFiles | None" = None,
) -> LoadedLabels:
    """Read and merge labels from paths, ir_datasets ids, dicts, frames, `LabelFile`s and `ByModel`s.

    A query that the labels know only by its text takes its id from `queries`. Quotes are located in `span_files`.
    """
    files = []
    for source in sources:
        file = _read_labels(source, reading)
        if span_files and not file.is_scaled and file.labels.has_quotes:  # A job's labels stay where it located them.
            from ranktrial.datasets.locating import located_labels

            file = replace(file, labels=located_labels(file.labels, span_files, file.origin.path))
        files.append(file)
    files, scale = on_one_scale(files, reading)
    matcher = _QueryMatcher(queries, files)
    with_new_ids = [(file, matcher.ids_for(file)) for file in files]
    copies = _ratings_of_copies(with_new_ids) if reading.conflicts != "last" else {}
    if copies and reading.conflicts == "error":
        with_new_ids = [(_with_means(file, new_ids, copies), new_ids) for file, new_ids in with_new_ids]
    needs_merging = len(files) != 1 or any(new_ids for _, new_ids in with_new_ids)
    labels = _merged_labels(with_new_ids, reading.conflicts) if needs_merging else files[0].labels
    if labels.scale != scale:
        labels = replace(labels, scale=scale)
    if len(files) != 1 or not files[0].is_scaled:
        labels = on_human_scale(labels, model_scales(labels))
    rated_twice = [*(grades for file in files for grades in file.labels.rated_twice), *copies.values()]
    if rated_twice:
        labels = replace(labels, rated_twice=rated_twice)
    indexes: dict[str, dict[str, str]] = {}
    for file, renamed in with_new_ids:
        for old, named in file.indexes.items():
            for qid in renamed.get(old, [old]):
                indexes[qid] = named | indexes.get(qid, {})
    _warn_of_shared_ids(indexes)
    inputs, listed = [file.origin for file in files], [query.id for query in queries]
    are_id_lists = any(file.is_id_lists for file in files)
    return LoadedLabels(labels, matcher.queries(), inputs, indexes, listed, are_id_lists, span_files)


def labels_fingerprint(labels: Labels) -> str:
    """Fingerprint the labels. Quotes count as given and not as located, so that editing the files changes nothing."""
    if labels.spans is None:
        return fingerprint(labels.qrels, None)
    given = {qid: [truth.given or truth.locations[0] for truth in truths] for qid, truths in labels.spans.items()}
    for one in labels.unlocated:
        if one.given not in given[one.qid]:
            given[one.qid].append(one.given)
    if labels.has_quotes:
        given = {qid: sorted(truths, key=repr) for qid, truths in given.items()}
    return fingerprint(labels.qrels, given)


def _warn_of_shared_ids(indexes: dict[str, dict[str, str]]) -> None:
    qualified = [
        doc for named in indexes.values() for doc, index in named.items() if doc.startswith(id_within(index, ""))
    ]
    if qualified:
        warn(
            f"A query rates one _id in several indexes. The bare id stands for the first, and the others are called "
            f"{some_of(dict.fromkeys(qualified), 3)}: only a job on those indexes can tell them apart."
        )


def _read_labels(source: Any, reading: Reading) -> LabelFile:
    if isinstance(source, LabelFile):
        return source
    if isinstance(source, ByModel):
        name = Path(source.source).name.removesuffix(".gz") if isinstance(source.source, str | os.PathLike) else ""
        return QrelsReader(source.source, reading, f"{MODEL}:{Path(name).stem or 'unnamed'}").read()
    if isinstance(source, str) and _could_be_dataset_id(source):
        from ranktrial.datasets.ir_collection import IrCollection  # Label files are read sooner without it.

        return IrCollection(source, or_file=True).labels()
    return QrelsReader(source, reading).read()


def _could_be_dataset_id(source: str) -> bool:
    path = Path(source).expanduser()
    is_file = os.path.lexists(path) and not path.is_dir()
    return not is_file and source[:1].isalnum() and path.suffix not in _FILE_SUFFIXES
