"""Writes format_1/. It needs the release itself, and what it wrote is never made again by a later one.

Only the figures of `judged` there are corrected: the release counted a query with no hits as 0.

git worktree add ../release 6bab65c
PYTHONPATH=../release/src python tests/released/make_fixtures.py
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path
from unittest.mock import patch
from urllib.request import Request, urlopen

from elasticsearch import Elasticsearch
from neutral_paths import neutralise_paths

import ranktrial

HERE = Path(__file__).resolve().parent
DATA = ["dataset=files", "dataset.corpus=corpus.jsonl", "dataset.queries=queries.jsonl", "dataset.qrels=qrels.json"]
SPANS = ["dataset=spans", "dataset.root=files", "dataset.questions=questions.json", "chunking.size=40"]
VECTORS = ["dataset=files", "dataset.corpus=vectors.jsonl", *DATA[2:]]
INDEXED = [
    [], DATA, SPANS, VECTORS, ["experiment=rag_docs"], [*DATA, "index=code"], [*DATA, "index.params.k1=2"],
    [*DATA, "chunking=fixed", "chunking.size=20"], [*DATA, "index.pipeline={processors:[{trim:{field:text}}]}"],
    [*VECTORS, "+index.mappings.properties.passages.type=nested", "embedding.similarity=l2_norm"],
]  # fmt: skip
DOCUMENTS = {
    "d1": ("Dome tent", "A light tent for two hikers"),
    "d2": ("Tarp", "Tent floor cover that keeps tents dry"),
    "d3": ("Hiking boots", "Leather boot for long hikes"),
    "d4": ("Boot wax", "Wax for boots and hiking boots"),
    "d 5": ("Gas stove", "Cooks for two"),
    "d6": ("Stove bag", "Holds stoves and a gas can"),
    "d7": ("Rope", "Climbing rope, dry treated"),
    "d8": ("Head lamp", "A light for night hikes"),
}
QUERIES = {
    "q1": ("tents", {"d1": 2, "d2": 0}),
    "q2": ("hiking boot", {"d3": 3, "d4": 1}),
    "q3": ("stoves", {"d 5": 2, "d6": 0.5}),
    "q4": ("dry ropes", {"d7": 1}),
    "q5": ("lights", {"d8": 2, "d1": 0}),
    "q6": ("kayak", {"d7": 1}),
}


def write_data():
    def lines(name, rows):
        Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))

    lines("corpus.jsonl", ({"id": d, "title": title, "text": text} for d, (title, text) in DOCUMENTS.items()))
    passages = {d: [{"text": text, "vector": [len(text), 1]} for text in texts] for d, texts in DOCUMENTS.items()}
    lines("vectors.jsonl", ({"id": d, "passages": parts} for d, parts in passages.items()))
    numbered = enumerate(QUERIES.items(), 1)
    lines("queries.jsonl", ({"id": q, "text": t, "kind": "ab"[n % 2], "traffic": n} for n, (q, (t, _)) in numbered))
    lines("qrels.json", [{qid: labels for qid, (_, labels) in QUERIES.items()}])
    Path("files").mkdir()
    Path("files/care.md").write_text("Dry the tent before packing it away. Wax the boots once in every season.\n")
    asked = {"When do I wax boots?": (37, 72), "How do I store a shelter?": (0, 36)}
    questions = [
        {
            "question_id": f"s{number}",
            "question": text,
            "sources": [{"file_path": "care.md", "first_character_index": start, "last_character_index": end}],
        }
        for number, (text, (start, end)) in enumerate(asked.items(), 1)
    ]
    lines("questions.json", [{"rag_questions": questions}])


def command(*words):
    return subprocess.run([sys.executable, "-m", "ranktrial", *words], capture_output=True, text=True).stdout


def engine(path, method="GET"):
    with urlopen(Request(ranktrial.local_engine_url() + path, method=method)) as reply:
        return json.load(reply)


def dumped(name):
    """All that it takes to put the index back."""
    engine(f"/{name}/_refresh", "POST")
    index = engine(f"/{name}?flat_settings=true")[name]
    given = re.compile(r"index\.(number_of|similarity|refresh|analysis)")
    index["settings"] = {key: value for key, value in index["settings"].items() if given.match(key)}
    hits = engine(f"/{name}/_search?size=100")["hits"]["hits"]
    return {"name": name, "definition": index, "documents": {hit["_id"]: hit["_source"] for hit in hits}}


def interrupted_build():
    feeding = import_module("ranktrial.indexing.feeding")
    send, sent = feeding.BulkWriter.send, []

    def send_once(writer, bulk):
        if sent:
            raise ranktrial.EngineError("lost")
        sent.append(bulk)
        return send(writer, bulk)

    with (
        patch.object(feeding, "BULK_DOCUMENTS", 3),
        patch.object(feeding.BulkWriter, "send", send_once),
        suppress(ranktrial.EngineError),
    ):
        ranktrial.run([*DATA, "index.params.b=0.1", "cluster.concurrency=1"])
    log = max(Path(os.environ["RANKTRIAL_HOME"], "checkpoints").iterdir(), key=os.path.getmtime)
    shutil.copyfile(log, "checkpoint.json")
    return dumped(json.loads(log.read_text())["index_name"])


def evaluators_index():
    evaluator = ranktrial.ElasticsearchIrEvaluator(Elasticsearch(ranktrial.local_engine_url()))
    evaluator.set_text_field_config({"analyzer": "english"})
    evaluator.set_log_file_path("evaluator-log.json")
    evaluator.index([ranktrial.Document(id="a", text="red shoes")])
    return dumped(evaluator.index_name)


def cached_embeddings():
    encoder = import_module("ranktrial.models.endpoint").EndpointEncoder("http://127.0.0.1:9/v1", "m")
    encoder.encode = lambda texts: [[len(text), text.count("o")] for text in texts]
    with closing(import_module("ranktrial.formats.cache").Cache(Path("embeddings.sqlite"), None)) as cache:
        embedder = import_module("ranktrial.models.embedding").Embedder(encoder, cache)
        embedder.documents(["dimensions", *(" ".join(fields) for fields in DOCUMENTS.values())])
        embedder.queries([text for text, _ in QUERIES.values()])
    Path("embeddings.sqlite.lock").unlink(missing_ok=True)


def main():
    project = Path(tempfile.mkdtemp(), "project")
    project.mkdir()
    os.chdir(project)
    os.environ["RANKTRIAL_HOME"] = str(project.parent / "home")
    write_data()
    swept = ["index=standard,english", "index.params.b=0.3,7", "metrics.test=randomisation"]
    command("-m", *DATA, *swept, "output_dir=sweep")
    command(*DATA, "gates.baseline=sweep/0", "gates.require=[mrr@10>=0.5]", "output_dir=job")
    command(*SPANS, "output_dir=span-job")
    indexes = {
        "whole": dumped(json.loads(Path("job/metrics.json").read_text())["index"]["name"]),
        "interrupted": interrupted_build(),
        "evaluator": evaluators_index(),
        "names": [[words, re.search(r"Index: ([\w-]+)", command("check", *words))[1]] for words in INDEXED],
    }
    Path("indexes.json").write_text(json.dumps(indexes) + "\n")
    cached_embeddings()
    shutil.copytree(project, project.parent / "copy")
    printed = subprocess.check_output([sys.executable, HERE / "program.py"], cwd=project.parent / "copy")
    Path("program.json").write_bytes(printed)
    command("engine", "stop")
    for page in project.rglob("report.html"):
        if page != project / "job/report.html":  # They are large, and nothing reads them back.
            page.unlink()
    neutralise_paths(project)
    shutil.copytree(project, HERE / "format_1")


if __name__ == "__main__":
    main()
