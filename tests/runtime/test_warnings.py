"""The collector of warnings, and the places where a context variable does not follow by itself."""

import pickle
import warnings
from pathlib import Path

import pytest
from support.commands import dataset, ranktrial, read_json, write

import ranktrial as api
from ranktrial.core.warnings import collecting, collecting_from, note, quietly, warn, warn_of_runs
from ranktrial.datasets.corpus import CorpusChoices, file_corpus
from ranktrial.errors import RanktrialWarning
from ranktrial.runtime.work import Background, SharedWork, in_threads

NOT_UTF8 = "q1 Q0 a 1 2 café\nq1 Q0 b 2 1 café\n".encode("cp1252")


def test_a_warning_with_no_collector_is_a_python_warning():
    with pytest.warns(RanktrialWarning, match="A doubt"):
        warn("A doubt.")


def test_the_innermost_collector_keeps_each_warning_once():
    with collecting(["earlier"]) as outer:
        warn("one", "one", "earlier")
        with pytest.raises(ValueError, match="failed"), collecting() as inner:
            warn("inner")
            raise ValueError("failed")
        with quietly():
            warn("probed")
        warn("two")
    assert (outer, inner) == (["earlier", "one", "two"], ["inner"])


def test_a_warning_names_its_runs_unless_it_is_about_all():
    with collecting() as collected:
        warn_of_runs({"a": ["Both.", "One."], "b": ["Both."]})
    assert collected == ["Both.", "One. In 'a'."]


def test_threads_warn_to_the_collector_of_whoever_started_them():
    with collecting() as collected:
        list(in_threads(warn, ["a", "b"] * 50, workers=4))
        with Background(at_once=1) as background:
            background.start(lambda: warn("c"))
    assert sorted(collected) == ["a", "b", "c"]


def test_a_generator_keeps_its_warnings_apart_from_those_of_its_consumer():
    def items():
        for item in "ab":
            warn(f"made {item}")
            yield item
        warn("done")

    own = []
    with collecting() as consumers:
        for item in collecting_from(items(), own):
            warn(f"used {item}")
    assert (own, consumers) == (["made a", "made b", "done"], ["used a", "used b"])


def test_shared_work_is_done_once_and_warns_each_of_its_users():
    shared, calls = SharedWork(), []

    def work():
        calls.append("call")
        warn("shared")

    for job in ("first", "second"):
        with collecting() as collected:
            warn(job)
            shared.once("kind", "key", work)
        assert collected == [job, "shared"]
    assert len(calls) == 1
    with collecting() as collected:
        pickle.loads(pickle.dumps(shared)).once("kind", "key", work)
    assert collected == ["shared"]


@pytest.mark.parametrize("launcher", [[], pytest.param(["hydra/launcher=joblib"], marks=pytest.mark.slow)])
def test_each_job_of_a_sweep_has_the_shared_warnings_and_only_its_own_others(launcher):
    data = dataset({"a": "red", "b": "blue"}, {"q1": "red", "q2": "blue"}, {"q1": {"a": 1}, "q2": {"b": 1}})
    write("queries.jsonl", '{"id": "q1", "text": "café"}\n{"id": "q2", "text": "blue"}\n'.encode("cp1252"))
    write(
        "own.py",
        "def nothing(question, depth):\n    return ['a'] if question != 'blue' else []\n"
        "def both(question, depth):\n    return ['a', 'b']\n",
    )
    ranktrial("-m", *data, "search.function=own.py:nothing,own.py:both", "output_dir=sweep", *launcher)
    first, second = (read_json(f"sweep/{job}/job_record.json")["warnings"] for job in "01")
    [shared] = second
    assert "queries.jsonl: it is not UTF-8" in shared
    assert first == [shared, "Note: No hits for 1 query ('q2'), scored as 0."]
    of_sweep = read_json("sweep/matrix.json")["warnings"]
    assert of_sweep.count(shared) == 1
    assert (
        "No hits for 1 query ('q2'), scored as 0. In 'search.function=own.py:nothing'."
        in read_json("sweep/matrix.json")["notes"]
    )


def test_a_warning_from_opening_a_run_names_that_run_everywhere():
    runs = ["--baseline-run", write("old.trec", "q1 Q0 a 1 2 x\n"), "--candidate-run", write("new.trec", NOT_UTF8)]
    err = ranktrial("compare", *runs, "--qrels", write("qrels.txt", "q1 0 a 1\n"), "--output-dir", "out").err
    [warning] = [text for text in read_json("out/comparison.json")["warnings"] if "not UTF-8" in text]
    assert warning.endswith("In 'candidate'.")
    assert err.count("not UTF-8") == 1
    assert err.index(warning) < err.index("Report:")


def test_python_gets_a_commands_warnings_at_its_own_line_and_none_from_an_earlier_command():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = api.evaluate(write("run.trec", NOT_UTF8), {"q1": {"a": 1}})
        assert api.evaluate({"q1": ["a"]}, {"q1": {"a": 1}}).warnings == []
    [issued] = [one for one in caught if one.category is RanktrialWarning]
    assert ([str(issued.message)], issued.filename) == (result.warnings, __file__)


def test_an_output_file_that_is_only_probed_gives_no_warning():
    runs = [write(name, "q1 Q0 a 1 2 x\nq1 Q0 b 2 1 x\n") for name in ("one.trec", "two.trec")]
    assert "warning" not in ranktrial("fuse", "--run", *runs, "--output", write("old.trec", NOT_UTF8)).err


def test_a_corpus_warns_each_time_that_it_is_read_and_not_when_it_is_opened():
    with collecting() as of_opening:
        corpus = file_corpus([write("corpus.csv", "id,text\na,café\n".encode("cp1252"))], CorpusChoices())
        list(corpus.read_quietly())
    assert of_opening == []
    for _ in range(2):
        with collecting() as of_reading:
            list(corpus.read())
        assert ["not UTF-8" in warning for warning in of_reading] == [True]


def test_a_note_reaches_the_report_and_not_the_terminal(monkeypatch):
    monkeypatch.setattr("ranktrial.analysis.compare.check_gates", lambda *_, **__: note("The moon was full."))
    write("run", "q Q0 a 1 1.5 t\n")
    write("qrels", "q 0 a 1\n")
    printed = ranktrial("evaluate", "--run", "run", "--qrels", "qrels", "--output-dir", "out")
    assert "moon" not in printed.out + printed.err
    assert "- The moon was full." in Path("out/report.md").read_text().partition("## Method")[2]
    assert api.evaluate("run", "qrels").warnings == []
