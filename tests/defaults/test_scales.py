"""Labels own their scale: where it starts, where relevance begins, and who gave them."""

import csv
import json
import re
import shutil
import urllib.request
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
import pytrec_eval
from support.commands import job, ranktrial, read_json, read_lines, refusal, write, write_lines
from support.rating_page import Client

import ranktrial as api

DOCS = "abcdefgh"


@pytest.fixture(autouse=True)
def small_search():
    write("queries.tsv", "q1\ttent\n")
    write_lines("docs.jsonl", [{"id": doc, "title": f"Tent {doc}", "text": doc} for doc in DOCS])
    write("search.py", "def search(question):\n    return ['a', 'b', 'c']\n")
    write("judge.py", "def grade(question, document):\n    return {'a': 1, 'b': 3}.get(document.id, 0)\n")
    run_of("run.trec", {"q1": "abc"})


def run_of(name, rankings):
    lines = (f"{qid} Q0 {doc} {at} {-at} r\n" for qid, docs in rankings.items() for at, doc in enumerate(docs, 1))
    return write(name, "".join(lines))


def table(name, **ratings):
    return write(name, "query,docid,rating\n" + "".join(f"tent,{doc},{rating}\n" for doc, rating in ratings.items()))


def qrels(name, **grades):
    return write(name, "".join(f"q1 0 {doc} {grade}\n" for doc, grade in grades.items()))


def scoring(*files, run="run.trec"):
    given = (word for file in files for word in ("--qrels", file))
    return ["evaluate", "--run", run, "--query-file", "queries.tsv", *given, "--measures", "mrr@10", "dcg@1", "ndcg@10"]


def figures(*words):
    result = json.loads(ranktrial(*words, "--format", "json").out)
    return result["metrics"]


def a_job(*overrides, folder="job", status=0):
    search = ["dataset=files", "dataset.queries=queries.tsv", "dataset.corpus=docs.jsonl"]
    return job(*search, "search.function=search.py:search", *overrides, folder=folder, status=status)


def fill(sheet, rating_of):
    with Path(sheet).open() as file:
        rows = list(csv.DictReader(file))
    with Path(sheet).open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"rating": rating_of(row)} for row in rows)
    return sheet


def pool(*flags):
    ranktrial("pool", "--run", "run.trec", "--query-file", "queries.tsv", *flags, "--output", "sheet.csv")
    return "sheet.csv"


def rated_sheet(*flags, **ratings):
    return fill(pool(*flags), lambda row: ratings[row["docid"]])


@pytest.mark.parametrize("ratings, high", [({"a": 1, "b": 5}, 5), ({"a": 1, "b": 2.33, "c": 3}, 3)])
def test_a_table_that_starts_at_one_needs_its_scale(ratings, high):
    words = scoring(table("stars.csv", **ratings))
    assert f"--scale 1 {high}" in refusal(*words)
    assert figures(*words, "--scale", 1, high)["mrr@10"] == 0.5
    found = api.evaluate("run.trec", "stars.csv", query_file="queries.tsv", scale=(1, high))
    assert found.metrics["mrr@10"] == 0.5


@pytest.mark.parametrize(
    "text",
    [
        "q1 0 a 1\nq1 0 b 4\n",
        "query-id\tcorpus-id\tscore\nq1\ta\t1\nq1\tb\t4\n",
        "query,docid,rating\ntent,a,1\ntent,b,3\n",
        "query,docid,rating\ntent,a,1\ntent,b,5\ntent,c,0\n",
    ],
)
def test_qrels_and_tables_from_zero_keep_their_conventions(text):
    assert figures(*scoring(write("labels.txt", text)))["mrr@10"] == 1


def test_a_quepid_book_states_its_scale():
    pairs = [{"query_text": "tent", "doc_id": doc, "judgements": [{"rating": n}]} for doc, n in (("a", 1), ("b", 4))]
    book = write("book.json", json.dumps({"scale": [1, 2, 3, 4], "query_doc_pairs": pairs}))
    assert figures(*scoring(book))["mrr@10"] == 0.5


