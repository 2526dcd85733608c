"""Collections from the ir_datasets catalogue."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from ranktrial.core.labels import Labels
from ranktrial.core.records import Input, Json, Query, Record
from ranktrial.datasets.corpus import Corpus
from ranktrial.errors import InputError, RanktrialError, closest, did_you_mean, shorten, some_of
from ranktrial.formats.corpora import FieldMap
from ranktrial.formats.label_collector import LabelFile

_READER_VERSION = 2
"""Increase this when documents are read differently, so that no cached survey of the old ones is used."""
_LARGEST_SMALL_CORPUS = 200_000
_EXCLUDED = -100
"""BRIGHT's label for a hit that is to be removed, such as the query's own source."""


class IrCollection:
    """One collection of ir_datasets, each part of which is downloaded only when it is read."""

    def __init__(self, dataset_id: str, or_file: bool = False) -> None:
        import ir_datasets  # It registers its whole catalogue on import.

        self.id = dataset_id
        self.version: str = ir_datasets.__version__
        try:
            self._dataset = ir_datasets.load(dataset_id)
        except KeyError:
            similar = closest(dataset_id, ir_datasets.registry)
            hint = f"Did you mean '{similar}'?" if similar else "Check the spelling."
            kind = "neither a file nor" if or_file else "not"
            raise InputError(f"'{dataset_id}' is {kind} an ir_datasets id. {hint}") from None
        self._splits = [name for name in ir_datasets.registry if name.startswith(dataset_id + "/")]
        self.corpus_id: str = ir_datasets.docs_parent_id(dataset_id) if self._dataset.has_docs() else dataset_id

    def is_large(self) -> bool:
        """Return whether the catalogue, which needs no download, gives a large or unknown number of documents."""
        count = self._dataset.metadata().get("docs", {}).get("count") if hasattr(self._dataset, "metadata") else None
        return count is None or count > _LARGEST_SMALL_CORPUS

    def labels(self) -> LabelFile:
        """Return the labels. Users cannot fix a public collection, so a pair's last label wins, as in ir_measures."""
        qrels: dict[str, dict[str, float]] = {}
        excluded: dict[str, set[str]] = {}
        with self._reading("qrels"):
            for qrel in self._dataset.qrels_iter():
                if qrel.relevance == _EXCLUDED:
                    excluded.setdefault(str(qrel.query_id), set()).add(str(qrel.doc_id))
                else:
                    qrels.setdefault(str(qrel.query_id), {})[str(qrel.doc_id)] = float(qrel.relevance)
        return LabelFile(Labels(qrels, excluded=excluded), origin=Input(self.id))

    def queries(self, text_field: str | None = None) -> list[Query]:
        with self._reading("queries"):
            names = self._dataset.queries_cls()._fields
            if text_field is not None and text_field not in names:
                raise InputError(
                    f"dataset.query_field: {self.id} has no '{text_field}'. {did_you_mean(text_field, names)}"
                )
            queries = []
            for query in self._dataset.queries_iter():
                fields = _simple_fields(query)
                text = fields[text_field] if text_field else self._text_of(query)
                qid = str(fields.pop("query_id"))
                queries.append(Query(qid, text, {k: v for k, v in fields.items() if k not in ("text", "query")}))
        return queries

    def corpus(self, field_map: FieldMap) -> Corpus:
        stamp = [self.corpus_id, self.version, _READER_VERSION, *field_map.identity()]
        return Corpus(self.corpus_id, lambda: self.records(field_map), stamp, is_large=self.is_large)

    def records(self, field_map: FieldMap) -> Iterator[tuple[int, Record]]:
        with self._reading("docs"):
            for row, doc in enumerate(self._dataset.docs_iter(), 1):
                entry = _simple_fields(doc)
                entry = {"id": entry.pop("doc_id"), **{k: v for k, v in entry.items() if k != "id"}}
                record = field_map.record(entry)
                _complete_text(record.fields, entry, doc, chosen=field_map.fields)
                yield row, record
        field_map.check_all_found()

    def _text_of(self, query: Any) -> str:
        if hasattr(query, "default_text"):
            return str(query.default_text())
        texts = [value for name, value in query._asdict().items() if _is_prose(name, value)]
        if texts:
            return str(getattr(query, "text", texts[0]))
        raise InputError(
            f"The queries of {self.id} have no text, only {some_of(query._fields[1:])}. Give their texts as "
            "dataset.queries, or choose dataset.query_field and a template that takes it, such as more_like_this."
        )

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        """Check that the collection has this part, and turn any failure to read it into a clear error."""
        if not getattr(self._dataset, f"has_{part}")():
            fix = f"Choose a split: {', '.join(self._splits[:6])}." if self._splits else "Choose another dataset."
            raise InputError(f"The ir_datasets collection '{self.id}' has no {part}. {fix}")
        try:
            yield
        except RanktrialError:
            raise
        except Exception as error:  # Its downloaders and parsers raise all kinds.
            cause = shorten(" ".join(f"{type(error).__name__}: {error}".split()), 160)
            raise InputError(
                f"ir_datasets could not load the {part} of '{self.id}' ({cause}). "
                "Check the network, or point IR_DATASETS_HOME at a copy."
            ) from error


def _complete_text(fields: Json, entry: Json, doc: Any, chosen: Collection[str]) -> None:
    """Make the title and the text together hold all of the collection's default text, unless the user chose them."""
    is_textless = "text" not in fields and "text" not in entry
    if not hasattr(doc, "default_text"):
        if is_textless:
            texts = (value for name, value in entry.items() if name != "title" and _is_prose(name, value))
            fields["text"] = " ".join(texts)
        return
    whole = doc.default_text()
    titles = (value for name, value in entry.items() if value and name.endswith(("title", "headline")))
    title = next(filter(whole.startswith, titles), "")
    if title and "title" not in chosen:
        fields.setdefault("title", title)
    rest = whole.removeprefix(title).strip()
    if is_textless:
        fields["text"] = whole
    elif "text" not in chosen and rest != str(fields.get("text", "")).strip():
        fields["text"] = rest


def _is_prose(name: str, value: Any) -> bool:
    return isinstance(value, str) and not re.search(r"(^|_)(id|url)$", name)


def _simple_fields(row: Any) -> dict[str, Any]:
    """Return the fields that are text, numbers or lists of text. Bytes and nested records would bloat the index."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in row._asdict().items()
        if isinstance(value, str | int | float)
        or (isinstance(value, list | tuple) and all(isinstance(item, str) for item in value))
    }
