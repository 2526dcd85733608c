"""A run from a file in any format, a nested dict or a data frame."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from ranktrial.core.labels import look_like_grades
from ranktrial.core.run import Hit, Run
from ranktrial.formats.runs.hits import Hits
from ranktrial.formats.runs.run_blocks import map_blocks
from ranktrial.formats.runs.run_lines import RUN_TABLE, sniff_run
from ranktrial.formats.runs.run_order import RunBuilder
from ranktrial.formats.runs.span_results import parse_results
from ranktrial.formats.text.cells import BadValue, find_roles, identifier, number
from ranktrial.formats.text.frames import InMemory, frame_rows
from ranktrial.formats.text.json_files import is_json, read_values
from ranktrial.formats.text.text_file import TextFile

T = TypeVar("T")


class RunReader:
    def __init__(self, source: Any, order: str = "score") -> None:
        self.file = TextFile(source) if isinstance(source, str | os.PathLike) else None
        self.warnings: list[str] = []
        self.has_grades_for_scores = False
        self.can_list_empty = False
        self._source, self._order = source, order

    def whole(self) -> Run:
        return Run.joined(self.map(lambda block: block))

    def map(self, consume: Callable[[Run], T]) -> list[T]:
        """`consume` is called on blocks of whole queries, maybe from several threads."""
        if self.file is None:
            return [consume(self._from_memory(self._source, InMemory("the run")))]
        return self._map_file(self.file, consume)

    def _map_file(self, file: TextFile, consume: Callable[[Run], T]) -> list[T]:
        if file.is_parquet:
            return [consume(self._from_rows(frame_rows(file), file, "row"))]
        if is_json(file):
            values = read_values(file)
            if len(values) > 1:
                return [consume(self._from_rows(values, file, "line"))]
            return [consume(self._from_memory(values[0][1], file))]
        builder = RunBuilder(self._order, file.error)
        if not (results := map_blocks(sniff_run(file), builder, consume)):
            raise file.error(None, "the file has a header but no hits. Check that whatever wrote it finished.")
        self.warnings = builder.warnings
        return results

    def _from_memory(self, value: Any, origin: TextFile | InMemory) -> Run:
        self.can_list_empty = isinstance(value, Mapping)
        if isinstance(value, Run):
            return value
        if not isinstance(value, Mapping):
            return self._from_rows(frame_rows(value, origin), InMemory(origin.name), "row")
        if "search_results" in value:
            return parse_results(value, origin).run
        if {"rag_questions", "judgmentRatings", "requests"} & value.keys():
            raise origin.error(None, "this holds judgments, not a run. Are the run and the qrels swapped?")
        hits: dict[str, list[Hit]] = {}
        for key, listed in value.items():
            try:
                if (qid := identifier(key, "query id")) in hits:
                    raise BadValue("it appears twice. Keep one.")
                hits[qid] = self._hits(listed)
            except BadValue as fault:
                raise origin.error(None, f"query '{key}': {fault}") from None
        if not hits:
            raise origin.error(None, "it holds no query. Check that whatever wrote it finished.")
        scored = [hits[qid] for qid, listed in zip(hits, value.values(), strict=True) if isinstance(listed, Mapping)]
        self.has_grades_for_scores = (
            any(scored) and look_like_grades(s for listed in scored for _, s in listed) and not _count_down(scored)
        )
        return Run.from_hits(hits)

    def _hits(self, listed: Any) -> list[Hit]:
        if isinstance(listed, list | tuple):
            hits = [(identifier(doc, "document id"), -float(rank)) for rank, doc in enumerate(listed, 1)]
        elif not isinstance(listed, Mapping):
            raise BadValue("expected {document: score} or a list of documents.")
        elif self._order == "rank":
            raise BadValue("there is no rank to order by. Leave out --order rank.")
        else:
            hits = [(identifier(doc, "document id"), number(s, f"score of '{doc}'")) for doc, s in listed.items()]
        seen: set[str] = set()
        for doc, _ in hits:
            if doc in seen:
                raise BadValue(f"it lists the document '{doc}' twice. Keep one.")
            seen.add(doc)
        return hits

    def _from_rows(self, rows: Iterable[tuple[int, Any]], origin: TextFile | InMemory, unit: str) -> Run:
        keys: dict[str, Any] = {}
        parsed = []
        for line, row in rows:
            if not keys and isinstance(row, Mapping):
                names = list(row)
                keys = {role: names[place] for role, place in find_roles(names, RUN_TABLE.roles).items()}
            numeric = [role for role in ("rank", "score") if role in keys]
            if not isinstance(row, Mapping) or not numeric or not {"qid", "doc"} <= keys.keys():
                raise origin.error(line, "expected the fields qid, doc_id, and score or rank.")
            try:
                ids = (
                    identifier(row.get(keys["qid"]), "query id"),
                    identifier(row.get(keys["doc"]), "document id"),
                )
                parsed.append((line, *ids, *(number(row.get(keys[role]), role) for role in numeric)))
            except BadValue as fault:
                raise origin.error(line, str(fault)) from None
        if not parsed:
            raise origin.error(None, "it holds no hits. Check that whatever wrote it finished.")
        builder = RunBuilder(self._order, origin.error, unit)
        run = builder.build(Hits.from_rows(parsed, numeric))
        self.warnings = builder.warnings
        return run


def _count_down(rankings: list[list[Hit]]) -> bool:
    """As scores that were made up from ranks do."""
    return max(map(len, rankings)) > 2 and all(
        sorted(score for _, score in hits) == list(range(1, len(hits) + 1)) for hits in rankings
    )
