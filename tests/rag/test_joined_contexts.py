"""DeepEval saves a list of contexts in one cell, joined by | with nothing escaped."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.commands import ranktrial, read_json, refusal, write, write_lines
from support.handbook import write_table

import ranktrial as api
from ranktrial.datasets.joined_contexts import ContextSplitter
from ranktrial.formats.cells import BadValue

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
KETTLE = "Descale the kettle once a month with white vinegar."
TABLE = "| Pot | Litres |\n|---|---|\n| The blue enamel pot | 5 |\n| The red copper pot | |"
TIGHT = "|Knife|Drawer|\n|-|-|\n|The long bread knife|The second from the top|"
CODE = "Count the towels with grep towel stock.txt|wc -l before you order more."
FILE = f"# Pots\n\nThese are the pots that we have:\n\n{TABLE}\n\n{KETTLE}\n\n{TIGHT}\n\n{CODE}\n"
CHUNKS = ["# Pots", "These are the pots that we have:", TABLE, KETTLE, TIGHT, CODE]
WORDS = "Pot\tUse\nThe blue enamel pot\tSoups and long stews"


@pytest.fixture(autouse=True)
def kitchen(handbook):
    write("kb/kitchen.md", FILE.replace("\n", "\r\n"))
    write_table("quotes.csv", [{"question": "Kettle?", "quote": KETTLE}])


def saved(contexts, kind="csv", **more):
    row = {"input": "Kettle?", "actual_output": "Vinegar.", "retrieval_context": "|".join(contexts), **more}
    return (write_table if kind == "csv" else write_lines)(f"deepeval.{kind}", [row])


def mrr(results, labels="quotes.csv"):
    return api.evaluate(results, labels, corpus="kb", measures=["mrr@10"]).metrics["mrr@10"]


@given(st.lists(st.sampled_from([*CHUNKS, "A context that is in none of the files."]), min_size=1, max_size=5))
def test_chunks_come_back_as_they_were_joined(chunks):
    assert ContextSplitter([FILE]).split("|".join(chunks)) == chunks


@pytest.mark.parametrize("size", [40, 55, 90])
def test_windows_that_end_anywhere_keep_their_ranks_or_are_refused(size):
    splitter, read = ContextSplitter([FILE]), 0
    starts = range(len(FILE) - size)
    for start in starts:
        chunks = [FILE[start : start + size], KETTLE, FILE[-start - size :][:size]]
        try:
            contexts = splitter.split("|".join(chunks))
        except BadValue:
            continue
        read += 1
        assert [context.strip("|") for context in contexts] == [chunk.strip("|") for chunk in chunks]
    assert read > len(starts) * 0.8


@pytest.mark.parametrize(
    "context",
    [
        "| Pot | Use |\n|---|---|\n| The blue enamel pot | Soups and long stews |",
        "The blue enamel pot | Soups and long stews",
        "|Pot|Use|\n|-|-|",
        " ".join(TABLE.split()),
        CODE.replace(" ", "  "),
        f"The kitchen handbook\n{TIGHT}",
    ],
)
def test_a_context_with_bars_that_the_files_have_in_another_form_is_refused(context):
    write("kb/words.txt", WORDS)
    message = refusal("evaluate", "--run", saved([context, KETTLE]), "--qrels", "quotes.csv", "--corpus", "kb")
    assert "deepeval.csv: line" in message
    assert "may join two contexts or be part of one" in message


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_a_table_takes_one_rank(kind):
    assert mrr(saved([TABLE, CODE, KETTLE, TIGHT], kind)) == pytest.approx(1 / 3)


def test_a_context_may_name_its_file():
    marked = [f"deepeval_source=kitchen.md,deepeval_context={context}" for context in (TABLE, KETTLE)]
    ranktrial(
        "evaluate-spans", saved([marked[0], CODE, marked[1]]), "quotes.csv", "--corpus", "kb", "--output-dir", "o"
    )
    assert read_json("o/metrics.json")["metrics"]["mrr@10"] == pytest.approx(1 / 3)


def test_a_list_is_never_split():
    rows = [{"input": "Kettle?", "retrieval_context": ["Pot | Use", KETTLE]}]
    assert mrr(write_lines("listed.jsonl", rows)) == mrr(write_table("listed.csv", rows)) == 0.5


def test_each_joined_label_is_a_true_span_and_each_joined_hit_a_source():
    file = saved([KETTLE, CODE, TIGHT], context=f"{TABLE}|{KETTLE}", expected_output="Vinegar.")
    metrics = api.evaluate_answers(file, corpus="kb").metrics
    assert (metrics["source_recall"], metrics["source_precision"]) == pytest.approx((1 / 2, 1 / 3))
    assert api.evaluate_answers(file).metrics["token_f1"] == 1
