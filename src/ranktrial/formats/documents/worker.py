"""The process that parses documents. It ends itself if one takes too much memory or time.

A small file can unpack to gigabytes inside PDFium, where nothing can interrupt it. The process watches itself, since
macOS and Windows have no limit on memory to set, and a parser that is denied memory may just drop text.
"""

import math
import os
import pickle
import sys
import threading
import time

import psutil

from ranktrial.formats import limits
from ranktrial.formats.cells import BadValue
from ranktrial.formats.documents.office import office_text
from ranktrial.formats.documents.pdf import pdf_text
from ranktrial.formats.documents.text import (
    DAMAGED,
    EMBEDDED,
    ENCRYPTED,
    NO_TEXT,
    OUT_OF_MEMORY,
    OUT_OF_TIME,
    TOO_LARGE,
    Extracted,
    as_typed,
)

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
"""Office wraps an encrypted file in the format of its older files, which starts with this."""


def extracted(data: bytes) -> Extracted:
    """Return the text of a PDF, Word or PowerPoint file, whichever its bytes show it to be."""
    if data.startswith(_COMPOUND_FILE):
        return Extracted(fault=ENCRYPTED if "EncryptedPackage".encode("utf-16-le") in data else DAMAGED)
    try:
        found = office_text(data) if data.startswith(b"PK") else pdf_text(data)
    except BadValue as fault:
        return Extracted(fault=str(fault))
    except MemoryError:
        raise
    except Exception:  # The libraries raise all kinds of errors for a damaged part.
        return Extracted(fault=DAMAGED)
    if limits.is_past_record_limit([found.text]):
        return Extracted(fault=TOO_LARGE)
    text = as_typed(found.text)
    if not any(map(str.isalnum, text)):
        return Extracted(fault=EMBEDDED if found.gap == EMBEDDED else NO_TEXT)
    return found._replace(text=text)


def _serve(most_bytes: int, most_seconds: float) -> None:
    deadline = math.inf

    def watch() -> None:
        process = psutil.Process()
        while process.memory_info().rss < most_bytes:
            if time.process_time() > deadline:
                os._exit(OUT_OF_TIME)
            time.sleep(0.01)
        os._exit(OUT_OF_MEMORY)

    threading.Thread(target=watch, daemon=True).start()
    reply = Extracted()  # The first says only that the libraries have loaded.
    while True:  # Until its input ends, which raises.
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        data = pickle.load(sys.stdin.buffer)
        deadline = time.process_time() + most_seconds
        reply = extracted(data)
        deadline = math.inf


if __name__ == "__main__":
    _serve(int(sys.argv[1]), float(sys.argv[2]))
