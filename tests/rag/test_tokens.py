"""Sizes and budgets in tokens."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import job, ranking, refusal, write, write_lines
from support.handbook import FILES, RETRY, TIMEOUT, around, evaluated, function_job, write_quotes, write_results
from tokenizers import Tokenizer, models, pre_tokenizers

import ranktrial as api
from ranktrial.core.records import Span
from ranktrial.datasets.chunks import Chunker

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
PIECES = st.sampled_from(["# Título\r\n", "def f():\n    return '😀'\n", "word ", "\r\n\r\n", "日本語 "])


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    """A token is a word. It truncates, as the tokenizers of embedding models do."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.enable_truncation(4)
    tokenizer.save(path := str(tmp_path_factory.mktemp("words") / "tokenizer.json"))
    return path


@given(st.lists(PIECES).map("".join), st.sampled_from(["fixed", "structure"]), st.sampled_from(["a.md", "a.py", "a"]))
def test_chunks_have_few_enough_tokens_and_lose_no_text(words, text, method, name):
    spans = Chunker(method, 6, 2, words).spans(text, name)
    covered = {place for start, end in spans for place in range(start, end)}
    assert all(0 < len(text[start:end].split()) <= 6 for start, end in spans)
    assert all(char.isspace() or place in covered for place, char in enumerate(text))


def chunks_found():
    return [FILES[span.path][span.start : span.end] for span in map(Span.from_id, *ranking().values())]


def sized(*more):
    write_lines("q.jsonl", [{"question": "room on the page", "quote": RETRY}])
    return ["dataset=spans", "dataset.root=files", "dataset.questions=q.jsonl", "chunking.size=40", *more]


def test_a_job_cuts_by_tokens(words):
    job(*sized("chunking.unit=tokens", f"chunking.tokenizer={words}"))
    assert max(len(text.split()) for text in chunks_found()) == 40
    assert "chunking.unit=tokens" in refusal(*sized(f"chunking.tokenizer={words}"))
    assert "chunking.tokenizer: cannot load" in refusal(*sized("chunking.unit=tokens", "chunking.tokenizer=no.json"))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fixed", "structure"])
def test_the_default_tokenizer_comes_from_the_hub(method):
    summary = job(*sized(f"chunking={method}", "chunking.unit=tokens", "metrics.measures=[recall@2000tokens]"))
    tokenizer = Tokenizer.from_pretrained("openai-community/gpt2")
    assert 30 < max(len(tokenizer.encode(text)) for text in chunks_found()) <= 40
    assert summary["metrics"]["recall@2000tokens"] == 1


def test_a_budget_of_tokens(words):
    files = write_results(a=[around(TIMEOUT), around(RETRY)]), write_quotes(a=RETRY)
    names = [f"recall@{len(f'{TIMEOUT} {RETRY}'.split()) - short}tokens" for short in (1, 0)]
    metrics = evaluated(*files, "--tokenizer", words, "--measures", *names)["metrics"]
    assert [metrics[name] for name in names] == [0, 1]


def test_a_job_keeps_its_counts_of_tokens(words):
    write_quotes(a=RETRY)
    write("files/long.md", "word " * 2000)
    measures = "metrics.measures=[recall@2009tokens,recall@2010tokens]"
    summary = job(*function_job(repr(["long.md", RETRY])), measures, f"metrics.tokenizer={words}")
    assert list(summary["metrics"].values()) == [0, 1]
    assert api.evaluate("job").metrics == summary["metrics"]
