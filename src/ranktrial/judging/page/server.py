"""The labelling page's server, and the sheet on disk that it edits.

The server listens on loopback, and answers only those who have the address that it printed.
"""

import codecs
import csv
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

from ranktrial.core.records import Json
from ranktrial.core.scale import FOUR_GRADES, Scale
from ranktrial.core.warnings import quietly, warnings_so_far
from ranktrial.errors import InputError, RanktrialError, counted, did_you_mean
from ranktrial.formats.inputs import is_container
from ranktrial.formats.json_files import is_json
from ranktrial.formats.label_collector import RATING_SCALE
from ranktrial.formats.label_tables import QRELS_TABLE
from ranktrial.formats.labels import FIELD_PREFIX, PICTURE, ROW, SKIPPED, spreadsheet_csv
from ranktrial.formats.rated_rows import is_own_sheet
from ranktrial.formats.tables import SPACES, sniff_table
from ranktrial.formats.text_file import PathLike, TextFile, check_encoding
from ranktrial.runtime.files import fingerprint, make_folder, write_text
from ranktrial.runtime.home import ranktrial_home

_MOST_ROWS = 10_000
_NO_SHEET = "it is no sheet to rate. Give a CSV file from audit or pool, with the columns query, docid and rating."


class SheetChanged(RanktrialError):
    """The sheet on disk has changed since the page loaded it."""


class _Table:
    """A sheet's cells, with all that is needed to write the file back in the same form."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        file = TextFile(path, encoding)
        if file.is_compressed or is_container(file) or file.is_parquet or is_json(file):
            raise file.error(None, _NO_SHEET)
        table = sniff_table(file, QRELS_TABLE)
        if table.header is None or table.separator == SPACES or "label" not in table.columns:
            raise file.error(None, _NO_SHEET)
        self.header, self.at, self._separator = list(table.header), table.columns, table.separator
        for count, (line, cells) in enumerate(table.rows(), 1):
            table.check_width(line, cells)
            if count > _MOST_ROWS:
                raise file.error(None, f"the page takes at most {_MOST_ROWS:,} rows. Split it, or use pool --limit.")
        lines = list(file.lines())
        with path.open("rb") as raw:  # Excel needs the byte order mark that it wrote.
            mark = "\ufeff" if raw.read(2) in (codecs.BOM_UTF8[:2], codecs.BOM_UTF16_LE) else ""
        self._above = mark + "".join(lines[: table.first_line - 2])
        try:
            reader = csv.reader(
                lines[table.first_line - 1 :], delimiter=table.separator, skipinitialspace=True, strict=True
            )
            self.rows = list(reader)
        except csv.Error:
            raise file.error(None, "its quotes cannot be kept as they are. Save it as CSV.") from None

    def pairs(self) -> list[list[str]]:
        """Return the rows that name a document, leaving out blank rows and repeats of the header."""
        doc = self.at["doc"]
        return [row for row in self.rows if len(row) > doc and row[doc] and row[: len(self.header)] != self.header]

    def cell(self, row: list[str], name: str) -> str:
        index = self.header.index(name) if name in self.header else len(row)
        return row[index].strip() if index < len(row) else ""

    def id_of(self, row: list[str]) -> str:
        """Return an id for a row that stays the same when the rows are sorted or rated."""
        fixed = (name for name in self.header if name not in (self.header[self.at["label"]], SKIPPED, RATING_SCALE))
        return fingerprint([self.cell(row, name) for name in fixed])[:16]

    def set_rating(self, row: list[str], rating: str, skipped: bool) -> None:
        row[self.at["label"]] = rating
        self._set(row, SKIPPED, "yes" if skipped else "")
        # Elsewhere 1 means relevant, so a sheet that does not show its scale must state it.
        is_shown = is_own_sheet(self.header) and any(other[self.at["label"]] in ("2", "3") for other in self.pairs())
        if rating == "1" and not is_shown and not any(self.cell(other, RATING_SCALE) for other in self.pairs()):
            self._set(row, RATING_SCALE, str(FOUR_GRADES))

    def _set(self, row: list[str], name: str, value: str) -> None:
        """Set a cell of a column that the sheet gets when it first needs it."""
        if value and name not in self.header:
            for other in self.pairs():
                other[len(self.header) :] = [""]
            self.header.append(name)
        if name in self.header:
            row[self.header.index(name)] = value

    def text(self) -> str:
        return self._above + spreadsheet_csv([self.header, *self.rows], self._separator)


class SheetFile:
    """A sheet on disk, rated one cell at a time. It is read again each time, since a spreadsheet may have saved it."""

    def __init__(
        self, path: Path, fields: Sequence[str] | None, picture: str | None, encoding: str | None = None
    ) -> None:
        check_encoding(encoding)
        self.path, self._encoding = path, encoding
        table = _Table(path, encoding)
        header, stated = table.header, (Scale.spelt(table.cell(row, RATING_SCALE)) for row in table.pairs())
        self.grades = next(filter(None, stated), FOUR_GRADES).choices()
        drawn = [name for name in header if name.startswith(FIELD_PREFIX)]
        self._fields = drawn if fields is None else [_column(name, header, "--fields") for name in fields]
        self._picture = PICTURE if picture is None else _column(picture, header, "--picture")
        self._allowed = {"", *map(str, self.grades)}
        self._writing = threading.Lock()

    @quietly()
    def _read_again(self) -> _Table:
        return _Table(self.path, self._encoding)

    def pairs(self) -> list[Json]:
        """Return what the page shows of each pair. An audit's come in the order drawn, however the sheet is sorted."""
        table = self._read_again()
        rows = sorted(table.pairs(), key=lambda row: table.cell(row, ROW).zfill(9))
        return list({table.id_of(row): self._shown(table, row) for row in rows}.values())

    def _shown(self, table: _Table, row: list[str]) -> Json:
        at = table.at
        others = [(name, table.cell(row, name)) for name in self._fields if name not in ("title", "text")]
        return {
            "id": table.id_of(row),
            "query": row[at.get("query", at.get("qid", 0))].strip(),
            "doc": row[at["doc"]].strip(),
            "title": table.cell(row, "title"),
            "text": table.cell(row, "text"),
            "fields": [[name.removeprefix(FIELD_PREFIX), value] for name, value in others if value],
            "picture": table.cell(row, self._picture),
            "rating": row[at["label"]].strip(),
            "skipped": bool(table.cell(row, SKIPPED)),
        }

    def rate(self, pair: str, rating: str, skipped: bool, was: str) -> None:
        """Save a pair's rating to disk. `was` is the rating that the page saw, so that no other is overwritten."""
        with self._writing:
            if rating not in self._allowed:
                raise InputError("That is no grade.")
            table = self._read_again()
            rows = [row for row in table.pairs() if table.id_of(row) == pair]
            if not rows or any(row[table.at["label"]].strip() not in (was, rating, "") for row in rows):
                raise SheetChanged("The sheet was changed elsewhere, so that was not saved. This is how it stands now.")
            self._allowed.add(was)  # Undo must be able to restore the old rating, whatever it was.
            for row in rows:
                table.set_rating(row, rating, skipped)
            write_text(self.path, table.text(), like=self.path)


