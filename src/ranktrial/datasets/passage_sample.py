"""A seeded sample of a corpus's passages. A larger one starts with the smaller."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from ranktrial.core.records import Span
from ranktrial.datasets.chunker import Chunker
from ranktrial.datasets.corpus import Corpus
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.runtime.progress import Progress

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
    for passage in _passages(corpus, progress):
        drawn.setdefault(fingerprint(seed, passage.text.split()), passage)
        if len(drawn) > 2 * count:
            drawn = {key: drawn[key] for key in heapq.nsmallest(count, drawn)}
    return [drawn[key] for key in heapq.nsmallest(count, drawn)]


def _passages(corpus: Corpus, progress: Progress) -> Iterator[DrawnPassage]:
    with progress.task("Reading the corpus") as advance:
        for _, (path, fields) in corpus.read():
            for start, end in _PASSAGE_CHUNKER.spans(fields["text"], path):
                text = fields["text"][start:end]
                if sum(map(str.isalpha, text)) >= _FEWEST_LETTERS:
                    yield DrawnPassage(Span(path, start, end), text)
            advance(1)
