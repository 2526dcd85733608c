"""Which labels stored runs are scored with: those given, else a job's own, and any that are added."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ranktrial.analysis.named_documents import named_files
from ranktrial.analysis.options import Options
from ranktrial.core.labels import Labels
from ranktrial.datasets.label_loader import ByModel, LoadedLabels, load_labels
from ranktrial.errors import InputError, counted, some_of
from ranktrial.formats.labels.collector import LabelFile
from ranktrial.formats.queries.query_reader import queries_in
from ranktrial.formats.reading import Reading
from ranktrial.formats.text.inputs import open_input
from ranktrial.runtime.fingerprint import fingerprint
from ranktrial.store.job_folder import JobFolder, read_any_queries, with_known_sources

DEFAULT_QRELS = "msmarco-passage/dev/small"


class RunLabels:
    def __init__(self, jobs: Sequence[JobFolder], qrels: Any, options: Options, runs: Iterable[Any] = ()) -> None:
        """Read the queries. `runs` name the runs' files, which are no part of the corpus."""
        self._jobs = jobs
        self._given = _sources(qrels)
        self._options = options
        self._span_files = named_files(options, [*self._given, *_sources(options.chosen["add_qrels"]), *runs])
        if options.chosen["no_qrels"] and (self._given or options.adds_labels):
            raise InputError("--no-qrels leaves all labels out, and some were given. Keep one of the two.")
        queries = {query.id: query for job in jobs for query in job.queries}
        self._warnings: Sequence[str] = ()
        if options.chosen["query_file"] is not None:
            file = open_input(options.chosen["query_file"], options.encoding)
            queries |= {query.id: query for query in read_any_queries(file, options.reading)}
            self._warnings = file.warnings
        if (texts := options.query_texts) is not None:
            queries |= {query.id: query for query in queries_in(texts)}
        self._queries = list(queries.values())

    def shared(self, default: Sequence[str] = (DEFAULT_QRELS,)) -> LoadedLabels:
        """Load one set of labels for all the runs. `default` is for runs that have no job folder."""
        if self._options.chosen["no_qrels"]:
            return self._loaded([])
        if self._given:
            loaded = self._loaded(self._given)
            return replace(loaded, warnings=[*self._replaced(loaded.labels), *loaded.warnings])
        if not self._jobs:
            if self._options.chosen["add_qrels"] is not None:
                raise InputError(
                    "--add-qrels adds to a job folder's labels. With bare runs, give each file as --qrels."
                )
            return self._loaded(
                () if self._options.chosen["model_qrels"] is not None or self._options.chosen["audit"] else default
            )
        first = next((job for job in self._jobs if job.record.is_labelled), self._jobs[0])
        warnings = first.label_warnings()
        if not _had_different_labels(self._jobs):
            return self._loaded(_labels_of(first), warnings)
        judged = [job for job in self._jobs if job.record.model_grades]
        if not judged or len({fingerprint(sorted(job.labels.labels.human_grades().items())) for job in self._jobs}) > 1:
            warnings.append(
                f"The jobs had different labels. All are scored with {first.labels.origin.path}; --qrels chooses."
            )
        warnings += _judges_warnings(judged)
        return self._loaded([*_labels_of(first), *_further_model_grades(first, judged)], warnings)

    def of_each(self) -> list[LoadedLabels]:
        """Load the labels of each of a sweep's jobs on one dataset, which may have set different queries aside."""
        if self._given or self._options.chosen["no_qrels"]:
            return [self.shared()] * len(self._jobs)
        if not _had_different_labels(self._jobs):
            return [self._loaded(_labels_of(job), job.label_warnings()) for job in self._jobs]
        if self._jobs[0].record.spans:  # Those cannot be merged.
            return [self.shared()] * len(self._jobs)
        merged = load_labels([job.labels for job in self._jobs], reading=Reading(conflicts="last")).labels
        changed = (
            "The labels changed while the sweep ran. Every job is scored on all of them, and the latest grade holds."
        )
        return [self._loaded([replace(self._jobs[-1].labels, labels=merged)], [changed])] * len(self._jobs)

    def _replaced(self, labels: Labels) -> list[str]:
        lost = [job for job in self._jobs if not _keeps_labels_of(job, labels)]
        if not lost:
            return []
        queries = counted(len(labels.judged_qids()), "query", "queries")
        return [
            f"--qrels replaced the labels of {lost[0].path}{' and the other jobs' if lost[1:] else ''} "
            f"by labels on {queries}. To keep a job's own and add to them, use --add-qrels."
        ]

    def _loaded(self, sources: Sequence[Any], warnings: Sequence[str] = ()) -> LoadedLabels:
        options = self._options
        sources = list(map(with_known_sources, [*sources, *_sources(options.chosen["add_qrels"])]))
        sources += map(ByModel, _sources(options.chosen["model_qrels"]))
        loaded = load_labels(sources, self._queries, options.reading, self._span_files)
        return replace(loaded, warnings=[*self._warnings, *warnings, *loaded.warnings])


def _sources(qrels: Any) -> list[Any]:
    """Return each source of labels. A list is several files, or else the rows of one table."""
    several = isinstance(qrels, list | tuple) and qrels and all(isinstance(s, str | os.PathLike) for s in qrels)
    return list(qrels) if several else [] if qrels is None else [qrels]


def _labels_of(job: JobFolder) -> list[LabelFile]:
    """Return a job's label file, if it has labels. It is always read, so that labels typed into it are noticed."""
    return [] if job.labels.labels.is_empty and not job.record.spans else [job.labels]


def _further_model_grades(first: JobFolder, others: Sequence[JobFolder]) -> Iterator[LabelFile]:
    """Yield the model grades that only the other jobs have.

    Without them, what only those jobs find would count as 0.
    """
    seen = {(qid, doc) for qid, graded in first.record.model_grades.items() for doc in graded}
    for job in others:
        grades = job.record.model_grades
        fresh = {
            qid: {doc: one for doc, one in graded.items() if (qid, doc) not in seen} for qid, graded in grades.items()
        }
        seen |= {(qid, doc) for qid, graded in fresh.items() for doc in graded}
        if fresh := {qid: graded for qid, graded in fresh.items() if graded}:
            yield LabelFile(Labels(model_grades=fresh).models_alone(), origin=job.labels.origin)


def _judges_warnings(jobs: Sequence[JobFolder]) -> list[str]:
    judges = [{one.source for of in job.record.model_grades.values() for one in of.values()} for job in jobs]
    if all(own == judges[0] for own in judges):
        return []
    return [
        f"The jobs had different judges ({some_of(sorted(set().union(*judges)))}), so a difference may come from "
        "those. Where both graded a hit, the first job's grade holds. Run them again with one judge."
    ]


def _had_different_labels(jobs: Sequence[JobFolder]) -> bool:
    return len({job.record.facts.provenance.fingerprints.labels for job in jobs}) > 1


def _keeps_labels_of(job: JobFolder, labels: Labels) -> bool:
    try:
        return labels.includes(job.labels.labels)
    except InputError:  # They are damaged, which may be why others were given.
        return False
