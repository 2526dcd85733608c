"""Gates fail when they lack evidence, follow an audit, and can accept a known loss."""

from pathlib import Path

import pytest
from support.commands import job, ranktrial, read_json, refusal, write, write_lines
from support.settling import follow, rate, selection_in
from support.shops import ranked_by, shop, trec

RUNS = ["--baseline-run", "old.trec", "--candidate-run", "new.trec"]
PAIR = [*RUNS, "--qrels", "qrels.txt"]
QUERIES = [f"q{number}" for number in range(40)]
HIGH, LOW, LOST = ["good", "bad"], ["bad", "good"], ["bad"]


@pytest.fixture(autouse=True)
def labels():
    write("qrels.txt", "".join(f"{qid} 0 good 1\n{qid} 0 bad 0\n" for qid in QUERIES))


def everywhere(docs, **others):
    return dict.fromkeys(QUERIES, docs) | others


def gates(*flags, status):
    ranktrial("compare", *flags, "--output-dir", "out", status=status)
    return read_json("out/comparison.json")["gates"]


def with_traffic(traffic):
    rows = [
        {"id": qid, "text": f"text of {qid}"} | ({"traffic": traffic[qid]} if qid in traffic else {}) for qid in QUERIES
    ]
    return ["--query-file", write_lines("queries.jsonl", rows)]


def test_a_drop_gate_holds_both_means_where_every_query_has_traffic():
    trec("old.trec", everywhere(LOW)), trec("new.trec", everywhere(LOW, q0=LOST, q1=HIGH, q2=HIGH))
    [gate] = gates(*PAIR, *with_traffic(dict.fromkeys(QUERIES, 1) | {"q0": 5000}), "--max-drop", 0.01, status=1)
    assert gate["value"] < -0.6 and "weighted by traffic" in gate["detail"]
    gates(*PAIR, *with_traffic(dict.fromkeys(QUERIES, 1)), "--max-drop", 0.01, status=0)


@pytest.mark.parametrize("gate", [["--max-drop", 0.01], ["--require", "ndcg@10>=0.9"]])
def test_a_weighted_gate_fails_if_most_queries_have_no_weight(gate):
    trec("old.trec", everywhere(HIGH)), trec("new.trec", everywhere(LOW) | dict.fromkeys(QUERIES[:6], HIGH))
    [result] = gates(*PAIR, *with_traffic(dict.fromkeys(QUERIES[:6], 10)), "--weighted", *gate, status=1)
    assert "34 of 40 queries have no traffic" in result["detail"]


@pytest.mark.parametrize("gate", [["--max-drop", 2], ["--max-query-drop", 2], ["--require", "fpr@10<=5"]])
def test_a_gate_that_cannot_fail_is_refused(gate):
    trec("old.trec", everywhere(HIGH)), trec("new.trec", everywhere(LOW))
    assert "cannot fail" in refusal("compare", *PAIR, *gate)
    gates(*PAIR, "--measures", "dcg@10", "--max-drop", 2, status=0)


@pytest.mark.parametrize("accepted", ["q0", "Text of q0", "accepted.txt"])
def test_a_known_loss_can_be_accepted(accepted):
    write("accepted.txt", "\ufefftext of q0\r\n\r\n")
    trec("old.trec", everywhere(LOW)), trec("new.trec", everywhere(HIGH, q0=LOST))
    flags = [*PAIR, *with_traffic({}), "--max-query-drop", 0.2, "--accept", accepted]
    [gate] = gates(*flags, status=0)
    assert "accepted for 'text of q0'" in gate["detail"]
    assert [row["qid"] for row in read_json("out/comparison.json")["accepted_losses"]] == ["q0"]
    assert all("Accepted losses" in Path("out", name).read_text() for name in ("report.md", "report.html"))
    trec("new.trec", everywhere(HIGH, q0=LOST, q1=LOST))
    gates(*flags, status=1)


