"""Label files that hold quotes, and what then counts as finding one."""

import json
from pathlib import Path

import openpyxl
import pandas
import pytest
from support.commands import job, ranktrial, read_json, refusal, write, write_lines
from support.handbook import (
    FILES,
    LICENCE,
    RETRY,
    TIMEOUT,
    around,
    evaluated,
    function_job,
    write_quotes,
    write_results,
    write_table,
)

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
ROWS = [
    {"question": "How often, and how long?", "quote": RETRY, "file": "client.md", "answer": "Three times."},
    {"question": "How often, and how long?", "quote": TIMEOUT, "file": "", "answer": ""},
    {"question": "May I copy it?", "quote": LICENCE, "file": "", "answer": "No."},
]
RAGAS = [
    {"user_input": ROWS[0]["question"], "reference_contexts": [f"<1-hop>\n\n{RETRY}", f"<2-hop>\n\n{TIMEOUT}"]},
    {"user_input": ROWS[2]["question"], "reference_contexts": [LICENCE]},
]
RESULTS = [
    {"question": ROWS[0]["question"], "retrieved_contexts": [FILES["notes.txt"], RETRY]},
    {"question": ROWS[2]["question"], "retrieved_contexts": [FILES["old/terms.md"]]},
]


def workbook():
    book = openpyxl.Workbook()
    for row in [["Question", "Quote", "File name", "Answer"], *(list(row.values()) for row in ROWS)]:
        book.active.append(row)
    book.save("q.xlsx")
    return "q.xlsx"


def with_cells(write_list):
    return write_table("q.csv", [row | {"reference_contexts": write_list(row["reference_contexts"])} for row in RAGAS])


DATASETS = {
    "csv": lambda: write_table("q.csv", ROWS),
    "excel csv": lambda: write_table("q.csv", ROWS, "utf-8-sig", delimiter=";"),
    "unicode text": lambda: write_table("q.txt", ROWS, "utf-16", delimiter="\t"),
    "xlsx": workbook,
    "jsonl": lambda: write_lines("q.jsonl", ROWS),
    "json": lambda: write("q.json", json.dumps(ROWS, indent=1)),
    "columns": lambda: write("q.json", json.dumps(pandas.DataFrame(RAGAS).to_dict("list"))),
    "columns by pandas": lambda: write("q.json", pandas.DataFrame(RAGAS).to_json()),
    "llamaindex": lambda: write("q.json", json.dumps({"examples": RAGAS})),
    "numbered": lambda: write_table(
        "q.csv",
        [
            {"input": ROWS[0]["question"], "quote 1": RETRY, "quote 2": TIMEOUT},
            {"input": ROWS[2]["question"], "quote 1": LICENCE},
        ],
    ),
    "ragas": lambda: write_lines("q.jsonl", RAGAS),
    "ragas by pandas": lambda: with_cells(str),
    "ragas by numpy": lambda: with_cells(lambda texts: "[" + "\n ".join(map(repr, texts)) + "]"),
    "ragas 0.1": lambda: write_lines(
        "q.jsonl", [{"question": r["user_input"], "contexts": r["reference_contexts"]} for r in RAGAS]
    ),
}


@pytest.mark.parametrize("kind", DATASETS)
def test_every_form_of_a_dataset_gives_the_same_figures(kind):
    dataset, results = DATASETS[kind](), write_lines("results.jsonl", RESULTS)
    summary = evaluated(results, dataset)
    assert [summary["metrics"][name] for name in ("recall@1", "recall@5", "mrr@10")] == [0.5, 0.75, 0.75]
    assert (summary["settings"]["match"], summary["unplaced"]) == ("contains", [])
    assert summary["warnings"] == []
    assert api.evaluate(results, dataset, corpus="files").metrics == summary["metrics"]


def test_frames_and_rows_from_python():
    scored = api.evaluate_spans(pandas.DataFrame(RESULTS), RAGAS, corpus="files", threshold=0.8)
    assert (scored.metrics["recall@5"], scored.passed) == (0.75, False)


def test_a_ragas_test_set_is_model_written():
    dataset = write_lines("q.jsonl", [row | {"synthesizer_name": "multi_hop"} for row in RAGAS])
    assert evaluated(write_lines("results.jsonl", RESULTS), dataset)["provisional"]


def test_what_a_system_retrieved_is_never_taken_for_the_truth():
    rows = write_lines("run.jsonl", [{"question": "q", "contexts": [RETRY], "answer": "a", "ground_truth": "b"}])
    assert "no true span or quote" in refusal("evaluate-spans", rows, rows, "--corpus", "files")


