"""A key in a URL's query string would be saved with the config and shown in the report."""

from pathlib import Path

import pytest
from support.commands import refusal

from ranktrial.config.composer import Composer

KEY = "Zk3vQ9xLm2Pq8RtY5wBn7Hc"
URL = "http://127.0.0.1:9/find"
SEARCH = ["search.hits=hits", "search.id=id"]
PLACES = {
    "search.url": SEARCH,
    "embedding.url": ["embedding=openai", "embedding.model=m"],
    "judge.url": ["judge=openai", "judge.model=m"],
    "rerank.url": [],
    "cluster.url": [],
}


def assert_refused(*words):
    for sweep in ([], ["-m"]):
        message = refusal(*sweep, *words, "output_dir=out")
        assert "saved" in message
        assert KEY not in message
    assert [path for path in Path().rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    "name",
    [
        "x-algolia-api-key",
        "X-TYPESENSE-API-KEY",
        "x%2Dapi%2Dkey",
        "clientSecret",
        "X-Amz-Signature",
        "code",
        "sig",
        "wskey",
        "appid",
        "api_key%5B%5D",
    ],
)
def test_under_any_usual_name(name):
    assert_refused(f"search.url={URL}?q={{{{question}}}}&{name}={KEY}", *SEARCH)


@pytest.mark.parametrize("key", PLACES)
def test_in_any_url(key):
    assert_refused(*PLACES[key], f"{key}={URL}?code={KEY}")


@pytest.mark.parametrize("word", ["template.x-algolia-api-key=", "template.sig=", f"params.next={URL}?code="])
def test_in_a_template_or_its_params(word):
    assert_refused(f"search.url={URL}", *SEARCH, f"search.{word}{KEY}")


def test_as_a_flag():
    assert "saved" in refusal("questions", "--corpus", ".", "--url", f"{URL}?code={KEY}", "--model", "m")


@pytest.mark.parametrize(
    "query",
    [
        "code=en-GB",
        "sort_key=popularity_last_month",
        "model_key=all-MiniLM-L6-v2",
        "keyword=a",
        "author=x",
        "x-algolia-application-id=A1",
        "key={{id}}",
    ],
)
def test_other_parameters_are_no_secrets(query):
    assert Composer().job([f"search.url={URL}?{query}", *SEARCH]).config.search.url.endswith(query)
