"""The files that spans point into, and the texts of spans."""

import posixpath
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ranktrial.core.records import Json, Record, Span, composed
from ranktrial.core.warnings import collecting, note, warn
from ranktrial.datasets.corpus import Corpus, CorpusChoices, Place, file_corpus
from ranktrial.datasets.folders import FolderFilter, file_documents, in_folder, warn_of_skipped
from ranktrial.errors import InputError, counted, some_of
from ranktrial.models.tokenizer import DEFAULT_TOKENIZER, Tokenizer, tokenizer_named

if TYPE_CHECKING:
    from ranktrial.datasets.joined_contexts import ContextSplitter
    from ranktrial.datasets.quote_finder import QuoteFinder

MOST_CHARACTERS = 1_000_000_000
_EXTENSION = re.compile(r"(?<=[^/])\.[a-z]\w{0,8}$")
_ABSOLUTE = re.compile(r"[/\\~]|\w+:[/\\]")


@dataclass(frozen=True)
class SpanFiles:
    """The files that spans point into. Nothing is read until it is needed."""

    roots: Sequence[Path]
    chosen: FolderFilter
    encoding: str | None = None
    apart_from: "Sequence[SpanFiles]" = ()
    """The files that these hold are left out of `texts`."""

    def __getstate__(self) -> dict[str, Any]:
        return {"roots": self.roots, "chosen": self.chosen, "encoding": self.encoding}

    @property
    def name(self) -> str:
        return " + ".join(map(str, self.roots))

    def corpus(self) -> Corpus:
        """Return the files as a corpus whose records have `path` and `text`."""
        parts = list(map(self._corpus_at, self.roots))
        return Corpus(self.name, lambda: (entry for part in parts for entry in part.read()))

    @cached_property
    def texts(self) -> dict[str, str]:
        texts, size = {}, 0
        for _, record in self.corpus().read_quietly():
            if self._is_held_elsewhere(record.id):
                continue
            texts[record.id] = record.fields["text"]
            size += len(texts[record.id])
            if size > MOST_CHARACTERS:
                raise InputError(
                    f"{self.name} holds over {MOST_CHARACTERS:,} characters, the most that quotes are located in. "
                    "Choose a part of it, as with dataset.include."
                )
        return texts

    @cached_property
    def finder(self) -> "QuoteFinder":
        from ranktrial.datasets.quote_finder import QuoteFinder  # Offsets need no rapidfuzz.

        return QuoteFinder(self.texts)

    @cached_property
    def _splitter(self) -> "ContextSplitter":
        from ranktrial.datasets.joined_contexts import ContextSplitter

        return ContextSplitter(self.texts.values())

    def contexts_in(self, cell: str) -> list[str]:
        """Return the contexts that | joins in a cell, or raise BadValue if these files do not show where they end."""
        return self._splitter.split(cell) if "|" in cell else [cell]

    def warn_of_skipped(self) -> None:
        """Read the files again for the warnings that name those which are skipped."""
        deque(self.corpus().read(), maxlen=0)

    def with_left_out(self) -> "SpanFiles | None":
        """Return these files and those that include and exclude keep from the index, or None if neither is set."""
        usual = replace(self.chosen, include=["*"], exclude=[], may_save=False)
        is_usual = (list(self.chosen.include), list(self.chosen.exclude)) == (usual.include, usual.exclude)
        return None if is_usual else replace(self, chosen=usual)

    def private(self, others: "Sequence[SpanFiles]") -> "SpanFiles":
        """Return the files that are skipped because they may hold secrets. `others` hold all the rest."""
        everything = replace(self.chosen, include=["*"], exclude=[], skips_private=False, may_save=False)
        return replace(self, chosen=everything, apart_from=others)

    def texts_at(self, spans: Collection[Span], longest: int | None = None) -> dict[Span, str]:
        """Return the text of each span whose file exists. Unless the files are in memory, they are read in one pass."""
        by_path: dict[str, list[Span]] = {}
        for span in spans:
            by_path.setdefault(span.path, []).append(span)
        if not by_path:
            return {}
        files: Iterable[tuple[str, str]]
        if "texts" in vars(self):
            files = self.texts.items()
        else:
            files = ((record.id, record.fields["text"]) for _, record in self.corpus().read_quietly())
        return {
            span: text[span.start : min(span.end, span.start + (longest or span.length))]
            for path, text in files
            for span in by_path.get(path, ())
        }

    def exactly(self, name: str) -> list[str]:
        """Return the path that equals the name, in a list that is empty if there is none."""
        return [path for path in (composed(name), normal_path(name)) if path in self.texts][:1]

    def named(self, name: str) -> list[str]:
        """Return the paths that a name may mean: itself, a longer or shorter path, or one with another extension."""
        exact = self.exactly(name)
        if exact:
            return exact
        wanted = f"/{normal_path(name).casefold().lstrip('/')}"
        alike = {path: f"/{path.casefold()}" for path in self._by_stem.get(_stem(wanted), ())}
        # billing/README.md is not the README.md at the root.
        folder = posixpath.basename(posixpath.dirname(wanted))
        from_a_root = not folder or any(folder == composed(root.resolve().name).casefold() for root in self.roots)
        may_be_at_root = from_a_root or (len(alike) == 1 and _ABSOLUTE.match(name) is not None)
        for form in (str, lambda path: _EXTENSION.sub("", path)):
            shorter = [path for path, own in alike.items() if form(wanted).endswith(form(own))]
            shorter = [path for path in shorter if "/" in path or may_be_at_root]
            if shorter:
                deepest = max(path.count("/") for path in shorter)
                return [path for path in shorter if path.count("/") == deepest]
            longer = [path for path, own in alike.items() if form(own).endswith(form(wanted))]
            if longer:
                return longer
        return []

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self.texts:
            paths.setdefault(_stem(path.casefold()), []).append(path)
        return paths

    def _is_held_elsewhere(self, path: str) -> bool:
        return any(path in other.texts for other in self.apart_from)

    def _corpus_at(self, root: Path) -> Corpus:
        if root.is_file():
            return _as_files(file_corpus([root], CorpusChoices(chosen=self.chosen, encoding=self.encoding)))
        with collecting() as of_listing:
            group = in_folder(root, self.chosen)
            names = {composed(name): name for name in group.names}
            twins = [name for name in group.names if names[composed(name)] != name]
            warn_of_skipped("file", {"another has the same name in another Unicode form": twins})
        group = group.only([name for path, name in names.items() if not self._is_held_elsewhere(path)])

        def read() -> Iterator[tuple[Place, Record]]:
            warn(*of_listing)
            for entry in file_documents(group, self.encoding, exact=True):
                path = composed(entry["path"])
                yield path, Record(path, entry | {"path": path})

        return Corpus(str(root), read)


