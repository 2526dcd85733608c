"""Reading documents through the parsing process, and caching their text, since a job reads its corpus many times."""

import hashlib
import importlib.metadata
import pickle
import subprocess
from contextlib import ExitStack, suppress
from functools import cache, cached_property

from ranktrial.errors import RanktrialError
from ranktrial.formats import limits
from ranktrial.formats.documents.text import DAMAGED, OUT_OF_MEMORY, OUT_OF_TIME, TOO_LARGE, TOO_SLOW, Extracted
from ranktrial.formats.folders import holds_private_key
from ranktrial.runtime.cache import Cache, open_cache
from ranktrial.runtime.files import fingerprint
from ranktrial.runtime.second_process import start_module
from ranktrial.runtime.work import Progress

_SUFFIXES = (".pdf", ".docx", ".docm", ".dotx", ".pptx", ".pptm", ".ppsx", ".potx")
_TEXT_VERSION = 1
"""Raise this with any change to the text that the same file gives."""
_WORKER = "ranktrial.formats.documents.worker"
_FAULTS_BY_STATUS = {OUT_OF_MEMORY: TOO_LARGE, OUT_OF_TIME: TOO_SLOW}
_ENDED = (OSError, EOFError, pickle.UnpicklingError)


def is_document(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def shows_private_key(text: str) -> bool:
    """Return whether a document's text holds a private key, which the page's edge may have broken anywhere."""
    return any(holds_private_key(text.replace("\n", line_end)) for line_end in ("\n", " ", ""))


@cache
def _versions() -> list[object]:
    return [_TEXT_VERSION, *map(importlib.metadata.version, ("pypdfium2", "lxml"))]


class DocumentReader:
    """A reader of documents. It opens its cache and starts its process only when it needs them."""

    def __init__(self, may_save: bool) -> None:
        self._may_save = may_save
        self._opened = ExitStack()
        self._process: subprocess.Popen[bytes] | None = None

    def close(self) -> None:
        self._stop()
        self._opened.close()

    def read(self, data: bytes) -> Extracted:
        key = fingerprint(_versions(), limits.PARSING_BYTES, limits.PARSING_SECONDS, hashlib.sha256(data).hexdigest())
        known = self._cache.get([key], Extracted)
        if known:
            return known[key]
        has_read_others = self._process is not None
        found = self._parsed(data)
        if has_read_others and self._process is None:  # What those left in its memory may have ended it.
            found = self._parsed(data)
        if found is None:
            return Extracted(fault=DAMAGED)  # This is not cached, since the cause may lie outside the file.
        if self._may_save and not shows_private_key(found.text):
            self._cache.put({key: found})
        return found

    @cached_property
    def _cache(self) -> Cache:
        return self._opened.enter_context(open_cache("documents", Progress()))

    def _parsed(self, data: bytes) -> Extracted | None:
        """Return what the process makes of a file, or None if it crashed."""
        process = self._process or self._start()
        assert process.stdin is not None
        try:
            pickle.dump(data, process.stdin)
            process.stdin.flush()
            return _reply_of(process)
        except _ENDED:
            process.communicate()  # One that is still alive ends with its input.
            fault = _FAULTS_BY_STATUS.get(process.returncode)
            self._stop()
            return Extracted(fault=fault) if fault else None

    def _start(self) -> "subprocess.Popen[bytes]":
        self._process = start_module(_WORKER, str(limits.PARSING_BYTES), str(limits.PARSING_SECONDS))
        try:
            _reply_of(self._process)
        except _ENDED:
            raise RanktrialError(
                f"The reader of PDF and Office files does not start. To see why, run: python -c 'import {_WORKER}'"
            ) from None
        return self._process

    def _stop(self) -> None:
        if self._process is not None:
            with suppress(BrokenPipeError), self._process:
                self._process.kill()
        self._process = None


def _reply_of(process: "subprocess.Popen[bytes]") -> Extracted:
    assert process.stdout is not None
    reply: Extracted = pickle.load(process.stdout)
    return reply
