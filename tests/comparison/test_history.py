"""Jobs in the order that they ran."""

import json
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ttest_rel
from support.commands import job, ranktrial, read_json, refusal, write
from support.needs import PROJECT
from support.shops import shop

import ranktrial as api
from ranktrial.comparison.statistics import against_the_best
from ranktrial.core.scores import Conventions, Coverage, Scores

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
TEXTS = [f"q{number}" for number in range(100)]
MISSES = {"e": 12, "d": 0, "c": 4, "b": 8, "a": 12}
"""By folder, in the order that they ran. Each costs 0.005."""


def run(folder, misses, *overrides, labelled=TEXTS, asked=TEXTS):
    rankings = {text: ["wrong", "right"] if place < misses else ["right"] for place, text in enumerate(TEXTS)}
    write("qrels.json", json.dumps({text: {"right": 1} for text in labelled}))
    labels = ["dataset.qrels=qrels.json", "metrics.measures=[mrr@10]"] if labelled else []
    return job(*shop(asked, before=rankings), *labels, *overrides, folder=folder)


@pytest.fixture(scope="module")
def decline(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("decline"))
        for name, misses in MISSES.items():
            corpus = write("corpus.jsonl", json.dumps({"id": "right", "text": "new" if name < "c" else "old"}))
            run(f"jobs/{name}", misses, f"dataset.corpus={corpus}", labelled=TEXTS[: 50 if name == "e" else 100])
        return Path("jobs").resolve()


def test_small_losses_that_each_pass_add_up(decline):
    assert api.compare(decline / "b", decline / "a", max_drop=0.02).passed
    out = ranktrial("history", decline, "--max-drop", "0.02", "--output-dir", "out", status=1).out
    result = read_json("out/history.json")
    assert [entry["name"] for entry in result["jobs"]] == list(MISSES)
    assert [entry["metrics"]["mrr@10"] for entry in result["jobs"]] == [1 - n / 200 for n in MISSES.values()]
    assert (result["against_first"]["delta"], result["against_first"]["verdict"]) == (0, "no_detectable_difference")
    best = result["against_best"]
    assert (best["job"], best["delta"], best["verdict"]) == ("d", pytest.approx(-0.06), "worse")
    assert [entry["name"] for entry in result["jobs"] if entry["labels_changed"]] == ["d"]
    assert [entry["name"] for entry in result["jobs"] if entry["corpus_changed"]] == ["b"]
    assert "FAIL mrr@10 worsens by at most 0.02, against d" in out
    assert all(mark in Path("out/report.html").read_text() for mark in ("labels changed", "corpus changed"))
    assert "<failure" in Path("out/junit.xml").read_text()

    refusal("history", "nowhere", "--output-dir", "out")
    assert list(Path("out").iterdir()) == [Path("out/.previous")]


def test_other_work_in_the_folder_is_left_out(decline):
    run("jobs/trial", 0, "dataset.max_queries=3")
    shutil.copytree(PROJECT / "tests/released/format_1/sweep", "jobs/sweep")
    run("jobs/last", 0)
    result = api.history(["jobs", decline / "e", decline / "a"], max_drop=0)
    assert [Path(entry["folder"]).name for entry in result.jobs] == ["e", "a", "last"]
    assert (result.passed, result.against_best["verdict"]) == (True, "better")
    assert "Left out 1 job ('trial')" in str(result.warnings)
    assert "Left out 1 sweep" in str(result.warnings)
    assert "two jobs or more" in refusal("history", "jobs")


def test_a_history_with_no_labels_tells_what_changed():
    run("jobs/1", 0, labelled=())
    run("jobs/2", 50, labelled=())
    ranktrial("history", "jobs", "--require", "changed@10<=0.4", "--output-dir", "out", status=1)
    result = read_json("out/history.json")
    assert (result["against_first"]["verdict"], result["against_best"]["verdict"]) == ("unlabelled", "unlabelled")
    assert result["against_first"]["overlap"]["changed@10"] == 0.5


def test_released_jobs_have_a_history_too():
    result = api.history(PROJECT / "tests/released/format_1/sweep")
    assert sorted(entry["name"] for entry in result.jobs) == ["0", "2"]
    assert "recorded no time" in str(result.warnings)


def test_a_job_records_its_time_and_commit():
    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.run(["git", *identity, *words], check=True, capture_output=True, text=True).stdout.strip()

    git("init")
    assert run("first", 0)["provenance"]["git_commit"] is None
    git("add", "before.json")
    git("commit", "-m", "Rankings")
    provenance = run("clean", 0)["provenance"]
    assert (provenance["git_commit"], provenance["git_dirty"]) == (git("rev-parse", "HEAD"), False)
    assert 0 < (datetime.now(UTC) - datetime.fromisoformat(provenance["time"])).total_seconds() < 600
    assert run("edited", 1)["provenance"]["git_dirty"] is True


def test_the_luckiest_of_equal_jobs_is_not_taken_for_a_better_one():
    generator, qids = np.random.default_rng(0), tuple(TEXTS)
    coverage = Coverage(qids, qids, (), (), (), (), True)

    def noise():
        return Scores(qids, {"ndcg": generator.normal(0.5, 0.1, len(qids))}, {}, coverage, Conventions())

    verdicts = [against_the_best(noise(), {str(n): noise() for n in range(10)}, "ndcg").verdict for _ in range(1000)]
    assert verdicts.count("worse") / len(verdicts) < 0.065  # 5%, and twice the simulation's error. Uncorrected, 15%.


def test_a_lead_over_the_best_job_is_the_plain_tests_to_decide():
    generator, qids = np.random.default_rng(0), tuple(TEXTS)
    coverage = Coverage(qids, qids, (), (), (), (), True)
    for _ in range(100):
        latest, *earlier = (
            Scores(qids, {"ndcg": generator.normal(mean, 0.1, len(qids))}, {}, coverage, Conventions())
            for mean in (0.54, *[0.5] * 5)
        )
        found = against_the_best(latest, {str(n): scores for n, scores in enumerate(earlier)}, "ndcg")
        plain = ttest_rel(latest.values["ndcg"], earlier[int(found.best)].values["ndcg"])
        assert (found.verdict == "better") == (plain.pvalue < 0.05 and plain.statistic > 0)


def test_more_unlabelled_queries_do_not_start_the_history_afresh():
    run("jobs/a", 0, labelled=TEXTS[:10], asked=TEXTS[:10])
    for name in "bc":
        run(f"jobs/{name}", 10, labelled=TEXTS[:10])
    charted = api.history("jobs", max_drop=0.01)
    assert (charted.against_first["delta"], charted.passed) == (-0.5, False)


def test_other_labels_stand_in_for_damaged_ones():
    for name in "ab":
        run(f"jobs/{name}", 0)
    write("jobs/b/qrels.txt", "q0 0 right 1\n")
    assert "qrels.txt" in refusal("history", "jobs")
    assert api.history("jobs", "qrels.json").against_first["delta"] == 0
