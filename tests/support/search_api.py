"""A small search API, for the faults and the shapes that a real one cannot be made to give."""

import json
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from support.commands import write, write_lines
from support.servers import serving


def hits_for(question, count=12):
    """The question's own document comes second."""
    names = [f"other-{question}", question, *(f"{question}-{number}" for number in range(count - 2))]
    return [{"sku": name, "name": f"Title of {name}", "points": 100 - place} for place, name in enumerate(names)]


def as_reply(hits, **more):
    return 200, json.dumps({"data": {"items": hits}, **more}).encode()


def page_of(sent):
    start = int(sent.get("from", 0))
    return as_reply(hits_for(sent["q"])[start : start + int(sent.get("n", 100))])


def labelled_queries(count=4):
    """With no corpus. `hits_for` gives them a reciprocal rank of 0.5."""
    write_lines("queries.jsonl", [{"id": f"q{number}", "text": f"w{number}"} for number in range(count)])
    write("qrels.json", json.dumps({f"q{number}": {f"w{number}": 1} for number in range(count)}))
    return ["dataset=files", "dataset.queries=queries.jsonl", "dataset.qrels=qrels.json", "metrics.measures=[mrr@10]"]


@dataclass
class Api:
    url: str = ""
    sent: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    def search(self, name="api", **keys):
        """The override that chooses it."""
        usual = {"url": f"{self.url}/find", "template": {"q": "{{ question }}", "n": "{{ depth }}"}}
        write(f"conf/search/{name}.yaml", json.dumps({**usual, "hits": "data.items", "id": "sku", **keys}))
        return f"search={name}"


@contextmanager
def search_api(answer=page_of, tls=None):
    """`answer` gets the query string or the body, as a dict."""
    api = Api()

    def handle(request, body):
        sent = json.loads(body) if body else dict(parse_qsl(urlsplit(request.path).query, keep_blank_values=True))
        api.sent.append(sent)
        api.requests.append(request)
        return answer(sent)

    with serving(handle, tls) as api.url:
        yield api
