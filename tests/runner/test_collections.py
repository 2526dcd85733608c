"""Collections that are too large to fetch here, as a few rows of ir_datasets' own classes."""

import itertools
from types import SimpleNamespace

import ir_datasets
import pytest
from ir_datasets.datasets.cord19 import Cord19FullTextDoc, Cord19FullTextSection
from ir_datasets.datasets.natural_questions import NqPassageDoc
from ir_datasets.datasets.pmc import PmcDoc
from ir_datasets.datasets.wapo import TrecBackgroundLinkingQuery
from ir_datasets.formats import GenericDoc, GenericQrel, GenericQuery
from support.commands import job, own_search, ranking, refusal, write

from ranktrial import evaluate

NUMBERS = itertools.count()


def collection(docs, queries, qrels):
    def part(kind, rows):
        handler = SimpleNamespace(**{f"{kind}_iter": lambda: iter(rows), f"{kind}_cls": lambda: type(rows[0])})
        setattr(handler, f"{kind}_handler", lambda: handler)
        return handler

    name = f"made-up-{next(NUMBERS)}"
    qrels = [GenericQrel(*qrel) for qrel in qrels]
    ir_datasets.registry.register(
        name, ir_datasets.Dataset(part("docs", docs), part("queries", queries), part("qrels", qrels))
    )
    return ["dataset=ir_datasets", f"dataset.id={name}"]


@pytest.mark.parametrize(
    "doc",
    [
        Cord19FullTextDoc("d", "zebra", "10.1/x", "2020", "otter", (Cord19FullTextSection("Methods", "heron"),)),
        PmcDoc("d", "A journal", "zebra", "otter", "heron"),
        NqPassageDoc("d", "otter heron", "<p>otter heron</p>", 0, 9, 0, 2, "zebra", "https://example.org", None),
    ],
    ids=["cord19/fulltext", "pmc", "natural-questions"],
)
def test_all_of_a_documents_text_is_searched(doc):
    words = ["zebra", "otter", "heron"]
    data = collection([doc], [GenericQuery(word, word) for word in words], [(word, "d", 1) for word in words])
    job(*data)
    assert ranking() == {word: ["d"] for word in words}
    job(*data, own_search({"query": {"match": {"title": "{{ question }}"}}}))
    assert ranking() == {"zebra": ["d"]}


def test_a_document_id_is_not_searched_for_as_the_query():
    queries = [TrecBackgroundLinkingQuery("1", "9171debc", "https://example.org/a")]
    data = collection([GenericDoc("d", "zebra")], queries, [("1", "d", 1)])
    assert "have no text" in refusal(*data)
    write("queries.tsv", "1\tzebra\n")
    assert job(*data, "dataset.queries=queries.tsv")["metrics"]["mrr@10"] == 1


def test_a_hit_labelled_minus_100_is_removed():
    docs = [GenericDoc("source", "zebra"), GenericDoc("right", "zebra crossing"), GenericDoc("x", "a zebra far off")]
    data = collection(docs, [GenericQuery("q", "zebra")], [("q", "source", -100), ("q", "right", 1)])
    assert job(*data, "search.depth=2", "metrics.measures=[mrr]")["metrics"] == {"mrr": 1}
    assert ranking() == {"q": ["right", "x"]}
    assert evaluate({"q": ["source", "right"]}, data[1].partition("=")[2], "mrr").metrics == {"mrr": 1}


@pytest.mark.slow
def test_a_shop_from_its_zips_with_its_own_mapping_and_ratings(shared):
    folder = shared / "chorus"
    words = [f"dataset.corpus={folder}/*.zip", f"dataset.qrels={folder}/Broad_Query_Set_rated.csv"]
    result = job("dataset=files", *words, f"index.definition={folder}/schema.json")
    assert (result["index"]["documents"], result["coverage"]["n_evaluable_qids"]) == (19_406, 116)
    assert result["metrics"]["ndcg@10"] == pytest.approx(0.670, abs=0.005)
