"""Turning labels and hits that came as text or as file names into spans of the files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from ranktrial.core.labels import Labels
from ranktrial.core.records import Quote, Span, TrueSpan, Unlocated, composed, is_context
from ranktrial.core.warnings import note, warn
from ranktrial.datasets.quote_finder import MOST_LOCATIONS, Locations, letters_of
from ranktrial.datasets.span_files import SpanFiles, SpanTexts
from ranktrial.errors import InputError, counted, some_of
from ranktrial.formats.cells import BadValue
from ranktrial.runtime.files import fingerprint
from ranktrial.scoring.spans import holds, shared


class _NotLocated(Exception):
    """A label cannot be located. The message is the cause."""


def located_labels(labels: Labels, files: SpanFiles, origin: str) -> Labels:
    """Return the labels with their quotes and file names located.

    A quote that came with offsets is located anew, because its file may have changed. A label that cannot be located
    gets a span that no hit matches: leaving it out would reward a system for the files that it cannot read.
    """
    locator = _LabelLocator(files)
    spans: dict[str, list[TrueSpan]] = {}
    unlocated = []
    for qid, truths in (labels.spans or {}).items():
        spans[qid] = []
        for truth in dict.fromkeys(_separated(truths, files, f"{origin}, question {some_of([qid])}")):
            try:
                spans[qid].append(locator.locate(qid, truth.given) if truth.given else truth)
            except _NotLocated as cause:
                assert truth.given is not None
                unlocated.append(Unlocated(qid, truth.given, str(cause)))
                nowhere = unlocated_span(truth.given.text or truth.given.file or "", "not located")
                spans[qid].append(TrueSpan((nowhere,), truth.given))
    total = sum(map(len, spans.values()))
    if len(unlocated) == total:
        raise InputError(
            f"{origin}: no label can be located in {files.name} ({counted(len(files.texts), 'text')}). "
            f"The first is {unlocated[0]}. Give the folder that they come from."
        )
    if unlocated:
        first, more = "; ".join(map(str, unlocated[:3])), " The report lists all." if len(unlocated) > 3 else ""
        warn(f"Cannot locate {len(unlocated):,} of {counted(total, 'label')}, so each is a miss: {first}.{more}")
        files.warn_of_skipped()
    if locator.edited:
        note(
            f"Located {counted(len(locator.edited), 'quote')} where the words differ a little "
            f"(for {some_of(dict.fromkeys(locator.edited), 3)}). The report shows what the files say there."
        )
    if locator.elsewhere:
        warn(
            f"Located {counted(len(locator.elsewhere), 'quote')} in another file than the one named, which lacks it "
            f"(for {some_of(dict.fromkeys(locator.elsewhere), 3)})."
        )
    earlier = [one for one in labels.unlocated if all(truth.given != one.given for truth in spans[one.qid])]
    return replace(labels, spans=spans, unlocated=earlier + unlocated)


def _separated(truths: list[TrueSpan], files: SpanFiles, place: str) -> Iterator[TrueSpan]:
    """Yield the true spans, with one for each passage of a quote that joins several."""
    for truth in truths:
        if truth.given is None or not truth.may_be_several:
            yield truth
            continue
        try:
            texts = files.contexts_in(truth.given.text or "")
        except BadValue as fault:
            raise InputError(f"{place}: {fault}") from None
        yield from (TrueSpan(given=Quote(text.strip(), truth.given.file)) for text in texts)


def as_located_for(labels: Labels, own: Labels) -> Labels:
    """Return the labels with each quote where a job's `own` labels have it.

    Offsets hold only for the files as they were, so a job is scored where it found the same quotes.
    """
    known = {(one.qid, one.given): TrueSpan(given=one.given) for one in own.unlocated}
    known |= {(qid, true.given): true for qid, truths in (own.spans or {}).items() for true in truths if true.given}
    spans = {
        qid: [known.get((qid, t.given), t) if t.given else t for t in truths]
        for qid, truths in (labels.spans or {}).items()
    }
    return replace(labels, spans=spans)


class _LabelLocator:
    def __init__(self, files: SpanFiles) -> None:
        unfiltered = files.with_left_out()
        self._readable = [files] if unfiltered is None else [files, unfiltered]
        self._private = files.private(self._readable)
        self.edited: list[str] = []
        self.elsewhere: list[str] = []

    def locate(self, qid: str, given: Quote) -> TrueSpan:
        """Return the true span of a quote or a file's name.

        Files that are kept from the index are searched too: a quote found only there is a miss, and no reason to drop
        the question.
        """
        if given.text is None:
            return TrueSpan((self._whole_file(given.file or ""),), given)
        for with_edits in (False, True):
            for files in self._readable:
                if truth := self._quote(qid, given, files, with_edits):
                    return truth
        for with_edits in (False, True):
            if self._private.texts and (truth := self._quote(qid, given, self._private, with_edits)):
                return TrueSpan(truth.locations, given, given.text)  # The file's own words may hold a secret.
        raise _NotLocated("it is not in the files")

    def _whole_file(self, name: str) -> Span:
        for finds in (SpanFiles.exactly, SpanFiles.named):
            for files in (*self._readable, self._private):
                paths = finds(files, name)
                if len(paths) > 1:
                    raise _NotLocated(f"several files have that name ({some_of(paths, 2)})")
                if paths:
                    return Span(paths[0], 0, len(files.texts[paths[0]]))
        raise _NotLocated("no file has that name")

    def _quote(self, qid: str, given: Quote, files: SpanFiles, with_edits: bool) -> TrueSpan | None:
        """Find a quote in these files. The file that it names is tried first, with and without edits."""
        text, finder = given.text or "", files.finder
        locations = Locations([])
        named = files.named(given.file) if given.file and not with_edits else []
        if named:
            locations = finder.unedited(text, named)
            if not locations.spans:
                locations = finder.edited(text, named)
        if not locations.spans:
            locations = finder.edited(text) if with_edits else finder.unedited(text)
            if locations.spans and given.file:
                self.elsewhere.append(qid)
        if len(locations.spans) > MOST_LOCATIONS:
            raise _NotLocated(f"it occurs in over {MOST_LOCATIONS:,} places")
        if not locations.spans:
            return None
        if locations.is_edited:
            self.edited.append(qid)
        path, start, end = locations.spans[0]
        return TrueSpan(tuple(locations.spans), given, files.texts[path][start:end])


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
        return [
            self._span_of(qid, doc).id if is_context(doc) or self._is_prose(doc) else composed(doc) for doc in doc_ids
        ]

    def check_located(self, origin: str) -> None:
        """Raise if none of the hits so far could be located, and warn of those that were located badly."""
        unlocated = [Quote.from_id(doc) for doc, locations in self._locations.items() if not locations.spans]
        if unlocated and len(unlocated) == len(self._locations):
            raise InputError(
                f"{origin}: no hit is a span, a file's name or a text that occurs in {self._files.name}, such as "
                f"{unlocated[0]}. Give the folder that was searched, and hits that hold their text or read "
                "path:start-end."
            )
        if unlocated:
            warn(
                f"{origin}: cannot locate {len(unlocated):,} of {counted(len(self._locations), 'context')} in the "
                f"files, such as {unlocated[0]}. Such a hit counts only if it holds a quote."
            )
        changed = dict.fromkeys(self._without_the_quote)
        if changed:
            warn(
                f"{origin}: for {counted(len(changed), 'question')} ({some_of(changed, 3)}), a hit is from where the "
                "quote is, but lacks its words. It is a miss. Is the index stale, or is its text cut or changed?"
            )
        if self._whole_files and self._has_passages:
            warn(
                f"{origin}: a hit that has only a name ({some_of(self._whole_files, 3)}) stands for the whole file, "
                "and so holds every quote in it. If chunks were retrieved, give their text."
            )

    def check_lengths(self, longest: int, origin: str) -> None:
        """Refuse a hit that is a file's name, and so stands for more text than a grader allows."""
        path = max(self._whole_files, key=lambda path: len(self._files.texts[path]), default=None)
        if path and self._has_passages and (length := len(self._files.texts[path])) > longest:
            raise InputError(
                f"{origin}: the hit '{path}' stands for its whole file, which has {length} characters, over "
                f"--max-context-length {longest}. Give the text that was retrieved, or raise that."
            )

    @property
    def _has_passages(self) -> bool:
        return not all(truth.is_whole_file for truth in chain.from_iterable(self._truths.values()))

    @property
    def _files(self) -> SpanFiles:
        assert self._texts.files is not None
        return self._texts.files

    def _is_prose(self, doc: str) -> bool:
        """Return whether what looks like the id of a span is a sentence in the files, such as 'See Matthew 5:3-12'."""
        if " " not in doc or self._texts.files is None or self._files.exactly(doc.rpartition(":")[0]):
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
        if is_one_line and (files.exactly(text) or " " not in text) and (file := self._whole_file(files.named(text))):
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
