"""Runs, labels and queries that would give a figure with no meaning."""

import pytest
from support.commands import job, ranktrial, read_json, refusal, write, write_lines

import ranktrial as api

QIDS = [f"q{number}" for number in range(20)]


def run_file(name, prefix, qids=QIDS, score=lambda rank: -rank):
    return write(name, "".join(f"{q} Q0 {prefix}{n} {n} {score(n)} t\n" for q in qids for n in range(1, 11)))


@pytest.fixture(autouse=True)
def labels():
    write("qrels.txt", "".join(f"{qid} 0 sku-1 1\n" for qid in QIDS))


QRELS = ["--qrels", "qrels.txt"]


class TestNoHitHasALabelledId:
    def test_it_is_refused_with_ids_from_each_side(self):
        run_file("run.trec", "row-")
        pair = ["compare", "--baseline-run", "run.trec", "--candidate-run", run_file("other.trec", "line-")]
        for command in (["evaluate", "--run", "run.trec"], pair):
            message = refusal(*command, *QRELS)
            assert "'row-1'" in message
            assert "'sku-1'" in message

    def test_a_function_is_refused(self):
        with pytest.raises(api.InputError, match="row-0"):
            api.evaluate(lambda question, depth: [f"row-{n}" for n in range(10)], "qrels.txt", queries=QIDS)

    def test_one_run_with_such_an_id_is_enough(self):
        result = api.compare(run_file("good.trec", "sku-"), run_file("bad.trec", "row-"), "qrels.txt", "mrr")
        assert result.deltas["mrr"] == -1

    def test_an_id_that_another_query_labels_is_enough(self):
        write("qrels.txt", "".join(f"{qid} 0 sku-1 1\n" for qid in QIDS) + "other 0 row-7 1\n")
        ranktrial("evaluate", "--run", run_file("run.trec", "row-"), *QRELS)

    def test_a_corpus_may_show_that_the_ids_agree(self):
        command = ["evaluate", "--run", run_file("run.trec", "row-"), *QRELS, "--corpus", "corpus.tsv"]
        write("corpus.tsv", "sku-1\ttent\nsku-2\tstove\n")
        refusal(*command)
        write("corpus.tsv", "sku-1\ttent\nrow-2\tstove\n")
        assert "0.0000" in ranktrial(*command).out

    def test_a_job_is_refused_but_not_one_bad_trial_of_a_sweep(self):
        write_lines("queries.jsonl", ({"id": qid, "text": qid} for qid in QIDS))
        write("own.py", "def search(question, depth, prefix):\n    return [f'{prefix}-{n}' for n in range(10)]\n")
        words = ["dataset=files", "dataset.queries=queries.jsonl", "dataset.qrels=qrels.txt"]
        words.append("search.function=own.py:search")
        assert "'row-0'" in refusal(*words, "+search.params.prefix=row")
        assert "'row-0'" in refusal("-m", *words, "+search.params.prefix=row,line")
        ranktrial("-m", *words, "+search.params.prefix=sku,row", "output_dir=sweep")
        assert read_json("sweep/1/metrics.json")["metrics"]["map"] == 0
        write("corpus.tsv", "sku-1\ttent\nrow-2\tstove\n")
        assert job(*words, "+search.params.prefix=row", "dataset.corpus=corpus.tsv")["metrics"]["map"] == 0
        assert api.evaluate("job").metrics["map"] == 0


@pytest.mark.usefixtures("shared")
class TestTheDefaultLabels:
    @pytest.mark.parametrize(
        ("qids", "prefix"), [(range(1, 41), ""), (range(1200, 1240), ""), ([2, 1215, 1288], "sku-"), ([2, *QIDS], "")]
    )
    def test_a_run_of_something_else_is_refused(self, qids, prefix):
        message = refusal("evaluate", "--run", run_file("run.trec", prefix, qids))
        assert "MS MARCO" in message
        assert "--no-qrels" in message

    def test_a_plainly_other_run_needs_no_download(self, monkeypatch):
        monkeypatch.delattr("ir_datasets.load")
        assert "MS MARCO" in refusal("evaluate", "--run", run_file("run.trec", "sku-"))

    def test_they_are_named(self):
        outcome = ranktrial("evaluate", "--run", write("run.tsv", "2\t4339068\t1\n1215\t7\t1\n"), "--queries", "all")
        assert "msmarco-passage/dev/small" in outcome.out + outcome.err


