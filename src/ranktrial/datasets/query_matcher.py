"""Judgment tools know a query by its text. This gives it the id that the other files use."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ranktrial.core.records import Query
from ranktrial.errors import some_of
from ranktrial.formats.labels.collector import LabelFile
from ranktrial.formats.text.cells import id_from_text


class QueryMatcher:
    def __init__(self, given: Sequence[Query], files: Sequence[LabelFile]) -> None:
        self.warnings: list[str] = []
        self._given = {query.id: query for query in given}
        self._several_files = len(files) > 1
        named = [query for file in files for query in _with_own_id(file)]
        self._texts = {query.id: query.text.strip() for query in (*named, *given)}
        self._given_ids, self._named_ids = _ids_by_text(given), _ids_by_text(named)
        self._found: dict[str, tuple[Query, str]] = {}
        """Each query of the files, with the name of the latest that held it."""

    def ids_for(self, file: LabelFile) -> dict[str, list[str]]:
        """The ids of one file that change. One text may stand for several queries."""
        bare = [query for query in file.queries if query.id == id_from_text(query.text)]
        own = {query.id for query in _with_own_id(file)}
        new_ids = {
            query.id: ids
            for query in bare
            if (
                ids := self._given_ids.get(text := query.text.strip())
                or (query.id not in own and self._named_ids.get(text))
            )
        }
        taken = [q.id for q in bare if q.id not in new_ids and self._texts.get(q.id, q.text.strip()) != q.text.strip()]
        if not new_ids and self._are_ids(taken, len(bare)):
            self.warnings.append(
                f"{file.origin.path}: its queries ({some_of(taken, 3)}) match no query's text, and were read as ids. "
                "Name the column qid to say so."
            )
            return {}
        new_ids |= {qid: [f"{qid} (text)"] for qid in taken}
        for query in file.queries:
            for qid in new_ids.get(query.id, [query.id]):
                self._note(replace(query, id=qid), file.origin.path)
        return {old: new for old, new in new_ids.items() if new != [old]}

    def queries(self) -> dict[str, Query]:
        return {qid: query for qid, (query, _) in self._found.items()} | self._given

    def _are_ids(self, taken: list[str], out_of: int) -> bool:
        """`pool` writes ids where it has no texts. One number among other labels is more likely a search for it."""
        lone_number = self._several_files and len(taken) == 1 and taken[0].isdecimal()
        return 2 * len(taken) > out_of and not lone_number

    def _note(self, query: Query, path: str) -> None:
        if query.id in self._found:
            earlier, earlier_path = self._found[query.id]
            if earlier.text.strip() != query.text.strip():
                self.warnings.append(
                    f"The query id '{query.id}' has the text {some_of([earlier.text])} in {earlier_path} and "
                    f"{some_of([query.text])} in {path}. Their labels were merged; give each query its own id."
                )
            query = replace(query, fields={**earlier.fields, **query.fields}, vector=query.vector or earlier.vector)
        self._found[query.id] = query, path


def _with_own_id(file: LabelFile) -> list[Query]:
    """Where a file holds one text twice, its ids tell the two apart, whatever they look like."""
    uses = Counter(query.text for query in file.queries)
    return [query for query in file.queries if query.id != id_from_text(query.text) or uses[query.text] > 1]


def _ids_by_text(queries: Iterable[Query]) -> dict[str, list[str]]:
    ids: dict[str, dict[str, None]] = {}
    for query in queries:
        ids.setdefault(query.text.strip(), {})[query.id] = None
    return {text: list(found) for text, found in ids.items()}