def test_a_rating_off_the_declared_scale_is_refused():
    assert "'b' is rated 6, off the scale of 1 to 5" in refusal(*scoring(table("s.csv", a=1, b=6)), "--scale", 1, 5)
    assert "lowest rating and then the highest" in refusal(*scoring("s.csv"), "--scale", 5, 1)


def test_a_job_keeps_its_scale_for_ratings_that_are_added():
    table("stars.csv", a=1, b=5)
    search = ["dataset=files", "dataset.qrels=stars.csv", "search.function=search.py:search"]
    assert "dataset.scale=[1,5]" in refusal(*search)
    assert a_job("dataset.qrels=stars.csv", "dataset.scale=[1,5]")["metrics"]["mrr@10"] == 0.5
    assert figures(*scoring(run="job"))["mrr@10"] == 0.5
    assert figures(*scoring(run="job"), "--scale", 1, 5)["mrr@10"] == 0.5
    corrected = figures(*scoring(run="job"), "--add-qrels", table("fix.csv", a=4, c=1), "--conflicts", "last")
    assert corrected["dcg@1"] == 3


def test_a_declared_scale_leaves_qrels_of_zero_and_one_relevant():
    stars, binary = table("stars.csv", b=1, c=4), qrels("binary.txt", a=1)
    assert figures(*scoring(stars, binary), "--scale", 1, 5)["dcg@1"] == 4
    assert figures(*scoring(binary, stars), "--scale", 1, 5)["ndcg@10"] > 0.9
    other = table("other.csv", a=3, d=0)
    assert "rating_scale" in refusal(*scoring(stars, other), "--scale", 1, 5)
    write(other, "query,docid,rating,rating_scale\ntent,a,3,0..3\ntent,d,0,0..3\n")
    assert figures(*scoring(stars, other), "--scale", 1, 5)["dcg@1"] == 4


def test_a_judges_grade_of_one_is_not_relevant():
    judging = ["--query-file", "queries.tsv", "--corpus", "docs.jsonl", "--function", "judge.py:grade"]
    ranktrial("judge", "--run", "run.trec", *judging, "--output", "model.jsonl")
    words = [*scoring(), "--model-qrels", "model.jsonl"]
    assert figures(*words)["mrr@10"] == 0.5
    assert figures(*words)["dcg@1"] == 1
    assert figures(*words, "--min-relevance", 1)["mrr@10"] == 1
    assert figures(*words, "--qrels", qrels("binary.txt", c=1))["mrr@10"] == 0.5


def test_a_sheets_grade_of_one_is_not_relevant():
    assert figures(*scoring(rated_sheet("--corpus", "docs.jsonl", a=1, b=2, c=0)))["mrr@10"] == 0.5


