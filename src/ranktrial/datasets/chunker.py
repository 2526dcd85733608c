"""Cut text into chunks whose character offsets are exact."""

import importlib
import importlib.metadata
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath
from typing import Any

from ranktrial.errors import RanktrialError

_MARKDOWN = {".md", ".markdown", ".mdx"}
_GRAMMARS = {
    ".py": "python", ".pyi": "python", ".js": "javascript", ".jsx": "javascript", ".mjs": "javascript",
    ".ts": "typescript", ".tsx": "typescript", ".java": "java", ".go": "go", ".rs": "rust",
}  # fmt: skip


@dataclass(frozen=True)
class Chunker:
    """`fixed` windows; `markdown` for any text; or `structure`, which goes by each file's extension."""

    method: str
    size: int
    overlap: int

    def identity(self) -> list[Any]:
        splitter = None if self.method == "fixed" else importlib.metadata.version("semantic-text-splitter")
        return [self.method, self.size, self.overlap, splitter]

    def spans(self, text: str, name: str) -> list[tuple[int, int]]:
        """Half-open, none longer than the size, and none blank."""
        if self.method == "fixed":
            starts = range(0, max(1, len(text) - self.overlap), self.size - self.overlap)
            found = [(start, min(start + self.size, len(text))) for start in starts]
        else:
            suffix = ".md" if self.method == "markdown" else PurePosixPath(name).suffix.lower()
            chunks = _splitter(suffix, self.size, self.overlap).chunk_indices(text)
            if not all(text.startswith(chunk, start) for start, chunk in chunks):
                raise RanktrialError(f"The splitter lost its place in '{name}'. Use chunking=fixed.")
            found = [(start, start + len(chunk)) for start, chunk in chunks]
        return [(start, end) for start, end in found if text[start:end].strip()]


@cache
def _splitter(suffix: str, size: int, overlap: int) -> Any:
    import semantic_text_splitter as splitters

    if suffix in _MARKDOWN:
        return splitters.MarkdownSplitter(size, overlap)
    if suffix not in _GRAMMARS:
        return splitters.TextSplitter(size, overlap)
    grammar = importlib.import_module(f"tree_sitter_{_GRAMMARS[suffix]}")
    language = {".ts": "language_typescript", ".tsx": "language_tsx"}.get(suffix, "language")
    return splitters.CodeSplitter(getattr(grammar, language)(), size, overlap)
