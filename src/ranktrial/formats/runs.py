"""Reading a run from a file in any format, a nested dict or a data frame, and writing one as TREC lines."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ranktrial.core.labels import look_like_grades
from ranktrial.core.records import NumberColumn, is_context
from ranktrial.core.run import Floats, Hit, Ints, Run, queries_at_once
from ranktrial.errors import InputError, some_of
from ranktrial.formats.cells import (
    BadValue,
    Origin,
    escape_id,
    id_from_text,
    identifier,
    number,
    query_key,
)
from ranktrial.formats.entries import is_quepid_table, quepid_rows
from ranktrial.formats.id_lists import RELEVANT, RETRIEVED, has_list_header, list_column, listed_ids, table_rows
from ranktrial.formats.inputs import AS_IT_COMES, FormatTable, Reading, frame_rows, is_parquet, open_input
from ranktrial.formats.json_files import is_json, read_values, rows_in_object
from ranktrial.formats.judgment_tools import is_export
from ranktrial.formats.paths import Table, sampled
from ranktrial.formats.rag_results import Limits, parse_results
from ranktrial.formats.roles import NOT_A_RUN, RUN_ROLES, run_roles
from ranktrial.formats.run_blocks import RunBuilder, map_blocks
from ranktrial.formats.run_tables import (
    NUMERIC_ROLES,
    TREC_COLUMNS,
    NeedsWholeColumn,
    ParsedHits,
    RunParser,
    checked_column,
    no_hits_error,
    sniff_run,
)
from ranktrial.formats.spans import QUESTIONS_KEY, RESULTS_KEY
from ranktrial.formats.tables import DelimitedFile
from ranktrial.formats.text_file import TextFile

if TYPE_CHECKING:
    import polars as pl

_Rankings = Mapping[Any, Any]
"""Either {query: {document: score}} or {query: [document, ...]}, not yet checked."""


def _mteb_rankings(value: _Rankings, origin: Origin) -> _Rankings:
    subsets = {name: splits for name, splits in value.items() if name != "mteb_model_meta" and isinstance(splits, dict)}
    runs = {f"{name}/{split}": run for name, splits in subsets.items() for split, run in splits.items()}
    run = next(iter(runs.values()), None)
    if len(runs) != 1 or not isinstance(run, dict):
        found = some_of(runs) or "nothing"
        raise origin.error(None, f"it holds MTEB's predictions for {found}. Keep one subset and split.")
    return run


def _snapshot_rankings(value: _Rankings, origin: Origin) -> _Rankings:
    """Return the hits of a Quepid snapshot, without the documents that it lists after them for being rated."""
    rankings = {}
    try:
        for query in value["queries"]:
            key = str(query.get("query_id", query.get("queryId")))
            if key in value["docs"]:
                qid = id_from_text(identifier(query["query_text"], "query's text").strip())
                rankings[qid] = [doc["id"] for doc in value["docs"][key] if not doc.get("rated_only")]
    except BadValue as fault:
        raise origin.error(None, str(fault)) from None
    except (AttributeError, KeyError, TypeError):
        raise origin.error(None, "expected a snapshot's queries, and its docs by query id. Export it again.") from None
    return rankings


def _quepid_table_run(file: TextFile) -> _Rankings:
    """Return the rankings of a CSV export from Quepid. One with no positions lists the hits in order."""
    rows = list(quepid_rows(file))
    snapshots = dict.fromkeys((row.get("snapshot"), row.get("time")) for _, row in rows)
    if len(snapshots) > 1:
        raise file.error(None, f"it holds the snapshots {some_of(name for name, _ in snapshots)}. Keep one in a file.")
    hits: dict[str, list[tuple[float, str]]] = {}
    for line, row in rows:
        try:
            listed = hits.setdefault(id_from_text(identifier(row["query"], "query's text")), [])
            if row["doc"]:
                listed.append((number(row.get("rank", line), "position"), row["doc"]))
        except BadValue as fault:
            raise file.error(line, str(fault)) from None
    ranked = {qid: [doc for _, doc in sorted(listed)] for qid, listed in hits.items()}
    repeats = [qid for qid, docs in ranked.items() if len(set(docs)) < len(docs)]
    if repeats:
        file.warn(
            f"a document repeats for {some_of(repeats, 3)}, and counts at its first place. Quepid may list the rated "
            "documents after the hits: keep the cutoffs within its page size, or give the snapshot's JSON."
        )
    return {qid: list(dict.fromkeys(docs)) for qid, docs in ranked.items()}


T = TypeVar("T")


class RunReader:
    """A reader of one run. Its tag and its other findings are known once it has been read."""

    def __init__(self, source: Any, order: str | None = None, reading: Reading = AS_IT_COMES) -> None:
        self.file = open_input(source, reading.encoding) if isinstance(source, str | os.PathLike) else None
        self.tag: str | None = None
        self.has_grades_for_scores = False
        """Whether the scores look like grades, which suggests that the run and the labels were swapped."""
        self.can_list_empty = False
        """Whether the format can list a query that had no hits."""
        self._source, self._order, self._columns = source, order, reading.columns

    def whole(self) -> Run:
        return Run.joined(self.map(lambda block: block))

    def map(self, consume: Callable[[Run], T]) -> list[T]:
        """Call `consume` on blocks of whole queries, perhaps from several threads, and return its results."""
        if self.file is None:
            return [consume(self._from_memory(self._source, Origin("the run")))]
        read_whole = self._FORMATS.reader_for(self.file)
        if read_whole is None:
            return self._map_lines(self.file, consume)
        return [consume(read_whole(self, self.file))]

    def _read_json(self, file: TextFile) -> Run:
        values = read_values(file)
        return self._from_rows(values, file) if len(values) > 1 else self._from_memory(values[0][1], file)

    _FORMATS = FormatTable[TextFile, Callable[["RunReader", TextFile], Run] | None](
        [
            (is_parquet, lambda self, file: self._from_rows(frame_rows(file), file)),
            (is_json, _read_json),
            (is_quepid_table, lambda self, file: self._from_rankings(_quepid_table_run(file), file)),
            (has_list_header, lambda self, file: self._from_rows(table_rows(file, self._columns), file)),
        ],
        otherwise=None,  # Any other file has a hit on each line, and is streamed.
    )

    def _map_lines(self, file: TextFile, consume: Callable[[Run], T]) -> list[T]:
        table = sniff_run(file, self._columns)
        if isinstance(table, Table):
            return [consume(self._from_rows(table.rows, file))]
        builder = RunBuilder(self._order, file)
        try:
            results = map_blocks(RunParser(table), builder, consume)
        except NeedsWholeColumn:
            builder = RunBuilder(self._order, file)  # The first builder may have seen misread numbers.
            results = map_blocks(RunParser(table).with_number_columns(), builder, consume)
        if not results:
            raise no_hits_error(file)
        if "tag" in table.columns:
            first = next(table.rows(file.head().split("\n")), None)
            self.tag = first[1][table.columns["tag"]].partition(" ")[0] if first else None
        builder.check_order(has_header=table.header is not None)
        return results

    def _from_memory(self, value: Any, origin: Origin) -> Run:
        if isinstance(value, Run):
            return value
        if not isinstance(value, Mapping):
            return self._from_rows(frame_rows(value, origin), origin.by_row())
        if RESULTS_KEY in value:
            return self._from_rag_results(value, origin)
        if list_column(value, RETRIEVED):
            return self._from_rows([(1, value)], origin)
        if "mteb_model_meta" in value:
            value = _mteb_rankings(value, origin)
        elif isinstance(value.get("docs"), dict) and isinstance(value.get("queries"), list):
            value = _snapshot_rankings(value, origin)
        elif not _holds_labels(value) and (rows := rows_in_object(value, origin, self._columns)) is not None:
            return self._from_rows(rows, origin.by_row())
        return self._from_rankings(value, origin)

    def _from_rag_results(self, value: Mapping[str, Any], origin: Origin) -> Run:
        self.can_list_empty = True
        results = parse_results(value, origin, Limits(), need_answers=False)
        if any(is_context(doc) for docs in results.hits.values() for doc in docs):
            raise origin.error(
                None, "its sources are text. To locate them, give RAG questions as --qrels, and --corpus."
            )
        return results.run

    def _from_rankings(self, rankings: _Rankings, origin: Origin) -> Run:
        self.can_list_empty = True
        if _holds_labels(rankings):
            raise origin.error(None, "this holds judgments, not a run. Are the run and the qrels swapped?")
        hits: dict[str, list[Hit]] = {}
        scored: list[list[Hit]] = []
        for key, ranking in rankings.items():
            try:
                qid = query_key(identifier(key, "query id"))
                if qid in hits:
                    raise BadValue("it appears twice. Keep one.")
                hits[qid] = self._hits(ranking)
            except BadValue as fault:
                raise origin.error(None, f"query '{key}': {fault}") from None
            if isinstance(ranking, Mapping):
                scored.append(hits[qid])
        if not hits:
            raise origin.error(None, "it holds no query. Check that whatever wrote it finished.")
        scores = (score for ranking in scored for _, score in ranking)
        self.has_grades_for_scores = any(scored) and look_like_grades(scores) and not _scores_are_ranks(scored)
        return Run.from_hits(hits)

    def _hits(self, ranking: Any) -> list[Hit]:
        if isinstance(ranking, list | tuple):
            hits = [(identifier(doc, "document id"), -float(rank)) for rank, doc in enumerate(ranking, 1)]
        elif not isinstance(ranking, Mapping):
            raise BadValue(f"expected {{document: score}} or a list of documents, found {some_of([ranking])}.")
        elif self._order == "rank":
            raise BadValue("there is no rank to order by. Leave out --order rank.")
        else:
            hits = [(identifier(doc, "document id"), number(s, f"score of '{doc}'")) for doc, s in ranking.items()]
        seen: set[str] = set()
        for doc, _ in hits:
            if doc in seen:
                raise BadValue(f"it lists the document '{doc}' twice. Keep one.")
            seen.add(doc)
        return hits

    def _from_rows(self, given: Iterable[tuple[int, Any]], origin: Origin) -> Run:
        """Read numbered records, each of which is either one hit or a query with its hits."""
        rows = iter(given)
        start = sampled(rows)
        if not start:
            raise origin.error(None, "it holds no hits. Check that whatever wrote it finished.")
        if not isinstance(start[0][1], Mapping):
            expected = "the fields qid, doc_id, and score or rank, or a query and its retrieved_ids"
            raise origin.error(start[0][0], f"expected {expected}; found {some_of([start[0][1]])}.")
        column = list_column(start[0][1], RETRIEVED)
        if column is not None:
            lists = listed_ids([*start, *rows], column, origin, self._columns, RUN_ROLES["score"])
            return self._from_rankings({query.id: _ranking(ids) for _, query, ids in lists}, origin)
        table = Table.of_objects(origin, start, self._columns.names(RUN_ROLES))
        at = run_roles(table, self._columns)
        if list_column(table.keys(at["doc"])[:1], RELEVANT) is not None:
            raise origin.error(None, f"'{table.names[at['doc']]}' lists relevant documents. {NOT_A_RUN}")
        numeric = [role for role in NUMERIC_ROLES if role in at]
        cells = list(table.flat_rows([at[role] for role in ("qid", "doc", *numeric)], rows=chain(start, rows)))
        if not table.holds_lists(at["doc"]):
            return self._from_cells(cells, numeric, origin)
        self.can_list_empty = True
        hits = [(line, values) for line, values in cells if any(value is not None for value in values[1:])]
        if not numeric:
            numeric, hits = ["score"], [(line, [*values, -place]) for place, (line, values) in enumerate(hits)]
        run = self._from_cells(hits, numeric, origin).hits() if hits else {}
        try:
            qids = (query_key(identifier(values[0], "query id")) for _, values in cells)
            return Run.from_hits({qid: run.get(qid, []) for qid in qids})
        except BadValue as fault:
            raise origin.error(None, str(fault)) from None

    def _from_cells(self, cells: list[tuple[int, list[Any]]], numeric: list[str], origin: Origin) -> Run:
        """Read rows of a query, a document and the `numeric` columns."""
        columns = {
            role: checked_column(NumberColumn((line, values[at]) for line, values in cells), role, origin)
            for at, role in enumerate(numeric, 2)
        }
        parsed = []
        for line, (qid, doc, *values) in cells:
            try:
                numbers = (
                    number(columns[role].plain(value), role) for role, value in zip(numeric, values, strict=True)
                )
                parsed.append((line, query_key(identifier(qid, "query id")), identifier(doc, "document id"), *numbers))
            except BadValue as fault:
                raise origin.error(line, str(fault)) from None
        builder = RunBuilder(self._order, origin)
        run = builder.build(ParsedHits.from_rows(parsed, numeric))
        builder.check_order()
        return run


def _ranking(ids: list[tuple[Any, Any]]) -> Any:
    """Return the documents with their scores if each has one, and otherwise in their order."""
    docs = [doc for doc, _ in ids]
    is_scored = ids and all(score is not None for _, score in ids) and len(set(map(str, docs))) == len(docs)
    return dict(ids) if is_scored else docs


def _holds_labels(rankings: _Rankings) -> bool:
    """Return whether what was given as rankings is RAG questions or the export of a judgment tool."""
    if QUESTIONS_KEY in rankings:
        return True
    lists = (value for value in rankings.values() if isinstance(value, list) and value)
    return any(isinstance(items[0], Mapping) for items in lists) and is_export(rankings)


def _scores_are_ranks(rankings: list[list[Hit]]) -> bool:
    """Return whether each query's scores are 1 to n, as they are when they were made up from ranks."""
    return max(map(len, rankings)) > 2 and all(
        sorted(score for _, score in hits) == list(range(1, len(hits) + 1)) for hits in rankings
    )