def test_the_rating_page_states_its_scale_where_the_ratings_do_not_show_it():
    binary = qrels("binary.txt", c=1)
    with api.label(pool("--qrels", binary), no_browser=True) as page:
        client = Client(page)
        while pair := client.open_tab():
            assert client.rate(pair, "1") == 200
    assert figures(*scoring(binary, "sheet.csv"))["mrr@10"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("shown", [["--corpus", "docs.jsonl"], []])
def test_a_sheet_is_put_on_the_scale_of_binary_labels(shown):
    binary = qrels("binary.txt", c=1)
    sheet = rated_sheet("--qrels", binary, *shown, a=1, b=2)
    assert figures(*scoring(binary, sheet)) == figures(*scoring(qrels("all.txt", a=0, b=1, c=1)))


def test_a_sheet_beside_labels_of_zero_to_three_keeps_its_grades():
    graded = table("quepid.csv", c=3, d=0)
    sheet = rated_sheet("--qrels", graded, "--corpus", "docs.jsonl", a=1, b=2)
    whole = qrels("all.txt", a=1, b=2, c=3, d=0)
    assert figures(*scoring(graded, sheet)) == figures(*scoring(whole), "--min-relevance", 2)


def test_bare_qrels_take_the_scale_of_the_labels_that_they_join():
    assert figures(*scoring(qrels("binary.txt", c=1), qrels("more.txt", a=3)))["dcg@1"] == 3
    sheet = rated_sheet("--corpus", "docs.jsonl", a="", b=3, c=0)
    joined = figures(*scoring(sheet, qrels("one.txt", a=1)))
    assert (joined["dcg@1"], joined["mrr@10"]) == (1, 0.5)
    many = qrels("many.txt", a=1, **{f"d{number}": 1 for number in range(30)})
    assert "--scale" in refusal(*scoring(sheet, many))
    assert figures(*scoring(sheet, many), "--scale", 0, 1)["mrr@10"] == 1


@pytest.mark.parametrize("written_by", [qrels, table])
def test_many_labels_that_end_below_a_sheets_top_are_not_read_on_its_scale(written_by):
    sheet = rated_sheet("--corpus", "docs.jsonl", a="", b=3, c=0)
    many = written_by("many.csv" if written_by is table else "many.txt", a=2, **{f"d{n}": n % 3 for n in range(30)})
    assert "no label above 2" in refusal(*scoring(sheet, many))
    assert figures(*scoring(sheet, many), "--scale", 0, 2) == figures(*scoring(many, sheet))
    assert figures(*scoring(sheet, many), "--scale", 0, 3)["dcg@1"] == 2


@pytest.mark.parametrize(
    ("ends", "related", "perfect", "gain"), [((1, 5), 2, 5, 1), ((0, 10), 3, 10, 3), ((0, 1), 0.333333, 1, 1 / 3)]
)
def test_a_related_hit_counts_alike_in_a_sheet_and_on_a_finer_scale(ends, related, perfect, gain):
    stars = table("stars.csv", d=related, b=perfect)
    sheet = rated_sheet("--corpus", "docs.jsonl", a=1, b="", c=2)
    judged = write_lines("model.jsonl", [{"qid": "q1", "doc_id": "a", "label": 1, "source": "model:m", "top_grade": 3}])
    for added in (sheet, judged):
        of_old, of_new = (
            figures(*scoring(stars, added, run=run_of("one.trec", {"q1": docs})), "--scale", *ends)
            for docs in ("db", "ab")
        )
        assert of_new == pytest.approx(of_old, abs=1e-5)
        assert (of_new["dcg@1"], of_new["mrr@10"]) == pytest.approx((gain, 0.5), abs=1e-5)


def three_grades(low=0):
    return table("three.csv", **{f"d{number}": low + number % 3 for number in range(21)})


@pytest.mark.parametrize("low", [0, 1])
def test_a_sheet_beside_three_grades_asks_for_those(low):
    """Nobody but the raters knows whether their middle grade is a sheet's 1 or its 2."""
    three, scale = three_grades(low), ["--scale", 1, 3] if low else []
    said = ranktrial("pool", "--run", "run.trec", *scoring(three)[3:7], *scale, "--output", "sheet.csv").err
    assert f"from {low} to {low + 2}" in said
    page = api.label("sheet.csv", no_browser=True)
    with closing(page), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(page.url) as reply:
        assert re.findall(r'data-grade="(\d)"', reply.read().decode()) == [str(low + step) for step in range(3)]
    sheet = fill("sheet.csv", lambda row: low + "cab".index(row["docid"]))
    joined = figures(*scoring(three, sheet), *scale)
    assert (joined["dcg@1"], joined["mrr@10"]) == (1, 1)
    ranktrial("pool", "--run", "run.trec", *scoring(three)[3:7], *scale, "--output", "book.json")
    assert read_json("book.json")["scale"] == [low, low + 1, low + 2]


def test_an_audit_beside_three_grades_asks_for_those():
    runs = ["--baseline-run", "run.trec", "--candidate-run", run_of("new.trec", {"q1": "cba"})]
    labels = scoring(three_grades())[3:7]
    ranktrial("audit", *runs, *labels, "--output", "audit.csv")
    fill("audit.csv", lambda row: "cab".index(row["docid"]))
    ranktrial("compare", *runs, *labels, "--audit", "audit.csv", "--output-dir", "out")
    assert read_json("out/comparison.json")["selection"]["held_out_delta"] == pytest.approx(-0.5)


def test_ratings_of_one_to_three_need_their_scale_beside_a_sheet():
    sheet = rated_sheet("--corpus", "docs.jsonl", a=0, b=3, c=0)
    assert "--scale 1 3" in refusal(*scoring(three_grades(low=1), sheet))
    assert figures(*scoring("three.csv", sheet), "--scale", 1, 3)["mrr@10"] == 0.5


def test_a_job_from_before_the_judge_does_not_change_what_its_grades_count_as():
    stars = [f"dataset.qrels={table('stars.csv', d=2, e=5)}", "dataset.scale=[1,5]"]
    a_job(*stars)
    Path("job").rename("old")
    alone = a_job(*stars, "dataset.corpus=docs.jsonl", "judge.function=judge.py:grade")["metrics"]
    together = api.compare("old", "job").metrics["candidate"]
    assert (together["ndcg@10"], together["precision@10"]) == (alone["ndcg@10"], alone["precision@10"])


def test_a_scale_is_given_to_the_one_job_that_lacks_it():
    a_job(f"dataset.qrels={qrels('stars.txt', a=1, b=5, d=2)}")
    Path("job").rename("old")
    a_job(f"dataset.qrels={table('stars.csv', a=1, b=5, c=3)}", "dataset.scale=[1,5]")
    compared = api.compare("old", "job", measures=["mrr@10", "cg@3"], scale=(1, 5))
    assert compared.metrics["baseline"] == {"mrr@10": 0.5, "cg@3": 6}


def click_log():
    """People click only a, wherever it is shown."""
    orders = ["abcdef", "bacdef", "cbadef", "dbcaef"] * 3
    rows = (f"{n},tent,{at},{doc},{doc == 'a'}\n" for n, docs in enumerate(orders) for at, doc in enumerate(docs, 1))
    return write("clicks.csv", "session_id,query,position,doc_id,clicked\n" + "".join(rows))


@pytest.mark.parametrize("model", ["coec", "sdbn"])
@pytest.mark.parametrize("states_prior", [True, False])
def test_a_hit_that_was_shown_and_never_clicked_earns_nothing(model, states_prior):
    assert "warning" not in ranktrial("clicks", click_log(), "--model", model, "--output", "labels.jsonl").err
    rows = read_lines("labels.jsonl")
    assert all(row["label"] > 0 for row in rows)
    if not states_prior:
        write_lines("labels.jsonl", [{key: row[key] for key in row.keys() - {"prior_grade"}} for row in rows])
    assert set(figures(*scoring("labels.jsonl", run=run_of("worst.trec", {"q1": "bcd"}))).values()) == {0}
    assert figures(*scoring("labels.jsonl", run=run_of("best.trec", {"q1": "agh"})))["ndcg@10"] == 1
    assert figures(*scoring("labels.jsonl"), "--min-relevance", rows[0]["label"])["mrr@10"] == 1


def test_coec_is_the_default_click_model():
    assert set(api.clicks(click_log()).to_polars()["source"]) == {"clicks:coec"}


@pytest.mark.parametrize("people", [{}, {"c": 1}, {"c": 3}])
def test_a_copy_of_a_jobs_qrels_keeps_its_sources_and_its_figures(people):
    labels = [f"dataset.qrels={qrels('people.txt', **people)}"] if people else []
    recorded = a_job(*labels, "judge=python", "judge.function=judge.py:grade", "judge.model=my judge")
    shutil.copy("job/qrels.txt", "copy.txt")
    ranktrial("evaluate", "--run", "job/run.tsv", "--qrels", "copy.txt", "--output-dir", "again")
    again = read_json("again/metrics.json")
    assert again["labels"]["n_labels"] == recorded["labels"]["n_labels"]
    assert "model:my judge" in again["labels"]["n_labels"]
    assert again["metrics"]["ndcg@10"] == recorded["metrics"]["ndcg@10"]
    assert again["metrics"]["mrr@10"] == recorded["metrics"]["mrr@10"] == 0.5

    with Path("copy.txt").open() as grades, Path("job/run.tsv").open() as run:
        level = int(recorded["settings"]["min_relevance"] or 1)
        evaluator = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(grades), {"ndcg", "recip_rank"}, level)
        values = evaluator.evaluate(pytrec_eval.parse_run(run))["q1"]
    assert values == pytest.approx({"ndcg": again["metrics"]["ndcg@10"], "recip_rank": 0.5})


