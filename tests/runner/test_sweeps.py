import subprocess
from pathlib import Path

import pytest
from support.commands import COMMAND, dataset, job, own_search, ranktrial, read_json, read_lines, start, write
from support.needs import need_module
from support.servers import proxy
from support.tied_corpus import tied_dataset

from ranktrial.config.composer import Composer
from ranktrial.config.hydra_sweep import Trial
from ranktrial.job.sweep import TrialRunner
from ranktrial.runtime.work import Progress


def sweep(*overrides, status=0):
    ranktrial(*overrides, "-m", "output_dir=sweep", status=status)
    return read_json("sweep/matrix.json")


def sweep_apart(*overrides, status=0):
    """Launchers and sweepers keep global state."""
    done = subprocess.run([*COMMAND, "-m", *overrides, "output_dir=sweep"], capture_output=True, text=True, timeout=400)
    assert done.returncode == status, done.stderr
    return read_json("sweep/matrix.json")


def test_a_grid_gives_labelled_rows_and_a_winner_that_runs():
    matrix = sweep("index=standard,english", "search.params.tie_breaker=0,0.5,1", "baseline=index=standard,0.5")
    labels = [f"index={i} search.params.tie_breaker={t}" for i in ("standard", "english") for t in (0, 0.5, 1)]
    assert (matrix["run_order"], matrix["baseline"], matrix["selection"]["verdict"]) == (labels, labels[1], "better")
    assert len({run["index"]["name"] for run in matrix["runs"].values()}) == 2
    best = matrix["runs"][matrix["selection"]["best"]]
    assert job("--config-dir", "sweep", "experiment=winner")["metrics"] == best["metrics"]
    ranktrial("matrix", "sweep", "--baseline-name", "4", "--measures", "map", "--output-dir", "out")
    assert (read_json("out/matrix.json")["baseline"], read_json("out/matrix.json")["metric_keys"]) == (
        labels[4],
        ["map"],
    )


def test_failures_are_reported_beside_what_finished():
    search = own_search({"query": {"{{ params.kind }}": {"text": "{{ question }}"}}}, params={"kind": "match"})
    sweep(search, "search.params.kind=match,match_phrase,match_bool_prefix,match")
    matrix = sweep(search, "search.params.kind=nope,match,neither", status=3)
    assert matrix["run_order"] == ["search.params.kind=match"]
    assert list(matrix["failed"]) == ["search.params.kind=nope", "search.params.kind=neither"]
    assert "neither" in Path("sweep/report.md").read_text()
    assert not Path("sweep/0/metrics.json").exists()


def test_a_failed_gate_in_one_job_fails_the_sweep():
    matrix = sweep("index=english,standard", "gates.require=[ndcg@10>=0.6]", status=1)
    assert {gate["run_name"]: gate["passed"] for gate in matrix["gates"]} == {
        "index=english": True,
        "index=standard": False,
    }


def test_each_job_keeps_its_own_conventions():
    matrix = sweep("metrics.min_relevance=1,3")
    assert [run["metrics"] for run in matrix["runs"].values()] == [
        read_json(f"sweep/{n}/metrics.json")["metrics"] for n in (0, 1)
    ]
    assert "different conventions" in "".join(matrix["notes"])


def test_several_datasets_give_a_matrix_each():
    tied_dataset(50, 5, seed=2)
    write("conf/dataset/tiny.yaml", "{corpus: corpus.jsonl, queries: queries.jsonl, qrels: qrels.json}")
    ranktrial("-m", "dataset=sample,tiny", "index=english,standard", "baseline=1", "output_dir=sweep")
    across = read_json("sweep/across_datasets.json")
    assert [list(row) for row in across["rows"]] == [["run_name", "sample ndcg@10", "tiny ndcg@10", "mean"]] * 2
    assert read_json("sweep/datasets/tiny/matrix.json")["baseline"] == "index=standard"


