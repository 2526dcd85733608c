"""RAG figures and verdicts with no measure chosen, and labels that cannot be located."""

import json
import shlex

import pytest
from support.commands import job, ranktrial, read_json, refusal, write, write_lines
from support.handbook import FILES, RETRY, around, function_job, write_handbook, write_quotes, write_results

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
PRIMARY = "char_recall@4000chars"
QIDS = [f"q{number}" for number in range(20)]


def span(path, start, end):
    return {"file_path": path, "first_character_index": start, "last_character_index": end}


def offsets(start, end):
    """Each question's answer is at these offsets of a file of its own."""
    listed = [{"question_id": qid, "question": f"{qid}?", "sources": [span(qid, start, end)]} for qid in QIDS]
    return write("questions.json", json.dumps({"rag_questions": listed}))


def chunks(name, size, count, right_at=None, start=0):
    """Results of `count` chunks a question, of which the one at the rank `right_at` is from the question's file."""

    def hits(qid):
        paths = (qid if rank == right_at else f"other{rank}" for rank in range(1, count + 1))
        return [span(path, start, start + size) for path in paths]

    return write_results(name, **{qid: hits(qid) for qid in QIDS})


def compared(baseline, candidate, *flags):
    runs = ["--baseline-run", baseline, "--candidate-run", candidate]
    printed = ranktrial("compare", *runs, *flags, "--output-dir", "out")
    return read_json("out/comparison.json"), printed


def test_the_largest_chunk_does_not_win_by_its_size():
    small, large = chunks("small.json", 400, 10, right_at=6), chunks("large.json", 2000, 10, right_at=5)
    comparison, printed = compared(small, large, "--qrels", offsets(100, 300))
    assert (comparison["selection"]["verdict"], printed.err.count("arning")) == ("worse", 0)
    assert (comparison["deltas"][PRIMARY], comparison["deltas"]["recall@5"]) == (-1, 1)


def test_a_quarter_of_the_answer_does_not_beat_all_of_it():
    whole, quarter = chunks("whole.json", 2000, 1, right_at=1), chunks("quarter.json", 20, 1, right_at=1, start=900)
    comparison, _ = compared(whole, quarter, "--qrels", offsets(900, 980))
    assert (comparison["selection"]["verdict"], comparison["deltas"][PRIMARY]) == ("worse", -0.75)


def test_a_part_of_the_answer_is_listed_as_missed_and_all_of_it_is_not():
    questions = offsets(900, 980)
    whole, quarter = chunks("whole.json", 2000, 1, right_at=1), chunks("quarter.json", 20, 1, right_at=1, start=900)
    assert [len(api.evaluate(run, questions).to_dict()["missed"]) for run in (whole, quarter)] == [0, len(QIDS)]


def test_hits_that_end_before_the_budget_leave_a_lead_of_longer_ones_undecided():
    small, large = chunks("small.json", 100, 5, right_at=1), chunks("large.json", 800, 5, right_at=4)
    comparison, _ = compared(small, large, "--qrels", offsets(0, 200))
    [doubt] = comparison["selection"]["doubts"]
    assert comparison["selection"]["verdict"] == "undecided"
    assert "--measures char_recall@500chars" in doubt["command"]
    assert "worse" in ranktrial(*shlex.split(doubt["command"])[1:]).out.splitlines()[0].lower()


def test_a_chosen_cutoff_decides_with_a_warning_of_longer_hits():
    small, large = chunks("small.json", 400, 10, right_at=6), chunks("large.json", 2000, 10, right_at=5)
    comparison, printed = compared(small, large, "--qrels", offsets(100, 300), "--measures", "recall@5")
    assert (comparison["selection"]["verdict"], "5.0 times as long" in printed.err) == ("better", True)


def test_fewer_hits_of_the_same_size_are_simply_worse():
    many, few = chunks("many.json", 500, 8, right_at=4), chunks("few.json", 500, 3)
    assert compared(many, few, "--qrels", offsets(0, 80))[0]["selection"]["verdict"] == "worse"


def whole_files():
    for qid in QIDS:
        write(f"files/{qid}", "Some words. " * 2000)
    return write_lines("files.jsonl", [{"id": qid, "question": f"{qid}?", "file": qid} for qid in QIDS])


def test_any_chunk_finds_a_label_that_names_a_whole_file():
    scored = api.evaluate(chunks("run.json", 500, 10, right_at=1), whole_files(), corpus="files")
    assert next(iter(scored.metrics.items())) == (PRIMARY, 1)