def test_a_models_judgment_list_from_the_workbench_is_a_models():
    ratings = [{"query": "tent", "ratings": [{"docId": "a", "rating": "1.0"}]}]
    export = write("list.json", json.dumps({"name": "gpt", "type": "LLM_JUDGMENT", "judgmentRatings": ratings}))
    ranktrial(*scoring(export), "--output-dir", "out")
    assert read_json("out/metrics.json")["labels"]["n_labels"] == {"model:gpt": 1}


def audited(rating_of, budget=200, measure="ndcg@10"):
    """The baseline has a true hit for each query. The candidate has only hits that nobody has judged."""
    qids = [f"q{number}" for number in range(100)]
    runs = ["--baseline-run", run_of("old.trec", dict.fromkeys(qids, "a"))]
    runs += ["--candidate-run", run_of("new.trec", dict.fromkeys(qids, "bcd")), "--measures", measure]
    runs += ["--qrels", write("binary.txt", "".join(f"{qid} 0 a 1\n" for qid in qids))]
    ranktrial("audit", *runs, "--budget", budget, "--output", "audit.csv")
    return ["compare", *runs, "--audit", fill("audit.csv", rating_of), "--output-dir", "out"]


@pytest.mark.parametrize("measure", ["ndcg@10", "P@3"])
def test_an_audits_ratings_are_put_on_the_scale_of_the_earlier_labels(measure):
    ranktrial(*audited(lambda row: 2 if int(row["row"]) % 20 == 0 else 1, measure=measure))
    assert read_json("out/comparison.json")["audit"]["verdict"] == "worse"


