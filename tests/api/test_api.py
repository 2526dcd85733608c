import subprocess
import sys

import pandas as pd
import polars as pl
import pytest
from support.commands import write
from support.servers import serving

import ranktrial
from ranktrial.commands import COMMANDS

ROWS = {"qid": [1, 1, 2], "docno": ["a", "b", "a"], "score": [2.0, 1.0, 1.0]}
LABELS = {"query_id": ["1", "2"], "doc_id": ["b", "a"], "relevance": [1, 1]}


def python(program):
    done = subprocess.run([sys.executable, write("program.py", program)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_frames_in_and_out(frame):
    result = ranktrial.evaluate(frame(ROWS), frame(LABELS), measures=["mrr"])
    assert result.metrics == {"mrr": 0.75}
    assert result.per_query.rows() == list(result.to_pandas().itertuples(index=False)) == [("1", 0.5), ("2", 1.0)]
    assert "| mrr | 0.7500 |" in result.to_markdown()
    assert ">0.7500</td>" in result._repr_html_()


def test_mistakes_raise_and_doubts_warn():
    with pytest.raises(ranktrial.InputError, match="row 2: the score 'nan'"):
        ranktrial.evaluate(pd.DataFrame(ROWS | {"score": [1, None, 1]}), pd.DataFrame(LABELS))
    with pytest.raises(ranktrial.InputError, match="Did you mean 'min_relevance'"):
        ranktrial.evaluate({}, {}, min_relevence=2)
    with pytest.warns(ranktrial.RanktrialWarning, match="not in the run"):
        ranktrial.evaluate({"1": ["b"]}, pd.DataFrame(LABELS))


@pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
def test_results_feed_each_other():
    standard, english = ranktrial.run(["index=standard"]), ranktrial.run()
    compared = ranktrial.compare(standard, english, candidate_name="<b>")
    assert compared.deltas["ndcg@10"] == pytest.approx(english.metrics["ndcg@10"] - standard.metrics["ndcg@10"])
    assert "<b>" not in compared._repr_html_()
    table = ranktrial.matrix({"english": english, "fused": ranktrial.fuse([standard, english])})
    assert table.per_query["run"].unique().sort().to_list() == ["english", "fused"]
    assert (table.save("out") / "matrix.csv").exists()


def test_it_leaves_the_process_alone_even_inside_another_hydra_app():
    write("app/config.yaml", "own: 1")
    assert (
        python("""
import argparse, logging, signal, hydra
from hydra.core.hydra_config import HydraConfig

argparse.ArgumentParser._check_help = lambda *_: None  # Or the app itself crashes on Python 3.14.

def state():
    root = logging.getLogger()
    return signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), root.handlers[:], root.level

@hydra.main(config_path="app", config_name="config", version_base="1.3")
def main(config):
    before = state()
    import ranktrial
    print(ranktrial.run().metrics == ranktrial.run().metrics, state() == before)
    print(hydra.compose("config").own, HydraConfig.get().job.name)

main()
""")
        == "True True\n1 program\n"
    )


@pytest.mark.parametrize(
    "call", ['run(["evaluate", "--run", "run", "--qrels", "qrels"])', 'ranktrial.evaluate("run", "qrels").metrics']
)
def test_scoring_files_loads_nothing_heavy(call):
    write("run", "q Q0 a 1 1 t\n")
    write("qrels", "q 0 a 1\n")
    loaded = python(f"""
import sys, ranktrial
from ranktrial.cli.main import run
{call}
heavy = "hydra elasticsearch elastic_transport ir_datasets polars scipy matplotlib pydantic filelock"
print(set(heavy.split()) & set(sys.modules))
""")
    assert loaded.endswith("set()\n")


@pytest.mark.parametrize("option", ["test", "conflicts"])
def test_an_empty_choice_is_refused_and_not_taken_for_the_default(option):
    one = {"q": {"a": 1}}
    with pytest.raises(ranktrial.InputError, match=f"Unknown {option}"):
        ranktrial.compare(one, one, one, **{option: ""})


def test_a_fused_run_is_saved_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    ranktrial.fuse([{"q": {"a": 2, "b": 0.5}}, {"q": {"b": 2, "c": 0.5}}]).save("~/fused.trec")
    assert (tmp_path / "me/fused.trec").is_file()


@pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
def test_logs_may_come_from_a_glob(tmp_path):
    write("logs/searches.log", "tent\ntent\nboots\n")
    write("logs/clicks.csv", "query,doc_id,impressions,clicks\ntent,a,10,3\ntent,b,10,1\n")
    assert len(ranktrial.queries(tmp_path.glob("logs/*.log"), output="queries.jsonl")) == 2
    assert len(ranktrial.clicks(tmp_path.glob("logs/*.csv"), output="labels.jsonl")) == 2


def test_a_dry_run_on_answers_needs_no_key():
    rows = [{"question": "Why?", "answer": "Because.", "reference": "So."}]
    with serving(lambda *_: pytest.fail("A dry run sends nothing.")) as url:
        forecast = ranktrial.evaluate_answers(rows, dry_run=True, url=url, model="m", api_key_env="NO_SUCH_KEY")
    assert "1 request to send" in forecast


def test_two_search_functions_are_refused():
    with pytest.raises(ranktrial.InputError, match="given twice"):
        ranktrial.run(lambda question, depth: ["a"], search=lambda question, depth: ["b"])


def test_every_exported_name_exists_and_every_command_is_exported():
    assert all(getattr(ranktrial, name).__name__ == name for name in ranktrial.__all__)
    assert {name.replace("-", "_") for name in COMMANDS} <= set(ranktrial.__all__)
