"""Mistakes that are caught before any engine is started."""

from pathlib import Path

import pytest
from support.commands import dataset, own_search, ranktrial, refusal, write

from ranktrial.backends.local_node import LocalEngine
from ranktrial.config.composer import BUILT_IN, Composer
from ranktrial.config.hydra_sweep import Sweep
from ranktrial.config.trees import as_yaml, saved_form
from ranktrial.job.searches import api_templates, searches_of

REQUIRED = {
    "cluster=elasticsearch": ["cluster.url=https://localhost:9200"],
    "cluster=opensearch": ["cluster.url=https://localhost:9200"],
    "cluster=elastic_cloud": ["cluster.cloud_id=name:abc"],
    "dataset=ir_datasets": ["dataset.id=cranfield"],
    "dataset=beir": ["dataset.path=folder"],
    "dataset=files": ["dataset.corpus=c", "dataset.qrels=q"],
    "index=existing": ["index.name=products"],
    "embedding=openai": ["embedding.url=http://localhost/v1", "embedding.model=m"],
    "search=http": ["search.url=http://localhost/search?q={{ question }}"],
    "search=solr": ["search.url=http://localhost:8983/solr/shop"],
    "search=python": ["search.function=mine:search"],
    "judge=openai": ["judge.url=http://localhost:1/v1", "judge.model=m"],
    "judge=python": ["judge.function=mine:grade"],
    "search=custom": ["search.template={query:{match_all:{}}}"],
}


@pytest.fixture(autouse=True)
def no_engine(monkeypatch):
    monkeypatch.setattr(LocalEngine, "start", lambda *_: pytest.fail("the engine was reached"))


def config(*words):
    return Composer().job(words).config


@pytest.mark.slow
@pytest.mark.parametrize("choice", sorted(f"{path.parent.name}={path.stem}" for path in BUILT_IN.glob("*/*.yaml")))
def test_every_shipped_option_composes(choice):
    composed = config(choice, *REQUIRED.get(choice, []))
    assert searches_of(composed) or api_templates(composed) or composed.search.function
    assert (composed != config()) == (choice not in {f"{k}={v}" for k, v in DEFAULTS.items()})


DEFAULTS = {"cluster": "local", "dataset": "sample", "index": "english", "search": "bm25", "metrics": "default"}
DEFAULTS |= dict.fromkeys(["embedding", "rewrite", "rerank", "judge", "chunking", "gates"], "none") | {
    "experiment": "bm25"
}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("datset=scifact", "Did you mean 'dataset'?"),
        ("dataset=scifct", "Did you mean 'scifact'?"),
        ("+search.dept=5", "Did you mean 'search.depth'?"),
        ("depth=5", "Did you mean 'search.depth'?"),
        ("search.params.title_bost=2", "Did you mean 'title_boost'?"),
        ("-m search.params.title_bost=2,3", "Did you mean 'title_boost'?"),
        ("index.params.k=2", "Did you mean 'k1'?"),
        ("index.mappings.properties.txet.analyzer=a", "Did you mean 'index.mappings.properties.text.analyzer'?"),
        ("metrics.measures=[ndgc@10]", "Did you mean 'ndcg'?"),
        ("metrics.gain=lineer", "Did you mean 'linear'?"),
        ("evaluat", "Did you mean 'evaluate'?"),
        ("evaluate --qrel x", "Did you mean '--qrels'?"),
        ("search.depth=10", "recall@100 is past search.depth"),
        ("search.depth=many", "search.depth"),
        ("index=english,standard", "Add -m"),
        ("index=existing", "index.name is not set"),
        ("dataset.corpus=.", "choose dataset=files"),
        ("dataset=ir_datasets dataset.id=beir/scifact/tset", "Did you mean 'beir/scifact/test'?"),
        ("chunking.size=500", "choose chunking=fixed"),
        ("search.fusion.method=minmax", "choose search=hybrid"),
        ("search=hybrid search.fusion.weights.bm52=2", "Did you mean 'bm25'?"),
        ("gates.max_drop=0.1", "needs gates.baseline"),
        ("gates.baseline=nowhere", "no such file"),
        ("search.params.title_boost=a^2,b^3", "one value or several"),
        ("-m index.params.b=interval(0,1)", "hydra/sweeper=optuna"),
        ("dataset.segment_by=[typ]", "Did you mean 'type'?"),
    ],
)
def test_a_mistake_gets_one_clear_line(words, expected):
    assert expected in refusal(*words.split())


