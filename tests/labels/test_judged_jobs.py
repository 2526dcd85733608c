"""A judge as part of a job or a sweep."""

import json
import shlex
from collections import Counter
from pathlib import Path

import pytest
from support.browser import chromium, watched_page
from support.commands import job, ranktrial, read_json, read_lines, refusal, write
from support.needs import need_module
from support.rated_world import (
    NEW,
    OLD,
    POOL,
    chat_endpoint,
    completion,
    graded,
    pair_in,
    ranking,
    rate,
    read_sheet,
    truth,
    write_qrels,
)

from ranktrial import compare, evaluate

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
SEARCH = """
import json, re

def search(question, depth, run="old"):
    docs = json.load(open("runs.json"))[run][re.search(r"<(.*)>", question)[1]]
    return [{"id": doc, "name": f"Thing {doc}", "body": f"about <{doc}>", "brand": "Acme"} for doc in docs]

def reverse(question, documents, model=None):
    return list(range(len(documents)))

def grade(question, document):
    return int(document.id[1:]) % 4
"""
THIRD = ranking(0.1, "third")


@pytest.fixture
def api(world):
    """A search that alone knows its documents."""
    write("mine.py", SEARCH)
    write("runs.json", json.dumps({"old": OLD, "new": NEW, "third": THIRD}))
    return ["search.function=mine.py:search", "dataset=files", "dataset.queries=queries.jsonl"]


def judged_by(chat):
    return ["judge=openai", f"judge.url={chat.url}", "judge.model=maker/m"]


def test_a_sweep_goes_from_bare_queries_to_an_audited_verdict(api):
    everything = POOL | {(qid, doc) for qid, docs in THIRD.items() for doc in docs}
    with chat_endpoint() as chat:
        done = ranktrial("-m", *api, *judged_by(chat), "search.params.run=old,third,new", "output_dir=s")
    assert Counter(chat.pairs) == Counter(everything)
    assert f"{len(everything)} pairs to label" in done.err
    assert len({Path(f"s/{number}/qrels.txt").read_text() for number in range(3)}) == 1
    document, exact = read_json("s/matrix.json"), evaluate("new.trec", write_qrels("all.txt", pairs=everything))
    new, selection = document["runs"]["search.params.run=new"], document["selection"]
    assert new["metrics"]["ndcg@10"] == read_json("s/2/metrics.json")["metrics"]["ndcg@10"] == exact.metrics["ndcg@10"]
    assert (selection["verdict"], selection["provisional"]) == ("better", True)
    assert (new["judge"]["prompt_tokens"], list(Path("s").rglob("*.partial"))) == (100 * len(everything), [])
    assert "The best config (provisional)" in done.err
    draw, _, again = (shlex.split(command)[1:] for command in selection["next_commands"])
    ranktrial(*draw, "--fields", "brand")
    assert {(row["text"] == f"about <{row['docid']}>", row["field:brand"]) for row in rate()} == {(True, "Acme")}
    ranktrial(*again, "--output-dir", "settled")
    document = read_json("settled/matrix.json")
    assert (document["audit"]["verdict"], document["audit"]["kappa"]) == ("better", 1)
    assert (document["selection"]["provisional"], document["audit"]["method"]) == (False, "cross_validation")


@pytest.mark.slow
def test_a_job_is_gated_on_labels_that_cover_its_baseline_too(api):
    job(*api, folder="main")
    with chat_endpoint() as chat:
        summary = job(*api, *judged_by(chat), "search.params.run=new", "gates.baseline=main", "gates.require=mrr>=0.5")
    assert set(chat.pairs) == POOL
    assert [gate["passed"] and "provisional" in gate["detail"] for gate in summary["gates"]] == [True, True]
    exact = compare("old.trec", "new.trec", write_qrels("all.txt")).deltas["ndcg@10"]
    assert read_json("job/vs_baseline/comparison.json")["deltas"]["ndcg@10"] == exact
    assert compare("main", "job").deltas["ndcg@10"] == exact


