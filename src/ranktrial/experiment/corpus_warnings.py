"""The problems that a corpus's survey reveals before it is indexed."""

from ranktrial.backends.elastic.indexing.survey import CorpusUnits, Survey
from ranktrial.config.schema import Config
from ranktrial.core.labels import Labels
from ranktrial.core.records import Span
from ranktrial.datasets.unreachable import unreachable_spans
from ranktrial.errors import InputError, counted, did_you_mean, some_of
from ranktrial.scoring.span_matches import SpanMatcher, span_conventions
from ranktrial.scoring.span_warnings import path_warnings


def corpus_warnings(config: Config, labels: Labels, corpus_units: CorpusUnits, survey: Survey) -> list[str]:
    """Return warnings about a surveyed corpus, and raise if a model would have nothing to read."""
    if config.embedding.is_chosen:
        _check_model_fields("embedding", config.embedding.fields, survey)
    if config.rerank.is_chosen and not config.rerank.function:
        _check_model_fields("rerank", config.rerank.fields, survey)
    warnings = list(survey.warnings)
    if survey.repeated:
        warnings.append(
            f"Kept only the first document of {counted(len(survey.repeated), 'repeated id')}: "
            f"{some_of(survey.repeated)}."
        )
    if config.embedding.model is None and 0 < survey.with_vector < survey.documents:
        warnings.append(
            f"Dense search cannot find the {counted(survey.documents - survey.with_vector, 'document')} with no vector."
        )
    return warnings + _span_warnings(config, labels, corpus_units)


def _check_model_fields(group: str, fields: list[str], survey: Survey) -> None:
    """Raise if no document has a field that a model reads. A corpus may lack one of the two default fields."""
    if survey.has_passages:
        return
    if not fields:
        raise InputError(f"{group}.fields is empty, so the model would read nothing. Name a field, or leave it out.")
    lacking = [name for name in fields if name.partition(".")[0] not in survey.fields]
    unusual = [name for name in lacking if name not in ("title", "text")]
    if unusual or lacking == fields:
        name = (unusual or lacking)[0]
        raise InputError(f"{group}.fields: no document has '{name}'. {did_you_mean(name, survey.fields)}")


def _span_warnings(config: Config, labels: Labels, corpus_units: CorpusUnits) -> list[str]:
    """Return warnings about labelled spans that no chunk can match."""
    if not labels.spans:
        return []
    wanted = {place.path for truths in labels.spans.values() for truth in truths for place in truth.locations}
    paths, chunks = [], {}
    if wanted:
        for _, record in corpus_units.corpus.read():
            paths.append(record.id)
            if record.id in wanted:
                cuts = corpus_units.layout.cuts(record.fields["text"], record.id)
                chunks[record.id] = [Span(record.id, *cut) for cut in cuts]
    matcher = SpanMatcher(labels, span_conventions(config.options().conventions(), labels))
    return [*unreachable_spans(matcher, chunks), *path_warnings(labels.spans, paths)]
