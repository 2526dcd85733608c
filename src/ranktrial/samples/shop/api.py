"""A shop's search API to practise on, as in /search?q=tent&limit=10&version=new. It needs only Python.

python api.py [PORT]
"""

import json
import re
import sqlite3
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

TOKENIZERS = {"old": "unicode61", "new": "porter"}
"""The new version stems its words."""


def catalogue() -> sqlite3.Connection:
    lines = Path(__file__).with_name("corpus.jsonl").read_text(encoding="utf-8").splitlines()
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    for version, tokenizer in TOKENIZERS.items():
        columns = f"sku UNINDEXED, title, text, category UNINDEXED, tokenize={tokenizer}"
        database.execute(f"CREATE VIRTUAL TABLE {version}_products USING fts5({columns})")
        insert = f"INSERT INTO {version}_products VALUES (:id, :title, :text, :category)"
        database.executemany(insert, map(json.loads, lines))
    return database


class Search(BaseHTTPRequestHandler):
    database = catalogue()

    def do_GET(self) -> None:
        asked = {"q": "", "limit": "10", "version": "old"} | dict(parse_qsl(urlsplit(self.path).query))
        if asked["version"] not in TOKENIZERS or not asked["limit"].isdecimal():
            self.send_error(400, "version is old or new, and limit is a number")
            return
        table = f"{asked['version']}_products"
        any_word = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", asked["q"])) or '""'
        select = f"SELECT *, -rank AS score FROM {table} WHERE {table} MATCH ? ORDER BY rank, sku LIMIT ?"
        products = [dict(row) for row in self.database.execute(select, (any_word, asked["limit"]))]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"products": products}).encode())

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Log nothing, since a line for each request would bury the errors."""


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000), Search)
    sys.stdout.write(f"Searching at http://127.0.0.1:{server.server_port}/search\n")
    sys.stdout.flush()
    server.serve_forever()
