"""What the survey of a corpus shows to be amiss, before it is indexed."""

from ranktrial.backends.elastic.indexing.survey import CorpusUnits, Survey
from ranktrial.config.schema import Config
from ranktrial.core.labels import Labels
from ranktrial.core.records import Span
from ranktrial.datasets.unreachable import unreachable_spans
from ranktrial.errors import InputError, counted, did_you_mean, some_of
from ranktrial.scoring.spans import path_warnings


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
    if truth := labels.spans:
        wanted = {span.path for spans in truth.values() for span in spans}
        paths, chunks = [], {}
        for _, record in corpus_units.corpus.read():
            paths.append(Span(record.id, 0, 0))
            if record.id in wanted:
                chunks[record.id] = [
                    Span(record.id, *cut) for cut in corpus_units.layout.cuts(record.fields["text"], record.id)
                ]
        warnings += unreachable_spans(truth, chunks, config.metrics.min_overlap)
        warnings += path_warnings(truth, {"": paths})
    return warnings
