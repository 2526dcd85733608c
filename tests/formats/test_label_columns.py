"""Long files are read into columns, and written from them. Both give what line by line gives."""

import pickle

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.commands import write

from ranktrial.core.labels import GradeColumns
from ranktrial.core.run import Ids, Run
from ranktrial.core.warnings import collecting
from ranktrial.datasets.labels import labels_fingerprint
from ranktrial.errors import InputError
from ranktrial.formats import label_collector, run_tables
from ranktrial.formats.inputs import Reading
from ranktrial.formats.labels import QrelsReader
from ranktrial.formats.runs import trec_lines
from ranktrial.retrieval import fusion

SHAPES = [
    ("", "{} 0 {} {}"),
    ("", "{}\t{}\t{}"),
    ("", "{}  Q0\t{} {} "),
    ("query-id\tcorpus-id\tscore", "{}\t{}\t{}"),
    ("qid,docid,label", "{},{},{}"),
    ("label;docid;qid", "{2};{1};{0}"),
]
IDS = st.sampled_from(["a", "b", "7", "07", "é", "x\u00a0y", "a\\u0020b", '"q"', "n#1"])
LABELS = st.sampled_from(["0", "1", "1", "2", "-1", "0.5", "1.0", "good"])


def read(path, reading, in_columns):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(label_collector, "BLOCK_BYTES", 64)
        patch.setattr(run_tables, "is_worth_polars", lambda block: in_columns and bool(block))
        try:
            with collecting() as warnings:
                file = QrelsReader(path, reading).read()
        except InputError as error:
            return str(error)
    labels = pickle.loads(pickle.dumps(file.labels))
    listed = [(qid, list(grades.items())) for qid, grades in labels.qrels.items()]
    return listed, file.votes, warnings, labels.positive_qids(), labels_fingerprint(labels)


@given(
    st.sampled_from(SHAPES),
    st.lists(
        st.tuples(IDS, IDS, LABELS) | st.sampled_from(["", "# a note", "header", "short"]), min_size=1, max_size=14
    ),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["error", "last", "mean"]),
    st.sampled_from([{}, {"good": 3}, {"good": 3}]),
)
@settings(max_examples=250)
def test_labels_are_the_same_in_columns(shape, rows, line_end, conflicts, label_map):
    header, line = shape
    lines = [line.format(*row) if isinstance(row, tuple) else row.replace("header", header) for row in rows]
    path = write("qrels.txt", line_end.join([*filter(None, [header]), line.format("q", "d", 1), *lines, ""]))
    reading = Reading(conflicts=conflicts, label_map=label_map)
    assert read(path, reading, True) == read(path, reading, False)


def test_only_a_long_table_of_bare_labels_is_kept_in_columns():
    def qrels(header, count):
        lines = (f"{n % 50},document-{n},{n % 3}{',model:m' * (header.count(',') - 2)}\n" for n in range(count))
        return QrelsReader(write("q.csv", f"{header}\n{''.join(lines)}")).read().labels.qrels

    assert isinstance(long := qrels("qid,docid,label", 20_000), GradeColumns)
    assert (len(long), long["7"]["document-57"], "50" in long) == (50, 0, False)
    assert type(qrels("qid,docid,label", 100)) is type(qrels("qid,docid,label,source", 20_000)) is dict


SCORES = st.sampled_from([0.0, 1.0, 1 + 1e-12, 0.1, 1e-5, 1e-4, 1e15, 123456789012345.6, -2.5]) | st.floats(-9, 9)
HITS = st.dictionaries(st.sampled_from(["a", "b", "c", "é", "a b", "#", '"', "a\u2003", "\\u0020"]), SCORES, max_size=3)
RUNS = st.dictionaries(st.sampled_from(["1", "2", "a b"]), HITS, min_size=1)


def run_of(hits, in_columns=False):
    run = Run.from_hits({qid: scores.items() for qid, scores in hits.items()})
    return Run(run.qids, run.offsets, Ids(run.docs.column()), run.scores) if in_columns else run


@given(RUNS, st.booleans())
@example({"1": {"a": 1 + 1e-12, "b": 1.0}}, True)
@example({"1": {"a": 1e-5}}, False)
@settings(max_examples=300)
def test_a_run_is_written_the_same_from_columns(hits, keeps_order):
    def written(in_columns):
        replaced = {} if keeps_order else None
        return "".join(trec_lines(run_of(hits, in_columns), "a tag", replaced)), replaced

    assert written(True) == written(False)


@given(RUNS, RUNS, st.sampled_from(fusion.METHODS))
@settings(max_examples=40)
def test_fusion_is_the_same_a_query_at_a_time(first, second, method):
    runs = [run_of(first), run_of(second, in_columns=True)]
    whole = fusion.Fusion(method).apply(runs).hits()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ranktrial.core.run._HITS_AT_ONCE", 1)
        assert list(fusion.Fusion(method).apply(runs).hits().items()) == list(whole.items())
