"""The causes that lie in how files were cut into chunks, and in how many chunks are taken."""

from ranktrial.advice.inspection import Inspector
from ranktrial.advice.losses import SpanLosses
from ranktrial.core.diagnosis import BELOW_CUTOFF, NOT_INDEXED, SPLIT_ACROSS_CHUNKS, WRONG_CHUNK, Finding
from ranktrial.core.scores import CONTAINS
from ranktrial.errors import shorten
from ranktrial.scoring.spans import SpanMatch, holds, shared, spans_of

NEAR_THE_CUTOFF = 2
"""A hit is just below the cutoff if one that is so many times as deep would take it in."""


class ChunkedSpan:
    """A true span that one question misses, among the chunks of its file."""

    def __init__(self, qid: str, found: SpanMatch, losses: SpanLosses, inspector: Inspector) -> None:
        self._found, self._span = found, found.location
        self._needs_all = losses.matcher.conventions.match == CONTAINS and not found.truth.is_whole_file
        self._cutoff = losses.cutoff(qid)
        self._hits = spans_of(losses.rankings[qid])
        self._seen = losses.matcher.seen_by(losses.measure, self._hits)
        self._is_unlocated = any((qid, found.truth.given) == one[:2] for one in losses.labels.unlocated)
        self._chunks = inspector.chunks_of(self._span.path)
        self._is_most_of_the_index = 2 * len(self._chunks or ()) > inspector.size
        known = [*(hit for hit in self._hits if hit.path == self._span.path), *(self._chunks or ())]
        self._pieces = [chunk for chunk in known if found.truth.is_whole_file or shared(chunk, self._span)]

    @property
    def doc(self) -> str:
        """The id of the chunk that holds the most of it. Of several, it is the one that ranks highest."""
        if self._found.truth.is_whole_file:
            return next(iter(self._pieces), self._span).id
        return max(self._pieces, key=lambda chunk: shared(chunk, self._span), default=self._span).id

    def finding(self) -> Finding | None:
        """Return the cause, or None if it lies in the question's words."""
        truth, span, rank = self._found.truth, self._span, self._found.rank
        if self._is_unlocated:
            return Finding(NOT_INDEXED, f"{shorten(str(truth.given))} is not among the files.", str(truth.given))
        if self._chunks is not None and not self._pieces:
            return Finding(NOT_INDEXED, f"No chunk of the index has any of {span.id}.", span.id)
        retrieved = [hit for hit in self._hits[: self._cutoff] if shared(hit, span)]
        is_found = bool(rank) and rank <= self._cutoff
        if self._needs_all and retrieved and not is_found and not any(holds(one, span) for one in self._pieces):
            part = max(shared(hit, span) for hit in retrieved)
            evidence = f"No chunk holds all of {span.id}. A hit has {part:,} of its {span.length:,} characters."
            return Finding(SPLIT_ACROSS_CHUNKS, evidence, span.id)
        is_cut_short = is_found and rank == len(self._seen) and self._seen[-1] != self._hits[rank - 1]
        if is_cut_short:
            return Finding(BELOW_CUTOFF, f"{span.id} is in the hit at rank {rank:,}, which the budget cuts short.")
        is_file_first = bool(self._hits) and self._hits[0].path == span.path and not self._is_most_of_the_index
        if self._cutoff < rank <= NEAR_THE_CUTOFF * self._cutoff and (retrieved or not is_file_first):
            return Finding(BELOW_CUTOFF, f"{span.id} is found at rank {rank:,}, and the cutoff is {self._cutoff:,}.")
        # Where nearly every chunk is of one file, a hit in it shows nothing.
        return None if self._is_most_of_the_index else self.in_the_right_file()

    def in_the_right_file(self) -> Finding | None:
        """Return the finding that another chunk of its file is retrieved in its place, if one is."""
        span, rank = self._span, self._found.rank
        for above, hit in enumerate(self._hits[: min(self._cutoff, rank - 1 if rank else self._cutoff)], 1):
            if hit.path == span.path:
                place = f"found at rank {rank:,}" if rank else "not among the hits"
                part = f" with {shared(hit, span):,} of its characters" if shared(hit, span) else ""
                evidence = f"The whole of {span.id} is {place}, and {hit.id} is at rank {above:,}{part}."
                return Finding(WRONG_CHUNK, evidence, span.path)
        return None
