"""Searches of known relevance, by people who look at the first hits most."""

import numpy as np
import polars as pl

PEOPLE = ("Look at a hit with chance 1/rank", "Read down until a click satisfies", "Read down, and give up early")


def simulated_clicks(people=PEOPLE[0], informed=True, queries=30, searches=300, hits=10, seed=0):
    """The log, and each pair's true attraction. The logged order varies a little, and if `informed` knows a little."""
    generator = np.random.default_rng(seed)
    truth = generator.uniform(0.05, 0.7, (queries, hits))
    system = informed * truth + generator.normal(0, 0.4, truth.shape)
    shown = np.argsort(-(system[:, None] + generator.normal(0, 0.05, (queries, searches, hits))), axis=2)
    attracted = generator.random(shown.shape) < np.take_along_axis(truth[:, None], shown, axis=2)
    dice = generator.random(shown.shape)
    if people == PEOPLE[0]:
        looks = dice < 1 / np.arange(1, hits + 1)
    else:
        stops = attracted & (dice < 0.6) if people == PEOPLE[1] else dice < 0.25
        looks = stops.cumsum(axis=2) - stops == 0
    query, search, rank = (index.ravel() for index in np.indices(shown.shape))
    log = {"session_id": search, "query": query, "rank": rank, "doc_id": shown.ravel()}
    return pl.DataFrame(log | {"clicked": (looks & attracted).ravel()}), truth