_MAY_NEED_ESCAPE = r'[\s\x00-\x1f\x{feff}\\]|^[#"]'


def trec_lines(run: Run, tag: str, replaced: dict[str, list[float]] | None = None) -> Iterator[str]:
    """Yield a run as tab-separated TREC lines, some whole queries at a time.

    With `replaced`, a query that trec_eval would read in another order gets scores that count down to 1, and its true
    scores are put in `replaced`.
    """
    if not tag:
        raise InputError("The run's name is empty. Give it one.")
    for block in run.in_blocks(queries_at_once(len(run.qids), len(run.scores))):
        yield _block_lines(block.cut(None), escape_id(tag), replaced)


def _block_lines(run: Run, tag: str, replaced: dict[str, list[float]] | None) -> str:
    import polars as pl  # Formatting each line in Python makes `fuse` take over twice as long.

    queries = np.repeat(np.arange(len(run.qids)), run.lengths)
    ranks = np.arange(len(queries)) - run.offsets[queries] + 1
    docs = _escaped_ids(run.docs.column())
    scores = run.scores
    if replaced is not None:
        scores = _scores_that_keep_order(run, queries, docs, replaced)
    qids = pl.Series(list(map(escape_id, run.qids)), dtype=pl.String).gather(queries)
    frame = pl.DataFrame({"qid": qids, "iteration": "Q0", "doc": docs, "rank": ranks, "score": scores, "tag": tag})
    return frame.write_csv(separator="\t", include_header=False, quote_style="never")