def _column(name: str, header: list[str], flag: str) -> str:
    for column in (FIELD_PREFIX + name, name):
        if column in header:
            return column
    hint = did_you_mean(name, (column.removeprefix(FIELD_PREFIX) for column in header))
    raise InputError(f"{flag}: the sheet has no column '{name}'. {hint} audit and pool add columns with {flag}.")


_HOST = "127.0.0.1"
_REFUSAL = "This address is not, or no longer, that of a sheet. Open the one that 'ranktrial label' printed."
_HEADERS = {"Referrer-Policy": "same-origin", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
"""The referrer policy keeps the page's address, which holds the token, from the host of a picture."""


class _Rating(msgspec.Struct):
    id: str
    rating: str
    skipped: bool = False
    was: str = ""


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
        self.warnings = warnings_so_far()
        if not self._sheet.pairs():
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
        pairs = self._sheet.pairs()
        return f"{sum(bool(pair['rating']) for pair in pairs):,} of {counted(len(pairs), 'pair')} rated."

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

        @app.get("/pairs")
        def pairs() -> ResponseReturnValue:
            return {"pairs": self._sheet.pairs()}

        @app.post("/rating")
        def rating() -> ResponseReturnValue:
            try:
                given = msgspec.json.decode(request.get_data(), type=_Rating)
            except msgspec.DecodeError:
                abort(400)
            self._sheet.rate(given.id, given.rating, given.skipped, given.was)
            return {}

        @app.errorhandler(RanktrialError)
        def failed(error: RanktrialError) -> ResponseReturnValue:
            return {"error": str(error)}, 409 if isinstance(error, SheetChanged) else 422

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
