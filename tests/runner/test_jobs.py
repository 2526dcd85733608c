"""One job, on the real engine."""

import json
import zipfile
from pathlib import Path

import pytest
import pytrec_eval
from support.commands import dataset, job, own_search, ranking, ranktrial, read_json, read_lines, refusal, write
from support.tied_corpus import tied_dataset

MATCH = {"match": {"text": "{{ question }}"}}


def assert_pytrec_eval_agrees(folder="job"):
    with Path(folder, "qrels.txt").open() as qrels, Path(folder, "run.tsv").open() as run:
        theirs = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(qrels), ["ndcg_cut_10", "map"])
        expected = theirs.evaluate(pytrec_eval.parse_run(run))
    ours = {row["qid"].replace(" ", r"\u0020"): row for row in read_lines(f"{folder}/per_query.jsonl")}
    assert expected
    for qid, values in expected.items():
        assert (ours[qid]["ndcg@10"], ours[qid]["map"]) == pytest.approx((values["ndcg_cut_10"], values["map"]))


def test_the_sample_runs_and_its_saved_config_runs_again(engine):
    first = job("metrics=all", "index.params.b=0.7")
    assert 0.6 < first["metrics"]["ndcg@10"] < 0.8
    assert first["index"]["documents"] >= 200
    assert first["provenance"]["engine"]["product"] == "opensearch"
    assert read_json(first["index"]["checkpoint"])["processed_count"] == first["index"]["documents"]
    assert_pytrec_eval_agrees()
    before = engine.totals(first["index"]["name"])
    again = job("--config-path", "job", "--config-name", "config", folder="again")
    assert (again["metrics"], first["index"]["reused"], again["index"]["reused"]) == (first["metrics"], False, True)
    assert job("index.params.b=0.7", "metrics.min_relevance=3")["metrics"]["map"] != first["metrics"]["map"]
    assert engine.totals(first["index"]["name"]) == before


@pytest.mark.parametrize(("name", "ndcg", "recall"), [("scifact", 0.6906, 0.9192), ("cranfield", 0.3466, 0.7446)])
@pytest.mark.slow
def test_published_figures(shared, name, ndcg, recall):
    metrics = job(f"dataset={name}")["metrics"]
    assert (metrics["ndcg@10"], metrics["recall@100"]) == pytest.approx((ndcg, recall), abs=1e-4)
    assert_pytrec_eval_agrees()


@pytest.mark.slow
def test_a_beir_folder(shared):
    zipfile.ZipFile(shared / "ir_datasets/beir/scifact/source.zip").extractall()
    summary = job("dataset=beir", "dataset.path=scifact")
    assert (summary["metrics"]["ndcg@10"], summary["warnings"]) == (pytest.approx(0.6906, abs=1e-4), [])
    assert "Did you mean 'test'?" in refusal("dataset=beir", "dataset.path=scifact", "dataset.split=tset")


def test_a_query_with_no_hits_scores_zero_and_the_folder_remembers_it():
    data = dataset({"a": "apple", "b": "pear"}, {"q1": "apple", "q2": "plum"}, {"q1": {"a": 1}, "q2": {"b": 1}})
    assert job(*data)["metrics"]["mrr@10"] == 0.5
    ranktrial("evaluate", "--run", "job", "--qrels", "qrels.json", "--output-dir", "out")
    assert read_json("out/metrics.json")["metrics"]["mrr@10"] == 0.5
    gated = job(*data, "dataset.max_queries=1", "gates.require=[mrr@10>=1]")
    assert (gated["metrics"]["mrr@10"], gated["warnings"]) == (1, [])


def test_a_job_that_finds_nothing_still_reads_back():
    job(*dataset({"a": "apple"}, {"q": "plum"}, {"q": {"a": 1}}))
    ranktrial("evaluate", "--run", "job", "--output-dir", "out")
    assert read_json("out/metrics.json")["metrics"]["ndcg@10"] == 0


def test_a_parent_counts_once_and_a_ghost_is_named():
    docs = {"A": {"passages": ["red red", "red red red"]}, "X": "red and other words", "B": "blue"}
    summary = job(*dataset(docs, {"q": "red"}, {"q": {"A": 1, "ghost": 1}}), "metrics.measures=[recall@3]")
    assert (summary["metrics"], ranking()) == ({"recall@3": 0.5}, {"q": ["A", "X"]})
    assert "'ghost'" in summary["warnings"][0]


def test_exclude_self_keeps_the_depth():
    data = dataset({"t1": "red", "t2": "red car", "t3": "red car door"}, {"t1": "red"}, {"t1": {"t2": 1}})
    short = [*data, "metrics.measures=[ndcg@2]", "search.depth=2"]
    assert job(*short)["metrics"]["ndcg@2"] == pytest.approx(0.6309, abs=1e-4)
    assert job(*short, "dataset.exclude_self=true")["metrics"]["ndcg@2"] == 1
    assert ranking() == {"t1": ["t2", "t3"]}


