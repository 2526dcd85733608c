"""What each reader makes of a file with this content."""

import io
import json
import tarfile
import zipfile
from pathlib import Path

from ranktrial.datasets.corpus import CorpusChoices, file_corpus
from ranktrial.formats.corpora import FieldMap
from ranktrial.formats.inputs import Reading, open_input
from ranktrial.formats.labels import QrelsReader
from ranktrial.formats.queries import read_queries
from ranktrial.formats.runs import RunReader
from support.commands import write


def saved(content):
    if isinstance(content, Path):
        return content
    return write("file", content if isinstance(content, str | bytes) else json.dumps(content, indent=1))


def hits_of(content, scores=False):
    hits = RunReader(saved(content)).whole().hits()
    return hits if scores else {qid: [doc for doc, _ in listed] for qid, listed in hits.items()}


def labels_of(content, **reading):
    return QrelsReader(saved(content), Reading(**reading)).read().labels.qrels


def queries_of(content, **reading):
    return read_queries(open_input(saved(content), reading.get("encoding")), Reading(**reading))


def texts_of(content, **reading):
    return {query.id: query.text for query in queries_of(content, **reading)}


def corpus_of(*contents, known=(), encoding=None, **mapping):
    choices = CorpusChoices(FieldMap(**mapping), encoding=encoding, known_ids=lambda: known)
    return file_corpus(list(map(saved, contents)), choices)


def documents_of(*contents, **choices):
    return dict(record for _, record in corpus_of(*contents, **choices).read())


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def tarred(files, compression=""):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member, content = tarfile.TarInfo(name), content if isinstance(content, bytes) else content.encode()
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


def workbook(**sheets):
    from openpyxl import Workbook

    book, data = Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()
