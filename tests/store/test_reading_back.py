"""A job or sweep folder gives back what was run, or says that it cannot."""

import hashlib
import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from support.commands import dataset, job, own_search, ranktrial, read_json, read_lines, refusal, write
from support.needs import PROJECT

from ranktrial import evaluate, fuse

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
RELEASED = PROJECT / "tests/released/format_1"
FRUIT = {"a": "apple", "b": "pear"}


@pytest.mark.parametrize("key", ["query_id", "qid", "id", "question", "text", "vector"])
def test_queries_keep_their_ids_texts_and_fields(key):
    texts = {"q1": "plum", "q2": "apple", "q3": "pear", "q4": "fig"}
    queries = {qid: {"text": text, "metadata": {key: f"x{len(text) % 2}"}} for qid, text in texts.items()}
    qrels = {qid: {"b" if qid == "q3" else "a": 1} for qid in texts}
    ran = job(*dataset(FRUIT, queries, qrels), f"dataset.segment_by={key}")
    ranktrial("evaluate", "--run", "job", "--require", "mrr@10>=0.9", "--output-dir", "out", status=1)
    back = read_json("out/metrics.json")
    assert back["metrics"]["mrr@10"] == 0.5
    assert [back[part] for part in ("coverage", "segments")] == [ran["coverage"], ran["segments"]]
    assert read_lines("out/per_query.jsonl") == read_lines("job/per_query.jsonl")


def test_a_jobs_query_file_keeps_its_ids_when_it_is_named():
    queries = {
        qid: {"text": text, "metadata": {"query_id": qid.upper()}} for qid, text in (("q1", "apple"), ("q2", "plum"))
    }
    data = dataset(FRUIT, queries, {"q1": {"a": 1}, "q2": {"b": 1}})
    job(*data)
    assert job(*data, "dataset.queries=job/queries.jsonl", folder="again")["metrics"]["mrr@10"] == 0.5
    sheet = write("sheet.csv", "query,docid,rating\napple,a,1\n")
    assert evaluate("job/run.tsv", sheet, "mrr", query_file="job/queries.jsonl").metrics == {"mrr": 1}


@pytest.mark.parametrize("qid", ['{"q"}', "[[1]]", "# q", "qid"])
def test_ids_that_look_like_another_format_read_back(qid):
    ran = job(*dataset({"docid": "apple"}, {qid: "apple"}, {qid: {"docid": 1}}))
    assert evaluate("job").metrics == ran["metrics"]


@pytest.fixture(scope="module")
def todays(tmp_path_factory):
    """The released project, with its job run again."""
    project = tmp_path_factory.mktemp("todays")
    shutil.copytree(RELEASED, project, dirs_exist_ok=True)
    with chdir(project):
        job("dataset=files", "dataset.corpus=corpus.jsonl", "dataset.queries=queries.jsonl", "dataset.qrels=qrels.json")
    return project


@pytest.fixture(params=["today's", "released"])
def folder(request, todays):
    shutil.copytree(RELEASED if request.param == "released" else todays, ".", dirs_exist_ok=True)
    return Path("job")


@pytest.mark.parametrize(("name", "kept"), [("run.tsv", -1), ("run.tsv", 0), ("queries.jsonl", -1), ("qrels.txt", -1)])
def test_a_file_cut_at_a_line_end_is_damage(folder, name, kept):
    write(folder / name, "".join((folder / name).read_text().splitlines(keepends=True)[:kept]))
    assert f"{folder / name} is not as the job wrote it" in refusal("evaluate", "--run", folder)
    if name == "run.tsv":
        assert "not as the job wrote it" in refusal("fuse", "--run", folder, "sweep/0")
        assert "not as the job wrote it" in refusal(f"gates.baseline={folder}")


def test_labels_edited_in_a_folder_are_never_used_unsaid(folder):
    write(folder / "qrels.txt", (folder / "qrels.txt").read_text().replace("d2\t0", "d2\t3"))
    if (folder / "job_record.json").exists():
        assert "--add-qrels" in refusal("evaluate", "--run", folder)
    else:
        assert "qrels.txt seems to have changed" in ranktrial("evaluate", "--run", folder).err
    assert evaluate(folder, folder / "qrels.txt", "P@2").per_query.row(0) == ("q1", 1)