def test_overrides_are_quoted_on_the_users_behalf():
    words = [
        "search.params.a=title^2",
        "search.params.b=[title^2,text]",
        "search.params.c=café (l'été)=~",
        "search.params.d=010",
    ]
    composed = config(*words, "name=2024.10", "gates.require=[recall@5>=0.8]", "baseline=index=english")
    assert [composed.search.params[key] for key in "abcd"] == ["title^2", ["title^2", "text"], "café (l'été)=~", "010"]
    assert (composed.name, composed.gates.require, composed.baseline) == ("2024.10", ["recall@5>=0.8"], "index=english")


def test_the_users_conf_wins_and_its_faults_are_placed():
    write("conf/metrics/default.yaml", "measures: [map]")
    assert config().metrics.measures == ["map"]
    write("conf/search/bare.yaml", "template:\n  query:\n    match:\n      text: {{ question }}\n")
    assert "in quotes" in refusal("search=bare")
    write("conf/index/english.yaml", "defaults: [english]")
    assert "extends its own name" in refusal()


def test_init_writes_options_that_compose_and_never_overwrites():
    mine = write("conf/search/mine.yaml", "template: {query: {match_all: {}}}")
    ranktrial("init")
    assert mine.read_text() == "template: {query: {match_all: {}}}"
    assert config("experiment=mine", "dataset=mine").index.settings["analysis"]["analyzer"]["mine"]


def test_template_mistakes():
    assert "Did you mean 'question'?" in refusal(own_search({"query": {"match": {"text": "{{ qestion }}"}}}))
    data = dataset({"a": "x"}, {"q1": {"text": "x", "lang": "en"}, "q2": "y"}, {"q1": {"a": 1}})
    assert "query 'q2'" in refusal(*data, own_search({"query": {"term": {"lang": "{{ query.lang }}"}}}))
    assert "unsafe" in refusal(own_search({"query": "{{ question.__class__ }}"}))
    write("conf/experiment/e.yaml", "# @package _global_\nsearch: {template: {query: {match_all: {}}}}")
    assert "search=custom" in refusal("experiment=e")


@pytest.mark.parametrize(
    "words",
    [
        ["cluster.password=s3cret"],
        ["+cluster.api_key=s3cret"],
        ["cluster.url=https://me:s3cret@localhost"],
        ["cluster.url=https://localhost", "cluster.api_key_env=s3cret"],
        ["embedding.url=https://localhost/v1?api-key=s3cret"],
        ["cluster=leaky"],
        ["cluster=local,leaky"],
        ["--password=s3cret"],
    ],
)
def test_a_literal_secret_is_refused_and_never_repeated(words):
    write("conf/cluster/leaky.yaml", "url: https://localhost\npassword: s3cret")
    for mode in ([], ["-m"]):
        assert "s3cret" not in refusal(*mode, *words)
    assert not Path("outputs").exists()


def test_a_job_does_not_overwrite_the_users_files():
    data = dataset({"a": "x"}, {"q": "x"}, {"q": {"a": 1}})
    assert "would overwrite" in refusal(*data, "output_dir=.")
    assert "no job wrote" in refusal("output_dir=.")


def test_only_a_chosen_holdout_holds_queries_out_of_a_grid():
    released = str(Path(__file__).parents[1] / "released/format_1/job/config.yaml")
    assert not Composer().job([]).config.holds_out
    assert Composer().job(["holdout=0.3"]).config.holds_out
    assert Sweep(Composer(), ["holdout=0.3"]).holdout == 0.3
    assert Sweep(Composer(None, released), []).holdout is None
    assert Sweep(Composer(None, released), ["holdout=0.3"]).holdout == 0.3
    for words, share in (([], None), (["holdout=0.3"], 0.3)):
        write("saved.yaml", as_yaml(saved_form(Composer().job(words).config)))
        assert Sweep(Composer(None, "saved.yaml"), []).holdout == share
