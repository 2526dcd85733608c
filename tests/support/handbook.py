"""A folder of short documents, and the files that RAG commands take."""

import csv
import json
import re
from pathlib import Path

from support.commands import ranktrial, read_json, write, write_lines
from support.rated_world import completion

RETRY = "Requests are retried three times before the client gives up."
TIMEOUT = "The default timeout is 30 seconds, and it can't be zero."
LICENCE = "Redistribution needs the written consent of the owner."
FILLER = "Some words stand here only to take up room on the page.\n"
FILES = {
    "docs/client.md": f"# Client 😀\r\n\r\n{FILLER * 3}{RETRY}\n{FILLER * 30}{TIMEOUT}\n{FILLER * 3}",
    "docs/terms.md": f"# Terms\n\n{LICENCE}\n",
    "old/terms.md": f"# Older terms\n\n{FILLER}Redistribution needs the written\n   consent of the owner.\n",
    "notes.txt": "Lunch is served at noon in the kitchen on the second floor.\n",
}


def write_handbook():
    for name, text in FILES.items():
        write(f"files/{name}", text)


def around(text, before=0, after=0, path="docs/client.md"):
    start = FILES[path].index(text)
    return {
        "file_path": path,
        "first_character_index": start - before,
        "last_character_index": start + len(text) + after,
    }


def text_at(source):
    return FILES[source["file_path"]][source["first_character_index"] : source["last_character_index"]]


def write_table(name, rows, encoding="utf-8", **dialect):
    with Path(name).open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return name


def write_results(name="results.json", **by_question):
    listed = [{"question_id": qid, "retrieved_sources": sources} for qid, sources in by_question.items()]
    return write(name, json.dumps({"search_results": listed}))


def write_quotes(name="quotes.jsonl", **quotes):
    return write_lines(name, [{"id": qid, "question": f"{qid}?", "quote": quote} for qid, quote in quotes.items()])


def evaluated(results, dataset, *flags):
    ranktrial("evaluate-spans", results, dataset, "--corpus", "files", "--threshold", 0, "--output-dir", "out", *flags)
    return read_json("out/metrics.json")


def function_job(hits, questions="quotes.jsonl"):
    """Overrides for a search that gives this Python expression."""
    write("find.py", f"def search(question, depth):\n    return {hits}\n")
    search = ["search=python", "search.function=find.py:search"]
    return ["dataset=spans", "dataset.root=files", f"dataset.questions={questions}", *search]


def material(prompt):
    """The texts between a prompt's tags, by name."""
    return {name: text for name, _, text in re.findall(r"<(\w+)-(\w{10})>\n(.*?)\n</\1-\2>", prompt, re.DOTALL)}


def said(**reply):
    return completion(json.dumps(reply))