def test_a_folder_that_git_gave_windows_line_ends_is_whole(folder):
    before = evaluate(folder)
    for path in (path for path in folder.iterdir() if path.is_file()):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert (evaluate(folder).metrics, evaluate(folder).warnings) == (before.metrics, before.warnings)


def test_a_record_that_is_broken_or_newer_is_refused(folder):
    record = next(path for name in ("job_record.json", "metrics.json") if (path := folder / name).exists())
    stored = read_json(record)
    write(record, json.dumps(stored | {"format_version": 99}))
    assert "Upgrade" in refusal("evaluate", "--run", folder)
    write(record, json.dumps(stored | {"gates": 7}))
    assert f"{record} is damaged" in refusal("evaluate", "--run", folder)


def test_a_sweep_and_its_jobs_are_judged_by_the_test_that_they_chose():
    """Four queries, all better: the t-test says so, and no test of signs can."""
    words = ["tents", "boots", "ropes", "stoves"]
    docs = {word: word[:-1] for word in words}
    qrels = {word: {word: 1, "ghost": number / 10} for number, word in enumerate(words)}
    data = [*dataset(docs, {word: word for word in words}, qrels), "metrics.test=randomisation"]
    ranktrial("-m", *data, "index=standard,english", "output_dir=sweep")
    ranktrial("matrix", "sweep", "--output-dir", "out")
    assert read_json("out/matrix.json")["selection"] == read_json("sweep/matrix.json")["selection"]
    pair = ["compare", "--baseline-run", "sweep/0", "--candidate-run", "sweep/1"]
    assert ranktrial(*pair).out.startswith("No detectable difference")
    assert "is better" in ranktrial(*pair, "--test", "t").out


def test_a_released_sweep_keeps_its_test_too():
    ranktrial("matrix", RELEASED / "sweep", "--output-dir", "out")
    released = read_json(RELEASED / "sweep/matrix.json")["selection"]
    selection = read_json("out/matrix.json")["selection"]
    added = {"provisional": False, "doubts": [], "next_commands": []}
    assert selection == released | added | {"sentence": selection["sentence"]}


def test_a_sweep_whose_job_was_replaced_is_refused():
    shutil.copytree(RELEASED / "sweep", "sweep")
    job(*dataset(FRUIT, {"q": "apple"}, {"q": {"a": 1}}), folder="sweep/2")
    assert "was run again outside the sweep" in refusal("matrix", "sweep")


@pytest.mark.parametrize("tied", ["a_b", "a b"])
def test_fusion_sees_the_true_scores_whatever_the_ids(tied):
    """Both tie on the text, so the title decides. Escaped, 'a b' would sort after 'a-c'."""
    docs = {tied: {"text": "red", "title": "hat"}, "a-c": {"text": "red", "title": "red"}}
    docs["a-d"] = {"text": "red", "title": "hat"}
    data = dataset(docs, {"q": "red"}, {"q": {"a-c": 1}})
    on = {field: {"template": {"query": {"match": {field: "{{ question }}"}}}} for field in ("text", "title")}
    both = own_search(None, "both", searches=on, fusion={"method": "minmax", "weights": {"text": 9}})
    assert job(*data, both)["metrics"]["mrr@10"] == 1
    for field, search in on.items():
        job(*data, own_search(search["template"]), folder=field)
    assert fuse(["text", "title"], "minmax", [9, 1]).to_dict() == {"q": {"a-c": 10, "a-d": 9, tied: 9}}
    if " " in tied:
        assert "count down" in ranktrial("fuse", "--run", "text/run.tsv", "title", "--method", "minmax").err
        write("text/details.json", json.dumps(read_json("text/details.json") | {"scores": {"q": [2, 1]}}))
        assert "details.json is not as the job wrote it" in refusal("fuse", "--run", "text", "title")


def test_a_failed_commands_checksum_does_not_reach_the_next():
    write("run", "q Q0 a 1 1 t\n")
    refusal("evaluate", "--run", "run", "--qrels", "none.txt")
    run = write("run", "q Q0 b 1 1 t\n")
    assert evaluate(run, {"q": {"b": 1}}).to_dict()["input_sha256"] == {
        "run": hashlib.sha256(run.read_bytes()).hexdigest()
    }
