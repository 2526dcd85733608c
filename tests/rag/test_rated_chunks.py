"""The judge and the pool, on chunks."""

import shlex

import pytest
from support.commands import job, ranking, ranktrial, read_json, read_lines, refusal, write
from support.handbook import FILES, LICENCE, RETRY, TIMEOUT, function_job, material, write_quotes
from support.rated_world import chat_endpoint, graded, read_sheet, save_sheet

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
HITS = [FILES["notes.txt"], TIMEOUT, RETRY]


def by_timeout(prompt, body):
    return graded(3 if "timeout is" in material(prompt)["document"] else 1)


def test_the_pool_lists_the_chunks_that_match_no_quote_and_a_rating_makes_one_a_hit():
    write_quotes(a=RETRY, b=LICENCE)
    assert job(*function_job(repr(HITS)))["metrics"]["mrr@10"] == pytest.approx(1 / 6)
    ranktrial("pool", "--run", "job", "--output", "sheet.csv")
    rows = read_sheet("sheet.csv")
    assert sorted(row["text"] for row in rows if row["query"] == "a?") == [HITS[0].strip(), TIMEOUT]
    save_sheet([row | {"rating": {TIMEOUT: 2, RETRY: ""}.get(row["text"], 1)} for row in rows], "sheet.csv")
    rated = api.evaluate("job", add_qrels="sheet.csv")
    assert [rated.metrics[name] for name in ("mrr@10", "recall@1", "recall@5")] == [0.5, 0, 1]
    assert "not 1 of the 6 hits" in "".join(rated.warnings)
    assert api.evaluate("job", add_qrels="sheet.csv", min_relevance=1).metrics["mrr@10"] == 1
    assert job(*function_job(repr(HITS)), "dataset.qrels=sheet.csv", folder="again")["metrics"] == rated.metrics
    assert api.evaluate("again").metrics == rated.metrics
    assert "only ratings of chunks" in refusal("evaluate", "--run", "job", "--add-qrels", write("j.txt", "a 0 d 1\n"))


def test_the_judge_grades_the_chunks_of_bare_questions(own_cache):
    summary = job(*function_job(repr(HITS), write("bare.txt", "How long?\nHow soon?\n")))
    assert summary["metrics"] == {}
    with chat_endpoint(by_timeout) as chat:
        ranktrial("judge", "--run", "job", "--url", chat.url, "--model", "m", "--output", "labels.jsonl")
    assert len(read_lines("labels.jsonl")) == 6
    scored = api.evaluate("job", model_qrels="labels.jsonl").to_dict()
    assert (scored["metrics"]["mrr@10"], scored["provisional"]) == (0.5, True)


def test_a_sweep_of_chunk_sizes_with_a_judge_and_no_labels():
    data = ["dataset=spans", "dataset.root=files", f"dataset.questions={write('bare.txt', 'default timeout')}"]
    with chat_endpoint(by_timeout) as chat:
        judge = ["judge=openai", f"judge.url={chat.url}", "judge.model=m", "+judge.cache=false"]
        ranktrial("-m", *data, "chunking.size=300,3000", *judge, "output_dir=sweep")
    matrix = read_json("sweep/matrix.json")
    assert [run["metrics"]["recall@5"] for run in matrix["runs"].values()] == [1, 1]
    assert matrix["selection"]["provisional"]
    assert [run["metrics"]["char_recall@4000chars"] for run in matrix["runs"].values()] == [1, 1]
    pooling, (_, sheet), comparing = (shlex.split(line)[1:] for line in matrix["selection"]["next_commands"])
    ranktrial(*pooling)
    save_sheet([row | {"rating": 3 if "timeout is" in row["text"] else 0} for row in read_sheet(sheet)], sheet)
    ranktrial(*comparing, "--output-dir", "settled")
    assert not read_json("settled/matrix.json")["selection"]["provisional"]


def test_a_rated_chunk_that_a_budget_cuts_counts_from_its_half_on():
    job(*function_job(repr([TIMEOUT]), write("bare.txt", "How long?\n")))
    ratings = {"How long?": {ranking()["How\\u0020long?"][0]: 3}}
    metrics = api.evaluate("job", add_qrels=ratings, measures=["recall@27chars", "recall@28chars"]).metrics
    assert list(metrics.values()) == [0, 1]


def test_the_pool_shows_no_text_from_a_file_that_has_changed():
    write_quotes(a=LICENCE)
    job(
        *function_job(repr([f"docs/client.md:{start}-{start + 50}" for start in range(0, 600, 50)])),
        "metrics.measures=[mrr@5]",
    )
    write("files/docs/client.md", "Other words. " * 100)
    pooled = api.pool("job", depth=12)
    assert [row for row in pooled if "Other" in row["text"]] == []
    assert "changed after it ran" in "".join(pooled.warnings)
