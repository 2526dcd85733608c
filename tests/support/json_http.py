"""One JSON request to a test server, with no client library in between."""

import json
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit


def json_request(url, method, path, body=None, *, headers=None, tls=None):
    """Returns (status, parsed reply). A body of text or bytes is sent as it is, as NDJSON."""
    address = urlsplit(url).netloc
    connection = HTTPSConnection(address, timeout=120, context=tls) if tls else HTTPConnection(address, timeout=120)
    kind = "application/x-ndjson"
    if body is not None and not isinstance(body, str | bytes):
        kind, body = "application/json", json.dumps(body)
    sent = {"Accept": "application/json", **({"Content-Type": kind} if body else {}), **(headers or {})}
    try:
        connection.request(method, path, body.encode() if isinstance(body, str) else body, sent)
        response = connection.getresponse()
        reply = response.read()
    finally:
        connection.close()
    return response.status, json.loads(reply) if reply else None
