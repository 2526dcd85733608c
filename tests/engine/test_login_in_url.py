"""The local engine's URL reaches the client with its login in it."""

from contextlib import closing

import pytest
from support.servers import serving

from ranktrial import EngineError
from ranktrial.backends.elastic.client import Client, node_pool
from ranktrial.runtime.work import Progress


def test_the_login_is_sent_as_a_header_and_shows_in_no_message():
    logins = []
    with serving(lambda request, body: logins.append(request.headers["authorization"]) or (401, b"")) as url:
        pool = node_pool([url.replace("//", "//user:hush@")], connections=1)
        with closing(Client(pool, {}, Progress())) as client, pytest.raises(EngineError) as refusal:
            client.request("GET", "/")
    assert logins == ["Basic dXNlcjpodXNo"]
    assert "refused the login" in str(refusal.value)
    assert "hush" not in f"{refusal.value} {client.url}"
