"""search=python, and functions passed from Python."""

import asyncio
import json
import os
import sys
import threading
import uuid
from collections import namedtuple
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.commands import dataset, job, own_search, ranking, ranktrial, read_json, refusal, write
from support.needs import need_module
from support.search_api import labelled_queries, search_api

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
QRELS, QUERIES = {"q": {"b": 1}}, {"q": "red"}
SEARCH = """
def search(question, depth, place=1):
    return [*(f"other{n}" for n in range(place)), question][:depth]
"""


@dataclass
class Row:
    doc_id: str
    score: float


@dataclass
class Document:
    """As LangChain's."""

    page_content: str
    metadata: dict = field(default_factory=dict)
    id: str | None = None


def node(doc, score, **metadata):
    """As LlamaIndex's NodeWithScore, around a TextNode."""
    inner = SimpleNamespace(node_id=str(uuid.uuid4()), ref_doc_id=doc, metadata=metadata, get_content=lambda: "text")
    return SimpleNamespace(node=inner, score=score)


def chunk(**metadata):
    return Document("text", metadata=metadata, id=str(uuid.uuid4()))


SHAPES = {
    "ids": ["a", "b"],
    "a tuple of ids": ("a", "b"),
    "an array": np.array(["a", "b"]),
    "pairs": [("a", np.float32(2)), ["b", 1]],
    "distances": [("a", 0.1), ("b", 0.2)],
    "scores by id": {"b": 1, "a": np.float32(2)},
    "dicts": [{"id": "a", "score": 2}, {"_id": "b", "_score": 1}],
    "chunks": [{"id": f"c{n}", "doc_id": doc} for n, doc in enumerate("aaba")],
    "objects": [Row("a", 2), namedtuple("Hit", "docno score")("b", 1)],
    "pandas": pd.DataFrame({"docid": [7, 8], "docno": ["a", "b"], "score": [2, 1]}),
    "a Series": pd.Series({"b": 1.0, "a": 2.0}),
    "both ids": [{"_id": "x", "id": "a"}, {"id": "b", "_id": "y"}],
    "payloads": [{"id": 1, "payload": {"doc_id": "a"}}, {"id": "c2", "meta": {"doc_id": "b"}}],
    "polars": pl.DataFrame({"id": ["a", "b"]}),
    "LangChain": [Document("x", id="a"), Document("y", id="b")],
    "LangChain chunks": [chunk(source="a"), chunk(source="a"), chunk(id="b", source="web")],
    "LangChain with scores": [(chunk(doc_id="a"), 0.9), (chunk(doc_id="b"), 0.5)],
    "LlamaIndex": [node("a", 0.9), node("a", 0.8), node(str(uuid.uuid4()), None, file_name="b")],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_hits_gives_the_same_ranking(shape):
    result = api.evaluate(lambda question, depth: SHAPES[shape], QRELS, ["mrr", "precision@2"], queries=QUERIES)
    assert result.metrics == {"mrr": 0.5, "precision@2": 0.5}
    assert "in no order" not in str(result.warnings)


def test_a_list_whose_scores_are_in_no_order_keeps_its_own():
    result = api.evaluate(lambda question, depth: [("a", 5), ("b", 9), ("c", 1)], QRELS, ["mrr"], queries=QUERIES)
    assert (result.metrics["mrr"], "in no order" in str(result.warnings)) == (0.5, True)


@pytest.mark.parametrize(
    "result",
    [None, "ab", {"a", "b"}, 7, [0.9, 0.5], [(0.9, "a")], [("a", "high")], [("a", float("nan"))], [{"title": "a"}],
     (["a", "b", "c"], [3, 2, 1]), {"ids": [["a"]]}, {"status": 500}, {"ok": False}, [None], [object()], [True]],
)  # fmt: skip
def test_what_is_no_list_of_hits_is_never_scored(result):
    with pytest.raises(api.EngineError, match="query 'q'"):
        api.evaluate(lambda question, depth: result, QRELS, queries=QUERIES)


def test_generators_coroutines_and_other_signatures():
    async def awaited(question, depth):
        await asyncio.sleep(0)
        return ["a", "b"]

    def on_this_thread(question, *, depth):
        assert (threading.current_thread(), depth) == (threading.main_thread(), 1000)
        yield from "ab"

    async def streamed(question, depth):
        for doc in "ab":
            yield doc

    for function in (awaited, on_this_thread, streamed, partial(lambda x, q, k: [x, "b"], "a")):
        assert api.evaluate(function, QRELS, queries=QUERIES).metrics["mrr@10"] == 0.5


@pytest.mark.parametrize(
    ("parameters", "got"),
    [
        ("q, anything", [10]),
        ("q, k=4", [10]),
        ("q, *, k=4", [10]),
        ("q, *rest", [(10,)]),
        ("q, alpha=0.5, top_k=4, k=60", [0.5, 10, 60]),
        ("q, k=60, depth=4", [60, 10]),
        ("q, fuzzy=False", [False]),
        ("q, k1=2", [2]),
        ("q, config=None, **more", [None, {}]),
    ],
)
def test_the_depth_goes_only_where_it_is_meant(parameters, got):
    calls = []
    function = eval(f"lambda {parameters}: calls.append(list(locals().values())[1:]) or ['b']", {"calls": calls})
    warnings = api.run([*labelled_queries(1), "search.depth=10"], search=function).warnings
    assert calls == [got]
    assert ("no parameter for the depth" in str(warnings)) == ("10" not in str(got))


def test_a_function_that_cannot_be_told_from_another_is_not_cached():
    with pytest.raises(api.InputError, match="cannot be cached"):
        api.run(["search.cache=true"], search=lambda question, depth: [])


def test_a_function_that_changes_the_working_directory_does_not_move_the_job(tmp_path):
    Path("elsewhere").mkdir()
    api.run([*labelled_queries(1), "output_dir=job"], search=lambda q, k: os.chdir("elsewhere") or [])
    assert (tmp_path / "job/metrics.json").exists()


def test_the_queries_come_from_wherever_they_are():
    def echo(question, depth):
        return [question]

    write("quepid.csv", "query,docid,rating\nred,red,1\n")
    write("queries.tsv", "q\tb\n")
    assert api.evaluate(echo, "quepid.csv", "mrr").metrics == {"mrr": 1}
    assert api.evaluate(echo, QRELS, "mrr", query_file="queries.tsv").to_dict()["latency"]["queries"] == 1
    assert api.evaluate(echo, {"red": {"red": 1}}, "mrr", queries=["red"]).metrics == {"mrr": 1}
    assert api.compare(lambda q, k: ["a"], echo, QRELS, "mrr", queries={"q": "b"}).deltas == {"mrr": 1}
    with pytest.raises(api.InputError, match="needs the text of the queries"):
        api.evaluate(echo, QRELS)


@pytest.mark.parametrize("name", ["own_package/finder.py:search", "own_package.finder:search"])
def test_a_function_is_found_by_its_file_or_its_module(name):
    write("own_package/finder.py", SEARCH)
    assert job(*labelled_queries(), f"search.function={name}", "search.params.place=3")["metrics"] == {"mrr@10": 0.25}


def test_an_edit_is_never_missed_and_neighbours_are_found():
    write("lib/neighbour_of_finder.py", SEARCH)
    for place, expected in ((1, 0.5), (3, 0.25)):
        write("lib/finder.py", f"import neighbour_of_finder as n\ndef find(q, k): return n.search(q, k, {place})")
        assert job(*labelled_queries(), "search.function=lib/finder.py:find")["metrics"] == {"mrr@10": expected}


@pytest.mark.parametrize("line", ["json.loads(question)", "sys.exit(0)"])
def test_an_exception_names_the_query_and_the_users_line(line):
    write(
        "finder.py", f"import json, sys\ndef search(question, depth):\n    return [] if question < 'w2' else {line}\n"
    )
    message = refusal(*labelled_queries(), "search.function=finder.py:search", status=3)
    assert "query 'q2' ('w2')" in message
    assert 'finder.py", line 3, in search' in message
    assert line in message


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["search.function=finder.py"], "file.py:name"),
        (["search.function=lost.py:search"], "there is no file"),
        (["search.function=no_such_module:search"], "No module named"),
        (["search.function=finder.py:serach"], "Did you mean 'search'"),
        (["search.function=broken.py:search"], "line 2"),
        (["search.function=finder.py:search", "search.params.plaec=2"], "Did you mean 'place'"),
        (["search.function=finder.py:needy"], "missing a required argument: 'index'"),
    ],
)
def test_a_function_that_cannot_be_used(words, said):
    write("finder.py", SEARCH + "def needy(question, depth, index): return []")
    write("broken.py", "\n1 / 0")
    assert said in refusal(*words)