def test_what_cannot_be_accepted():
    trec("old.trec", everywhere(HIGH)), trec("new.trec", everywhere(LOW))
    assert "Did you mean 'q" in refusal("compare", *PAIR, "--max-drop", 0, "--accept", "q300")
    assert "Give --max-drop" in refusal("compare", *PAIR, "--accept", "q0")
    assert "every query" in gates(*PAIR, "--max-drop", 0, "--accept", *QUERIES, status=1)[0]["detail"]


@pytest.mark.parametrize(("model_likes", "people_like", "status"), [("new", "old", 1), ("old", "new", 0)])
def test_a_significant_audit_decides_a_drop_gate(model_likes, people_like, status):
    trec("old.trec", everywhere(["old"])), trec("new.trec", everywhere(["new"]))
    write("model.txt", "".join(f"{q} 0 {doc} {3 * (doc == model_likes)}\n" for q in QUERIES for doc in ("old", "new")))
    flags = [*RUNS, "--model-qrels", "model.txt"]
    ranktrial("audit", *flags, "--budget", 40, "--output", "audit.csv")
    rate("audit.csv", lambda qid, doc: 2 * (doc == people_like) + int(qid[1:]) % 2)
    [gate] = gates(*flags, "--audit", "audit.csv", "--max-drop", 0.01, status=status)
    assert "the audit says" in gate["detail"]


def test_an_audit_with_no_verdict_corrects_the_labels_of_a_drop_gate():
    trec("old.trec", everywhere(["old"])), trec("new.trec", everywhere(["new"]))
    write("model.txt", "".join(f"{q} 0 old 1\n{q} 0 new 3\n" for q in QUERIES))
    flags = [*RUNS, "--model-qrels", "model.txt"]
    ranktrial("audit", *flags, "--output", "audit.csv")
    rate("audit.csv", lambda qid, doc: 3 * ((doc == "old") == (int(qid[1:]) < 22)))
    [gate] = gates(*flags, "--audit", "audit.csv", "--max-drop", 0.01, status=1)
    assert read_json("out/comparison.json")["selection"]["verdict"] == "no_detectable_difference"
    assert gate["value"] == pytest.approx(-0.1)


def data(qids=QUERIES, **rankings):
    return [*shop([{"id": qid, "text": qid} for qid in qids], **rankings), "dataset.qrels=qrels.txt"]


def test_a_job_accepts_a_loss():
    overrides = data(old=everywhere(LOW), new=everywhere(HIGH, q0=LOST))
    job(*overrides, ranked_by("old"), folder="old")
    gated = [*overrides, ranked_by("new"), "gates.baseline=old", "gates.max_query_drop=0.2"]
    job(*gated, status=1)
    job(*gated, "gates.accept=[q0]")


def test_a_history_keeps_the_jobs_from_before_the_query_set_grew():
    job(*data(QUERIES[:10], high=everywhere(HIGH), low=everywhere(LOW)), ranked_by("high"), folder="jobs/1")
    job(*data(), ranked_by("low"), folder="jobs/2")
    job(*data(), ranked_by("low"), folder="jobs/3")
    ranktrial("history", "jobs", "--max-drop", 0.02, "--output-dir", "out", status=1)
    against = read_json("out/history.json")["against_first"]
    assert (against["job"], against["n_queries"], against["verdict"]) == ("1", 10, "worse")


def test_a_history_sees_a_loss_on_the_queries_that_were_added():
    worse = everywhere(LOW) | dict.fromkeys(QUERIES[:10], HIGH)
    job(*data(QUERIES[:10], high=everywhere(HIGH), worse=worse), ranked_by("high"), folder="jobs/1")
    job(*data(), ranked_by("high"), folder="jobs/2")
    job(*data(), ranked_by("worse"), folder="jobs/3")
    assert "against 2" in ranktrial("history", "jobs", "--max-drop", 0.02, status=1).out


