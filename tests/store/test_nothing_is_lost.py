"""Earlier results move to .previous, the user's files are never overwritten, and one command owns a folder."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.commands import job, ranktrial, read_json, refusal, start, write
from support.released import copy_released
from support.search_api import labelled_queries, page_of, search_api

import ranktrial as api
from ranktrial.store.output_folder import OutputFolder

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
DATA = ["dataset=files", "dataset.corpus=corpus.jsonl", "dataset.queries=queries.jsonl", "dataset.qrels=qrels.json"]
PAIR = ["compare", "--baseline-run", "sweep/0", "--candidate-run", "sweep/2"]


@pytest.fixture(autouse=True)
def used_folders(in_an_empty_folder):
    copy_released("format_1")


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.mark.parametrize("mistake", ["-m serch=x", "index=standard,english", "-m dataset.qrels=none.txt"])
def test_a_mistake_moves_a_sweep_aside_and_no_later_mistake_displaces_it(mistake):
    before = contents("sweep")
    assert "sweep/.previous" in refusal(*DATA, *mistake.split(), "output_dir=sweep")
    failing = [("-m search.function=no_such_module:f,nor_this:f", 3), ("-m dataset.qrels=none.txt,nor.txt", 2)]
    for again, status in [*failing, (mistake, 2), ("search.depth=many", 2)]:
        ranktrial(*DATA, *again.split(), "output_dir=sweep", status=status)
    assert contents("sweep/.previous") == before
    assert not Path("sweep/matrix.json").exists()
    ranktrial("matrix", "sweep/.previous", "--output-dir", "out")


def test_it_holds_the_last_results_and_no_command_finds_them_unasked():
    job(*DATA, "index=standard")
    first = contents("job")
    job(*DATA)
    assert contents("job/.previous") == {name: data for name, data in first.items() if ".previous" not in name}
    shutil.copytree("job", "jobs/a")
    job(*DATA, folder="jobs/b")
    ranktrial("history", "jobs", "--output-dir", "out")
    assert [one["name"] for one in read_json("out/history.json")["jobs"]] == ["a", "b"]


def test_results_stay_whole_when_the_command_reads_some_of_them():
    before = contents("job")
    for _ in range(2):
        refusal("--config", "job/config.yaml", "search.depth=many", "output_dir=job")
    assert contents("job/.previous") == before


def test_a_report_moves_aside_but_never_displaces_a_sweep():
    before = contents("sweep")
    refusal("serch=x", "output_dir=sweep")
    for measure in ("map", "mrr@10"):
        ranktrial("evaluate", "--run", "job", "--measures", measure, "--output-dir", "sweep")
    assert before.items() < contents("sweep/.previous").items()
    assert list(read_json("sweep/.previous/later/metrics.json")["metrics"]) == ["map"]


def test_a_sweep_that_was_interrupted_does_not_displace_a_finished_one():
    def search(question, depth, boost):
        if boost == 2:
            raise KeyboardInterrupt
        return ["d1"]

    before = contents("sweep")
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            api.sweep([*DATA, "search.params.boost=1,2", "output_dir=sweep"], search=search)
    assert before.items() < contents("sweep/.previous").items()
    assert Path("sweep/.previous/later/0/run.tsv").exists()


@pytest.mark.parametrize("original", ["sweep", "job", "span-job"])
def test_a_move_that_is_interrupted_anywhere_is_finished_by_the_next_command(monkeypatch, original):
    before, move, allowed = contents(original), shutil.move, []

    def failing_move(*paths):
        if not allowed:
            raise KeyboardInterrupt
        move(*paths)
        allowed.pop()

    for moved in range(len(before)):
        folder, allowed[:] = shutil.copytree(original, f"out-{moved}"), range(moved)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), OutputFolder(folder) as output:
            patch.setattr(shutil, "move", failing_move)
            output.clear()
        with OutputFolder(folder) as output:
            output.clear()
        assert contents(folder) == {f".previous/{name}": data for name, data in before.items()}


def test_what_the_user_put_there_or_names_as_an_input_is_not_displaced():
    job(*DATA)
    before = contents("job")
    assert "which the command reads" in refusal(*DATA, "gates.baseline=job/.previous", "output_dir=job")
    assert contents("job") == before
    job(*DATA)
    write("job/.previous/notes.txt", "mine")
    write("job/.previous/qrels.txt", "q1 0 d8 3\n")
    job(*DATA)
    assert {b"mine", b"q1 0 d8 3\n"} < set(contents("job/.previous").values())


@pytest.mark.parametrize("name", ["report.md", "report.html", "junit.xml", "metrics.json", "per_query.jsonl"])
@pytest.mark.parametrize(
    "words", ["evaluate --run job --html --require map>=0 --output-dir out", "gates.require=[map>=0] output_dir=out"]
)
def test_a_file_of_the_users_is_not_overwritten(words, name):
    write(f"out/{name}", "mine")
    assert f"Cannot write out/{name}" in refusal(*words.split())
    assert contents("out") == {name: b"mine"}


@pytest.mark.parametrize("name", ["report.md", "matrix.csv", "experiment/winner.yaml"])
def test_nor_by_a_sweep(name):
    write(f"out/{name}", "mine")
    refusal("-m", *DATA, "index=standard,english", "output_dir=out")
    assert contents("out") == {name: b"mine"}


@pytest.mark.parametrize("text", ["my notes", "# Findings\n\nmy notes"])
def test_nor_when_it_has_taken_the_place_of_a_jobs_report(text):
    write("job/report.md", text)
    assert "Cannot write job/report.md" in refusal(*DATA, "output_dir=job")
    assert Path("job/report.md").read_text() == text


@pytest.mark.parametrize(
    ("failing", "name", "words"),
    [
        ("--config job/config.yaml serch=x", "qrels.txt", []),
        ("--config job/config.yaml serch=x", "config.yaml", []),
        ("-m dataset.qrels=none.txt", "experiment/winner.yaml", ["-m"]),
    ],
)
def test_nor_beside_what_a_failed_command_left(failing, name, words):
    refusal(*failing.split(), "output_dir=job")
    write(f"job/{name}", "mine")
    assert f"Cannot write job/{name}" in refusal(*words, *DATA, "output_dir=job")
    assert Path("job", name).read_text() == "mine"


@pytest.mark.parametrize(
    ("config", "folder", "words"),
    [("--config job/config.yaml", "job", []), ("--config-dir sweep experiment=winner", "sweep", ["-m"])],
)
def test_a_config_that_a_failed_rerun_left_behind_is_no_obstacle(config, folder, words):
    refusal(*words, *config.split(), "serch=x", f"output_dir={folder}")
    for _ in range(2):
        ranktrial(*words, *DATA, "name='<a_b> @é 1'", f"output_dir={folder}")


def test_nor_from_python_while_a_name_that_is_not_written_is_no_obstacle():
    write("out/junit.xml", "mine")
    api.evaluate("job").save("out")
    with pytest.raises(api.InputError, match=r"junit\.xml"):
        api.evaluate("job", require="map>=0").save("out")
    assert Path("out/junit.xml").read_text() == "mine"


@contextmanager
def waiting_api():
    """Yields overrides, an event for its first query, and one that lets it answer."""
    asked, may_answer = threading.Event(), threading.Event()

    def answer(sent):
        asked.set()
        may_answer.wait(60)
        return page_of(sent)

    with search_api(answer) as server:
        try:
            yield [*labelled_queries(), server.search()], asked, may_answer
        finally:
            may_answer.set()


def test_a_second_command_leaves_a_running_sweeps_folder_alone():
    with waiting_api() as (words, asked, may_answer), ThreadPoolExecutor() as pool:
        first = pool.submit(api.sweep, [*words, "search.depth=10,20", "output_dir=out"])
        assert asked.wait(60)
        others = [["-m", *DATA, "output_dir=out"], [*DATA, "output_dir=out/0"], [*PAIR, "--output-dir", "out"]]
        assert all("Another command is writing to" in refusal(*other) for other in others)
        refusal("serch=x", "output_dir=out")
        may_answer.set()
        assert first.result().passed
    assert not [name for name in contents("out") if name.startswith(".")]


@pytest.mark.slow
def test_a_killed_command_does_not_keep_its_folder():
    with waiting_api() as (words, asked, may_answer), start(*words, "output_dir=out") as first:
        assert asked.wait(60)
        assert "Another command" in refusal(*PAIR, "--output-dir", "out")
        first.kill()
        first.wait()
        may_answer.set()
        assert job(*words, folder="out")["metrics"] == {"mrr@10": 0.5}
