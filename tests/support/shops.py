"""A shop whose search is a table of rankings, and so needs no engine; and the products of a real one."""

import json
import zipfile

from support.commands import write, write_lines

_SEARCH = """
import json, time

def search(question, depth, rankings="before"):
    if question.startswith("slow"):
        time.sleep(0.06)
    with open(f"{rankings}.json") as file:
        return json.load(file).get(question, [])
"""


def shop(queries, **rankings):
    """The overrides of a job with no labels. A query is its text, or its fields. Rankings are by that text."""
    write("shop.py", _SEARCH)
    write_lines("queries.jsonl", [{"text": query} if isinstance(query, str) else query for query in queries])
    for name, ranked in rankings.items():
        write(f"{name}.json", json.dumps(ranked))
    return ["search=python", "search.function=shop.py:search", "dataset=files", "dataset.queries=queries.jsonl"]


def ranked_by(name):
    return f"search.params.rankings={name}"


def trec(name, rankings):
    lines = (f"{q} Q0 {doc} {n} {-n} t\n" for q, docs in rankings.items() for n, doc in enumerate(docs, 1))
    return write(name, "".join(lines))


def chorus_products(shared):
    docs = {}
    for archive in map(zipfile.ZipFile, sorted(shared.glob("chorus/*.zip"))):
        for doc in json.loads(archive.read(archive.namelist()[0])):
            docs[doc["id"]] = {key: doc.get(key) for key in ("name", "title", "short_description", "supplier")}
    return docs