@pytest.mark.parametrize(
    "rating_of, budget, cause",
    [
        (lambda row: int(row["row"]) % 4, 12, "larger --budget"),
        (lambda row: int(row["row"]) % 5, 200, "the rating 4 is off the scale of 0 to 3"),
    ],
)
def test_an_audit_gives_no_verdict_from_too_few_or_stray_ratings(rating_of, budget, cause):
    assert cause in refusal(*audited(rating_of, budget))


def test_equal_ratings_settle_only_what_a_few_other_ratings_could_not_overturn():
    ranktrial(*audited(lambda row: 0, budget=40))
    audit = read_json("out/comparison.json")["audit"]
    assert (audit["verdict"], audit["ci_high"] > audit["delta"] + 0.1) == ("worse", True)

    qids = [f"q{number}" for number in range(100)]
    longer = {qid: "defg" if number % 10 == 0 else "def" for number, qid in enumerate(qids)}
    runs = ["--baseline-run", run_of("old.trec", dict.fromkeys(qids, "abc"))]
    runs += ["--candidate-run", run_of("new.trec", longer)]
    ranktrial("audit", *runs, "--budget", 40, "--output", "equal.csv")
    ranktrial("compare", *runs, "--audit", fill("equal.csv", lambda row: 2), "--output-dir", "out")
    assert read_json("out/comparison.json")["audit"]["verdict"] == "no_detectable_difference"


