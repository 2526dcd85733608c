"""Quotes and files' names, turned into true spans."""

from dataclasses import replace

from ranktrial.core.labels import Labels
from ranktrial.core.quotes import Quote, TrueSpan, Unplaced
from ranktrial.core.records import Span
from ranktrial.datasets.placing.quote_finder import MOST_PLACES, Places
from ranktrial.datasets.placing.span_files import SpanFiles
from ranktrial.errors import InputError, counted, some_of

_NOWHERE, _NO_FILE = "it is not in the files", "no file has that name"


class _NoPlace(Exception):
    pass


def placed_labels(labels: Labels, files: SpanFiles, origin: str) -> tuple[Labels, list[str]]:
    """The placed labels, and warnings. A quote that came with offsets is placed anew: its file may have changed."""
    placer, spans, unplaced = _Placer(files), dict[str, list[TrueSpan]](), list(labels.unplaced)
    for qid, truths in (labels.spans or {}).items():
        spans[qid] = []
        for truth in truths:
            try:
                spans[qid].append(placer.placed(qid, truth.given) if truth.given else truth)
            except _NoPlace as cause:
                assert truth.given is not None
                unplaced.append(Unplaced(qid, truth.given, str(cause)))
    if not any(spans.values()):
        raise InputError(
            f"{origin}: no label can be placed in {files.name} ({counted(len(files.texts), 'text')}). "
            f"The first is {unplaced[0]}. Give the folder that they come from."
        )
    warnings = []
    if placer.edited:
        warnings.append(
            f"Placed {counted(len(placer.edited), 'quote')} where the words differ a little "
            f"(for {some_of(dict.fromkeys(placer.edited), 3)}). The report shows what the files say there."
        )
    if placer.elsewhere:
        warnings.append(
            f"Placed {counted(len(placer.elsewhere), 'quote')} in another file than the one named, which lacks it "
            f"(for {some_of(dict.fromkeys(placer.elsewhere), 3)})."
        )
    return replace(labels, spans=spans, unplaced=unplaced), warnings


def as_placed_for(labels: Labels, own: Labels) -> Labels:
    """Offsets hold only for the files as they were, so a job is scored where it found the same quotes to stand."""
    known = {(one.qid, one.given): TrueSpan(given=one.given) for one in own.unplaced}
    known |= {(qid, true.given): true for qid, truths in (own.spans or {}).items() for true in truths if true.given}
    spans = {
        qid: [known.get((qid, t.given), t) if t.given else t for t in truths]
        for qid, truths in (labels.spans or {}).items()
    }
    return replace(labels, spans=spans)


class _Placer:
    def __init__(self, files: SpanFiles) -> None:
        self._readable = [files, *filter(None, [files.with_left_out()])]
        self._private = files.private(self._readable)
        self.edited: list[str] = []
        self.elsewhere: list[str] = []

    def placed(self, qid: str, given: Quote) -> TrueSpan:
        """What stands only in a file that is kept from the index is a miss, and no reason to drop the question."""
        if given.text is None:
            return _whole_file(given, self._holding(given.file or ""))
        for with_edits in (False, True):
            for files in self._readable:
                if truth := self._quote(qid, given, files, with_edits):
                    return truth
        for with_edits in (False, True):
            if self._private.texts and (truth := self._quote(qid, given, self._private, with_edits)):
                return TrueSpan(truth.places, given, given.text)  # The file's own words may hold a secret.
        raise _NoPlace(_NOWHERE)

    def _holding(self, name: str) -> SpanFiles:
        for finds in (SpanFiles.exactly, SpanFiles.named):
            for files in (*self._readable, self._private):
                if finds(files, name):
                    return files
        raise _NoPlace(_NO_FILE)

    def _quote(self, qid: str, given: Quote, files: SpanFiles, with_edits: bool) -> TrueSpan | None:
        text, finder = given.text or "", files.finder
        places = Places([])
        if not with_edits and (named := files.named(given.file) if given.file else []):
            places = finder.unedited(text, named)
            places = places if places.spans else finder.edited(text, named)
        if not places.spans:
            places = (finder.edited if with_edits else finder.unedited)(text)
            if places.spans and given.file:
                self.elsewhere.append(qid)
        if len(places.spans) > MOST_PLACES:
            raise _NoPlace(f"it stands in over {MOST_PLACES:,} places")
        if not places.spans:
            return None
        if places.is_edited:
            self.edited.append(qid)
        path, start, end = places.spans[0]
        return TrueSpan(tuple(places.spans), given, files.texts[path][start:end])


def _whole_file(given: Quote, files: SpanFiles) -> TrueSpan:
    if len(paths := files.named(given.file or "")) != 1:
        raise _NoPlace(f"several files have that name ({some_of(paths, 2)})")
    return TrueSpan((Span(paths[0], 0, len(files.texts[paths[0]])),), given)
