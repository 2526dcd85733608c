"""Matching the queries of several files by their texts."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ranktrial.core.records import Query
from ranktrial.errors import some_of
from ranktrial.formats.labels.collector import LabelFile
from ranktrial.formats.text.query_keys import folded, id_from_text, query_key
from ranktrial.formats.workbench import whole_key


class QueryMatcher:
    """A matcher that gives a query that a judgment tool knows only by its text the id that the other files use."""

    def __init__(self, given: Sequence[Query], files: Sequence[LabelFile]) -> None:
        self.warnings: list[str] = []
        self._given = {query.id: query for query in given}
        self._several_files = len(files) > 1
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
        self._warn_of_other_texts([query for query in file.queries if query.id not in new_ids], file.origin.path)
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
            self.warnings.append(
                f"{path}: its one query, '{known_ids[0]}', is also another query's id, and was read as a text. "
                "If it is that id, name the column qid."
            )
            return False
        self.warnings.append(
            f"{path}: its queries ({some_of(known_ids, 3)}) are other queries' ids, and were read as ids. "
            "Name the column qid to say so."
        )
        return True

    def _warn_of_other_texts(self, queries: list[Query], path: str) -> None:
        """Warn if one id has two texts. A single label file is exempt, since its queries may have been reworded."""
        known = {qid: (query, "the queries") for qid, query in self._given.items()} if self._several_files else {}
        known |= self._found
        clashes = [q for q in queries if q.id in known and folded(known[q.id][0].text) != folded(q.text)]
        if clashes:
            query = clashes[0]
            earlier, place = known[query.id]
            more = f"; {len(clashes) - 1:,} more differ" if len(clashes) > 1 else ""
            self.warnings.append(
                f"The query id '{query.id}' has the text {some_of([earlier.text])} in {place} and "
                f"{some_of([query.text])} in {path}{more}. "
                "Their labels were merged; give each query its own id."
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
