"""Which queries a figure rests on."""

import json

import pytest
from support.commands import job, ranktrial, read_json, refusal, write

import ranktrial as api

QIDS = [f"q{number}" for number in range(40)]


def run_file(name, rank_by_query):
    """A run that has each query's one relevant document at the given rank."""
    lines = (
        f"{qid} Q0 {'good-' + qid if at == rank else f'other{at}'} {at} {10 - at} run\n"
        for qid, rank in rank_by_query.items()
        for at in range(1, 6)
    )
    return write(name, "".join(lines))


@pytest.fixture
def short_run():
    write("qrels.txt", "".join(f"{qid} 0 good-{qid} 1\n" for qid in QIDS))
    write("queries.tsv", "".join(f"{qid}\tabout {qid}\n" for qid in QIDS))
    run_file("whole.trec", dict.fromkeys(QIDS, 2))
    run_file("short.trec", dict.fromkeys(QIDS[:10], 1))


LISTED = ["--qrels", "qrels.txt", "--query-file", "queries.tsv", "--measures", "mrr@10", "--output-dir", "out"]


@pytest.mark.usefixtures("short_run")
class TestARunFileThatLacksQueries:
    def test_those_in_the_query_file_score_zero(self):
        ranktrial("evaluate", "--run", "short.trec", *LISTED)
        assert read_json("out/metrics.json")["metrics"]["mrr@10"] == 0.25

    @pytest.mark.parametrize(
        "runs",
        [
            ["compare", "--baseline-run", "whole.trec", "--candidate-run", "short.trec"],
            ["matrix", "--run", "whole.trec", "short.trec"],
        ],
    )
    def test_they_count_in_a_comparison(self, runs):
        document = json.loads(ranktrial(*runs, *LISTED, "--format", "json").out)
        assert document["selection"]["verdict"] == "worse"

    def test_python_lists_them_as_queries(self):
        texts = {qid: f"about {qid}" for qid in QIDS[:20]}
        assert api.evaluate("short.trec", "qrels.txt", "mrr@10", queries=texts).metrics["mrr@10"] == 0.5

    def test_a_few_empty_results_are_no_warning(self):
        run_file("most.trec", dict.fromkeys(QIDS[:38], 1))
        assert "warning" not in ranktrial("evaluate", "--run", "most.trec", *LISTED).err

    def test_another_runs_job_does_not_say_what_it_was_asked(self):
        write("own.py", "def search(question, depth):\n    return ['x', 'good-' + question.split()[1]]\n")
        job("dataset=files", "dataset.queries=queries.tsv", "dataset.qrels=qrels.txt", "search.function=own.py:search")
        assert api.compare("job", "short.trec", measures="mrr@10").metrics["candidate"]["mrr@10"] == 1
        half = {qid: f"about {qid}" for qid in QIDS[:20]}
        assert api.compare("job", "short.trec", measures="mrr@10", queries=half).metrics["candidate"]["mrr@10"] == 0.5


@pytest.mark.parametrize("spelling", ["051", "51.0"])
def test_a_query_id_that_is_spelt_in_two_ways_is_refused(spelling):
    write("run.trec", f"{spelling} Q0 a 1 1 t\n100 Q0 a 1 1 t\n")
    message = refusal("evaluate", "--run", "run.trec", "--qrels", write("qrels.txt", "51 0 b 1\n100 0 a 1\n"))
    assert f"'{spelling}' where the judgments have '51'" in message


JUDGED = """
def search(question, depth):
    return [{"id": f"{question}-{n}", "text": f"{question} text {n}"} for n in range(20) if question != "about q39"]

def grade(query, document):
    return 3 if str(query) in ("about q0", "about q1", "about q2", "about q3") else 0
"""


@pytest.mark.usefixtures("short_run")
def test_queries_for_which_a_judge_found_nothing_score_zero():
    write("own.py", JUDGED)
    own = ["search.function=own.py:search", "judge.function=own.py:grade"]
    summary = job("dataset=files", "dataset.queries=queries.tsv", *own)
    assert summary["metrics"]["ndcg@10"] == pytest.approx(0.1)
    assert summary["coverage"]["n_evaluable_qids"] == 40
    assert api.evaluate("job").metrics == summary["metrics"]


def test_trec_lines_count_queries_as_trec_eval_does():
    write("run.trec", "q1 Q0 a 1 1 t\nq2 Q0 a 1 1 t\n")
    write("qrels.txt", "q1 0 a 1\nq2 0 a 0\n")
    lines = ["--measures", "map", "--format", "trec"]
    command = ["evaluate", "--run", "run.trec", "--qrels", "qrels.txt", *lines]
    assert ranktrial(*command).out.split()[-1] == "0.5000"
    assert ranktrial("table", "--dataset", "one", "qrels.txt", "run.trec", *lines).out.split()[-1] == "0.5000"
    assert ranktrial(*command, "--queries", "run").out.split()[-1] == "1.0000"
    official = ["map", "gm_map", "num_ret", "num_q", "P.5"]
    printed = ranktrial(*command, "--measures", *official, "--per-query").out
    assert api.evaluate("run.trec", "qrels.txt", official).to_text("trec", per_query=True) == printed


@pytest.mark.usefixtures("short_run")
def test_default_measures_that_look_past_the_judges_pool_are_not_printed():
    write("own.py", JUDGED)
    words = ["dataset=files", "dataset.queries=queries.tsv", "search.function=own.py:search"]
    words += ["judge.function=own.py:grade", "output_dir=job"]
    printed = ranktrial(*words).out
    assert ("precision@10" in printed, "recall@100" in printed) == (True, False)
    assert "recall@100" in read_json("job/metrics.json")["metrics"]
    assert "recall@100" in ranktrial(*words, "metrics.measures=[ndcg@10,recall@100]").out
