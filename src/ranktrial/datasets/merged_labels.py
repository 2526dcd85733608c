"""The labels of several files as one set."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ranktrial.core.labels import MODEL, LabelConflict, LabelMerger, Labels, ModelGrade
from ranktrial.core.records import Span
from ranktrial.errors import InputError, some_of
from ranktrial.formats.labels.collector import LabelFile, conflict_message


def merged_labels(files: Sequence[LabelFile], new_ids: Sequence[Mapping[str, list[str]]], conflicts: str) -> Labels:
    """Merge the labels of several files. `new_ids` holds, for each file, the ids that its queries have elsewhere."""
    merger = LabelMerger(conflicts)
    for file, renamed in zip(files, new_ids, strict=True):
        for qid, doc, grade, source, votes in _label_entries(file, renamed):
            try:
                if isinstance(source, ModelGrade):
                    merger.add_model_grade(qid, doc, source, votes)
                else:
                    merger.add(qid, doc, grade, source, votes)
            except LabelConflict as conflict:
                other = _file_holding((qid, doc, conflict.earlier), files, new_ids)
                now, earlier = f"{grade:g} in {file.origin.path}", f"{conflict.earlier:g} in {other.origin.path}"
                raise InputError(f"The labels disagree: {conflict_message(qid, doc, now, earlier)}") from None
    for file in files:
        for qid, docs in file.labels.excluded.items():
            merger.labels.excluded.setdefault(qid, set()).update(docs)
    with_spans = [(file.labels, ids) for file, ids in zip(files, new_ids, strict=True) if file.labels.spans is not None]
    if len(with_spans) > 1:
        raise InputError("Two files label spans, and those cannot be merged. Give one dataset.")
    return _with_spans(merger.labels, *with_spans[0]) if with_spans else merger.labels


def _file_holding(
    label: tuple[str, str, float], files: Sequence[LabelFile], new_ids: Sequence[Mapping[str, list[str]]]
) -> LabelFile:
    """Return the first file that gives this query and document this grade."""
    pairs = zip(files, new_ids, strict=True)
    return next(file for file, ids in pairs if any(entry[:3] == label for entry in _label_entries(file, ids)))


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
