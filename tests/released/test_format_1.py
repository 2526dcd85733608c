"""What the release of output format 1 and index format 1 stored still opens, and its API still answers."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from elasticsearch import Elasticsearch
from support.commands import job, ranktrial, read_json, read_lines, write
from support.released import INCIDENTAL, assert_holds, copy_released

from ranktrial import Document, ElasticsearchIrEvaluator, QandA
from ranktrial.models.hosted import ModelEndpoint
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.http_client import HttpReply

HERE = Path(__file__).parent
INDEXES = read_json(HERE / "format_1/indexes.json")
DATA = ["dataset=files", "dataset.corpus=corpus.jsonl", "dataset.queries=queries.jsonl", "dataset.qrels=qrels.json"]
AS_RELEASED = [
    "~index.settings.analysis.char_filter",
    "~index.settings.analysis.analyzer.code.char_filter",
    "index.settings.analysis.analyzer.code.filter=[name_parts,lowercase,stop,question_words,porter_stem]",
]


@pytest.fixture(autouse=True)
def released_project(in_an_empty_folder):
    copy_released("format_1")


def restore(engine, index):
    name = index["name"]
    if name in engine.request("GET", "/_alias"):
        engine.request("DELETE", f"/{name}")
    engine.request("PUT", f"/{name}", index["definition"])
    for doc, source in index["documents"].items():
        engine.request("PUT", f"/{name}/_create/{doc.replace(' ', '%20')}", source)
    engine.request("POST", f"/{name}/_refresh")
    return name


@pytest.mark.parametrize("folder", ["job", "span-job", "sweep/2"])
def test_a_job_folder_gives_its_figures(folder):
    released = read_json(f"{folder}/metrics.json")
    ranktrial("evaluate", "--run", folder, "--run-name", released["run_name"], "--html", "--output-dir", "out")
    assert_holds(read_json("out/metrics.json"), released, but={*INCIDENTAL, "gates"})
    assert read_lines("out/per_query.jsonl") == read_lines(f"{folder}/per_query.jsonl")
    assert all(title in Path("out/report.html").read_text() for title in read_json(f"{folder}/details.json")["titles"])


def test_a_job_folder_is_still_a_baseline():
    job(*DATA, "gates.baseline=sweep/0", "gates.require=[mrr@10>=0.5]", folder="again")
    for name in ("metrics.json", "vs_baseline/comparison.json"):
        timings = {"latency", "provenance", "reused", "checkpoint", "size_bytes"}
        of_the_t_test = {"p_value", "p_adjusted"}  # So few queries now get an exact test.
        assert_holds(read_json(f"again/{name}"), read_json(f"job/{name}"), but=INCIDENTAL | timings | of_the_t_test)
    for name in ("run.tsv", "qrels.txt", "queries.jsonl", "per_query.jsonl"):
        assert Path("again", name).read_text() == Path("job", name).read_text()


def test_a_sweep_folder_gives_its_matrix():
    ranktrial("matrix", "sweep", "--test", "randomisation", "--output-dir", "out")
    assert_holds(read_json("out/matrix.json"), read_json("sweep/matrix.json"))
    assert Path("out/matrix.csv").read_text() == Path("sweep/matrix.csv").read_text()


@pytest.mark.parametrize(
    ("words", "folder"),
    [
        ("--config-dir sweep experiment=winner", "sweep/2"),
        ("--config job/config.yaml", "job"),
        ("--config span-job/config.yaml", "span-job"),
    ],
)
def test_a_stored_config_runs_again(words, folder):
    now, released = job(*words.split(), folder="again"), read_json(f"{folder}/metrics.json")
    assert_holds(now["provenance"]["fingerprints"], released["provenance"]["fingerprints"])
    assert now["metrics"] == released["metrics"]


@pytest.mark.parametrize(("words", "name"), INDEXES["names"], ids=[name for _, name in INDEXES["names"]])
def test_an_index_keeps_its_fingerprint(words, name):
    if {"index=code", "experiment=rag_docs"} & set(words):  # Their analyzer has since learnt scripts without spaces.
        words = [*words, *AS_RELEASED]
    assert f"Index: {name}," in ranktrial("check", *words).out


def test_a_released_index_is_reused(engine):
    name = restore(engine, INDEXES["whole"])
    summary = job(*DATA, folder="again")
    assert (summary["index"]["name"], summary["index"]["reused"]) == (name, True)
    assert summary["metrics"] == read_json("job/metrics.json")["metrics"]


def test_but_not_once_its_mapping_was_changed(engine):
    name = restore(engine, INDEXES["whole"])
    text = INDEXES["whole"]["definition"]["mappings"]["properties"]["text"] | {"search_analyzer": "keyword"}
    engine.request("PUT", f"/{name}/_mapping", {"properties": {"text": text}})
    summary = job(*DATA, folder="again")
    assert (summary["index"]["reused"], summary["metrics"]) == (False, read_json("job/metrics.json")["metrics"])


def test_a_released_checkpoint_is_resumed(engine):
    name = restore(engine, INDEXES["interrupted"])
    uuid = engine.request("GET", f"/{name}/_settings")[name]["settings"]["index"]["uuid"]
    log = f"{name}-{hashlib.sha256(json.dumps([uuid]).encode()).hexdigest()[:8]}.json"
    write(ranktrial_home() / "checkpoints" / log, json.dumps(read_json("checkpoint.json") | {"index_uuid": uuid}))
    assert f"Resuming {name} after 3 documents" in ranktrial(*DATA, "index.params.b=0.1", "output_dir=again").err
    assert engine.totals(name)[0] == read_json("again/metrics.json")["index"]["documents"] == 8


def test_the_evaluators_index_is_found_by_its_log(engine):
    name = restore(engine, INDEXES["evaluator"])
    evaluator = ElasticsearchIrEvaluator(Elasticsearch(engine.url))
    evaluator.set_text_field_config({"analyzer": "english"})
    evaluator.set_log_file_path("evaluator-log.json")
    evaluator.index([Document(id="a", text="red shoes")])
    assert (evaluator.index_name, engine.totals(name)[0]) == (name, 1)
    assert evaluator.calculate_mrr([QandA(question="shoe", answers=["a"])]) == 1


@pytest.fixture
def with_cached_embeddings(engine, monkeypatch, tmp_path):
    """The overrides of a dense job, in a home that holds the released cache. Nothing listens at the endpoint."""
    monkeypatch.setenv("RANKTRIAL_HOME", str(tmp_path / "home"))
    write("home/cache/embeddings.sqlite", Path("embeddings.sqlite").read_bytes())
    model = ["embedding=openai", "embedding.url=http://127.0.0.1:9/v1", "embedding.model=m"]
    return [*DATA, *model, "search=dense", *engine.from_another_home(monkeypatch)]


def test_cached_embeddings_are_found(with_cached_embeddings):
    assert job(*with_cached_embeddings, folder="dense")["metrics"]["recall@100"] == 1


@pytest.mark.parametrize("is_the_same_model", [True, False])
def test_they_and_their_index_serve_only_the_model_that_gave_them(
    with_cached_embeddings, monkeypatch, is_the_same_model
):
    def post(endpoint, body):
        sent.extend(body["input"])
        rows = [{"embedding": [len(text), text.count("o" if is_the_same_model else "s")]} for text in body["input"]]
        return HttpReply(200, json.dumps({"data": rows}).encode(), {}, 1)

    index, sent = job(*with_cached_embeddings, folder="dense")["index"]["name"], []
    # The released cache knows its endpoint by the port 9, on which a test cannot listen.
    monkeypatch.setattr(ModelEndpoint, "post", post)
    assert (job(*with_cached_embeddings, folder="dense")["index"]["name"] == index) == is_the_same_model
    assert len(sent) == (2 if is_the_same_model else 3 + 8 + 6)


def test_a_program_written_for_the_release_prints_the_same():
    done = subprocess.run([sys.executable, HERE / "program.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_holds(json.loads(done.stdout), read_json("program.json"))
