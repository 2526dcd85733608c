"""The public docs questions, each with one line of its true span as a quote."""

import json
import re
import tarfile
from pathlib import Path


def words(text):
    return set(re.findall(r"\w+", text.lower()))


def docs_questions_as_quotes(shared, root="files"):
    """The line that shares most words with the reference answer."""
    with tarfile.open(shared / "spans/corpus.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(root)
    rows = []
    for entry in json.loads((shared / "spans/dataset_docs_public.json").read_text())["rag_questions"]:
        [source] = entry["sources"]
        text = Path(root, source["file_path"]).read_bytes().decode()
        lines = text[source["first_character_index"] : source["last_character_index"]].splitlines()
        quote = max(lines, key=lambda line: len(words(line) & words(entry["answer"]))).strip()
        rows.append(
            {"question": entry["question"], "quote": quote, "file": source["file_path"], "answer": entry["answer"]}
        )
    return rows


def as_retyped(quote):
    """As if copied from the rendered page into a word processor, with one slip."""
    text = re.sub(r"[`*]", "", quote).replace("'", "\u2019").replace('"', "\u201d").replace(" ", "\u00a0 ", 2)
    middle = len(text) // 2
    return text if len(text) < 40 else text[:middle] + text[middle + 1 :]