def test_reading_a_job_folder_imports_nothing():
    write("noisy.py", "open('imported', 'w').close()" + SEARCH)
    ranktrial("-m", *labelled_queries(), "search.function=noisy.py:search", "search.params.place=1,0", "output_dir=s")
    Path("imported").unlink()
    for name in [name for name in sys.modules if name.startswith("noisy")]:
        del sys.modules[name]
    ranktrial("evaluate", "--run", "s/0")
    ranktrial("matrix", "s")
    ranktrial("pool", "--run", "s/0")
    assert "outside the engine" in refusal("explain", "s/0", "q0")
    assert not Path("imported").exists()
    ranktrial("--config-dir", "s", "experiment=winner", "output_dir=job")
    assert (read_json("job/metrics.json")["metrics"], Path("imported").exists()) == ({"mrr@10": 1}, True)


def test_nobody_rates_a_text_that_the_job_did_not_search():
    write("finder.py", "def search(question, depth):\n    return ['1', '2']\n")
    searched = dataset({"1": "red kettle", "2": "blue kettle"}, {"q": "kettle"}, {"q": {"1": 1}})
    job(*searched, "search.function=finder.py:search")
    assert "blue kettle" in ranktrial("pool", "--run", "job").out
    dataset({"1": "red kettle", "2": "garden hose"}, {"q": "kettle"}, {"q": {"1": 1}})
    pooled = ranktrial("pool", "--run", "job")
    assert "garden hose" not in pooled.out
    assert "corpus.jsonl has changed" in pooled.err
    assert "garden hose" in ranktrial("pool", "--run", "job", "--corpus", "corpus.jsonl").out


