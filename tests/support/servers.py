"""Loopback stand-ins, for what a real server cannot be made to do."""

import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.json_http import address_and_login


class Dripping(bytes):
    """Bytes that come ten a second."""

    def write_to(self, stream):
        for byte in self:
            stream.write(bytes([byte]))
            time.sleep(0.1)


_PORTS_USED = set()


def _on_a_new_port(handler):
    """The tests share a cache that goes by the address, so no server may get an earlier one's port."""
    while True:
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        if server.server_port not in _PORTS_USED:
            _PORTS_USED.add(server.server_port)
            return server
        server.server_close()


@contextmanager
def serving(answer, tls=None, port=0):
    """`answer(request, body)` gives (status, bytes) and perhaps headers, or None to drop the connection.

    Yields the URL.
    """

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle_any(self):
            reply = answer(self, self.rfile.read(int(self.headers.get("content-length", 0))))
            if reply is None:
                self.close_connection = True
                return
            self.send_response(reply[0])
            self.send_header("content-length", str(len(reply[1])))
            for header in ({"content-type": "application/json"} | (reply[2] if reply[2:] else {})).items():
                self.send_header(*header)
            self.end_headers()
            if isinstance(reply[1], Dripping):
                reply[1].write_to(self.wfile)
            else:
                self.wfile.write(reply[1])

        do_GET = do_POST = do_PUT = do_DELETE = handle_any

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", port), Handler) if port else _on_a_new_port(Handler)
    server.handle_error = lambda *_: None  # Killed clients leave broken pipes.
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def proxy(engine_url, meddle, tls=None, watch=None):
    """Before a real engine. `meddle(method, path, body, forward)` answers as for `serving`. Yields overrides.

    `watch(request, body)` sees the headers too, and may answer first.
    """

    def answer(request, body):
        if watch and (refusal := watch(request, body)):
            return refusal

        def forward(sent=body):
            address, login = address_and_login(engine_url)
            connection = HTTPConnection(address)
            try:
                connection.request(
                    request.command, request.path, sent, {"content-type": request.headers["content-type"], **login}
                )
                response = connection.getresponse()
                return response.status, response.read()
            finally:
                connection.close()

        return meddle(request.command, request.path, body, forward)

    with serving(answer, tls) as url:
        yield ["cluster=opensearch", f"cluster.url={url}"]