def test_a_sweeps_gates_are_applied_again_with_more_labels():
    overrides = data(old=everywhere(HIGH), new=everywhere(["unrated", "good"]))
    job(*overrides, ranked_by("old"), folder="main")
    gated = ["gates.baseline=main", "gates.require=[mrr@10>=0.9]"]
    ranktrial("-m", *overrides, ranked_by("old,new"), *gated, "output_dir=sweep", status=1)
    for grade, status in ((0, 1), (1, 0)):
        write("more.txt", "".join(f"{qid} 0 unrated {grade}\n" for qid in QUERIES))
        ranktrial("matrix", "sweep", "--add-qrels", "more.txt", "--output-dir", "out", status=status)
        assert [gate["passed"] for gate in read_json("out/matrix.json")["gates"]] == [True, True, *[not status] * 2]
    Path("main").rename("moved")
    assert "cannot be applied" in ranktrial("matrix", "sweep", "--add-qrels", "more.txt", status=1).out


def audited(old, new, *flags, truth=lambda qid, doc: 2 * (doc == "new") + int(qid[1:]) % 2):
    """The flags of a comparison with a rated audit, on a model's labels that favour the baseline."""
    trec("old.trec", old), trec("new.trec", new)
    write("model.txt", "".join(f"{q} 0 old 3\n{q} 0 new 2\n{q} 0 junk 0\n" for q in QUERIES))
    flags = [*RUNS, "--model-qrels", "model.txt", *flags]
    ranktrial("audit", *flags, "--output", "audit.csv")
    rate("audit.csv", lambda query, doc: truth(query.split()[-1], doc))
    return [*flags, "--audit", "audit.csv", "--max-drop", 0.01]


def test_an_audit_does_not_excuse_missing_queries():
    gates(*audited(everywhere(["old"]), {qid: ["new"] for qid in QUERIES[:15]}), status=1)
    selection = selection_in("out")
    assert (selection["verdict"], selection["doubts"][0]["kind"]) == ("undecided", "missing_queries")
    follow(selection["next_commands"], status=1)
    assert selection_in("settled")["doubts"] == [] and selection_in("settled")["held_out_delta"] < 0


@pytest.mark.parametrize("weighted", [[], ["--weighted"]])
def test_an_audit_does_not_excuse_a_loss_of_traffic(weighted):
    queries = with_traffic(dict.fromkeys(QUERIES, 1) | {"q1": 5000})
    truth = {"junk": 0, "old": 2, "new": 3}
    flags = audited(everywhere(["old"]), everywhere(["new"], q1=["junk"]), *queries, truth=lambda _, doc: truth[doc])
    gates(*flags, *weighted, status=1)
    selection = selection_in("out")
    assert (selection["verdict"], selection["doubts"][0]["kind"]) == ("undecided", "traffic")
    follow(selection["next_commands"], status=1)
    assert selection_in("settled")["verdict"] == "worse"


def test_an_audited_gain_does_not_pass_a_gate_on_another_measure():
    flags = audited(everywhere(["junk", "old"]), everywhere(["new"]), truth=lambda _, doc: 3 * (doc != "junk"))
    gates(*flags, status=0)
    write("more.txt", "".join(f"{qid} 0 deep 3\n" for qid in QUERIES))
    deep = everywhere(["junk", "old", *map(str, range(9)), "deep"])
    Path("audit.csv").unlink()
    flags = audited(deep, everywhere(["new"]), "--qrels", "more.txt", truth=lambda _, doc: 3 * (doc in ("old", "new")))
    gates(*flags, "--measures", "recall@20", status=1)
    assert selection_in("out")["verdict"] == "better"


def test_an_audited_loss_can_be_accepted():
    flags = audited(everywhere(["old"]), everywhere(["old"]) | {qid: ["junk"] for qid in QUERIES[:8]},
                    truth=lambda qid, doc: (doc == "old") * (2 + int(qid[1:]) % 2))  # fmt: skip
    gates(*flags, status=1)
    gates(*flags, "--accept", *QUERIES[:8], status=0)