@pytest.mark.parametrize(
    ("launcher", "extra", "seed", "settings"),
    [
        ("joblib", "parallel", 3, []),
        (
            "ray",
            "ray",
            4,
            [
                "+hydra.launcher.ray.init.num_cpus=2",
                "+hydra.launcher.ray.init.include_dashboard=false",
                "+hydra.launcher.ray.init._node_ip_address=127.0.0.1",
            ],
        ),
    ],
)
@pytest.mark.slow
def test_launchers_build_each_index_once(engine, launcher, extra, seed, settings):
    need_module(launcher, extra)
    data = tied_dataset(5000, 10, seed)
    matrix = sweep_apart(*data, f"hydra/launcher={launcher}", *settings, "search.params.title_boost=1,2,3")
    indexes = [run["index"] for run in matrix["runs"].values()]
    assert sorted(index["reused"] for index in indexes) == [False, True, True]
    assert engine.totals(indexes[0]["name"])[0] == 5000


@pytest.mark.slow
def test_a_tuner_holds_queries_out_and_survives_failed_trials():
    need_module("optuna", "tune")
    space = ["search.params.title_boost=interval(0,4)", "index.params.b=choice(0.75,7)"]
    matrix = sweep_apart("hydra/sweeper=optuna", "hydra.sweeper.n_trials=8", *space, status=3)
    assert matrix["failed"]
    assert len(matrix["failed"]) + len(matrix["runs"]) == 9
    assert (matrix["baseline"], matrix["selection"]["method"], matrix["selection"]["n_held_out_qids"]) == (
        "defaults",
        "holdout",
        17,
    )


@pytest.mark.slow
def test_a_tuner_prints_its_best_trials_and_what_mattered():
    need_module("optuna", "tune")
    space = ["search.params.title_boost=interval(0,2)", "search.params.tie_breaker=interval(0.49,0.51)"]
    process = start("-m", "hydra/sweeper=optuna", "hydra.sweeper.n_trials=15", *space, "output_dir=tuned")
    out, err = process.communicate()
    assert len((out + err).splitlines()) < 50
    table = out[out.index("The best 5 of 15 trials") :].splitlines()
    assert table[1].split() == ["job", "title_boost", "tie_breaker", "ndcg@10", "held", "out"]
    assert [line.split()[0] for line in table[3:9]][-1] == "untuned"
    assert "each parameter explains: title_boost" in out
    assert Path("tuned/report.md").read_text().count("search.params.title_boost=") > 15


def trial(folder, *overrides):
    return Trial(Path(folder), list(overrides), lambda: Composer().job(overrides))


def test_a_tuner_is_told_nothing_of_the_held_out_queries():
    objective = TrialRunner("token", tunes=True, progress=Progress())(trial("0"))
    held_out = read_json("0/outcome.json")["job"]["held_out"]
    seen = [row["ndcg@10"] for row in read_lines("0/per_query.jsonl") if row["qid"] not in held_out]
    assert (len(seen), objective) == (41, pytest.approx(sum(seen) / 41))


def test_jobs_whose_labels_grew_while_the_sweep_ran_stand_in_one_matrix(engine):
    data = dataset({"a": "apple", "b": "apple pie"}, {"q1": "apple", "q2": "pie"}, {"q1": {"b": 1}, "q2": {"b": 1}})

    def judge_more(method, path, body, forward):
        write("qrels.json", '{"q1": {"a": 1, "b": 1}, "q2": {"b": 1}}')
        return forward()

    with proxy(engine.url, judge_more) as cluster:
        matrix = sweep(*data, *cluster, "search.params.title_boost=1,2")
    assert [read_json(f"sweep/{n}/metrics.json")["metrics"]["mrr@10"] for n in (0, 1)] == [0.75, 1]
    assert [run["metrics"]["mrr@10"] for run in matrix["runs"].values()] == [1, 1]
    assert "The jobs had different labels" in str(matrix["notes"])
