"""A folder holds one run's files or none. The user's other files stay, and so do the command's inputs."""

import json
import os
from pathlib import Path

import pytest
from support.commands import job, ranktrial, read_json, refusal, write
from support.released import copy_released

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
DATA = ["dataset=files", "dataset.corpus=corpus.jsonl", "dataset.queries=queries.jsonl", "dataset.qrels=qrels.json"]
PAIR = ["compare", "--baseline-run", "sweep/0", "--candidate-run", "sweep/2"]
USERS = {"notes.md", "questions.json", "vs_baseline/why.txt", "0/plot.png", "experiment/mine.yaml", "datasets/a.csv"}


@pytest.fixture(autouse=True)
def used_folders(in_an_empty_folder):
    """`job` has passed its gates against a baseline, and `sweep` has two finished jobs and two failed ones."""
    copy_released("format_1")


def files_in(folder):
    """Apart from the earlier results that were moved aside."""
    files = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    return {path.as_posix() for path in files if path.parts[0] != ".previous"}


def with_users_files(folder):
    for name in USERS:
        write(Path(folder, name), "mine")
    return folder


@pytest.mark.parametrize(
    ("folder", "mistake"),
    [
        ("job", "index.params.b=7"),
        ("sweep", "dataset.qrels=none.txt"),
        ("job", "search.depth=many"),
        ("sweep", "dataset=scifct"),
        ("job", "--config-dir=nowhere"),
    ],
)
def test_a_failed_job_leaves_only_the_users_files(folder, mistake):
    refusal(*DATA, mistake, f"output_dir={with_users_files(folder)}")
    assert files_in(folder) == USERS
    refusal("compare", "--baseline-run", "span-job", "--candidate-run", folder)


def test_todays_folders_are_cleared_as_released_ones_are():
    job(*DATA, "gates.baseline=sweep/0", folder="new")
    assert "PASS" in Path("new/vs_baseline/report.md").read_text()
    with pytest.raises(api.InputError):
        api.run(["search.depth=many", "output_dir=new"])
    assert list(Path("new").iterdir()) == [Path("new/.previous")]


def test_a_folder_that_the_config_names_is_cleared_too():
    write("conf/experiment/nightly.yaml", "# @package _global_\noutput_dir: job")
    refusal("experiment=nightly", "index=englsh")
    assert files_in("job") == set()


@pytest.mark.parametrize(
    ("folder", "mistake"), [("sweep", "dataset.qrels=none.txt"), ("job", "index.params.b=interval(0,1)")]
)
def test_a_failed_sweep_leaves_no_earlier_result(folder, mistake):
    refusal("-m", *DATA, *mistake.split(), f"output_dir={with_users_files(folder)}")
    assert files_in(folder) - {"multirun.yaml", "0/outcome.json", "1/outcome.json"} == USERS


@pytest.mark.parametrize(("folder", "words"), [("job", []), ("sweep", []), ("job", ["-m"]), ("sweep", ["-m"])])
def test_a_run_over_another_gives_what_an_empty_folder_would(folder, words):
    ranktrial(*DATA, *words, "output_dir=fresh")
    ranktrial(*DATA, *words, f"output_dir={with_users_files(folder)}")
    assert files_in(folder) == files_in("fresh") | USERS
    assert {Path(folder, name).read_text() for name in USERS} == {"mine"}


def test_a_sweep_over_several_datasets_is_cleared_whole():
    write("other.json", json.dumps({"q1": {"d1": 1}}))
    ranktrial("-m", *DATA, "dataset.qrels=qrels.json,other.json", "output_dir=out")
    before = files_in("out")
    assert len([name for name in before if name.endswith("winner.yaml")]) == 2
    ranktrial("matrix", "out", "--output-dir", "out")
    assert files_in("out") == before
    refusal("serch=x", "output_dir=out")
    assert list(Path("out").iterdir()) == [Path("out/.previous")]


@pytest.mark.parametrize("mistake", ["--qrels none.txt", "--measures ndgc", "--max-drop some", "--nonsense"])
def test_a_failed_file_command_leaves_no_earlier_verdict(mistake):
    ranktrial(*PAIR, "--max-drop", 1, "--output-dir", with_users_files("out"))
    refusal(*PAIR, *mistake.split(), "--output_dir=out")
    assert files_in("out") == USERS


