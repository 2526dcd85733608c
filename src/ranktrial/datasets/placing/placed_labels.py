"""Quotes and files' names, turned into true spans."""

from dataclasses import replace

from ranktrial.core.labels import Labels
from ranktrial.core.quotes import Quote, TrueSpan, Unlocated
from ranktrial.core.records import Span
from ranktrial.datasets.placing.quote_finder import MOST_LOCATIONS, Locations
from ranktrial.datasets.placing.span_files import SpanFiles
from ranktrial.errors import InputError, counted, some_of

_NOWHERE, _NO_FILE = "it is not in the files", "no file has that name"


class _NotLocated(Exception):
    """A label cannot be located. The message is the cause."""

    pass


def located_labels(labels: Labels, files: SpanFiles, origin: str) -> tuple[Labels, list[str]]:
    """Return the labels with their quotes and file names located, and the warnings about that.

    A quote that came with offsets is located anew, because its file may have changed.
    """
    locator = _LabelLocator(files)
    spans: dict[str, list[TrueSpan]] = {}
    unlocated = list(labels.unlocated)
    for qid, truths in (labels.spans or {}).items():
        spans[qid] = []
        for truth in truths:
            try:
                spans[qid].append(locator.locate(qid, truth.given) if truth.given else truth)
            except _NotLocated as cause:
                assert truth.given is not None
                unlocated.append(Unlocated(qid, truth.given, str(cause)))
    if not any(spans.values()):
        raise InputError(
            f"{origin}: no label can be located in {files.name} ({counted(len(files.texts), 'text')}). "
            f"The first is {unlocated[0]}. Give the folder that they come from."
        )
    warnings = []
    if locator.edited:
        warnings.append(
            f"Located {counted(len(locator.edited), 'quote')} where the words differ a little "
            f"(for {some_of(dict.fromkeys(locator.edited), 3)}). The report shows what the files say there."
        )
    if locator.elsewhere:
        warnings.append(
            f"Located {counted(len(locator.elsewhere), 'quote')} in another file than the one named, which lacks it "
            f"(for {some_of(dict.fromkeys(locator.elsewhere), 3)})."
        )
    return replace(labels, spans=spans, unlocated=unlocated), warnings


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
            return _whole_file_truth(given, self._files_holding(given.file or ""))
        for with_edits in (False, True):
            for files in self._readable:
                if truth := self._quote(qid, given, files, with_edits):
                    return truth
        for with_edits in (False, True):
            if self._private.texts and (truth := self._quote(qid, given, self._private, with_edits)):
                return TrueSpan(truth.locations, given, given.text)  # The file's own words may hold a secret.
        raise _NotLocated(_NOWHERE)

    def _files_holding(self, name: str) -> SpanFiles:
        for finds in (SpanFiles.exactly, SpanFiles.named):
            for files in (*self._readable, self._private):
                if finds(files, name):
                    return files
        raise _NotLocated(_NO_FILE)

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


def _whole_file_truth(given: Quote, files: SpanFiles) -> TrueSpan:
    paths = files.named(given.file or "")
    if len(paths) != 1:
        raise _NotLocated(f"several files have that name ({some_of(paths, 2)})")
    return TrueSpan((Span(paths[0], 0, len(files.texts[paths[0]])),), given)
