"""The words of a verdict, and what a comparison says it compared."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
from support.commands import job, ranktrial, read_json

from ranktrial import compare, matrix
from ranktrial.analysis.compare import compare_runs
from ranktrial.analysis.options import Options
from ranktrial.comparison.statistics import folds_of
from ranktrial.reports.blocks import meaning_of
from ranktrial.reports.html.page import render_page
from ranktrial.reports.json_documents import document
from ranktrial.reports.sections import outline
from ranktrial.reports.verdicts import WORDINGS, Wording, verdict_statement
from ranktrial.scoring.measures import ANSWER_MEASURES, DOCUMENT_MEASURES, SPAN_MEASURES, TOTALS

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
QIDS = [f"q{number}" for number in range(40)]
QRELS = {qid: {"good": 1, "bad": 0} for qid in QIDS}
QIDS_OF_TWO_FOLDS = [[QIDS.index(qid) for qid, own in folds_of(QIDS).items() if own == fold] for fold in (0, 1)]


def right_on(numbers):
    return {qid: ["good", "bad"] if number in numbers else ["bad", "good"] for number, qid in enumerate(QIDS)}


def test_the_first_sentence_has_the_verdict_and_the_relative_gain():
    result = compare(right_on(range(20)), right_on(range(30)), QRELS, "P@1")
    assert repr(result).startswith(
        "candidate is better than baseline: precision@1 rises by 50.0%. "
        "On 40 queries, precision@1 goes from 0.5000 to 0.7500 (+0.2500): 10 better, 0 worse. The true change is"
    )
    assert result.to_dict()["headline"]["relative_delta"] == 0.5
    worse = compare(right_on(range(30)), right_on(range(20)), QRELS, "fpr@1")
    assert repr(worse).startswith("candidate is worse than baseline: fpr@1 rises by 100.0%.")


def test_the_sentence_in_the_json_is_the_reports_own():
    result = compare(right_on(range(20)), right_on(range(30)), QRELS, "P@1")
    headline = result.to_dict()["headline"]
    assert result.selection["sentence"] == " ".join([headline["text"], *headline["evidence"]])
    assert f"**{headline['text']}**" in result.to_markdown()


@pytest.mark.parametrize("rivals", [{}, {"c": right_on(range(25))}])
def test_a_new_verdict_needs_only_its_wording(monkeypatch, rivals):
    monkeypatch.setitem(WORDINGS, "novel", Wording("Novel", "flat", "it is unclear if {candidate} beats {baseline}"))
    runs = {"a": right_on(range(5)), "b": right_on(range(35))} | rivals
    findings = compare_runs("matrix", runs, "a", QRELS, Options(measures="P@1"))
    selection = replace(findings.comparison.selection, verdict="novel", leads={})
    findings = replace(findings, comparison=replace(findings.comparison, selection=selection))
    lead = f"It is unclear if b beats {'the baseline' if rivals else 'a'}: precision@1 rises by 600.0%."
    assert document(findings)["selection"]["sentence"].startswith(lead)
    assert outline(findings)[0].blocks[0].text == lead
    page = render_page(findings)
    assert f"<h1>{lead}</h1>" in page
    assert '<span class="badge flat">Novel</span>' in page


def test_a_gain_from_nothing_has_no_percentage():
    result = compare(right_on(()), right_on(range(30)), QRELS, "P@1")
    assert repr(result).startswith("candidate is better than baseline: precision@1 rises by 0.7500.")
    assert result.to_dict()["headline"]["relative_delta"] is None


def test_a_winner_is_set_against_every_other_candidate():
    runs = {"base": right_on(range(5)), "far": right_on(range(15)), "best": right_on(range(35))}
    clear = matrix(runs, QRELS, "P@1")
    assert "It also beats the runner-up, far (p < 0.0001)." in repr(clear)
    close = matrix(runs | {"near": right_on(range(1, 34)), "other": right_on(range(8, 40))}, QRELS, "P@1")
    assert "cannot be distinguished from the runner-up, near (p = 0.5000), or from other." in repr(close)
    assert (clear.to_dict()["headline"]["as_good"], close.to_dict()["headline"]["as_good"]) == ([], ["near", "other"])


def test_the_first_sentence_does_not_stop_at_a_gain_that_luck_has_swollen():
    chance = random.Random(1)
    runs = {"base": right_on(range(5))} | {f"r{n}": right_on(chance.sample(range(40), 25 + n % 2)) for n in range(9)}
    result = matrix(runs, QRELS, "P@1")
    measured, expected = (result.selection[key] / 0.125 for key in ("in_sample_delta", "held_out_delta"))
    assert expected < measured
    assert f"rises by {measured:.1%}, but expect {expected:.1%} on new queries. On 40" in repr(result)


def test_a_tuners_gain_is_that_of_the_queries_it_never_saw():
    runs = {"base": right_on([*range(20, 25)]), "a": right_on(range(35)), "b": right_on([*range(10), *range(20, 25)])}
    statement = verdict_statement(
        compare_runs("matrix", runs, "base", QRELS, Options(measures="P@1"), held_out=QIDS[20:])
    )
    assert statement.lead == "a is better than the baseline: precision@1 rises by 200.0%."
    assert statement.points[0] == (
        "On 20 held-out queries, precision@1 goes from 0.2500 with the baseline, base, "
        "to 0.7500 (+0.5000): 10 better, 0 worse."
    )


def test_every_measure_is_explained():
    names = {*DOCUMENT_MEASURES, *SPAN_MEASURES, *ANSWER_MEASURES} - {*TOTALS, "iprec"}
    assert [name for name in [*names, "IPrec@0.5", "map (depth 100)"] if not meaning_of(name)] == []
    assert meaning_of("recall@4000chars").endswith("in the first 4,000 characters retrieved")
    assert meaning_of("AP(rel=2)").endswith("a label of 2 or more")


def test_two_jobs_are_shown_with_their_names_dates_and_differences():
    before = job("name=Live", folder="old")
    job("search.params.title_boost=2", "search.params.tie_breaker=0.50", folder="new")
    pair = ["compare", "--baseline-run", "old", "--candidate-run", "new", "--output-dir", "out"]
    assert "They differ in search.params.title_boost.\n" in ranktrial(*pair).out
    pair.append("--verbose")
    lines = [line.split() for line in ranktrial(*pair).out.splitlines()]
    assert ["name", "Live", "search.params.title_boost=2", "search.params.tie_breaker=0.50"] in lines
    assert ["search.params.title_boost", "1", "2"] in lines
    assert (
        f"| ran at | {before['provenance']['time'][:16].replace('T', ' ')} UTC |" in Path("out/report.md").read_text()
    )
    differences = read_json("out/comparison.json")["config_differences"]
    assert differences == {"search.params.title_boost": {"baseline": 1, "candidate": 2}}
    Path("new/config.yaml").write_text("{")
    assert "Fewer than two of them have a config to compare." in ranktrial(*pair).out


def test_a_gate_says_what_differs_from_its_baseline():
    job(folder="old")
    job("gates.baseline=old", "gates.max_drop=1", "index.params.b=0.3", folder="new")
    differences = read_json("new/vs_baseline/comparison.json")["config_differences"]
    assert list(differences) == ["index.params.b", "index.settings.similarity.default.b"]


def test_runs_that_all_score_nothing_get_no_verdict():
    nothing = {qid: ["bad"] for qid in QIDS}
    assert repr(matrix(dict.fromkeys("abc", nothing), QRELS)).startswith("No verdict: every run scores 0 on ndcg@10.")


def test_a_verdict_that_is_stricter_than_the_table_says_so():
    runs = {"base": right_on(()), "a": right_on(QIDS_OF_TWO_FOLDS[0]), "b": right_on(QIDS_OF_TWO_FOLDS[1])}
    result = matrix(runs, QRELS, "P@1")
    assert result.verdict == "no_detectable_difference"
    assert "Tested one by one on all queries, 2 candidates are significantly better." in repr(result)
    assert "| a | +0.2000 | see the verdict |  | 8/32/0 |" in result.to_markdown()
