"""Judges and audits on TREC DL 2021, where NIST's labels are the truth."""

import gzip
import re
import tarfile
import threading
from collections import Counter

import numpy as np
import pytest
from support.audit_simulation import Collection, figures
from support.commands import ranktrial, read_json, read_lines, refusal, start, write
from support.llama_server import llama_server
from support.maven import Refused
from support.needs import need_module
from support.rated_world import chat_endpoint, completion, graded, rate

from ranktrial import EngineError, compare, evaluate_answers, questions

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
RUNS = ["runs/p_bm25.trec", "runs/NLE_P_v1.trec"]


@pytest.fixture
def dl21(shared):
    return Collection(shared / "dl21")


@pytest.fixture
def files(shared, world):
    with tarfile.open(shared / "dl21/runs.tar.gz") as archive:
        for name in RUNS:
            write(name, archive.extractfile(name).read())
    return ["--query-file", shared / "dl21/topics.tsv", "--corpus", shared / "dl21/passages.tsv.gz"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("judge", "runs", "kept"),
    [
        ("gpt-4o", Collection.any_two, 0.85),
        ("llama3-8b", Collection.any_two, 0.8),
        ("llama3-8b", Collection.pool_reranked, 0.75),
    ],
    ids=["gpt-4o", "llama", "reranker"],
)
def test_an_audit_of_200_pairs_can_be_trusted(dl21, judge, runs, kept):
    outcomes = dl21.trials(1500, judge, runs)
    audited = figures(outcomes)
    assert (audited["coverage"] >= 0.94, audited["wrong_sign"] <= 0.005, audited["kept"] >= kept) == (True, True, True)
    assert figures(outcomes, "model_alone")["coverage"] < 0.85


def test_the_first_rows_of_a_sheet_are_a_sample_too(dl21):
    outcomes = dl21.trials(300, "llama3-8b", rows=60)
    assert figures(outcomes)["coverage"] >= 0.92
    assert np.polyfit([o.truth for o in outcomes], [o.audited.delta for o in outcomes], 1)[0] == pytest.approx(
        1, abs=0.08
    )


@pytest.mark.slow
def test_a_lucky_winner_among_equal_runs_is_seldom_called_better(dl21):
    picked, plain_winner = dl21.picks_called_better(200, "gpt-4o")
    assert picked <= 0.05 < plain_winner


@pytest.mark.slow
def test_recorded_grades_through_429s_bad_replies_and_a_kill(shared, dl21, files):
    topics = dict(line.split("\t") for line in (shared / "dl21/topics.tsv").read_text().splitlines())
    with gzip.open(shared / "dl21/passages.tsv.gz", "rt") as file:
        texts = dict(line.rstrip("\n").split("\t", 1) for line in file)

    def key(qid, doc):
        return topics[qid].strip(), " ".join(texts[doc].split())

    recorded = {key(*pair): int(grade) for pair, grade in dl21.labels["gpt-4o"].items()}
    asked, paid, under_way = Counter(), Counter(), threading.Event()

    def replay(prompt, body):
        query, text = (
            re.search(rf"<{tag}-\w+>\n(.*)\n</{tag}-", prompt, re.DOTALL)[1] for tag in ("query", "document")
        )
        asked[pair := (query, " ".join(text.split()))] += 1
        if asked[pair] == 1 and len(text) % 41 == 0:
            return 429, b"{}", {"retry-after": "0.05"}
        if asked[pair] == 1 and len(text) % 17 == 0:
            return completion('{"reason": "It is cut sh')
        paid[pair] += 1
        if len(paid) > 300:
            under_way.set()
        return graded(recorded[pair])

    with chat_endpoint(replay) as chat:
        command = ["judge", "--run", *RUNS, *files, "--url", chat.url, "--model", "gpt-4o", "--output", "gpt.jsonl"]
        with start(*command) as process:
            assert under_way.wait(120)
            process.kill()
        assert len(paid) < 800
        ranktrial(*command)
    labels = read_lines("gpt.jsonl")
    assert [row["label"] for row in labels] == [recorded[key(row["qid"], row["doc_id"])] for row in labels]
    assert (len(labels) > 900, asked.total() > paid.total() + 40) == (True, True)
    assert paid.total() - len(paid) <= 4  # Those that were under way at the kill.

    pair = ["--baseline-run", RUNS[0], "--candidate-run", RUNS[1], "--model-qrels", "gpt.jsonl"]
    ranktrial("audit", *pair, *files, "--output", "audit.csv")
    rate(grade=lambda *pair: int(dl21.labels["human"][pair]))
    ranktrial("compare", *pair, "--audit", "audit.csv", "--output-dir", "out")
    audit = read_json("out/comparison.json")["audit"]
    by_people = compare(*RUNS, shared / "dl21/human.qrels", "dcg@10")
    assert audit["ci_low"] < by_people.deltas["dcg@10"] < audit["ci_high"]
    assert (audit["verdict"], 0.2 < audit["kappa"] < 0.55) == (by_people.verdict, True)


@pytest.mark.slow
def test_the_cross_encoder_agrees_with_people_better_than_chance(shared, dl21, files):
    need_module("sentence_transformers", "neural")
    ranktrial("judge", "--run", *RUNS, *files, "--model", "minilm", "--depth", 3, "--output", "minilm.jsonl")
    rows = read_lines("minilm.jsonl")
    ours, theirs = [row["label"] for row in rows], [dl21.labels["human"][row["qid"], row["doc_id"]] for row in rows]
    assert (set(ours), np.corrcoef(ours, theirs)[0, 1] > 0.3) == ({0, 1, 2, 3}, True)


@pytest.mark.slow
def test_real_llama_cpp_takes_the_protocol(files, monkeypatch):
    need_module("sentence_transformers", "neural")
    monkeypatch.setenv("LLAMA_KEY", "a-key-for-llama")
    try:
        with llama_server("a-key-for-llama") as url:
            command = ["judge", "--run", RUNS[0], *files, "--url", url, "--model", "smol", "--max-pairs", 4]
            assert "refused the key" in refusal(*command, status=3)
            err = ranktrial(*command, "--api-key-env", "LLAMA_KEY", "--output", "smol.jsonl").err
            chat = {"url": url, "model": "smol", "api_key_env": "LLAMA_KEY"}
            write("pages/kettle.md", "The red kettle holds two litres of water, and is made of stainless steel.")
            try:
                asked = str(questions("pages", count=1, **chat))
            except EngineError as error:  # So small a model seldom quotes its passage.
                asked = str(error)
            answered = [
                {"question": f"How much does {n} hold?", "response": "Two litres.", "reference": "Two litres."}
                for n in "abc"
            ]
            judged = evaluate_answers(answered, **chat)
    except Refused as refused:
        pytest.skip(str(refused))
    rows = read_lines("smol.jsonl")
    assert len(rows) >= 2
    assert all(row["label"] in range(4) and row["reason"] for row in rows)
    assert re.search(r"used [\d,]{5,} prompt and [1-9][\d,]+ completion tokens", err)
    assert re.search(r"Wrote 1 question|Dropped 1 \(the (quote|question|model) ", asked)
    assert 0 <= judged.metrics["correctness"] <= 1