def test_quotes_that_have_no_place_are_listed_and_missed():
    rows = [
        {"id": "ok", "question": "a", "quote": RETRY},
        *({"id": f"x{n}", "question": "b", "quote": f"Nobody ever wrote sentence number {n}."} for n in range(4)),
        {"id": "two", "question": "c", "file": "terms.md"},
        {"id": "none", "question": "d", "file": "gone.md"},
    ]
    summary = evaluated(write_results(ok=[around(RETRY)]), write_lines("q.jsonl", rows))
    assert (summary["metrics"]["recall@5"], summary["coverage"]["n_evaluable_qids"]) == (pytest.approx(1 / 7), 7)
    causes = {one["question_id"]: one["cause"] for one in summary["unplaced"]}
    assert len(causes) == 6
    assert "several files" in causes["two"]
    assert "Cannot locate 6 of 7 labels" in summary["warnings"][0]
    assert "sentence number 3" in Path("out/report.md").read_text()


def test_quotes_need_their_folder():
    files = write_results(a=[around(RETRY)]), write_quotes(a=RETRY)
    assert "--corpus" in refusal("evaluate-spans", *files)
    write("other/a.md", "Nothing of the kind.")
    assert "no label can be located in other" in refusal("evaluate-spans", *files, "--corpus", "other")


@pytest.mark.parametrize(("file", "recall"), [("", 1), ("docs/terms.md", 0), ("C:\\kb\\old\\Terms.pdf", 1)])
def test_a_quote_is_found_at_any_of_its_places_unless_its_file_is_named(file, recall):
    dataset = write_lines("q.jsonl", [{"id": "a", "question": "a?", "quote": LICENCE, "file": file}])
    whole = {"file_path": "old/terms.md", "first_character_index": 0, "last_character_index": 200}
    assert evaluated(write_results(a=[whole]), dataset)["metrics"]["recall@1"] == recall


def test_a_quote_in_another_file_than_the_one_named_is_warned_of():
    dataset = write_lines("q.jsonl", [{"id": "a", "question": "a?", "quote": RETRY, "file": "notes.txt"}])
    assert "in another file" in evaluated(write_results(a=[around(RETRY)]), dataset)["warnings"][0]


def test_a_name_alone_labels_the_whole_file():
    dataset = write_table("q.csv", [{"id": q, "question": q + "?", "file": "./docs/client.md"} for q in "ab"])
    results = write_results(a=[around("Client")], b=[around(LICENCE, path="docs/terms.md")])
    assert evaluated(results, dataset)["metrics"]["recall@1"] == 0.5


@pytest.mark.parametrize(
    ("hits", "mrr"),
    [
        ([around(RETRY, 100, 1500)], 1),
        ([around(RETRY, 100, -1)], 0),
        (
            [around("Requests are retried", 50), around(TIMEOUT), around("three times before the client gives up.")],
            1 / 3,
        ),
        ([around("Requests are retried", 50), around("times before the client gives up.")], 0),
    ],
)
def test_a_quote_is_found_once_the_hits_hold_all_of_it(hits, mrr):
    assert evaluated(write_results(a=hits), write_quotes(a=RETRY))["metrics"]["mrr@10"] == pytest.approx(mrr)


def test_offsets_keep_their_rule_and_the_warning_names_the_key():
    offsets = write("q.json", json.dumps({"rag_questions": [{"question_id": "a", "sources": [around(RETRY)]}]}))
    results = write_results(a=[around(RETRY, 100, 1500)])
    summary = evaluated(results, offsets)
    assert (summary["metrics"]["recall@5"], summary["settings"]["match"]) == (0, "iou")
    assert "metrics.match=contains" in summary["warnings"][0]
    assert evaluated(results, offsets, "--match", "contains")["metrics"]["recall@5"] == 1
    assert evaluated(results, write_quotes(a=RETRY), "--match", "iou")["metrics"]["recall@5"] == 0


def test_a_budget_cuts_the_hit_that_passes_it():
    files = write_results(a=[around(TIMEOUT, 44), around(RETRY, 40, 900)]), write_quotes(a=RETRY)
    enough = 100 + 40 + len(RETRY)
    names = [f"recall@{enough - 1}chars", f"recall@{enough}chars", f"mrr@{enough}chars", "recall@9000chars"]
    summary = evaluated(*files, "--measures", *names)
    assert [summary["metrics"][name] for name in names] == [0, 1, 0.5, 1]
    assert [miss["true_text"] for miss in summary["missed"]] == [RETRY]
    assert "end before the budget of recall@9000chars" in evaluated(*files, "--measures", names[-1])["notes"][-1]
    assert "counts the text of chunks" in refusal(
        "evaluate", "--run", write("r", "q Q0 d 1 1 t\n"), "--qrels", write("j", "q 0 d 1\n"), "--measures", names[0]
    )


