"""Run the command, and make and read its files."""

import contextlib
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from ranktrial.cli.main import run

COMMAND = [sys.executable, "-m", "ranktrial"]


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def ranktrial(*arguments, status=0):
    """In this process, which is far quicker."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        outcome = Outcome(run([str(argument) for argument in arguments]), out.getvalue(), err.getvalue())
    assert outcome.status == status, outcome.err
    assert "Unexpected" not in outcome.err
    return outcome


def refusal(*arguments, status=2):
    """The error, which must be one or two lines."""
    err = ranktrial(*arguments, status=status).err
    message = err[err.index("error: ") :]
    assert len(message.splitlines()) <= 2, message
    return message


def start(*arguments, **options):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def job(*overrides, folder="job", status=0):
    """Runs one and returns its metrics.json."""
    ranktrial(*overrides, f"output_dir={folder}", status=status)
    return read_json(f"{folder}/metrics.json")


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_lines(name, rows):
    return write(name, "".join(json.dumps(row) + "\n" for row in rows))


def read_json(name):
    return json.loads(Path(name).read_text())


def read_lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def ranking(folder="job"):
    found = {}
    for line in Path(folder, "run.tsv").read_text().splitlines():
        qid, _, doc, *_ = line.split("\t")
        found.setdefault(qid, []).append(doc)
    return found


def dataset(docs, queries, qrels):
    """The overrides for a small dataset. A document or query is its text, or its fields."""

    def rows(items):
        return [{"id": key, **(value if isinstance(value, dict) else {"text": value})} for key, value in items.items()]

    write_lines("corpus.jsonl", rows(docs))
    write_lines("queries.jsonl", rows(queries))
    write("qrels.json", json.dumps(qrels))
    return ["dataset=files", "dataset.corpus=corpus.jsonl", "dataset.queries=queries.jsonl", "dataset.qrels=qrels.json"]


def own_search(template, name="own", **keys):
    write(f"conf/search/{name}.yaml", json.dumps({"template": template, **keys}))
    return f"search={name}"
