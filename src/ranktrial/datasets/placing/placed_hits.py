"""Retrieved contexts that came as text, turned into spans."""

from collections.abc import Iterable, Mapping, Sequence

from ranktrial.core.quotes import Quote, TrueSpan, is_context
from ranktrial.core.records import Span
from ranktrial.datasets.placing.letters import letters_of
from ranktrial.datasets.placing.span_files import SpanFiles
from ranktrial.datasets.placing.span_texts import SpanTexts
from ranktrial.errors import InputError, counted
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.scoring.span_matches import holds, shared

_CONTEXT_EDITS = 0.3
"""A pipeline may put a title before a chunk, or strip its markup."""
_LONGEST_NAME = 1000


def unplaced_span(text: str, name: str = "not in the files") -> Span:
    """It keeps its rank, and costs its length."""
    return Span(f"({name}, {fingerprint(text)[:8]})", 0, len(text))


class HitPlacer:
    def __init__(self, texts: SpanTexts, truths: Mapping[str, Sequence[TrueSpan]]) -> None:
        self._texts, self._truths = texts, truths
        self._places: dict[str, list[Span]] = {}

    def placed(self, qid: str, doc_ids: Iterable[str]) -> list[str]:
        return [self._placed(qid, doc).id if is_context(doc) else doc for doc in doc_ids]

    def warnings(self, origin: str) -> list[str]:
        """Of all that it was given. Raises if none had a place."""
        if not (lost := [doc for doc, places in self._places.items() if not places]):
            return []
        first = f"such as {Quote.from_id(lost[0])}"
        if len(lost) == len(self._places):
            raise InputError(
                f"{origin}: no hit is a span, a file's name or a text that stands in {self._files().name}, {first}. "
                "Give the folder that was searched, and hits that hold their text or read path:start-end."
            )
        return [
            f"{origin}: cannot place {len(lost):,} of {counted(len(self._places), 'context')} in the files, {first}. "
            "Such a hit counts only if it holds a quote."
        ]

    def _files(self) -> SpanFiles:
        assert self._texts.files is not None
        return self._texts.files

    def _placed(self, qid: str, doc: str) -> Span:
        given, truths = Quote.from_id(doc), self._truths.get(qid, ())
        if self._texts.files is None:
            raise InputError(
                f"The labels are spans, but the run has the hit {given}. "
                "To place text or a file's name, give the folder as --corpus. An id must read path:start-end."
            )
        if doc not in self._places:
            self._places[doc] = self._places_of(given)
        true = [place for truth in truths for place in truth.places]
        # The same text serves as well, wherever it came from.
        best = max(self._places[doc], key=lambda span: sum(shared(span, place) for place in true), default=None)
        text = (given.text or "").strip()
        if best is None or (text and self._texts.whole(best) != text):
            best = self._holding(text, best, truths) or best
        if best is None:
            best = unplaced_span(text or given.file or "")
            self._texts.known[best.id] = text or given.file or ""
        return best

    def _places_of(self, given: Quote) -> list[Span]:
        files = self._files()
        name = given.file if given.text is None else given.text if given.file is None else None
        if name and len(name) < _LONGEST_NAME and len(named := files.named(name)) == 1:
            return [Span(named[0], 0, len(files.texts[named[0]]))]
        if given.text is None:
            return []
        for paths in [*filter(None, [files.named(given.file)] if given.file else []), None]:
            if (
                spans := files.finder.unedited(given.text, paths).spans
                or files.finder.edited(given.text, paths, _CONTEXT_EDITS).spans
            ):
                return spans
        return []

    def _holding(self, text: str, found: Span | None, truths: Sequence[TrueSpan]) -> Span | None:
        """A context that was changed on its way may hold a quote that its place does not."""
        letters = letters_of(text)
        for truth in truths:
            if not truth.text or (found and any(holds(found, place) for place in truth.places)):
                continue
            near = [place for place in truth.places if found is None or shared(found, place)]
            if near and (wanted := letters_of(truth.text)) and wanted in letters:
                path, start, end = near[0]
                if found:
                    return Span(path, min(found.start, start), max(found.end, end))
                start = max(0, start - letters.index(wanted))
                return Span(path, start, min(len(self._files().texts.get(path, "")), max(end, start + len(text))))
        return None
