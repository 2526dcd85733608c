"""Two runs on a small collection in which every pair has a true grade, and a chat endpoint that knows them."""

import csv
import hashlib
import json
import math
import re
import threading
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from support.commands import write, write_lines
from support.servers import serving
from support.shops import trec

QIDS = [f"q{number}" for number in range(30)]
PAIR = ["--baseline-run", "old.trec", "--candidate-run", "new.trec"]
TEXTS = ["--query-file", "queries.jsonl", "--corpus", "corpus.jsonl"]


def noise(*parts):
    return int(hashlib.sha256(repr(parts).encode()).hexdigest()[:8], 16) / 16**8


def truth(qid, doc):
    return int(noise(qid, doc) * 4)


def ranking(skill, salt):
    docs = [f"d{number}" for number in range(25)]
    return {q: sorted(docs, key=lambda doc: -skill * truth(q, doc) - noise(salt, q, doc))[:10] for q in QIDS}


OLD, NEW = ranking(0, "old"), ranking(0.3, "new")
POOL = {(qid, doc) for run in (OLD, NEW) for qid, docs in run.items() for doc in docs}


def dcg_difference(after=NEW, before=OLD):
    def dcg(run, qid):
        return sum(truth(qid, doc) / math.log2(rank + 1) for rank, doc in enumerate(run[qid], 1))

    return sum(dcg(after, qid) - dcg(before, qid) for qid in QIDS) / len(QIDS)


def write_world():
    trec("old.trec", OLD)
    trec("new.trec", NEW)
    write_lines("queries.jsonl", [{"id": qid, "text": f"need <{qid}>"} for qid in QIDS])
    docs = [{"id": f"d{n}", "title": f"Thing {n}", "text": f"about <d{n}>", "rating": 4.5} for n in range(25)]
    write_lines("corpus.jsonl", docs)


def write_qrels(name, grade=truth, pairs=POOL):
    return write(name, "".join(f"{qid} 0 {doc} {grade(qid, doc)}\n" for qid, doc in sorted(pairs)))


def read_sheet(name="audit.csv"):
    with Path(name).open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def save_sheet(rows, name="audit.csv", encoding="utf-8", **dialect):
    with Path(name).open("w", newline="", encoding=encoding, errors="replace") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)


def rate(name="audit.csv", wanted=lambda row: True, grade=truth):
    rows = [row | {"rating": grade(row["qid"], row["docid"]) if wanted(row) else ""} for row in read_sheet(name)]
    save_sheet(rows, name)
    return rows


def pair_in(prompt):
    return re.search(r"<(q\d+)>", prompt)[1], re.search(r"<(d\d+)>", prompt)[1]


def completion(content):
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return 200, json.dumps({"choices": [{"message": {"content": content}}], "usage": usage}).encode()


def graded(grade, reason="It fits."):
    return completion(json.dumps({"reason": reason, "grade": grade}))


class Chat:
    def __init__(self):
        self.bodies, self.requests = [], []

    @property
    def prompts(self):
        return [body["messages"][-1]["content"] for body in self.bodies]

    @property
    def pairs(self):
        return list(map(pair_in, self.prompts))


@contextmanager
def chat_endpoint(answer=lambda prompt, body: graded(truth(*pair_in(prompt))), at=""):
    """`at` is the URL of an earlier endpoint, whose place it takes."""
    chat, lock = Chat(), threading.Lock()

    def reply(request, content):
        with lock:
            chat.requests.append(request)
            chat.bodies.append(body := json.loads(content))
        return answer(body["messages"][-1]["content"], body)

    with serving(reply, port=urlsplit(at).port or 0) as url:
        chat.url = f"{url}/v1"
        yield chat