def normal_path(name: str) -> str:
    return posixpath.normpath(composed(name).strip().replace("\\", "/"))


def _stem(path: str) -> str:
    return _EXTENSION.sub("", posixpath.basename(path))


def _as_files(corpus: Corpus) -> Corpus:
    """Return a corpus in which each document that has a text stands for a file, whose path is its id."""

    def read() -> Iterator[tuple[Place, Record]]:
        textless, has_text = [], False
        for place, (doc, fields) in corpus.read():
            if isinstance(fields.get("text"), str):
                has_text = True
                kept: Json = {name: fields[name] for name in ("title", "text") if name in fields}
                yield place, Record(composed(doc), {"path": composed(doc), **kept})
            else:
                textless.append(doc)
        if not has_text:
            raise InputError(f"{corpus.name}: no document has a field named text, which spans point into. Add one.")
        if textless:
            note(f"Skipped {counted(len(textless), 'document')} with no text: {some_of(textless, 3)}.")

    return Corpus(corpus.name, read)


_LONGEST_SHOWN = 200_000
CUTS_OF_SHOWN_TEXTS = (6000, _LONGEST_SHOWN)
"""The lengths at which a job's folder has cut a span's text. The first is that of older jobs."""


@dataclass
class SpanTexts:
    """The texts of one run's spans, and their lengths in tokens."""

    files: SpanFiles | None = None
    tokenizer: str | None = None
    known: dict[str, str] = field(default_factory=dict)
    """Texts by span id: contexts as they came, or what a job kept, which is only the start of a long one."""
    tokens: dict[str, int] = field(default_factory=dict)
    """The number of tokens of each span that has been counted, by its id."""

    def shown(self, spans: Iterable[Span]) -> dict[str, str]:
        """Return the texts for a report by span id. Those that cannot be read are left out."""
        wanted = {span.id: span for span in spans}
        texts = {doc: self.known[doc][:_LONGEST_SHOWN] for doc in wanted if doc in self.known}
        unknown = [span for doc, span in wanted.items() if doc not in texts]
        if self.files:
            with suppress(InputError):  # With offsets and a live index, nothing else reads the files.
                texts |= {span.id: text for span, text in self.files.texts_at(unknown, _LONGEST_SHOWN).items()}
        return texts

    def whole(self, span: Span) -> str | None:
        """Return all of a span's text, or None if it is not available."""
        text = self.known.get(span.id, "")
        if len(text) >= span.length:
            return text
        if self.files and span.path in self.files.texts:
            return self.files.texts[span.path][span.start : span.end]
        return None

    def tokens_in(self, span: Span) -> int:
        if span.id not in self.tokens:
            text = self.whole(span)
            if text is None:
                raise InputError(
                    f"A budget of tokens needs the text of the hit '{span.id}'. Give its folder as --corpus."
                )
            self.tokens[span.id] = self.loaded_tokenizer().count(text)
        return self.tokens[span.id]

    def loaded_tokenizer(self) -> Tokenizer:
        return tokenizer_named("metrics.tokenizer", self.tokenizer or DEFAULT_TOKENIZER)
