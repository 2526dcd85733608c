"""A command does the same in Python and on the command line."""

import shutil
from pathlib import Path

import pytest
from support import commands
from support.commands import read_json, write, write_lines

import ranktrial

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
OLD = "q1 Q0 b 1 2.5 t\nq1 Q0 a 2 1.5 t\nq2 Q0 c 1 1.5 t\n"
NEW = "q1 Q0 a 1 2.5 t\nq1 Q0 b 2 1.5 t\nq2 Q0 c 1 1.5 t\n"


@pytest.fixture(autouse=True)
def files():
    write("old.trec", OLD)
    write("new.trec", NEW)
    write("qrels.txt", "q1 0 a 1\nq2 0 c 1\n")


def search(question, depth, place=0):
    return [*["x", "y"][:place], "a", "c"]


def sweep(*overrides):
    write_lines("queries.jsonl", [{"id": "q1", "text": "one"}, {"id": "q2", "text": "two"}])
    data = ["dataset=files", "dataset.queries=queries.jsonl", "search.params.place=0,1", "output_dir=sweep"]
    return ranktrial.sweep([*data, *overrides], search=search)


@pytest.mark.parametrize(
    ("function", "keyword"),
    [("evaluate", "max_drop"), ("evaluate", "max_query_drop"), ("evaluate", "k_rank"), ("pool", "require")],
)
def test_a_keyword_that_a_command_would_not_use_is_refused(function, keyword):
    with pytest.raises(ranktrial.InputError, match=f"ranktrial.{function} has no option '{keyword}'"):
        getattr(ranktrial, function)("old.trec", "qrels.txt", **{keyword: "map>=1" if keyword == "require" else 0})


def test_a_fused_run_is_not_saved_over_its_input(monkeypatch):
    fused = ranktrial.fuse(["old.trec", "new.trec"])
    again = ranktrial.fuse([fused, {"q1": {"a": 1.5}}])
    monkeypatch.chdir(write("elsewhere/file", "").parent)
    for result in (fused, again):
        with pytest.raises(ranktrial.InputError, match="one of the inputs"):
            result.save("../old.trec")
    assert Path("../old.trec").read_text() == OLD


def test_a_report_is_not_saved_over_any_input():
    ranktrial.evaluate("old.trec", "qrels.txt").save("out")
    queries = write_lines("out/per_query.jsonl", [{"qid": "q1", "text": "one"}, {"qid": "q2", "text": "two"}])
    before = queries.read_text()
    with pytest.raises(ranktrial.InputError, match="which it reads"):
        ranktrial.evaluate("old.trec", "qrels.txt", query_file=queries).save("out")
    assert queries.read_text() == before


def test_a_second_list_flag_is_scored_too():
    files = ["--run", "old.trec", "--qrels", "qrels.txt", "--output-dir", "out"]
    commands.ranktrial("evaluate", *files, "--ks-ndcg", "1", "--ks-ndcg", "2")
    assert {"ndcg@1", "ndcg@2"} <= set(read_json("out/metrics.json")["metrics"])


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["input.bm25", "input.dense"], ["input.bm25", "input.dense"]),
        (["v1.2", "v2.0.trec"], ["v1.2", "v2.0"]),
        (["a.trec", "a.txt"], ["a.trec", "a.txt"]),
        (["x/run.trec", "y/run.trec"], ["x/run.trec", "y/run.trec"]),
    ],
)
def test_runs_are_named_after_their_files(paths, names):
    write(paths[0], OLD)
    write(paths[1], NEW)
    assert list(ranktrial.matrix(paths, "qrels.txt").metrics) == names
    printed = commands.ranktrial("matrix", "--run", *paths, "--qrels", "qrels.txt", "--format", "tsv").out
    assert [line.split("\t")[0] for line in printed.splitlines()[1:]] == names


def test_only_a_run_in_memory_is_named_by_its_number():
    assert list(ranktrial.matrix(["old.trec", {"q1": {"a": 1.5}}], "qrels.txt").metrics) == ["old", "run 2"]


def test_python_gives_the_commands_text_and_files():
    printed = commands.ranktrial(
        *["matrix", "--run", "old.trec", "new.trec", "--qrels", "qrels.txt", "--per-query", "--output-dir", "a"]
    )
    result = ranktrial.matrix(["old.trec", "new.trec"], "qrels.txt", output_dir="b")
    assert result.to_text("table", per_query=True) == printed.out
    assert read_json("a/matrix.json") == read_json("b/matrix.json")
    assert not Path("outputs").exists()


def test_a_report_option_with_no_report_is_refused():
    with pytest.raises(ranktrial.InputError, match="Give output_dir"):
        ranktrial.compare("old.trec", "new.trec", "qrels.txt", charts=["svg"])


def test_matrix_takes_a_sweep_of_several_datasets():
    write("other.txt", "q1 0 c 1\nq2 0 a 1\n")
    swept = sweep("dataset.qrels=qrels.txt,other.txt")
    again = ranktrial.matrix("sweep", output_dir="again")
    assert len(again.by_dataset) == 2
    assert [one.metrics for one in again.by_dataset.values()] == [one.metrics for one in swept.by_dataset.values()]
    assert again.to_text("table") == commands.ranktrial("matrix", "sweep").out
    shutil.rmtree("again")
    assert read_json(ranktrial.matrix(swept).save("again") / "across_datasets.json") == read_json(
        "sweep/across_datasets.json"
    )
    assert "slicing" not in read_json("sweep/sweep.json")


@pytest.mark.parametrize("kind", [iter, set, lambda paths: dict(enumerate(paths)).values()])
def test_inputs_in_any_collection_are_not_overwritten(kind):
    with pytest.raises(ranktrial.InputError, match="one of the inputs"):
        ranktrial.fuse(kind(["old.trec", "new.trec"])).save("old.trec")
    assert Path("old.trec").read_text() == OLD


def test_a_gate_from_a_generator_is_applied():
    assert not ranktrial.evaluate("old.trec", "qrels.txt", require=(gate for gate in ["mrr>=0.9"])).passed


@pytest.mark.parametrize("cutoff", [15, "15"])
def test_a_lone_cutoff_needs_no_list(cutoff):
    metrics = ranktrial.evaluate("old.trec", "qrels.txt", ks_ndcg=cutoff).metrics
    assert [name for name in metrics if name.startswith("ndcg")] == ["ndcg@15"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["evaluate", "old.trec", "--qrels", "qrels.txt"], "evaluate needs --run"),
        (["evaluate", "--run", "old.trec", "--qrels", "qrels.txt", "--run-name", "-boost"], "--run-name=VALUE"),
        (["fuse", "--run", "old.trec", "new.trec", "--output", "."], "is a folder"),
    ],
)
def test_a_missing_or_unusable_value_is_explained(words, expected):
    assert expected in commands.refusal(*words)
