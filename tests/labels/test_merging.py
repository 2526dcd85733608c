"""Several files of labels as one."""

import json
from pathlib import Path

import pytest
from support.commands import dataset, job, own_search, ranktrial, read_json, read_lines, refusal, write, write_lines

from ranktrial import InputError, evaluate, matrix

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
DOCS = {"a": "apple", "b": "apple pie", "c": "pear", "j": "501 jeans"}
FILES = ["dataset=files", "dataset.corpus=corpus.jsonl"]


def rank_eval(**requests):
    listed = [
        {"id": qid, "params": {"q": text, "on": "text"}, "ratings": [{"_id": doc, "rating": 1}]}
        for qid, (text, doc) in requests.items()
    ]
    return write("rank_eval.json", json.dumps({"requests": listed}))


def sheet(*rows, name="sheet.csv"):
    return write(name, "query,docid,rating\n" + "".join(f"{row}\n" for row in rows))


def grades(*files, **options):
    """Of the documents x and y for the query q."""
    return [evaluate({"q": [doc]}, list(files), "cg", **options).metrics["cg"] for doc in "xy"]


@pytest.mark.parametrize("files", ["[rank_eval.json,sheet.csv]", "[sheet.csv,rank_eval.json]"])
def test_a_query_known_by_id_and_by_text_is_asked_once(files):
    dataset(DOCS, {}, {})
    rank_eval(r1=("apple", "b"), r2=("pear", "c"))
    sheet("apple,a,1")
    search = own_search({"query": {"match": {"{{ query.on }}": "{{ question }}"}}})
    summary = job(*FILES, f"dataset.qrels={files}", "dataset.query_param=q", search)
    assert [row["qid"] for row in read_lines("job/per_query.jsonl")] == ["r1", "r2"]
    assert summary["metrics"]["mrr@10"] == 1
    assert evaluate("job/run.tsv", files[1:-1].split(","), "mrr@10", query_param="q").metrics == {"mrr@10": 1}


@pytest.mark.parametrize("rows", [["tent,t,1", "501,j,1"], ["501,j,1", "tent,t,1"]])
def test_a_text_that_is_another_querys_id_stays_apart(rows):
    queries = write("queries.tsv", "501\ttent\n")
    result = evaluate({"501": ["t"]}, sheet(*rows), "recall", query_file=queries)
    assert (result.metrics, result.coverage["n_qrels_only"]) == ({"recall": 1}, 1)


def test_a_text_that_is_an_id_in_another_file_is_a_query_of_its_own():
    dataset(DOCS, {}, {})
    rank_eval(**{"501": ("pear", "c")})
    sheet("501,j,1")
    summary = job(*FILES, "dataset.qrels=[rank_eval.json,sheet.csv]", "dataset.query_param=q")
    assert [query["text"] for query in read_lines("job/queries.jsonl")] == ["pear", "501"]
    assert summary["metrics"]["recall@100"] == 1


def test_a_sheet_of_ids_still_finds_its_queries():
    files = [write("qrels.txt", "1 0 a 1\n2 0 a 1\n"), sheet("1,b,1", "2,b,1")]
    run = {"1": ["b"], "2": ["b"]}
    assert evaluate(run, files, "mrr").metrics == {"mrr": 1}
    result = evaluate(run, files, "mrr", query_file=write("queries.tsv", "1\ttent\n2\tboots\n"))
    assert result.metrics == {"mrr": 1}
    assert "read as ids" in str(result.to_dict()["notes"])
    assert evaluate(run, files, "mrr", query_file=write("queries.tsv", "1\ttent\n2\t1\n")).metrics == {"mrr": 1}
    sheet("1,b,1")
    with pytest.raises(InputError, match="name the column qid"):
        evaluate(run, files, query_file=write("queries.tsv", "1\ttent\n"))


def test_one_id_with_two_texts_is_refused_unless_it_is_a_rewording():
    files = [write(f"{text}.csv", f"qid,query,docid,rating\nq,{text},{text},1\n") for text in "xy"]
    with pytest.raises(InputError, match=r"has the text 'x' in x\.csv and 'y' in y\.csv"):
        evaluate({"q": ["x"]}, files)
    reworded = write("q.tsv", "q\tz\n")
    with pytest.raises(InputError, match="has the text 'z' in the queries"):
        evaluate({"q": ["x"]}, [write("qrels.txt", "q 0 x 1\n"), files[1]], query_file=reworded)
    write(files[0], "qid,query,docid,rating\nq,y,x,1\n")
    assert evaluate({"q": ["x"]}, files, "mrr", query_file=reworded).metrics == {"mrr": 1}


