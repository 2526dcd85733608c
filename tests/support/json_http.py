"""One JSON request to a test server, with no client library in between."""

import base64
import json
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit


def address_and_login(url):
    """The host and port, and the header for a login that the URL holds."""
    login, _, address = urlsplit(url).netloc.rpartition("@")
    return address, {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}


def json_request(url, method, path, body=None, *, headers=None, tls=None):
    """Returns (status, parsed reply). A body of text or bytes is sent as it is, as NDJSON."""
    address, login = address_and_login(url)
    connection = HTTPSConnection(address, timeout=120, context=tls) if tls else HTTPConnection(address, timeout=120)
    kind = "application/x-ndjson"
    if body is not None and not isinstance(body, str | bytes):
        kind, body = "application/json", json.dumps(body)
    sent = {"Accept": "application/json", **({"Content-Type": kind} if body else {}), **login, **(headers or {})}
    try:
        connection.request(method, path, body.encode() if isinstance(body, str) else body, sent)
        response = connection.getresponse()
        reply = response.read()
    finally:
        connection.close()
    return response.status, json.loads(reply) if reply else None
