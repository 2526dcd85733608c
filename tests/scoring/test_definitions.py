import pytest

from ranktrial.reports.blocks import tone_of
from ranktrial.scoring.formulas import DEFINITIONS
from ranktrial.scoring.measures import depth_for, direction, parse_measure, parse_measures


@pytest.mark.parametrize("definition", DEFINITIONS.values(), ids=DEFINITIONS)
def test_every_spelling_leads_to_its_own_measure(definition):
    level = "@0.5" if definition.name == "iprec" else ""
    for spelling in filter(
        None, [definition.name, definition.trec_eval, definition.trec_eval_cut, *definition.spellings]
    ):
        measure = parse_measure(spelling + level)
        assert measure.definition is definition
        assert "{" not in measure.description


def test_the_direction_is_the_same_in_every_spelling():
    assert [direction(key) for key in ("fpr", "FPR(rel=2)@10", "ndcg@10", "recall@4000chars")] == [-1, -1, 1, 1]
    assert parse_measure("fpr@5").description.endswith("in the top 5 hits; lower is better")


def test_a_rise_in_zero_results_is_shown_as_bad():
    assert tone_of(0.1, "zero_results") == "bad"


def test_a_persistence_is_not_also_a_cutoff():
    [measure] = parse_measures("rbp.995")
    assert (measure.p, measure.k, depth_for([measure])) == (0.995, None, 100)