def _escaped_ids(ids: "pl.Series") -> "pl.Series":
    unusual = ids.filter(ids.str.contains(_MAY_NEED_ESCAPE))
    return ids.replace({text: escape_id(text) for text in unusual}) if len(unusual) else ids


def _scores_that_keep_order(run: Run, queries: Ints, escaped: "pl.Series", replaced: dict[str, list[float]]) -> Floats:
    """Return scores from which pytrec_eval reads the run's order, and note in `replaced` those that had to change.

    It compares scores as float32, and breaks ties on the ids as they are escaped.
    """
    with np.errstate(over="ignore"):
        narrow = run.scores.astype(np.float32)
    tied = np.flatnonzero((narrow[1:] == narrow[:-1]) & (queries[1:] == queries[:-1]))
    is_in_order = np.ones(len(tied), bool)
    for ids in (run.docs.column(), escaped):
        is_in_order &= (ids.gather(tied) > ids.gather(tied + 1)).to_numpy()
    scores = run.scores.copy()
    for query in dict.fromkeys(queries[tied[~is_in_order]].tolist()):
        start, end = run.offsets[query : query + 2]
        replaced[run.qids[query]] = run.scores[start:end].tolist()
        scores[start:end] = np.arange(end - start, 0, -1)
    return scores


def map_written_run(file: TextFile, order: str, consume: Callable[[Run], T]) -> list[T]:
    """Read a file that `trec_lines` wrote, guessing nothing, and call `consume` on blocks of whole queries."""
    table = DelimitedFile(file, "\t", 1, TREC_COLUMNS | {"tag": 5}, width=6, header=None, free_text=False)
    return map_blocks(RunParser(table, is_ours=True), RunBuilder(order, file), consume)
