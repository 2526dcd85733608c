"""The retrievers and replies of LangChain, LlamaIndex, PyTerrier and Qdrant, against the libraries themselves."""

import numpy as np
import pytest
from support.commands import dataset, job, ranking, write
from support.needs import need_module

import ranktrial as api

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")]
VECTORS = {"north": [1.0, 0.1], "northeast": [0.7, 0.7], "east": [0.1, 1.0], "west": [0.1, -1.0]}
DOCS = {f"d-{text}": text for text in VECTORS}
QUERIES, QRELS = {"q1": "north", "q2": "east"}, {"q1": {"d-northeast": 1}, "q2": {"d-north": 1}}
TOP_THREE = {"q1": ["d-north", "d-northeast", "d-east"], "q2": ["d-east", "d-northeast", "d-north"]}


def langchain_store():
    need_module("langchain_core", "retrievers-test")
    from langchain_core.embeddings import Embeddings
    from langchain_core.vectorstores import InMemoryVectorStore

    class Compass(Embeddings):
        def embed_query(self, text):
            return VECTORS[text]

        def embed_documents(self, texts):
            return list(map(VECTORS.get, texts))

    return InMemoryVectorStore.from_texts(list(DOCS.values()), Compass(), [{"doc_id": doc} for doc in DOCS])


def langchain():
    return langchain_store().as_retriever(search_kwargs={"k": 3})


def langchain_chain():
    return langchain() | (lambda documents: documents)


def llama_index_store():
    need_module("llama_index.core", "retrievers-test")
    from llama_index.core import Document, VectorStoreIndex
    from llama_index.core.embeddings import BaseEmbedding

    class Compass(BaseEmbedding):
        def _get_query_embedding(self, text):
            return VECTORS[text]

        _get_text_embedding = _aget_query_embedding = _get_query_embedding

    documents = [Document(id_=doc, text=text) for doc, text in DOCS.items()]
    return VectorStoreIndex.from_documents(documents, embed_model=Compass())


def llama_index():
    return llama_index_store().as_retriever(similarity_top_k=3)


def pyterrier():
    need_module("pyterrier", "retrievers-test")
    import pandas as pd
    import pyterrier as pt

    def cosine(row):
        asked, found = np.array(VECTORS[row["query"]]), np.array(VECTORS[DOCS[row["docno"]]])
        return asked @ found / np.linalg.norm(found)

    # A stored first stage finds its rows by the query's id.
    candidates = pd.DataFrame([{"qid": qid, "docno": doc, "score": 1.0} for qid in QUERIES for doc in DOCS])
    return (pt.Transformer.from_df(pt.model.add_ranks(candidates)) >> pt.apply.doc_score(cosine)) % 3


def qdrant_client(payload_of):
    need_module("qdrant_client", "retrievers-test")
    from qdrant_client import QdrantClient, models

    client = QdrantClient(":memory:")
    client.create_collection("docs", models.VectorParams(size=2, distance=models.Distance.COSINE))
    points = [
        models.PointStruct(id=number, vector=VECTORS[text], payload=payload_of(doc, text))
        for number, (doc, text) in enumerate(DOCS.items())
    ]
    client.upsert("docs", points)
    return client


def qdrant():
    client = qdrant_client(lambda doc, text: {"doc_id": doc, "text": text})
    return lambda question: client.query_points("docs", VECTORS[question], limit=3)


def qdrant_groups():
    client = qdrant_client(lambda doc, text: {"doc_id": doc})
    return lambda question: client.query_points_groups("docs", group_by="doc_id", query=VECTORS[question], limit=3)


def qdrant_filled_by_langchain():
    client = qdrant_client(lambda doc, text: {"page_content": text, "metadata": {"source": doc}})
    return lambda question: client.query_points("docs", VECTORS[question], limit=3)


@pytest.mark.parametrize(
    "make", [langchain, langchain_chain, llama_index, pyterrier, qdrant, qdrant_groups, qdrant_filled_by_langchain]
)
def test_each_is_taken_as_it_is(make):
    search, data = make(), dataset(DOCS, QUERIES, QRELS)
    assert api.evaluate(search, QRELS, "mrr@10", queries=QUERIES).metrics["mrr@10"] == pytest.approx(5 / 12)
    assert ranking(api.run(data, search=search).folder) == TOP_THREE
    write("mine.py", f"import sys\nretriever = sys.modules[{__name__!r}].{make.__name__}()")
    job(*data, "search=python", "search.function=mine.py:retriever")
    assert ranking() == TOP_THREE


@pytest.mark.parametrize("make", [langchain_store, llama_index_store])
def test_a_store_is_told_from_its_retriever(make):
    with pytest.raises(api.InputError, match=r"as_retriever\(\)"):
        api.evaluate(make(), QRELS, queries=QUERIES)


def test_a_retrievers_cached_results_end_when_its_file_changes():
    data = [*dataset(DOCS, QUERIES, QRELS), "search=python", "search.function=mine.py:retriever", "search.cache=true"]
    langchain_store()
    for k in (1, 3):
        store = f"sys.modules[{__name__!r}].langchain_store()"
        write("mine.py", f"import sys\nretriever = {store}.as_retriever(search_kwargs={{'k': {k}}})")
        job(*data)
        assert ranking()["q1"] == TOP_THREE["q1"][:k]


def test_a_param_that_a_retriever_would_ignore_is_refused():
    with pytest.raises(api.InputError, match=r"search\.params\.k is read by no"):
        api.run([*dataset(DOCS, QUERIES, QRELS), "search.params.k=5"], search=langchain())