def test_labels_that_disagree():
    first, second = write("first.txt", "q 0 x 1\nq 0 y 1\n"), write("second.txt", "q 0 x 3\n")
    with pytest.raises(InputError, match=r"is 3 in second.txt but 1 in first.txt.*--conflicts"):
        grades(first, second)
    assert grades(first, second, conflicts="last") == [3, 1]
    assert grades(second, first, conflicts="last") == [1, 1]
    assert grades(first, second, conflicts="mean") == [2, 1]
    raters = write("raters.txt", "q 0 x 0\nq 0 x 0\nq 0 x 1\nq 0 y 2\n")
    with pytest.raises(InputError, match=r"line 3.*on line 1.*--conflicts"):
        grades(raters)
    assert grades(raters, second, conflicts="mean") == [1, 2]
    with pytest.raises(InputError, match="Did you mean 'last'"):
        grades(first, conflicts="lats")


def test_a_person_wins_over_a_model_and_a_model_over_clicks():
    def label_file(source, **labels):
        rows = [{"qid": "q", "query": "red", "doc_id": d, "label": g, "source": source} for d, g in labels.items()]
        return write_lines(f"{source}.jsonl".replace(":", "-"), rows)

    files = [
        write("people.txt", "q 0 x 1\nother 0 x 3\n"),
        label_file("model:m", x=3, y=2),
        label_file("Clicks", x=9, y=9),
    ]
    assert grades(*files) == grades(*files[::-1], conflicts="mean") == [1, 2]
    with pytest.raises(InputError, match="--conflicts"):
        grades(*files, label_file("model:other", y=0))
    job(*dataset({"x": "red"}, {"q": "red"}, {}), f"dataset.qrels={files[1]}")
    assert evaluate("job", measures="cg", add_qrels=files[0]).metrics == {"cg": 1}


@pytest.fixture
def jobs():
    data = dataset(DOCS, {"q1": "apple", "q2": "pear"}, {"q1": {"b": 1}, "q2": {"c": 1}})
    ranktrial("-m", *data, "search.params.title_boost=1,2", "gates.require=[mrr@10>=0.9]", "output_dir=sweep", status=1)
    return data


def test_a_judged_pool_is_added_to_the_jobs_labels(jobs):
    assert "--add-qrels" in ranktrial("pool", "--run", "sweep/0", "sweep/1", "--output", "pool.csv").err
    write("pool.csv", Path("pool.csv").read_text().replace("apple,a,", "apple,a,3"))
    pair = ["compare", "--baseline-run", "sweep/0", "--candidate-run", "sweep/1", "--output-dir", "out"]
    assert "replaced" not in ranktrial(*pair, "--add-qrels", "pool.csv").err
    added = read_json("out/comparison.json")["candidate"]
    assert (added["metrics"]["mrr@10"], added["coverage"]["n_evaluable_qids"]) == (1, 2)
    assert job(*jobs, "dataset.qrels=[qrels.json,pool.csv]")["metrics"] == added["metrics"]
    rescored = matrix("sweep", add_qrels=["pool.csv"])
    assert (list(rescored.metrics.values()), rescored.passed) == ([added["metrics"]] * 2, True)
    assert ranktrial("pool", "--run", "sweep/0", "--add-qrels", "pool.csv").out == "query,docid,rating\n"
    warning = ranktrial(*pair, "--qrels", "pool.csv").err
    assert "replaced the labels of sweep/0" in warning
    assert "--add-qrels" in warning
    assert "replaced" not in ranktrial(*pair, "--qrels", "qrels.json", "--qrels", "pool.csv").err
    assert "--qrels" in refusal("evaluate", "--run", "sweep/0/run.tsv", "--add-qrels", "pool.csv")


def test_a_later_file_corrects_a_jobs_label(jobs):
    sheet("apple,a,1", "apple,b,0")
    assert "--conflicts" in refusal("evaluate", "--run", "sweep/0", "--add-qrels", "sheet.csv")
    ranktrial("evaluate", "--run", "sweep/0", "--add-qrels", "sheet.csv", "--conflicts", "last", "--output-dir", "out")
    corrected = job(*jobs, "dataset.qrels=[qrels.json,sheet.csv]", "dataset.conflicts=last")["metrics"]
    assert read_json("out/metrics.json")["metrics"] == corrected
    assert corrected["precision@10"] == 0.1


def test_a_sweep_over_the_conflicts_rule_keeps_each_jobs_labels():
    data = dataset(DOCS, {"q": "pear"}, {"q": {"c": 3}})
    sheet("pear,c,1")
    rules = ["dataset.qrels=[qrels.json,sheet.csv]", "dataset.conflicts=mean,last", "metrics.measures=[cg]"]
    ranktrial("-m", *data, *rules, "output_dir=sweep")
    [row] = read_json("sweep/across_datasets.json")["rows"]
    assert (row["mean cg"], row["last cg"]) == (2, 1)