class TestTheOrderOfHits:
    def test_scores_that_reverse_the_ranks_are_refused(self):
        run = run_file("run.trec", "sku-", score=lambda rank: rank // 2 / 10)
        for command in (["evaluate", "--run", run, *QRELS], ["fuse", "--run", run, run_file("other.trec", "sku-")]):
            assert "--order rank" in refusal(*command)
        for order, mrr in (("rank", 1), ("score", 0.1)):
            result = api.evaluate(run, "qrels.txt", "mrr", order=order)
            assert (result.metrics["mrr"], result.warnings) == (pytest.approx(mrr), [])

    def test_rows_in_memory_are_refused_too(self):
        rows = [{"qid": "q0", "doc_id": f"sku-{rank}", "rank": rank, "score": rank / 10} for rank in (1, 2, 3)]
        with pytest.raises(api.InputError, match="--order rank"):
            api.evaluate(rows, "qrels.txt")

    def test_a_third_column_that_may_be_scores_is_refused(self):
        lines = "q0\tsku-1\t90\nq0\tsku-2\t40\n"
        assert "ranks or scores" in refusal("evaluate", "--run", write("run.tsv", lines), *QRELS)
        assert api.evaluate("run.tsv", {"q0": ["sku-1"]}, "mrr", order="rank").metrics["mrr"] == 0.5
        assert api.evaluate(write("named.tsv", "qid\tdoc\trank\n" + lines), {"q0": ["sku-1"]}, "mrr").warnings == []


def test_a_run_and_qrels_that_are_swapped_are_refused():
    run = {qid: {f"sku-{n}": number + 1 / (n + 2) for n in range(5)} for number, qid in enumerate(QIDS)}
    with pytest.raises(api.InputError, match="swapped"):
        api.evaluate({qid: {"sku-1": 1} for qid in QIDS}, run)


class TestTraffic:
    def queries(self, *traffic, field="traffic"):
        rows = "".join(f"q{n};text {n};{cell}\n" for n, cell in enumerate(traffic))
        return write("queries.csv", f"id;text;{field}\n{rows}")

    def evaluation(self, file):
        return [
            "evaluate",
            "--run",
            write("run.trec", "q0 Q0 sku-1 1 1 t\nq1 Q0 x 1 1 t\n"),
            *QRELS,
            "--query-file",
            file,
        ]

    @pytest.mark.parametrize("cell", ["12.500", "12,500"])
    def test_a_mark_that_may_part_thousands_is_refused(self, cell):
        assert "may be 12500 or 12.5" in refusal(*self.evaluation(self.queries(cell, 800)))
        named = [*self.evaluation(self.queries(cell, 800, field="searches")), "--weight-field", "searches"]
        assert "may be 12500 or 12.5" in refusal(*named)

    def test_a_job_refuses_it_too(self):
        write("own.py", "def search(question, depth):\n    return ['sku-1']\n")
        data = ["dataset=files", f"dataset.queries={self.queries('12.500', 800)}"]
        assert "may be 12500" in refusal(*data, "search.function=own.py:search")

    @pytest.mark.parametrize("cells", [("3.000", "1.000"), ("3.000.000", "1.000.000"), ("1.500", "0.500")])
    def test_a_column_with_one_reading_is_read(self, cells):
        assert "warning" not in ranktrial(*self.evaluation(self.queries(*cells)), "--output-dir", "out").err
        assert read_json("out/metrics.json")["weighted"]["metrics"]["mrr@10"] == 0.75
