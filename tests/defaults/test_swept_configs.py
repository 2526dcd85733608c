"""What a sweep settles before any job runs."""

from pathlib import Path

import pytest
from support.commands import ranktrial, refusal, write
from support.search_api import labelled_queries


@pytest.fixture
def data():
    write("mine.py", "def search(question, depth):\n    return [question]\n")
    for name in ("plain", "other"):
        write(f"conf/search/{name}.yaml", "function: mine.py:search")
    write("conf/search/leaky.yaml", "{function: mine.py:search, params: {api_key: hunter2}}")
    return [*labelled_queries(), "output_dir=sweep"]


@pytest.mark.parametrize("options", ["leaky,plain", "plain,leaky", "choice(leaky,plain)"])
def test_a_secret_in_any_swept_option_stops_the_sweep_before_it_starts(data, options):
    assert "'api_key' seems to hold a secret" in refusal("-m", f"search={options}", *data)
    assert not Path("sweep").exists()


def test_options_may_be_swept_with_choice(data):
    ranktrial("-m", "search=choice(plain,other)", *data)
    assert Path("sweep/1/metrics.json").exists()