def test_a_table_that_leaves_its_labels_column_in_doubt_is_refused():
    text = "query,doc_id,relevance,rating\ntent,a,0,4\ntent,b,1,2\n"
    assert "--columns label=NAME" in refusal(*scoring(write("labels.csv", text)))


@pytest.mark.parametrize("shown", [["--corpus", "docs.jsonl"], []])
def test_a_sheet_whose_best_rating_is_one_has_nothing_relevant(shown):
    binary = qrels("binary.txt", c=1)
    sheet = rated_sheet("--qrels", binary, *shown, a=1, b=0)
    assert figures(*scoring(sheet))["mrr@10"] == 0
    assert figures(*scoring(binary, sheet))["mrr@10"] == pytest.approx(1 / 3)
    assert "--scale 0 1" in ranktrial(*scoring(binary, sheet)).err
    for files in ([sheet], [binary, sheet]):
        assert figures(*scoring(*files), "--scale", 0, 1)["mrr@10"] == 1


@pytest.mark.parametrize("ratings, flags, top", [({"c": 2, "d": 0}, [], 2), ({"c": 5, "d": 1}, ["--scale", 1, 5], 4)])
def test_a_sheet_with_no_documents_is_put_on_the_labels_scale(ratings, flags, top):
    labels = table("labels.csv", **ratings)
    sheet = Path(pool("--qrels", labels, *flags))
    sheet.write_text(sheet.read_text().replace("tent,a,", "tent,a,3"))
    assert figures(*scoring(labels, sheet), *flags)["dcg@1"] == top


def test_a_sheet_that_was_rated_on_another_scale_needs_that_scale():
    stars = table("stars.csv", c=5, d=1)
    sheet = rated_sheet("--qrels", stars, "--scale", 1, 5, a=2, b=5)
    assert "--scale" in refusal(*scoring(sheet))
    assert figures(*scoring(stars, sheet), "--scale", 1, 5)["dcg@1"] == 1


def test_an_audit_whose_best_rating_is_one_finds_nothing_relevant():
    words = audited(lambda row: 1)
    assert "--scale 0 1" in ranktrial(*words).err
    assert read_json("out/comparison.json")["audit"]["verdict"] == "worse"
    ranktrial(*words, "--scale", 0, 1)
    assert read_json("out/comparison.json")["audit"]["verdict"] == "better"


def test_an_audit_that_was_rated_on_another_scale_is_read_with_that_scale():
    ranktrial(*audited(lambda row: 4 + int(row["row"]) % 2), "--scale", 1, 5)
    assert read_json("out/comparison.json")["audit"]["verdict"] == "better"


@pytest.mark.parametrize("others", [0, 30])
@pytest.mark.parametrize("order", [("sheet", "binary"), ("binary", "sheet")])
def test_jobs_labelled_by_a_sheet_and_by_binary_qrels_share_one_scale(order, others):
    labels = {"sheet": rated_sheet("--no-qrels", a=1, b="", c=3)}
    labels["binary"] = qrels("binary.txt", b=1, **{f"d{number}": 0 for number in range(others)})
    for name in order:
        a_job(f"dataset.qrels={labels[name]}", folder=name)
    ranktrial("compare", "--baseline-run", order[0], "--candidate-run", order[1], "--output-dir", "out")
    found, expected = read_json("out/comparison.json")["candidate"], figures(*scoring(qrels("all.txt", b=1, c=1)))
    assert (found["metrics"]["mrr@10"], found["metrics"]["ndcg@10"]) == (0.5, expected["ndcg@10"])
    assert "0.693" in ranktrial("history", *order).out


