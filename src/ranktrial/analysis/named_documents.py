"""The documents that --corpus names."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ranktrial.analysis.options import Options
from ranktrial.datasets.corpus import Corpus
from ranktrial.store.own_files import outputs_among

if TYPE_CHECKING:
    from ranktrial.datasets.placing.span_files import SpanFiles


def named_corpus(options: Options, wanted: Collection[str]) -> Corpus | None:
    if not (names := options.corpus_names):
        return None
    from ranktrial.datasets.file_corpus import CorpusChoices, file_corpus  # Most commands name none.

    return file_corpus(names, CorpusChoices(encoding=options.encoding, known_ids=lambda: wanted))


def named_files(options: Options, own_files: Iterable[Any] = ()) -> "SpanFiles | None":
    """Return the files to locate spans in, less `own_files`: the command's other inputs, which hold the quotes."""
    if not (names := options.corpus_names):
        return None
    from ranktrial.datasets.file_groups import FolderFilter
    from ranktrial.datasets.placing.span_files import SpanFiles

    inputs = [Path(name).expanduser().resolve() for name in own_files if isinstance(name, str | os.PathLike)]
    chosen = FolderFilter(label_files=inputs, outputs_among=outputs_among)
    return SpanFiles([Path(name).expanduser() for name in names], chosen, options.encoding)