def test_odd_questions_and_ids_arrive_exactly():
    texts = ['27" screen', "C:\\temp", "{{ 1+1 }}", "${x}", "123"]
    ids = ["a b", "a,b/c", "#é", "x" * 600, "007"]
    docs = {doc: {"exact": text} for doc, text in zip(ids, texts, strict=True)}
    data = dataset(
        docs, {f"q {n}": text for n, text in enumerate(texts)}, {f"q {n}": {doc: 1} for n, doc in enumerate(ids)}
    )
    summary = job(*data, own_search({"query": {"term": {"exact.keyword": "{{ question }}"}}}))
    assert (summary["metrics"]["map"], summary["warnings"]) == (1, [])
    assert_pytrec_eval_agrees()
    ranktrial("evaluate", "--run", "job/run.tsv", "--qrels", "qrels.json", "--output-dir", "out")
    assert read_json("out/metrics.json")["metrics"]["mrr@10"] == 1


def test_a_failed_query_is_named_and_nothing_is_scored():
    queries = {"short": "apple", "long": " ".join(f"w{n}" for n in range(70_000))}
    data = dataset({"a": "apple"}, queries, {"short": {"a": 1}, "long": {"a": 1}})
    assert "query 'long'" in refusal(*data, "output_dir=job", status=3)
    assert not Path("job/metrics.json").exists()
    unparsable = own_search({"query": {"{{ 'match' if query.id == 'short' else 'mtach' }}": {"text": "apple"}}})
    assert "query 'long'" in refusal(*data, unparsable, "cluster.concurrency=1", status=3)


@pytest.mark.parametrize(
    "extra",
    [
        {"sort": [{"price": "asc"}], "size": 1},
        {
            "rescore": {
                "window_size": 3,
                "query": {"rescore_query": MATCH, "query_weight": 0, "rescore_query_weight": 0.01},
            }
        },
    ],
    ids=["sort", "rescore"],
)
def test_run_tsv_keeps_an_order_that_scores_do_not_tell(extra):
    docs = {f"d{n}": {"text": "red " * (9 - n) + "pad " * n, "price": (9 - n) // 2} for n in range(9)}
    job(*dataset(docs, {"q": "red"}, {"q": {"d0": 1, "d7": 2}}), own_search({"query": MATCH, **extra}))
    assert "".join(doc[1] for doc in ranking()["q"]) == ("876543210" if "sort" in extra else "012876543")
    assert ("ranktrial overrides" in Path("job/report.md").read_text()) == ("size" in extra)
    assert_pytrec_eval_agrees()


def test_the_ranking_ignores_indexing_order_and_shards(engine):
    name = job(*tied_dataset(3000, 80, seed=1), folder="first")["index"]["name"]
    job(*tied_dataset(3000, 80, seed=1, shuffle=5), "index.settings.number_of_shards=3")
    assert Path("job/run.tsv").read_text() == Path("first/run.tsv").read_text()
    for query in read_lines("queries.jsonl")[:10]:
        everything = engine.request(
            "POST", f"/{name}/_search", {"query": {"match": {"text": query["text"]}}, "size": 3000}
        )
        by_id = sorted(((hit["_score"], hit["_id"]) for hit in everything["hits"]["hits"]), reverse=True)
        assert ranking()[query["id"]] == [doc for _, doc in by_id[:100]]


def test_template_files_and_question_lists():
    write(
        "conf/search/body.j2", '{"query": {"match": { {% for f in ["text"] %}"{{ f }}": {{ question }}{% endfor %} }}}'
    )
    write("corpus.csv", "sku,body\n1,apple\n2,pear\n")
    write("questions.json", json.dumps([{"question": "an apple", "answers": [1], "negative_answers": [2]}]))
    summary = job(
        "dataset=files", "dataset.corpus=corpus.csv", "dataset.queries=questions.json", "search.template=body.j2"
    )
    assert summary["metrics"]["map"] == 1
    assert_pytrec_eval_agrees()
    Path("conf/search/body.j2").unlink()
    assert job("--config", "job/config.yaml", folder="again")["metrics"] == summary["metrics"]


def test_gates_against_a_baseline_job():
    job(folder="main")
    failed = job("index=standard", "gates.baseline=main", "gates.max_drop=0.02", status=1)
    assert [gate["passed"] for gate in failed["gates"]] == [False]
    assert "is worse than baseline" in Path("job/vs_baseline/report.md").read_text()
    assert "<failure" in Path("job/junit.xml").read_text()
    assert job("gates.baseline=main/run.tsv", "gates.max_drop=0")["gates"][0]["value"] == 0
