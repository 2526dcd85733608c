"""A model's labels beside people's: one scale, and a verdict that says what it rests on."""

import shlex
from pathlib import Path

import pytest
from support.commands import ranktrial, read_json, write, write_lines
from support.rated_world import PAIR, POOL, rate, truth, write_qrels

from ranktrial import compare, evaluate
from ranktrial.comparison.audit import agreement_of

pytestmark = [pytest.mark.usefixtures("world"), pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")]


def counts_as(shared):
    """What each of a model's grades is worth, given (model, human) labels of the same pairs."""
    model = {"q": {f"g{grade}": grade for grade in range(4)} | {f"s{n}": pair[0] for n, pair in enumerate(shared)}}
    people = {"q": {f"s{n}": pair[1] for n, pair in enumerate(shared)}}
    results = [evaluate({"q": {f"g{grade}": 1.0}}, people, "cg", model_qrels=model) for grade in range(4)]
    return [result.metrics["cg"] for result in results], " ".join(results[0].warnings)


def test_each_grade_takes_the_mean_that_people_gave_it():
    shared = [(0, 0)] * 9 + [(0, 2)] + [(1, 0)] * 6 + [(1, 1)] * 4 + [(2, 1)] * 8 + [(2, 2)] * 2 + [(3, 1), (3, 2)] * 5
    assert counts_as(shared) == ([0, 0, 1.2, 1.5], "")


@pytest.mark.parametrize("shared", [[(3, 1), (0, 0)], [(grade, 1) for grade in range(4)] * 20], ids=["few", "positive"])
def test_otherwise_they_are_converted_and_only_the_relevant_ones_count(shared):
    assert counts_as(shared) == ([0, 0, 1, 1], "")


def test_a_judge_that_gave_no_top_grade_keeps_its_scale():
    rows = [{"qid": "q", "doc_id": "a", "label": 1, "source": "model:m", "top_grade": 3}]
    write("labels.csv", "qid,doc_id,label,source,top_grade\nq,a,1,model:m,3\n")
    for file in (write_lines("labels.jsonl", rows), "labels.csv"):
        result = evaluate({"q": {"a": 1.0}}, [file, write("people.txt", "q 0 b 3\n")], "cg").to_dict()
        assert (result["metrics"], result["provisional"]) == ({"cg": 1}, True)


def test_a_threshold_above_every_scaled_grade_is_warned_of():
    result = evaluate({"q": {"a": 1.0}}, {"q": {"b": 3}}, "mrr", model_qrels={"q": {"a": 3}}, min_relevance=4)
    assert any("below min_relevance" in warning for warning in result.warnings)


def test_kappa_is_cohens():
    model, human = [1] * 25 + [0] * 25, [1] * 20 + [0] * 5 + [1] * 10 + [0] * 15
    assert agreement_of(model, human, 1, 1).kappa == pytest.approx(0.4)


def test_a_verdict_on_a_models_labels_is_provisional_everywhere_until_its_commands_settle_it():
    write_qrels("gpt.txt")
    out = ranktrial("compare", *PAIR, "--model-qrels", "gpt.txt", "--max-drop", 0, "--output-dir", "out").out
    for text in (out, *(Path("out", name).read_text() for name in ("report.md", "report.html"))):
        assert "Provisional" in text
        assert "ranktrial audit --baseline-run old.trec" in text
    assert "provisional" in Path("out/junit.xml").read_text()
    document = read_json("out/comparison.json")
    assert (document["selection"]["provisional"], document["labels"]["shares"]) == (True, {"model:gpt": 1})
    draw, _, again = (shlex.split(command)[1:] for command in document["selection"]["next_commands"])
    ranktrial(*draw)
    rate()
    assert "Provisional" not in ranktrial(*again, "--output-dir", "out").out
    assert read_json("out/comparison.json")["selection"]["provisional"] is False


def test_people_win_and_a_model_that_they_overrule_throughout_casts_no_doubt():
    people, model = write_qrels("people.txt"), write_qrels("gpt.txt", lambda *pair: 3 - truth(*pair))
    mixed = compare("old.trec", "new.trec", people, model_qrels=model)
    assert (mixed.deltas, mixed.selection["provisional"]) == (compare("old.trec", "new.trec", people).deltas, False)
    assert f"the same grade for 0.0% of {len(POOL)} pairs" in mixed.to_markdown()