def test_each_job_is_scored_where_its_quotes_stood_when_it_ran():
    write_quotes(a=RETRY, b=RETRY)
    search = function_job(repr([RETRY]))
    job(*search, folder="before")
    write("files/docs/client.md", "A new opening. " * 50 + FILES["docs/client.md"])
    assert job(*search, "gates.baseline=before", folder="after")["metrics"]["recall@1"] == 1
    assert read_json("after/vs_baseline/comparison.json")["deltas"]["recall@1"] == 0
    for labels in ({}, {"qrels": "quotes.jsonl", "corpus": "files"}):
        compared = api.compare("before", "after", **labels)
        assert [metrics["recall@1"] for metrics in compared.metrics.values()] == [1, 1]
    assert evaluated("before/search_results.json", "quotes.jsonl")["metrics"]["recall@1"] == 0


def test_a_quote_in_a_file_that_is_kept_from_the_index_is_a_miss():
    data = ["dataset=spans", "dataset.root=files", "dataset.questions=quotes.jsonl", "chunking.size=5000"]
    write_lines(
        "quotes.jsonl", [{"question": "retried", "quote": RETRY}, {"question": "lunch", "quote": "served at noon"}]
    )
    ranktrial("-m", *data, "dataset.include=['*'],['*.md']", "output_dir=sweep")
    matrix = read_json("sweep/matrix.json")
    assert [run["metrics"]["recall@5"] for run in matrix["runs"].values()] == [1, 0.5]
    assert "not indexed ('notes.txt')" in "".join(matrix["warnings"])


def test_repeated_faults_are_summed_up_and_kept_in_a_file():
    results = write_results(**{f"q{n}": [around(RETRY, 0, 2000 + n)] * 12 for n in range(30)})
    flags = "--corpus", "files", "--criteria", "code", "--output-dir", "out"
    outcome = ranktrial("evaluate-spans", results, write_quotes(q0=RETRY), *flags, status=2)
    assert len(outcome.err.splitlines()) == 4
    longest = 2029 + len(RETRY)
    for part in ("390 faults", "--k 12 allows", f"--max-context-length {longest} allows", "out/faults.txt"):
        assert part in outcome.err
    assert len(Path("out/faults.txt").read_text().splitlines()) == 1 + 390
    evaluated(results, "quotes.jsonl", "--k", 12, "--max-context-length", longest)
    assert not Path("out/faults.txt").exists()


@pytest.mark.parametrize(
    ("command", "flags", "refused"),
    [
        ("evaluate-spans", [], []),
        ("evaluate-spans", ["--k", 10], ["--k 10"]),
        ("evaluate-spans", ["--max-context-length", 2000], ["--max-context-length 2000"]),
        ("evaluate-spans", ["--criteria", "docs"], ["--k 10", "--max-context-length 2000"]),
        ("evaluate-spans", ["--criteria", "docs", "--k", 20], ["--max-context-length 2000"]),
        ("evaluate_student_search_results", [], ["--k 10", "--max-context-length 2000"]),
    ],
)
def test_moulinettes_limits_hold_only_where_they_are_asked_for(command, flags, refused):
    files = write_results(q=[around(RETRY, 0, 2232)] * 20), write_quotes(q=RETRY), "--corpus", "files"
    outcome = ranktrial(command, *files, *flags, status=2 if refused else 0)
    assert [limit for limit in ("--k 10", "--max-context-length 2000") if f"over {limit}" in outcome.err] == refused
    assert outcome.out.splitlines()[-1] == str(not refused)


def test_a_table_whose_questions_have_another_name_is_not_taken_for_bare_ones():
    table = write_table("q.csv", [{"frage": "Wie oft?", "quote": RETRY}])
    assert "no field is named question (found: 'frage', 'quote')" in refusal(*function_job("[]", table))


def test_questions_that_a_job_never_asked_are_not_its_misses():
    write_quotes(a=RETRY, b=RETRY, c=RETRY)
    job(*(search := function_job(repr([RETRY]))), folder="all")
    job(*search, "dataset.max_queries=2", folder="some")
    assert api.compare("all", "some").deltas["recall@5"] == 0


@pytest.mark.parametrize(
    ("name", "scored"), [("old/notes.txt", [0]), ("gone/notes.txt", [0]), ("files/notes.txt", [1])]
)
def test_a_files_name_does_not_move_to_another_folder(name, scored):
    write("files/old/notes.txt", "Older notes.")
    write_lines("quotes.jsonl", [{"question": "a", "file": "docs/terms.md"}, {"question": "b", "file": name}])
    job(*function_job(repr(["notes.txt"])), "dataset.exclude=[old]")
    assert api.evaluate("job").per_query["recall@5"].to_list()[1:] == scored