def test_run_and_sweep_take_callables():
    def search(question, depth, place=1):
        return [*map(str, range(place)), question]

    data = labelled_queries(8)
    assert api.run([*data, "output_dir=job"], search=search).metrics == {"mrr@10": 0.5}
    assert "passed from Python" in refusal("--config", "job/config.yaml")
    swept = api.sweep([*data, "search.params.place=3,0,none"], search=search)
    assert swept.metrics == {"search.params.place=3": {"mrr@10": 0.25}, "search.params.place=0": {"mrr@10": 1}}
    assert (swept.verdict, swept.passed, list(swept.failures)) == ("better", False, ["search.params.place=none"])
    assert api.evaluate(swept.jobs[swept.selection["best"]]).metrics == {"mrr@10": 1}
    assert api.matrix(swept).metrics == swept.metrics


@pytest.mark.slow
def test_a_function_is_tuned_in_other_processes():
    need_module("optuna", "tune")
    need_module("hydra_plugins.hydra_joblib_launcher", "parallel")

    def search(question, depth, x=0.0):
        return [*map(str, range(int(abs(x - 3)))), question]

    tuning = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=12", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    swept = api.sweep([*labelled_queries(30), "search.params.x=interval(0,6)", *tuning], search=search)
    assert (swept.verdict, swept.selection["method"]) == ("better", "holdout")


@pytest.mark.slow
def test_all_kinds_stand_in_one_matrix_and_fuse(engine):
    write("finder.py", SEARCH)
    write("corpus.tsv", "".join(f"w{n}\tw{n}\n" for n in range(4)))
    data = [*labelled_queries(), "dataset.corpus=corpus.tsv"]
    with search_api() as server:
        server.search()
        ranktrial("-m", *data, "search=bm25,python,api", "search.function=finder.py:search", "output_dir=s")
        runs = read_json("s/matrix.json")["runs"]
        assert [run["metrics"]["mrr@10"] for run in runs.values()] == [1, 0.5, 0.5]
        assert "search=python search.function=finder.py:search" in runs
        assert all(run["latency"]["queries"] == 4 for run in runs.values())
        ranktrial("--config-dir", "s", "experiment=winner")
        parts = {"mine": {"function": "finder.py:search"}, "api": json.loads(Path("conf/search/api.yaml").read_text())}
        fused = own_search(
            None, searches=parts | {"words": {"template": {"query": {"match": {"text": "{{question}}"}}}}}
        )
        assert job(*data, fused, "search.params.place=2")["metrics"]["mrr@10"] == 1
        assert "read by no" in refusal(*data, fused, "search.params.plaec=2")
    assert ranking()["q0"][:4] == ["w0", "other0", "other-w0", "other1"]
    assert read_json("job/details.json")["titles"]["other-w0"] == "Title of other-w0"


def test_a_hit_that_is_the_query_itself_is_left_out_and_the_depth_kept():
    def search(question, depth):
        return ["q0", *map(str, range(depth))][:depth]

    api.run([*labelled_queries(1), "dataset.exclude_self=true", "search.depth=10", "output_dir=job"], search=search)
    assert ranking()["q0"] == list(map(str, range(10)))
