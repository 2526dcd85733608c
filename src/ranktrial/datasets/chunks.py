"""Cutting text into chunks whose character offsets are exact, and sampling a corpus's chunks."""

import heapq
import importlib
import importlib.metadata
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ranktrial.core.records import Span
from ranktrial.datasets.corpus import Corpus
from ranktrial.errors import RanktrialError
from ranktrial.models.text_limits import TokenLimit
from ranktrial.models.tokenizer import Tokenizer, tokenizer_named
from ranktrial.runtime.files import fingerprint
from ranktrial.runtime.work import Progress

_MARKDOWN = {".md", ".markdown", ".mdx"}
_GRAMMARS = {
    ".py": "python", ".pyi": "python", ".js": "javascript", ".jsx": "javascript", ".mjs": "javascript",
    ".ts": "typescript", ".tsx": "typescript", ".java": "java", ".go": "go", ".rs": "rust",
}  # fmt: skip
_ALWAYS_WHOLE = 100_000
_LONGEST_PART = 1_000_000
_DEEPEST_CODE = 1000
_LONG_TOKEN = 8
"""This is a generous estimate of the mean length of a token, in characters."""
_SIZES_TRIED = 16
"""Chunks that must fit a model take one of this many sizes, since each size needs a splitter of its own."""
_LONG_LINE = re.compile(r"^.{10000}", re.MULTILINE)