def test_a_report_replaces_one_of_another_kind():
    ranktrial("matrix", "sweep", "--output-dir", "out")
    ranktrial("evaluate", "--run", "job", "--output-dir", "out")
    assert files_in("out") == {"metrics.json", "per_query.jsonl", "report.md"}
    api.compare("sweep/0", "job").save("out")
    assert files_in("out") == {"comparison.json", "per_query.jsonl", "report.md", "report.html"}


def test_files_of_other_tools_stay_though_they_bear_our_names():
    theirs = {"metrics.json": '{"loss": 0.1}', "report.html": "<p>", "junit.xml": "<testsuites/>", "sweep.json": "["}
    for name, text in theirs.items():
        write(f"out/{name}", text)
    refusal(*PAIR, "--measures", "ndgc", "--output-dir", "out")
    refusal("serch=x", "output_dir=out")
    assert files_in("out") == set(theirs)


def test_a_report_in_its_sweeps_folder_keeps_the_sweep():
    before = files_in("sweep")
    refusal("matrix", "sweep", "--measures", "ndgc", "--output-dir", "sweep")
    assert not Path("sweep/report.md").exists()
    ranktrial(*PAIR, "--output-dir", "sweep")
    ranktrial("matrix", "sweep", "--measures", "map", "--output-dir", "sweep")
    assert files_in("sweep") == before | {"report.html"}
    assert read_json("sweep/matrix.json")["metric_keys"] == ["map"]


@pytest.mark.parametrize(
    "words",
    [
        "evaluate --run sweep/0 --output-dir job",
        "evaluate --run job --output-dir sweep",
        "gates.baseline=job output_dir=job",
        "gates.baseline=job output_dir=job serch=x",
        "-m gates.baseline=job index=english,standard output_dir=job",
        "dataset.qrels=job/qrels.txt output_dir=job",
        "gates.basline=job output_dir=job",
        "output_dir=job check",
        "--dry-run output_dir=job",
        "--confg-dir sweep experiment=winner output_dir=sweep",
        "fuse --run job sweep/0 --output job/run.tsv",
        "pool --run job --output job/queries.jsonl",
        "evaluate-answers none.json --output-dir job/vs_baseline",
        "check output_dir=job serch=x",
        "--cfg job output_dir=job serch=x",
    ],
)
def test_a_folder_that_is_refused_or_only_named_stays_whole(words):
    before = files_in(".")
    refusal(*words.split())
    assert files_in(".") == before


def test_a_jobs_inputs_stay_when_it_fails_and_when_it_replaces_their_sweep():
    refusal("--config", "job/config.yaml", "search.depth=many", "output_dir=job")
    assert not Path("job/metrics.json").exists()
    assert job("--config", "job/config.yaml")["metrics"]
    baseline = files_in("sweep/0")
    job("--config-dir", "sweep", "experiment=winner", "gates.baseline=sweep/0", folder="sweep")
    assert (files_in("sweep/0"), Path("sweep/experiment/winner.yaml").exists()) == (baseline, True)
    assert not any(Path("sweep", name).exists() for name in ("sweep.json", "matrix.json", "2"))


def test_a_report_does_not_overwrite_its_input():
    run = write("out/per_query.jsonl", json.dumps({"q1": ["d1"]}))
    assert "which it reads" in refusal("evaluate", "--run", run, "--qrels", "qrels.json", "--output-dir", "out")
    assert files_in("out") == {"per_query.jsonl"}


def test_a_disk_that_fills_late_leaves_none_of_the_files(monkeypatch):
    room = iter(range(2))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in refusal(*PAIR, "--max-drop", 1, "--output-dir", "out", status=3)
    assert files_in("out") == set()


@pytest.mark.parametrize("words", [["dataset.qrel=job/qrels.txt"], ["dataset.qrels=[a, job/qrels.txt]", "index=nope"]])
def test_a_file_that_a_mistaken_command_names_stays(words):
    refusal(*words, "output_dir=job")
    assert {"qrels.txt", "metrics.json"} & files_in("job") == {"qrels.txt"}


def test_labels_edited_in_a_jobs_folder_outlive_the_next_run():
    job(*DATA)
    edited = Path("job/qrels.txt").read_text() + "q1 0 d8 3\n"
    write("job/qrels.txt", edited)
    write("job/metrics.json", '{"loss": 0.1}')
    refusal("serch=x", "output_dir=job")
    assert sorted(Path("job", name).read_text() for name in files_in("job")) == [edited, '{"loss": 0.1}']