def test_the_commands_settle_the_gate_of_every_candidate():
    many = [f"q{number}" for number in range(210)]
    write("qrels.txt", "".join(f"{qid} 0 good 3\n{qid} 0 fair 2\n{qid} 0 bad 0\n" for qid in many))
    runs = {"old": ["bad", "fair", "good"], "sorted": ["good", "fair", "bad"], "new": ["x", "y", "good"]}
    paths = [trec(f"{name}.trec", dict.fromkeys(many, docs)) for name, docs in runs.items()]
    ranktrial("matrix", *paths, "--qrels", "qrels.txt", "--max-drop", 0, "--output-dir", "out", status=1)
    assert selection_in("out")["verdict"] == "better"
    assert follow(selection_in("out")["next_commands"], lambda *_: 3) == 420


def test_the_busiest_queries_count_though_they_were_not_held_out():
    old, new = everywhere(LOW, q0=HIGH), everywhere(HIGH, q0=LOST)
    queries = [{"id": qid, "text": qid, "traffic": 5000 if qid == "q0" else 1} for qid in QUERIES]
    overrides = [*shop(queries, old=old, new=new), "dataset.qrels=qrels.txt"]
    ranktrial("-m", *overrides, ranked_by("old,new"), "holdout=0.25", "output_dir=sweep")
    assert "q0" not in read_json("sweep/sweep.json")["jobs"][0]["held_out"]
    follow(selection_in("sweep")["next_commands"])
    assert selection_in("settled")["verdict"] == "worse"
    gates("--baseline-run", "sweep/0", "--candidate-run", "sweep/1", "--max-drop", 0.01, "--weighted", status=1)
    assert selection_in("out")["verdict"] == "worse"


@pytest.mark.parametrize(("labelled", "limit", "status"), [("new", 0.001, 1), ("old", 0.05, 0)])
def test_an_audit_with_no_verdict_leaves_a_drop_gate_undecided_while_the_labels_favour_one_run(labelled, limit, status):
    def rating_of(qid, doc):
        is_loss = doc == "new9" and qid in QUERIES[:4]
        return 0 if is_loss else (0, 2, 3)[(int(qid[1:]) + int(doc[-1])) % 3]

    hits = {name: [f"{name}{number}" for number in range(10)] for name in ("old", "new")}
    trec("old.trec", everywhere(hits["old"])), trec("new.trec", everywhere(hits["new"]))
    write("qrels.txt", "".join(f"{q} 0 {doc} {rating_of(q, doc)}\n" for q in QUERIES for doc in hits[labelled]))
    ranktrial("audit", *PAIR, "--budget", 60, "--seed", 1, "--output", "audit.csv")
    rate("audit.csv", rating_of)
    [gate] = gates(*PAIR, "--audit", "audit.csv", "--max-drop", limit, status=1)
    selection = selection_in("out")
    assert selection["verdict"] == "no_detectable_difference"
    assert f"The labels favour {'baseline' if labelled == 'old' else 'candidate'}" in gate["detail"]
    follow(selection["next_commands"], rating_of, status=status)
    assert "favour" not in read_json("settled/comparison.json")["gates"][0]["detail"]


def test_the_commands_of_a_job_on_some_of_the_queries_do_not_fail_it_for_the_rest():
    overrides = data(old=everywhere(["bad", "good"]), new=everywhere(["best", "fine"]))
    job(*overrides, ranked_by("old"), folder="old")
    job(*overrides, ranked_by("new"), "gates.baseline=old", "dataset.max_queries=20", status=1)
    follow(selection_in("job/vs_baseline")["next_commands"], lambda qid, doc: 3)
    assert selection_in("settled")["verdict"] == "better"
