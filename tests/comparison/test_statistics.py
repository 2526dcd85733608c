import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats

from ranktrial.comparison.statistics import held_out_qids, holm, paired_test, select
from ranktrial.core.scores import Conventions, Coverage, Scores

DIFFERENCES = st.lists(st.integers(-10, 10).map(lambda n: n / 10), min_size=2, max_size=11).map(np.array)


MANY_DIFFERENCES = st.lists(st.integers(-10, 9).map(lambda n: n / 10 + 0.05), min_size=13, max_size=30).map(np.array)


@given(MANY_DIFFERENCES)
def test_t_test_equals_scipy(differences):
    assume(np.ptp(differences) > 0)
    ours, theirs = paired_test(differences), stats.ttest_1samp(differences, 0)
    assert (ours.p_value, ours.ci_low, ours.ci_high) == pytest.approx((theirs.pvalue, *theirs.confidence_interval()))


def exact_p(differences):
    whole = np.rint(differences * 20)
    return stats.permutation_test([whole], np.sum, permutation_type="samples", n_resamples=np.inf).pvalue


@given(DIFFERENCES)
@settings(max_examples=50)
def test_few_changes_get_the_exact_test_and_an_interval_that_agrees(differences):
    assume(np.ptp(differences) > 0 and len(differences) >= 4)
    ours = paired_test(differences)
    assert ours.p_value == pytest.approx(exact_p(differences))
    assert ours.significant == (not ours.ci_low <= 0 <= ours.ci_high)


@given(MANY_DIFFERENCES.map(lambda differences: differences[:13]))
@settings(max_examples=15)
def test_randomisation_nears_the_exact_test(differences):
    p_value = paired_test(differences, test="randomisation").p_value
    assert p_value == pytest.approx(exact_p(differences), abs=0.02)
    assert p_value == paired_test(differences[::-1], test="randomisation").p_value > 0


def test_degenerate_differences():
    assert paired_test(np.zeros(5)).p_value == 1
    assert paired_test(np.array([0.5, np.nan])).p_value is None
    assert paired_test(np.array([-0.1, -0.2, 0]), direction=-1).wins == 2


def test_holm():
    assert holm([0.01, 0.04, None, 0.03, 0.9]) == pytest.approx([0.04, 0.09, None, 0.09, 0.9])


def simulated(seed, gain=0.0, held_out=None):
    """30 runs on 100 queries of varied difficulty. Run 7 has the gain."""
    generator = np.random.default_rng(seed)
    values = generator.uniform(0.2, 0.8, 100) + generator.normal(0, 0.15, (30, 100))
    values[7] += gain
    qids = tuple(f"q{n}" for n in range(100))
    coverage = Coverage(qids, qids, (), (), (), (), True)
    runs = {str(n): Scores(qids, {"map": row}, {}, coverage, Conventions()) for n, row in enumerate(values)}
    direct = {str(n): paired_test(values[n] - values[0]) for n in range(1, 30)}
    selection = select(runs, "0", "map", direct, held_out=held_out and held_out_qids(qids, held_out))
    return selection, direct


def test_equal_runs_seldom_give_a_winner_though_their_best_often_looks_like_one():
    outcomes = [simulated(seed) for seed in range(1000)]
    held_out = np.mean([selection.verdict == "better" for selection, _ in outcomes])
    naive = np.mean([s.best != "0" and direct[s.best].significant for s, direct in outcomes])
    assert held_out <= 0.055
    assert naive > 0.2


def test_a_planted_gain_is_found():
    selections = [simulated(seed, gain=0.1)[0] for seed in range(50)]
    assert sum(s.verdict == "better" and s.best == "7" for s in selections) >= 45


def test_a_tuner_is_judged_on_held_out_queries_alone():
    selection, _ = simulated(0, gain=0.3, held_out=0.3)
    assert (selection.best, selection.verdict, selection.method) == ("7", "better", "holdout")
    assert selection.held_out.wins + selection.held_out.losses == 30


def test_a_tuners_winner_is_picked_without_the_held_out_queries():
    qids = tuple(f"q{n}" for n in range(10))
    coverage = Coverage(qids, qids, (), (), (), (), True)
    values = {"untuned": [0.1] * 10, "seen": [0.2] * 7 + [0.1] * 3, "lucky": [0.1] * 7 + [1, 0.9, 0.95]}
    runs = {name: Scores(qids, {"map": np.array(row)}, {}, coverage, Conventions()) for name, row in values.items()}
    direct = {name: paired_test(np.array(values[name]) - 0.1) for name in ("seen", "lucky")}
    selection = select(runs, "untuned", "map", direct, held_out=qids[7:])
    assert (selection.best, selection.verdict) == ("seen", "no_detectable_difference")
    assert (selection.in_sample_delta, selection.held_out.delta) == pytest.approx((0.1, 0))


@pytest.mark.parametrize("queries", [10, 50, 300])
def test_the_detectable_gain_is_found_four_times_in_five(queries):
    differences = np.random.default_rng(queries).normal(0, 0.2, queries)
    shift = paired_test(differences).detectable / stats.sem(differences)
    power = stats.nct.sf(stats.t.ppf(0.975, queries - 1), queries - 1, shift)
    assert power == pytest.approx(0.8, abs=0.01)