@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_with_no_header_that_starts_at_one_needs_its_scale(separator):
    words = scoring(write("stars.csv", "q1,a,1\nq1,b,5\n".replace(",", separator)))
    assert "--scale 1 5" in refusal(*words)
    assert figures(*words, "--scale", 1, 5)["mrr@10"] == 0.5


def judge_that_gives(**grades):
    write("stars.py", f"def grade(question, document):\n    return {grades}[document.id]\n")
    return ["judge=python", "judge.function=stars.py:grade"]


@pytest.mark.parametrize("people", [{}, {"d": 1}])
def test_a_judge_function_that_starts_at_one_needs_its_scale(people):
    words = judge_that_gives(a=1, b=5, c=3) + ([f"dataset.qrels={qrels('people.txt', **people)}"] if people else [])
    search = ["dataset=files", "dataset.queries=queries.tsv", "dataset.corpus=docs.jsonl"]
    assert "dataset.scale=[1,5]" in refusal(*search, "search.function=search.py:search", *words)
    assert a_job(*words, "dataset.scale=[1,5]")["metrics"]["mrr@10"] == 0.5
    assert figures(*scoring(run="job"))["mrr@10"] == 0.5


@pytest.mark.parametrize("best", [3, 5])
def test_a_declared_scale_is_a_judge_functions_whatever_grades_it_gave(best):
    a_job(*judge_that_gives(a=2, b=best, c=2), "dataset.scale=[1,5]")
    assert figures(*scoring(run="job"))["dcg@1"] == 1
    judging = ["--query-file", "queries.tsv", "--corpus", "docs.jsonl", "--function", "stars.py:grade"]
    ranktrial("judge", "--run", "run.trec", *judging, "--output", "model.jsonl")
    assert figures(*scoring(), "--model-qrels", "model.jsonl", "--scale", 1, 5)["dcg@1"] == 1


@pytest.mark.parametrize("name", ["product_uid", "item_id", "sku", "ASIN"])
def test_a_name_for_the_document_wins_over_a_bare_id(name):
    labels = write("labels.csv", f"id,{name},search_term,relevance\n1,a,tent,0\n2,b,tent,1\n")
    assert figures(*scoring(labels))["mrr@10"] == 0.5


def test_an_id_that_may_number_the_rows_is_not_taken_for_the_document():
    rows = [{"id": at, "recipe_id": doc, "query": "tent", "rating": at} for at, doc in enumerate("ab")]
    as_csv = write("labels.csv", "id,recipe_id,query,rating\n0,a,tent,0\n1,b,tent,1\n")
    for labels in (as_csv, write_lines("labels.jsonl", rows)):
        assert "'recipe_id'" in refusal(*scoring(labels))
    by_rater = write("labels.csv", "id,rater_id,query,rating\n7,ann,tent,0\n8,bob,tent,1\n")
    assert figures(*scoring(by_rater, run=run_of("numbers.trec", {"q1": "78"})))["mrr@10"] == 0.5


def test_a_header_that_names_no_document_is_refused_for_that():
    labels = write("labels.csv", "recipe,title,search_term,relevance\na,Tent,tent,1\n")
    assert "--columns doc=NAME" in refusal(*scoring(labels))


@pytest.mark.slow
def test_home_depots_ratings_are_scored_on_their_products(shared):
    path = shared / "depot/train.csv.zip"
    with zipfile.ZipFile(path) as archive:
        rows = list(csv.DictReader(archive.read(archive.namelist()[0]).decode("cp1252", "replace").splitlines()))
    worst_first = {}
    for row in sorted(rows, key=lambda row: float(row["relevance"])):
        worst_first.setdefault(row["search_term"].strip(), []).append(row["product_uid"])
    found = api.evaluate(worst_first, path, "ndcg@10", scale=(1, 3))
    assert found.metrics["ndcg@10"] == pytest.approx(0.8358, abs=5e-5)
