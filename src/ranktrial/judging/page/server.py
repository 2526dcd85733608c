"""The labelling page's server. It listens on loopback, and answers only those who have the address that it printed."""

import os
import secrets
import socket
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

import msgspec
from filelock import FileLock, Timeout
from flask import Flask, abort, redirect, render_template_string, request
from flask.typing import ResponseReturnValue
from werkzeug import Response
from werkzeug.serving import WSGIRequestHandler, make_server

from ranktrial.core.warnings import warnings_so_far
from ranktrial.errors import InputError, RanktrialError
from ranktrial.formats.text_file import PathLike
from ranktrial.judging.page.sheet_file import SheetFile
from ranktrial.judging.page.tabs import Tabs
from ranktrial.runtime.files import fingerprint, make_folder
from ranktrial.runtime.home import ranktrial_home

_HOST = "127.0.0.1"
_REFUSAL = "This address is not, or no longer, that of a sheet. Open the one that 'ranktrial label' printed."
_HEADERS = {"Referrer-Policy": "same-origin", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
"""The referrer policy keeps the page's address, which holds the token, from the host of a picture."""


class _Action(msgspec.Struct):
    """What a tab sends. An answer also has the pair's id, the rating, and the rating that the tab saw."""

    tab: str = ""
    id: str = ""
    rating: str = ""
    was: str = ""


def _action() -> _Action:
    try:
        return msgspec.json.decode(request.get_data(), type=_Action)
    except msgspec.DecodeError:
        abort(400)


class _SilentHandler(WSGIRequestHandler):
    def log(self, *_: Any) -> None:
        """Log nothing, because a request's address holds the token."""


class LabellingPage:
    """A local web page for rating a sheet. It is served from a thread of its own until it is closed."""

    def __init__(
        self, sheet: PathLike, port: int, fields: Sequence[str] | None, picture: str | None, encoding: str | None
    ) -> None:
        path = Path(sheet).expanduser().resolve()
        self._sheet = SheetFile(path, fields, picture, encoding)
        self._tabs = Tabs(self._sheet)
        self.warnings = warnings_so_far()
        if not self._sheet.read().rows_of:
            raise InputError(f"{sheet} has no pair to rate. Draw one with audit or pool.")
        if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
            raise InputError(
                f"{sheet} or its folder cannot be written, so no rating could be saved. Copy it elsewhere."
            )
        self._token = secrets.token_urlsafe(24)
        self._one_time_tokens: set[str] = set()
        with ExitStack() as resources:
            try:
                lock = make_folder(ranktrial_home() / "sheets") / f"{fingerprint(os.fsencode(path))[:32]}.lock"
                resources.enter_context(FileLock(lock, timeout=0, thread_local=False))
                listening = resources.enter_context(socket.create_server((_HOST, port)))
            except Timeout:
                raise InputError(f"Another 'ranktrial label' is serving {sheet}. Use its page, or stop it.") from None
            except (OSError, OverflowError) as error:
                raise InputError(
                    f"Cannot listen on port {port}: {error}. Choose another, or leave --port out."
                ) from None
            self._port = listening.getsockname()[1]
            server = make_server(_HOST, port, self._app(), True, request_handler=_SilentHandler, fd=listening.fileno())
            self._thread = threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True)
            self._thread.start()
            resources.callback(self._thread.join)
            resources.callback(server.shutdown)
            self._resources = resources.pop_all()

    @property
    def url(self) -> str:
        return f"http://{_HOST}:{self._port}/?token={self._token}"

    def one_time_url(self) -> str:
        """Return an address that works once. It is safe on a browser's command line, which other users can read."""
        once = secrets.token_urlsafe(24)
        self._one_time_tokens.add(once)
        return f"http://{_HOST}:{self._port}/?once={once}"

    def progress(self) -> str:
        return self._tabs.progress()

    def wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(0.2)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"LabellingPage({self._sheet.path.name})"

    def _app(self) -> Flask:
        app, nonce = Flask(__name__, static_folder=None), secrets.token_urlsafe(16)
        # Other host names are refused, since any site can point one at this machine.
        app.config.update(TRUSTED_HOSTS=[_HOST, "localhost"], MAX_CONTENT_LENGTH=1 << 16)
        app.before_request(self._admit)

        @app.get("/")
        def page() -> str:
            parts = {name: _asset(f"page.{name}") for name in ("css", "js")}
            return render_template_string(
                _asset("page.html"), **parts, nonce=nonce, grades=self._sheet.grades, name=self._sheet.path.name
            )

        @app.post("/rating")
        def rating() -> ResponseReturnValue:
            given = _action()
            view = self._tabs.answer(given.tab, given.id, given.rating, given.was)
            return view, 409 if view["trouble"] else 200

        @app.post("/<any(open, come_back, undo, revisit, leave):step>")
        def take_step(step: str) -> ResponseReturnValue:
            return getattr(self._tabs, step)(_action().tab) or {}

        @app.errorhandler(RanktrialError)
        def failed(error: RanktrialError) -> ResponseReturnValue:
            return {"error": str(error)}, 422

        @app.after_request
        def add_security_headers(response: Response) -> Response:
            policy = (
                f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; "
                "img-src https: http: data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
            )
            response.headers.update({"Content-Security-Policy": policy, **_HEADERS})
            return response

        return app

    def _admit(self) -> ResponseReturnValue | None:
        """Refuse a request that lacks the token or comes from another site, and exchange a one-time token.

        The token is not kept in a cookie, which would go to every server on this machine, and with any site's requests.
        """
        refusal = _REFUSAL, 403, {"Content-Type": "text/plain; charset=utf-8"}
        if request.routing_exception and request.routing_exception.code == 400:
            return refusal
        once = request.args.get("once")
        if request.path == "/" and once in self._one_time_tokens:
            self._one_time_tokens.remove(once)
            return redirect(f"/?token={self._token}")
        given = request.args.get("token") if request.path == "/" else request.headers.get("X-Token")
        is_own_page = request.headers.get("Origin") in (None, f"http://{request.host}")
        return None if is_own_page and secrets.compare_digest((given or "").encode(), self._token.encode()) else refusal


def _asset(name: str) -> str:
    return (files("ranktrial.judging.page") / name).read_text(encoding="utf-8")
