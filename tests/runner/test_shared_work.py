"""What a sweep does once, or beside the next job, gives what each job alone would."""

import json
import os
import subprocess
import threading
from functools import partial
from pathlib import Path

import pytest
from support.commands import COMMAND, job, ranktrial, read_json, write
from support.servers import proxy

from ranktrial.analysis.inputs import RunSource
from ranktrial.backends.elastic.indexing.corpus import CorpusUnits
from ranktrial.errors import InputError, check_positive
from ranktrial.job import inputs, saving
from ranktrial.job import running as jobs
from ranktrial.runtime.second_process import second_process
from ranktrial.runtime.work import in_threads

pytestmark = pytest.mark.slow
BOOSTS = ["-m", "search.params.title_boost=1,2,3", "output_dir=sweep"]


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(name) or original(*arguments))
    return calls


def test_the_dataset_the_corpus_and_each_title_are_read_once(engine, monkeypatch):
    watched = (inputs, "load_dataset"), (CorpusUnits, "_measure"), (RunSource, "map")
    calls, fetched, paths = [counting(monkeypatch, *one) for one in watched], [], []

    def noting(method, path, body, forward):
        paths.append(path)
        fetched.extend(doc["_id"] for doc in (json.loads(body)["docs"] if path.endswith("_mget") else ()))
        return forward()

    with proxy(engine.url, noting) as cluster:
        ranktrial(*BOOSTS, *cluster)
    assert (list(map(len, calls)), len(fetched)) == ([1, 1, 0], len(set(fetched)))
    assert (paths.count("/"), sum("_field_caps" in path for path in paths)) == (1, 1)
    job("search.params.title_boost=3")
    assert read_json("sweep/2/details.json")["titles"] == read_json("job/details.json")["titles"]


def test_the_command_with_its_second_process_writes_what_jobs_and_matrix_would():
    swept = ["metrics.gain=linear,binary", "search.params.title_boost=1,5", "gates.require=[map>=0.1]"]
    subprocess.run([*COMMAND, "-m", *swept, "output_dir=sweep"], check=True, capture_output=True)
    job("metrics.gain=binary", "search.params.title_boost=5", swept[2])
    assert {path.name for path in Path("sweep/3").iterdir()} ^ {path.name for path in Path("job").iterdir()} == {
        "outcome.json"
    }
    for name in ("run.tsv", "qrels.txt", "queries.jsonl", "per_query.jsonl", "config.yaml"):
        assert Path("sweep/3", name).read_text() == Path("job", name).read_text()
    ranktrial("matrix", Path("sweep").resolve(), "--output-dir", "again")
    for name in ("matrix.json", "pairwise_deltas.jsonl", "report.html"):
        assert Path("sweep", name).read_text() == Path("again", name).read_text().replace('href="../sweep/', 'href="')


def test_a_job_that_has_other_measures_than_the_baseline_is_scored_again():
    ranktrial("-m", "metrics.measures=[map],[mrr@10]", "output_dir=sweep")
    first, second = (run["metrics"] for run in read_json("sweep/matrix.json")["runs"].values())
    assert first == second == read_json("sweep/0/metrics.json")["metrics"]


@pytest.mark.parametrize(("gates", "overlaps"), [([], True), (["gates.require=[p95_ms<=60000]"], False)])
def test_a_job_searches_while_the_last_is_written_unless_its_time_is_gated(monkeypatch, gates, overlaps):
    second_search, waits, search, finish = threading.Event(), [], jobs.search_job, jobs.finish_job

    def searching(job, *others):
        if job.config.search.params["title_boost"] == 2:
            second_search.set()
        return search(job, *others)

    monkeypatch.setattr(jobs, "search_job", searching)
    patience = 60 if overlaps else 0.5
    monkeypatch.setattr(
        saving, "finish_job", lambda *given: waits.append(second_search.wait(patience)) or finish(*given)
    )
    ranktrial("-m", "search.params.title_boost=1,2", *gates)
    assert waits == [overlaps, True]


def test_a_job_that_cannot_be_written_fails_alone():
    write("sweep/1/report.md/in-the-way", "")
    done = subprocess.run([*COMMAND, *BOOSTS], capture_output=True, text=True)
    assert (done.returncode, "Cannot write" in done.stderr) == (3, True)
    assert len(read_json("sweep/matrix.json")["runs"]) == 2


def test_the_second_process_does_the_work_until_something_goes_wrong(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    with second_process([]) as helper:
        assert helper.start(os.getpid)() != os.getpid()
        with pytest.raises(InputError, match="count"):
            helper.start(partial(check_positive, "count", 0))()
        assert helper.start(os.getpid)() == os.getpid()


def test_the_second_process_takes_work_from_two_threads_in_turn(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    texts = [str(number) * 100_000 for number in range(40)]
    with second_process([]) as helper:
        assert list(in_threads(lambda text: helper.start(partial(str, text))(), texts, 2)) == texts
        assert helper.start(os.getpid, portable=False)() == os.getpid() != helper.start(os.getpid)()


def test_a_sweep_over_clusters_asks_each_its_own(engine):
    asked = [], []

    def noting(paths):
        return proxy(engine.url, lambda method, path, body, forward: paths.append(path) or forward())

    with noting(asked[0]) as (kind, first), noting(asked[1]) as (_, second):
        ranktrial("-m", kind, f"{first},{second.partition('=')[2]}", "cache=false")
    assert [any("_msearch" in path for path in paths) for paths in asked] == [True, True]


def test_a_swept_job_sees_hydras_own_values():
    ranktrial(*BOOSTS, "name='${hydra:job.num} ${oc.env:MARK} ${hydra:overrides.task.0}'", "+hydra.job.env_set.MARK=x")
    assert read_json("sweep/2/metrics.json")["run_name"] == "2 x ++search.params.title_boost=3"


@pytest.mark.parametrize(
    "words",
    [
        ["search.params.title_boost=5", "search={params:{title_boost:7}}"],
        ["search={params:{title_boost:7}}", "search.params.title_boost=5"],
        ["index=standard", "~index.mappings.date_detection", "+index.settings.max_result_window=500", "name=n"],
        ["+v1.2=other"],
    ],
)
def test_a_swept_job_is_composed_as_it_is_alone(words):
    write("conf/v1.2/other.yaml", "# @package search.params\ntitle_boost: 4")
    ranktrial("-m", *words, "holdout=0.2,0.4", "output_dir=sweep")
    job(*words, "holdout=0.4")
    assert Path("sweep/1/config.yaml").read_text() == Path("job/config.yaml").read_text()
