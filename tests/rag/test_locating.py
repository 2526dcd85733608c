"""Where a quote is found to stand."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.handbook import FILES, LICENCE, RETRY, TIMEOUT

from ranktrial.datasets.quote_finder import QuoteFinder

PIECES = st.sampled_from(["tent ", "Tent", "stove.", "\r\n", "é", "e\u0301", "😀", "日本語", "**", "x" * 700, " ", "ﬁ"])


def located(quote, texts=FILES):
    finder = QuoteFinder(texts)
    spans = finder.unedited(quote).spans or finder.edited(quote).spans
    return [texts[path][start:end] for path, start, end in spans]


@given(st.lists(st.lists(PIECES, max_size=12).map("".join), min_size=1, max_size=3), st.data())
def test_any_part_of_a_text_is_found_as_it_is(texts, data):
    start, end = sorted(data.draw(st.integers(0, len(texts[-1]))) for _ in "ab")
    if quote := texts[-1][start:end].strip():
        found = located(quote, {str(number): text for number, text in enumerate(texts)})
        assert quote in found or len(found) > 1000


@pytest.mark.parametrize(
    "quote",
    [
        "The default  timeout is 30\u00a0seconds,\r\nand it can\u2019t be zero.",
        "the **default timeout** is `30` seconds, and it can't be zero.",
        "The default timout is 30 secnods, and it cannot be zero.",
        "The timeout is 30 seconds, and it can't be zero",
        "\u201c\u2026The default timeout is 30 seconds, and it can't be zero.\u201d",
        "The default timeout is [...] it can't be zero.",
    ],
)
def test_a_retyped_quote_is_located_on_the_files_own_words(quote):
    [found] = located(quote)
    assert found in TIMEOUT
    assert found.endswith(("zero", "zero."))
    assert "timeout is 30" in found


@pytest.mark.parametrize("quote", ["Requests are logged twice after the server starts up.", "retried 4 times", "?!"])
def test_another_sentence_is_not_located(quote):
    assert located(quote) == []


def test_a_copy_counts_however_it_is_wrapped_and_a_near_copy_does_not():
    assert len(located(LICENCE)) == 2
    texts = {
        "a": "Refunds take 30 days in all shops.",
        "b": "Refunds take 60 days in all shops.",
        "c": "x 130 days in all shops",
    }
    assert located("Refunds take 60 days in all shops.", texts) == [texts["b"]]
    assert len(located("30 days in all shops", texts)) == 1
    assert located("if size > limit: stop", {"a": "if size < limit: stop", "b": "if size > limit: stop"}) == [
        "if size > limit: stop"
    ]


def test_a_quote_does_not_run_from_one_file_into_the_next():
    assert located(RETRY, {"a": RETRY[:30], "b": RETRY[30:]}) == []


def test_scripts_with_no_spaces():
    text = "東京は日本の首都であり、人口は約千四百万人です。"
    text += "大阪は西日本で最大の都市であり、商業の中心として知られています。"
    assert located("大阪は西日本で最大の都市で、商業の中心として知られています", {"a": text}) == [
        text[text.index("大阪") : -1]
    ]


def test_edited_quotes_among_many_texts_of_few_words():
    chance = random.Random(0)
    words = ["".join(chance.choices("abcdefgh", k=chance.randint(2, 7))) for _ in range(60)]
    texts = {str(number): " ".join(chance.choices(words, k=300)) for number in range(100)}
    finder = QuoteFinder(texts)
    for path, text in texts.items():
        true = " ".join(text.split()[100:120])
        quote = "".join(char for char in true if chance.random() > 0.04)
        [span] = finder.edited(quote).spans
        assert span.path == path
        assert max(abs(span.start - text.index(true)), abs(span.length - len(true))) <= 8
