"""What the survey of a corpus shows to be amiss, before it is indexed."""

from ranktrial.backends.elastic.indexing.survey import CorpusUnits, Survey
from ranktrial.config.schema import Config
from ranktrial.core.labels import Labels
from ranktrial.core.records import Span
from ranktrial.datasets.unreachable import unreachable_spans
from ranktrial.errors import InputError, counted, did_you_mean, some_of
from ranktrial.scoring.span_matches import SpanMatcher, span_conventions
from ranktrial.scoring.span_warnings import path_warnings


def corpus_warnings(
    config: Config,
    labels: Labels,
    corpus_units: CorpusUnits,
    survey: Survey,
) -> list[str]:
    warnings = list(survey.warnings)
    for group, chosen in (("embedding", config.embedding), ("rerank", config.rerank)):
        lacking = [name for name in chosen.fields if name.partition(".")[0] not in survey.fields]
        unusual = [name for name in lacking if name not in ("title", "text")]
        if (
            chosen.is_chosen
            and not (group == "rerank" and config.rerank.function)
            and not survey.has_passages
            and (unusual or lacking == chosen.fields)
        ):
            name = (unusual or lacking)[0]
            raise InputError(f"{group}.fields: no document has '{name}'. {did_you_mean(name, survey.fields)}")
    if survey.repeated:
        warnings.append(
            f"Kept only the first document of {counted(len(survey.repeated), 'repeated id')}: "
            f"{some_of(survey.repeated)}."
        )
    if config.embedding.model is None and 0 < survey.with_vector < survey.documents:
        warnings.append(
            f"Dense search cannot find the {counted(survey.documents - survey.with_vector, 'document')} with no vector."
        )
    if truths := labels.spans:
        wanted = {place.path for listed in truths.values() for truth in listed for place in truth.places}
        paths, chunks = [], {}
        for _, record in corpus_units.corpus.read() if wanted else ():
            paths.append(record.id)
            if record.id in wanted:
                chunks[record.id] = [
                    Span(record.id, *cut) for cut in corpus_units.layout.cuts(record.fields["text"], record.id)
                ]
        warnings += unreachable_spans(
            SpanMatcher(labels, span_conventions(config.options().conventions(), labels)), chunks
        )
        warnings += path_warnings(truths, paths)
    return warnings
