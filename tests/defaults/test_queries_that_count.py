"""Which queries a figure rests on."""

import pytest
from support.commands import ranktrial, read_json, write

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
        assert "worse" in ranktrial(*runs, *LISTED).out

    def test_python_lists_them_as_queries(self):
        texts = {qid: f"about {qid}" for qid in QIDS[:20]}
        assert api.evaluate("short.trec", "qrels.txt", "mrr@10", queries=texts).metrics["mrr@10"] == 0.5
