"""Retrieved contexts that came as text, turned into spans. A span never claims a quote that its text lacks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from ranktrial.core.quotes import Quote, TrueSpan, is_context
from ranktrial.core.records import Span
from ranktrial.datasets.placing.letters import letters_of
from ranktrial.datasets.placing.quote_finder import Locations
from ranktrial.datasets.placing.span_files import SpanFiles
from ranktrial.datasets.placing.span_texts import SpanTexts
from ranktrial.errors import InputError, counted, some_of
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.scoring.span_matches import holds, shared


def unlocated_span(text: str, name: str = "not in the files") -> Span:
    """Return a span that matches nothing, so that a hit with no location keeps its rank and costs its length."""
    return Span(f"({name}, {fingerprint(text)[:8]})", 0, len(text))


class HitLocator:
    """A converter of hits that came as text or as file names into spans. No span claims a quote that its text lacks."""

    def __init__(self, texts: SpanTexts, truths: Mapping[str, Sequence[TrueSpan]]) -> None:
        self._texts, self._truths = texts, truths
        self._locations: dict[str, Locations] = {}
        self._whole_files: list[str] = []
        self._without_the_quote: list[str] = []

    def locate(self, qid: str, doc_ids: Iterable[str]) -> list[str]:
        """Return the id of a span for each hit."""
        return [self._span_of(qid, doc).id if is_context(doc) or self._is_prose(doc) else doc for doc in doc_ids]

    def warnings(self, origin: str) -> list[str]:
        """Return the warnings about all the hits so far, and raise if none of them could be located."""
        unlocated = [Quote.from_id(doc) for doc, locations in self._locations.items() if not locations.spans]
        if unlocated and len(unlocated) == len(self._locations):
            raise InputError(
                f"{origin}: no hit is a span, a file's name or a text that occurs in {self._files.name}, such as "
                f"{unlocated[0]}. Give the folder that was searched, and hits that hold their text or read "
                "path:start-end."
            )
        return [f"{origin}: {doubt}" for doubt in self._warning_texts(unlocated)]

    def _warning_texts(self, unlocated: list[Quote]) -> Iterator[str]:
        if unlocated:
            yield (
                f"cannot locate {len(unlocated):,} of {counted(len(self._locations), 'context')} in the files, "
                f"such as {unlocated[0]}. Such a hit counts only if it holds a quote."
            )
        changed = dict.fromkeys(self._without_the_quote)
        if changed:
            yield (
                f"for {counted(len(changed), 'question')} ({some_of(changed, 3)}), a hit is from where the quote "
                "is, but lacks its words. It is a miss. Is the index stale, or is its text cut or changed?"
            )
        truths = chain.from_iterable(self._truths.values())
        if self._whole_files and not all(truth.is_whole_file for truth in truths):
            yield (
                f"a hit that has only a name ({some_of(self._whole_files, 3)}) stands for the whole file, and so holds "
                "every quote in it. If chunks were retrieved, give their text."
            )

    @property
    def _files(self) -> SpanFiles:
        assert self._texts.files is not None
        return self._texts.files

    def _is_prose(self, doc: str) -> bool:
        """Return whether what looks like the id of a span is a sentence in the files, such as 'See Matthew 5:3-12'."""
        if " " not in doc or self._texts.files is None or doc.rpartition(":")[0] in self._files.texts:
            return False
        return bool(self._files.finder.unedited(doc).spans)

    def _span_of(self, qid: str, doc: str) -> Span:
        given, truths = Quote.from_id(doc), self._truths.get(qid, ())
        if self._texts.files is None:
            raise InputError(
                f"The labels are spans, but the run has the hit {given}. "
                "To locate text or a file's name, give the folder as --corpus. An id must read path:start-end."
            )
        if doc not in self._locations:
            self._locations[doc] = self._locations_of(given)
        spans, is_edited = self._locations[doc]
        true_spans = [span for truth in truths for span in truth.locations]
        text = (given.text or given.file or "").strip()
        # Equal text is equally useful wherever it came from, so the most favourable location counts.
        best = max(spans, key=lambda span: sum(shared(span, one) for one in true_spans), default=None)
        if best is None or is_edited or best.length < len(text):
            best = self._adjusted_to_quotes(qid, text, best, is_edited)
        if best is None:
            best = unlocated_span(text)
            self._texts.known[best.id] = text
        return best

    def _locations_of(self, given: Quote) -> Locations:
        """Find a hit as a file's name or as text, trying the file that it names before all the others."""
        files, text = self._files, given.text
        named = files.named(given.file) if given.file else []
        if text is None:
            return self._whole_file(named) or Locations([])
        is_one_line = given.file is None and "\n" not in text.strip()
        if is_one_line and (text in files.texts or " " not in text) and (file := self._whole_file(files.named(text))):
            return file
        for paths in [named, None] if named else [None]:
            locations = files.finder.unedited(text, paths)
            if not locations.spans:
                locations = files.finder.in_part(text, paths)
            if locations.spans:
                return locations
        return (is_one_line and self._whole_file(files.named(text))) or Locations([])

    def _whole_file(self, paths: list[str]) -> Locations | None:
        if len(paths) != 1:
            return None
        self._whole_files += paths
        return Locations([Span(paths[0], 0, len(self._files.texts[paths[0]]))])

    def _adjusted_to_quotes(self, qid: str, text: str, found: Span | None, is_edited: bool) -> Span | None:
        """Return the span of a context that differs from the file, holding just the quotes that its text does."""
        letters = letters_of(text)
        for truth in self._truths.get(qid, ()):
            if not truth.text:
                continue
            wordings = filter(None, map(letters_of, (truth.text, (truth.given and truth.given.text) or "")))
            at = next((letters.index(wording) for wording in wordings if wording in letters), None)
            near = next((one for one in truth.locations if found is None or shared(found, one)), None)
            if near is None:
                continue
            if at is None:
                if found and is_edited and holds(found, near):
                    self._without_the_quote.append(qid)
                    return None
            elif found:
                found = Span(near.path, min(found.start, near.start), max(found.end, near.end))
            else:
                start = max(0, near.start - at)
                end = min(len(self._files.texts.get(near.path, "")), start + len(text))
                return Span(near.path, start, max(near.end, end))
        return found
