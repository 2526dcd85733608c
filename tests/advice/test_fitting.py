"""The choice among signals, on made-up scores."""

import numpy as np
import pytest

from ranktrial.advice.fitting import Fitter
from ranktrial.advice.pools import Pools
from ranktrial.advice.signals import PRESENT, Signal

QUERIES, DOCS = 60, 20


@pytest.mark.parametrize("seed", range(5))
def test_of_signals_that_score_alike_the_first_is_kept(seed):
    random = np.random.default_rng(seed)
    present, useful = random.random((2, QUERIES, DOCS))
    alike = [useful * scale for scale in (1, 3, 0.7, 11, 1.9)]
    scores = np.stack([present, *alike, np.zeros_like(present)], axis=2).astype(np.float32)
    signals = [Signal(name, name, "match", name, {}) for name in (PRESENT, "first", *"bcde")]
    pools = Pools(list(map(str, range(QUERIES))), [list(map(str, range(DOCS)))] * QUERIES, scores, [{}] * QUERIES)
    fitter = Fitter(pools, (useful > 0.8).astype(np.float32), np.ones(QUERIES, bool), signals, [], 10)
    assert {signals[number].name for number in fitter.model(False).weights} - {PRESENT} == {"first"}