@dataclass(frozen=True)
class Chunker:
    """A way to cut text into chunks.

    The method is `fixed` for windows, `markdown` to read any text as Markdown, or `structure` to go by each file's
    extension.
    """

    method: str
    size: int
    overlap: int
    tokenizer: str | None = None
    """With a tokenizer, the size and the overlap count its tokens and not characters."""
    limit: TokenLimit | None = None
    """What an embedding model reads, if each chunk must fit that. The size and the overlap then count its tokens."""

    @property
    def _tokens(self) -> Tokenizer | None:
        if self.limit:
            return self.limit.tokenizer
        return tokenizer_named("chunking.tokenizer", self.tokenizer) if self.tokenizer else None

    def identity(self) -> list[Any]:
        splitter = None if self.method == "fixed" else importlib.metadata.version("semantic-text-splitter")
        tokens = [self._tokens.identity] if self._tokens else []
        return [self.method, self.size, self.overlap, splitter, *tokens, *([self.limit.tokens] if self.limit else [])]

    def resized(self, size: int) -> "Chunker":
        """Return a chunker of another size, whose chunks overlap by the same share."""
        return replace(self, size=max(1, size), overlap=self.overlap * size // self.size)

    def spans(self, text: str, name: str, beside: str = "") -> list[tuple[int, int]]:
        """Return the half-open offsets of the chunks. None is longer than the size, and none is blank.

        `beside` is what a model reads together with each chunk, such as a title.
        """
        if self.limit is None:
            return self._spans(text, name)
        tokenizer, most = self.limit.tokenizer, self.limit.tokens
        room = max(most - tokenizer.count(beside), most // 4, 1)  # A very long title must not shred the text.
        step = max(1, self.size // _SIZES_TRIED)
        size = next((size for size in range(self.size, 0, -step) if size <= room), 1)
        while True:  # A word that is cut in two may take more tokens than it did whole.
            found = self.resized(size)._spans(text, name)
            if size <= step or max(tokenizer.counts([text[start:end] for start, end in found]), default=0) <= room:
                return found
            size -= step

    def _spans(self, text: str, name: str) -> list[tuple[int, int]]:
        if self.method == "fixed":
            found = self._windows(text)
        else:
            suffix = ".md" if self.method == "markdown" else PurePosixPath(name).suffix.lower()
            chunks = list(self._chunks(text, suffix))
            if not all(text.startswith(chunk, start) for start, chunk in chunks):
                raise RanktrialError(f"The splitter lost its place in '{name}'. Use chunking=fixed.")
            found = [(start, start + len(chunk)) for start, chunk in chunks]
        return [(start, end) for start, end in found if text[start:end].strip()]

    def _windows(self, text: str) -> list[tuple[int, int]]:
        """Return windows of a fixed size. A cut between two tokens of one character moves to the character's start."""
        bounds: Sequence[int] = range(len(text) + 1)
        if self._tokens:
            bounds = [0, *_token_starts(self._tokens, text)[1:], len(text)]
        count = len(bounds) - 1
        firsts = range(0, max(1, count - self.overlap), self.size - self.overlap)
        return list(dict.fromkeys((bounds[first], bounds[min(first + self.size, count)]) for first in firsts))

    def _chunks(self, text: str, suffix: str) -> Iterator[tuple[int, str]]:
        """Yield each chunk's offset and text, giving the splitter one part of the text at a time.

        The splitter searches the rest of a line again for each chunk, and no signal can interrupt it.
        """
        size = self.size * (_LONG_TOKEN if self._tokens else 1)
        start, room = 0, 8 * size
        while start < len(text):
            part = text[start : start + _LONGEST_PART + room]
            if len(text) > _ALWAYS_WHOLE and (long_line := _LONG_LINE.search(part)):
                part = part[: long_line.end() + room]
            end = start + len(part)
            splitter = _splitter("" if _is_too_deep(part, suffix) else suffix, self.size, self.overlap, self._tokens)
            chunks = [(start + offset, chunk) for offset, chunk in splitter.chunk_indices(part)]
            # The last few chunks depend on where the part ends, so the next part starts with them.
            start = next((at for at, _ in chunks if end < len(text) and at > end - 3 * size), end)
            yield from ((at, chunk) for at, chunk in chunks if at < start)


def _token_starts(tokenizer: Tokenizer, text: str) -> list[int]:
    """Return each token's offset. The text goes in parts, since the library needs hundreds of bytes a token."""
    parts = range(0, len(text), _LONGEST_PART)
    return [at + start for at in parts for start in tokenizer.starts(text[at : at + _LONGEST_PART])]


@lru_cache(32)
def _splitter(suffix: str, size: int, overlap: int, tokenizer: Tokenizer | None = None) -> Any:
    import semantic_text_splitter as splitters

    kind: Any = splitters.TextSplitter
    grammar = []
    if suffix in _GRAMMARS:
        kind, grammar = splitters.CodeSplitter, [_language(suffix)]
    elif suffix in _MARKDOWN:
        kind = splitters.MarkdownSplitter
    if tokenizer is None:
        return kind(*grammar, size, overlap)
    return kind.from_huggingface_tokenizer_str(*grammar, tokenizer.as_json(), size, overlap)


def _language(suffix: str) -> Any:
    grammar = importlib.import_module(f"tree_sitter_{_GRAMMARS[suffix]}")
    return getattr(grammar, {".ts": "language_typescript", ".tsx": "language_tsx"}.get(suffix, "language"))()


def _is_too_deep(code: str, suffix: str) -> bool:
    """Return whether code nests too deeply for the splitter, which walks the whole tree once for each level.

    Generated code sometimes does.
    """
    if suffix not in _GRAMMARS or len(code) < 10 * _DEEPEST_CODE:
        return False
    from tree_sitter import Language, Parser

    level = [Parser(Language(_language(suffix))).parse(code.encode(errors="replace")).root_node]
    for remaining in range(_DEEPEST_CODE, 0, -1):
        level = [child for node in level if node.descendant_count > remaining for child in node.children]
    return bool(level)


_PASSAGE_CHUNKER = Chunker("structure", 1200, 0)
_FEWEST_LETTERS = 40


class DrawnPassage(NamedTuple):
    span: Span
    text: str


def sample_passages(corpus: Corpus, count: int, seed: int, progress: Progress) -> list[DrawnPassage]:
    """Draw a seeded sample of passages. A larger sample starts with the smaller one.

    Each text is as likely as any other, however often it occurs in the corpus.
    """
    drawn: dict[str, DrawnPassage] = {}
    with progress.task("Reading the corpus") as advance:
        for _, (path, fields) in corpus.read():
            for start, end in _PASSAGE_CHUNKER.spans(fields["text"], path):
                text = fields["text"][start:end]
                if sum(map(str.isalpha, text)) >= _FEWEST_LETTERS:
                    drawn.setdefault(fingerprint(seed, text.split()), DrawnPassage(Span(path, start, end), text))
                if len(drawn) > 2 * count:
                    drawn = {key: drawn[key] for key in heapq.nsmallest(count, drawn)}
            advance(1)
    return [drawn[key] for key in heapq.nsmallest(count, drawn)]