@pytest.mark.slow
def test_jobs_that_were_judged_apart_are_compared_on_the_labels_of_both(api):
    people = write_qrels("people.txt", lambda *pair: truth(*pair) // 2, sorted(POOL)[::3])
    with chat_endpoint() as chat:
        for name in ("old", "new"):
            summary = job(*api, *judged_by(chat), f"search.params.run={name}", f"dataset.qrels={people}", folder=name)
    assert Counter(chat.pairs) == Counter(POOL - set(sorted(POOL)[::3]))
    assert evaluate("new").metrics == summary["metrics"]
    both, model = compare("old", "new"), write_qrels("model.txt", pairs=chat.pairs)
    assert both.deltas["ndcg@10"] == compare("old.trec", "new.trec", people, model_qrels=model).deltas["ndcg@10"]
    assert not any("different labels" in warning for warning in both.warnings)
    in_config = job(*api, "search.params.run=new", f"dataset.qrels={people}", f"dataset.model_qrels={model}")
    assert (in_config["metrics"], in_config["provisional"]) == (both.metrics["candidate"], True)


@pytest.mark.slow
def test_jobs_of_different_judges_are_warned_of(api):
    with chat_endpoint() as chat:
        for name in ("old", "new"):
            job(*api, *judged_by(chat)[:2], f"judge.model={name}", f"search.params.run={name}", folder=name)
    assert "grades of 'model:new' are used, and not those of 'model:old'" in " ".join(compare("old", "new").warnings)
    assert "Provisional" in ranktrial("history", "old", "new").out


@pytest.mark.slow
def test_a_jobs_qrels_keep_their_source_when_they_are_named_as_a_file(api):
    with chat_endpoint() as chat:
        judged = job(*api, *judged_by(chat), folder="judged")
    assert job(*api, "dataset.qrels=judged/qrels.txt")["provisional"] is True
    result = evaluate("old.trec", "judged/qrels.txt").to_dict()
    assert (result["provisional"], result["metrics"]["ndcg@10"]) == (True, judged["metrics"]["ndcg@10"])
    write("judged/qrels.txt", Path("judged/qrels.txt").read_text() + "q0 0 other 1\n")
    assert evaluate("old.trec", Path("judged/qrels.txt")).to_dict()["labels"]["n_labels"]["human"] == 1


@pytest.mark.slow
def test_a_search_that_breaks_does_not_pass_a_gate_on_the_few_queries_that_it_answers(api):
    write("runs.json", json.dumps({"old": {qid: [] for qid in OLD} | {"q0": ["d3"], "q1": ["d4"]}}))
    done = ranktrial(*api, "judge.function=mine.py:grade", "gates.require=ndcg@10>=0.9", "output_dir=job", status=1)
    assert read_json("job/metrics.json")["gates"][0]["value"] == pytest.approx(1 / 30)
    assert "0.0333" in done.out


@pytest.mark.slow
def test_parallel_jobs_share_one_limit_and_failures_are_listed(api):
    need_module("hydra_plugins.hydra_joblib_launcher", "parallel")
    sweep = ["-m", *api, "search.params.run=old,new,absent", "hydra/launcher=joblib", "output_dir=s"]
    with chat_endpoint(lambda p, _: completion("?") if "<d3>" in p else graded(truth(*pair_in(p)))) as chat:
        err = ranktrial(*sweep, *judged_by(chat), "judge.max_pairs=200", status=3).err
    assert (len(set(chat.pairs)), "stopped at max_pairs" in err) == (200, True)
    failed = read_json("s/0/metrics.json")["judge"]["failed"]
    assert {(pair["qid"], pair["doc_id"]) for pair in failed} == {pair for pair in chat.pairs if pair[1] == "d3"}
    assert "\td3\t" not in Path("s/0/qrels.txt").read_text()
    assert list(read_json("s/matrix.json")["failed"]) == ["search.params.run=absent"]


@pytest.mark.slow
def test_each_swept_judge_has_a_matrix_of_its_own(api):
    with chat_endpoint() as chat:
        ranktrial("-m", *api, *judged_by(chat)[:2], "judge.model=a,b", "search.params.run=old,new", "output_dir=s")
    assert list(read_json("s/across_datasets.json")["datasets"]) == ["a", "b"]


@pytest.mark.slow
def test_a_judge_that_fails_or_finds_nothing_leaves_no_verdict(api):
    sweep = ["-m", *api, "search.params.run=old,new", "output_dir=s"]
    for reply, expected in (((401, b"{}"), "refused the key"), (graded(0), "found nothing relevant")):
        with chat_endpoint(lambda *_, reply=reply: reply) as chat:
            assert expected in refusal(*sweep, *judged_by(chat), status=3)
        assert [*Path("s").rglob("*.partial"), *Path("s").rglob("m*.json")] == []


@pytest.mark.slow
def test_mistakes_are_refused_before_any_search(api):
    write("runs.json", "")
    with chat_endpoint() as chat:
        assert "no variable 'doc'" in refusal(*api, *judged_by(chat), f"judge.prompt={write('p.j2', '{{ doc }}')}")
        assert "secret" in refusal(*api, *judged_by(chat), "+judge.params.api_key=abc")
    assert "without a judge" in refusal(*api, "judge.depth=5")
    need_module("optuna", "tune")
    tuned = ["-m", "hydra/sweeper=optuna", "search.params.title_boost=interval(1,2)"]
    assert "dataset.model_qrels" in refusal(*tuned, "judge.function=mine.py:grade")


@pytest.mark.slow
def test_documents_come_from_the_index_or_the_corpus_that_a_job_searched(engine):
    write("mine.py", "def grade(question, document):\n    return len(document) % 4, document['text']\n")
    ranktrial("init", "--examples")
    texts = {row.get("id") or row["_id"]: row["text"] for row in read_lines("examples/shop/corpus.jsonl")}
    asked = ["dataset=files", "dataset.queries=examples/shop/queries.jsonl", "dataset.max_queries=5"]
    built = job(*asked, "dataset.corpus=examples/shop/corpus.jsonl", "judge.function=mine.py:grade", folder="built")
    grades = read_json("built/job_record.json")["model_grades"].values()
    assert {reason == texts[doc] for of_query in grades for doc, (_, _, reason, _) in of_query.items()} == {True}
    job(*asked, "index=existing", f"index.name={built['index']['name']}", folder="live")
    job(*asked, "dataset.corpus=examples/shop/corpus.jsonl", folder="plain")
    for folder in ("live", "plain"):
        ranktrial("pool", "--run", folder, "--output", "pool.csv")
        assert {row["text"] == texts[row["docid"]] for row in read_sheet("pool.csv")} == {True}


@pytest.mark.slow
def test_the_page_shows_the_models_reason_as_text(api):
    with chat_endpoint(lambda prompt, _: graded(truth(*pair_in(prompt)), "<img src=x onerror=alert(1)>")) as chat:
        ranktrial("-m", *api, *judged_by(chat), "search.params.run=old,new", "output_dir=s")
    with chromium() as browser, watched_page(browser, Path("s/report.html").resolve()) as page:
        page.locator(".query > summary").first.click()
        hit = page.locator(".hit").first
        grade = hit.locator(".pill").inner_text().removeprefix("model ")
        assert hit.locator(".reason").inner_text() == f"model:maker/m graded it {grade}. <img src=x onerror=alert(1)>"
        assert "model:maker/m" in page.locator("#labels-table").inner_text()