def test_the_smallest_chunk_does_not_win_on_whole_files():
    large, small = chunks("large.json", 2000, 10, right_at=4), chunks("small.json", 400, 10, right_at=4)
    comparison, _ = compared(large, small, "--qrels", whole_files(), "--corpus", "files")
    [doubt] = comparison["selection"]["doubts"]
    assert "--measures recall@5" in doubt["command"]
    assert ranktrial(*shlex.split(doubt["command"])[1:]).out.startswith("No detectable difference")


def test_a_rated_chunk_counts_and_ratings_of_one_run_decide_nothing():
    rated, other = chunks("rated.json", 1000, 4), chunks("other.json", 1000, 4, start=500)
    rows = "".join(f"{qid} 0 other{rank}:0-1000 {3 if rank == 2 else 0}\n" for qid in QIDS for rank in range(1, 5))
    comparison, _ = compared(rated, other, "--qrels", offsets(0, 80), "--qrels", write("ratings.txt", rows))
    assert comparison["deltas"][PRIMARY] == -1
    assert [doubt["kind"] for doubt in comparison["selection"]["doubts"]] == ["unjudged"]


def test_a_question_for_which_a_judge_approves_no_chunk_scores_zero():
    questions = write_lines("bare.jsonl", [{"id": qid, "question": f"{qid}?", "answer": "Yes."} for qid in "abcd"])
    run = write_results(**{qid: [span("file", 0, 100)] for qid in "abc"}, d=[])
    grades = {qid: {"file:0-100": 3 if qid == "a" else 0} for qid in "abc"}
    metrics = api.evaluate(run, questions, model_qrels=grades).metrics
    assert [metrics[name] for name in (PRIMARY, "recall@5", "mrr@10")] == [0.25] * 3


def test_a_job_has_the_budget_first_and_still_writes_what_a_grader_accepts():
    write_handbook()
    write_quotes(a=RETRY)
    summary = job(*function_job(repr([f"docs/client.md:{start}-{start + 100}" for start in range(0, 1500, 100)])))
    assert (next(iter(summary["metrics"])), summary["metrics"]["recall@5"]) == (PRIMARY, 1)
    graded = ranktrial("evaluate-spans", "job/search_results.json", "job/questions.json")
    assert graded.out.splitlines()[-1] == "True"


UNREADABLE = {
    "another encoding": lambda text: write("files/menu.txt", text.encode("cp1252")),
    "binary": lambda text: write("files/menu.txt", b"%PDF\0" + text.encode()),
    "gone": lambda text: None,
}


@pytest.mark.parametrize("label", [{"quote": "The café opens at nine on weekdays."}, {"file": "menu.txt"}])
@pytest.mark.parametrize("fault", UNREADABLE)
def test_a_label_whose_file_cannot_be_read_is_a_miss(fault, label):
    write_handbook()
    UNREADABLE[fault]("The café opens at nine on weekdays.")
    rows = [{"id": "a", "question": "a?", "quote": RETRY}, {"id": "b", "question": "b?", **label}]
    files = write_results(a=[around(RETRY)], b=[around(RETRY)]), write_lines("quotes.jsonl", rows)
    graded = ranktrial("evaluate-spans", *files, "--corpus", "files", "--criteria", "docs", status=1)
    assert "Recall@5: 0.5000" in graded.out
    assert ("menu.txt" in graded.err) or fault == "gone"
    summary = job(*function_job(repr([RETRY])), "gates=rag_docs", status=1)
    assert (summary["metrics"][PRIMARY], len(summary["unplaced"])) == (0.5, 1)
    assert api.evaluate("job").metrics == summary["metrics"]
    again = api.evaluate("job/search_results.json", "job/questions.json", corpus="files")
    assert (again.metrics[PRIMARY], len(again.to_dict()["unplaced"])) == (0.5, 1)


def test_one_of_two_quotes_that_cannot_be_located_is_half_a_miss():
    write_handbook()
    quotes = write_quotes(a=[RETRY, "Nobody ever wrote this sentence in any file."])
    assert api.evaluate(write_results(a=[around(RETRY)]), quotes, corpus="files").metrics["recall@5"] == 0.5


def test_a_files_name_does_not_slip_past_the_graders_limit():
    write_handbook()
    files = write_results(a=["docs/client.md"]), write_quotes(a=RETRY)
    length = str(len(FILES["docs/client.md"]))
    assert length in refusal("evaluate-spans", *files, "--corpus", "files", "--max-context-length", 500)
    ranktrial("evaluate-spans", *files, "--corpus", "files", "--max-context-length", length)


def test_a_path_with_a_dot_matches_and_one_from_another_root_is_refused():
    def results(prefix):
        return write_results(**{qid: [span(prefix + qid, 0, 100)] for qid in QIDS})

    assert api.evaluate(results("./"), offsets(0, 100)).metrics["recall@5"] == 1
    assert "same root" in refusal("evaluate", "--run", results("/srv/docs/"), "--qrels", offsets(0, 100))
