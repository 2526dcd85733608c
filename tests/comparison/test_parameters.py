"""Which parameters mattered, on scores that were made from them."""

import random

import pytest

from ranktrial.comparison.parameters import explained_shares


def test_a_peak_in_the_middle_counts_and_an_idle_parameter_does_not():
    rng = random.Random(0)
    trials = [(rng.random(), rng.random(), rng.choice(["english", "standard"])) for _ in range(40)]
    scores = [-4 * (peaked - 0.5) ** 2 + 0.2 * (index == "english") for peaked, _, index in trials]
    columns = dict(
        zip(
            ["peaked", "idle", "index"],
            ([str(value) for value in values] for values in zip(*trials, strict=True)),
            strict=True,
        )
    )
    shares = explained_shares(columns, scores)
    assert list(shares) == ["peaked", "index", "idle"]
    assert shares["peaked"] > 0.6
    assert shares["idle"] == pytest.approx(0, abs=0.02)
    assert explained_shares({name: values[:6] for name, values in columns.items()}, scores[:6]) == {}
