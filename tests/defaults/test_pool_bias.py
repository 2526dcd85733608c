"""The simulation of benchmarks/pool_bias.py, with fewer trials."""

import pytest
from support.needs import SHARED, need_collections
from support.pool_simulation import POOLS, Pools

pytestmark = pytest.mark.slow
MORE_TRIALS = {"Three other runs": 200, "Twenty other runs": 100}
"""These rows lie nearest their limits."""


@pytest.fixture(scope="module")
def pools():
    need_collections()
    return Pools(SHARED / "dl21")


@pytest.mark.parametrize("name", POOLS)
def test_verdicts_seldom_have_the_wrong_sign(pools, name):
    tally = pools.tally(MORE_TRIALS.get(name, 30), **POOLS[name])
    assert tally.wrong <= 0.03 * tally.trials
    least_kept = {"Everything": 1, "Twenty other runs": 0.9}.get(name, 0)
    assert tally.right >= least_kept * tally.right_unchecked
    if POOLS[name]["others"] == 0:
        assert tally.wrong_unchecked > 0.3 * tally.trials
