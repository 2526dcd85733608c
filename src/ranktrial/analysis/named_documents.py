"""The documents that --corpus names."""

from collections.abc import Collection

from ranktrial.analysis.options import Options
from ranktrial.datasets.corpus import Corpus


def named_corpus(options: Options, wanted: Collection[str]) -> Corpus | None:
    if not (names := options.corpus_names):
        return None
    from ranktrial.datasets.file_corpus import CorpusChoices, file_corpus  # Most commands name none.

    return file_corpus(names, CorpusChoices(encoding=options.encoding, known_ids=lambda: wanted))
