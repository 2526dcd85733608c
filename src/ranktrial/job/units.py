"""A job's corpus as the units that are indexed: their chunks, whether those fit its model, and what it lacks."""

from collections.abc import Iterator
from dataclasses import replace

from ranktrial.backends.elastic.indexing.corpus import HIDDEN_ID_FIELD, ID_FIELD, CorpusUnits, Survey, UnitLayout
from ranktrial.backends.elastic.templates import TemplateSearch
from ranktrial.config.schema import Config
from ranktrial.core.job_facts import EmbeddedText
from ranktrial.core.labels import Labels
from ranktrial.core.records import text_of
from ranktrial.core.warnings import note, warn
from ranktrial.datasets.chunks import Chunker
from ranktrial.datasets.corpus import Corpus
from ranktrial.datasets.dataset import check_reachable
from ranktrial.errors import InputError, counted, did_you_mean, some_of
from ranktrial.job.inputs import JobInputs
from ranktrial.job.searches import needs_vectors
from ranktrial.models.embedding import Embedder
from ranktrial.models.tokenizer import DEFAULT_TOKENIZER
from ranktrial.runtime.cache import open_cache
from ranktrial.runtime.work import Progress

_CHARACTERS_IN_A_TOKEN = 4
_SHRINKING = 0.75
_MOST_SHRINKINGS = 8


class SurveyedCorpus:
    """A corpus that has been split into units, read once and checked."""

    def __init__(
        self,
        inputs: JobInputs,
        corpus: Corpus,
        searches: list[TemplateSearch],
        embedder: Embedder | None,
        progress: Progress,
    ) -> None:
        self._config, self._shared, self._embedder, self._progress = inputs.config, inputs.shared, embedder, progress
        layout = _layout_of(self._config, searches)
        self.units = CorpusUnits(corpus, layout, keep_first=self._config.dataset.repeated_ids == "keep_first")
        if embedder and layout.chunker and self._config.chunking.size is None:
            self._fit_chunks(layout.chunker, embedder)
        _check_corpus(self._config, inputs.dataset.labels, self.units, self.survey)

    @property
    def survey(self) -> Survey:
        units = self.units

        def surveyed() -> Survey:
            with open_cache("corpora", self._progress, self._config.cache) as cache:
                return units.survey(cache, self._progress)

        return self._shared.once("survey", (units.corpus.read, units.layout, units.keep_first), surveyed)

    def embedded_text(self) -> EmbeddedText | None:
        """Return how much of the units' text the model reads, or None if there is no model to ask."""
        if self._embedder is None:
            return None
        identity = [self.survey.digest, self.units.layout.identity(), self._config.embedding.fields]
        return self._embedder.embedded_text(identity, self._texts())

    def _texts(self) -> Iterator[str]:
        fields = self._config.embedding.fields
        with self._progress.task("Measuring the text that the model reads", self.survey.units) as advance:
            for unit in self.units.units(self.survey):
                # Beside nested passages, no search reads the vector of the whole document.
                holders = unit.holders()[1:] or unit.holders()
                yield from filter(None, (text_of(unit.source | holder, fields) for holder in holders))
                advance(1)

    def _fit_chunks(self, usual: Chunker, embedder: Embedder) -> None:
        """Make the chunks no larger than the model reads. An endpoint's limit shows only when texts are tried."""
        limit = embedder.token_limit()
        if limit:
            size = min(limit.tokens, usual.size if usual.tokenizer else usual.size // _CHARACTERS_IN_A_TOKEN)
            self._chunk_with(replace(usual.resized(size), tokenizer=None, limit=limit))
            note(f"No chunking.size was chosen, so each chunk fits the model, and has at most {size:,} of its tokens.")
            return
        chunker = usual
        for _ in range(_MOST_SHRINKINGS):
            embedded = self.embedded_text()
            if embedded is None or not embedded.n_cut:
                break
            chunker = chunker.resized(int(chunker.size * _SHRINKING))
            self._chunk_with(chunker)
        if chunker is not usual:
            unit = self._config.chunking.unit
            note(f"No chunking.size was chosen, so the chunks were cut to {chunker.size:,} {unit} to fit the model.")

    def _chunk_with(self, chunker: Chunker) -> None:
        beside = tuple(name for name in self._config.embedding.fields if name != "text") if chunker.limit else ()
        self.units = replace(self.units, layout=replace(self.units.layout, chunker=chunker, embedded_beside=beside))


def _layout_of(config: Config, searches: list[TemplateSearch]) -> UnitLayout:
    """Return how the config's chunking, mappings and templates need the corpus to be split into units."""
    chunking = config.chunking
    tokenizer = (chunking.tokenizer or DEFAULT_TOKENIZER) if chunking.unit == "tokens" else None
    size = chunking.size or chunking.default_size
    chunker = None if chunking.method == "none" else Chunker(chunking.method, size, chunking.overlap_units, tokenizer)
    declared = config.index.mappings.get("properties", {}).get("passages", {}).get("type") == "nested"
    queried = any('"passages.' in f"{search.template.text}{search.mustache}" for search in searches)
    id_field = HIDDEN_ID_FIELD if config.index.resolved_definition else ID_FIELD
    return UnitLayout(chunker, spans=config.dataset.kind == "spans", nested=declared or queried, id_field=id_field)


def _check_corpus(config: Config, labels: Labels, corpus_units: CorpusUnits, survey: Survey) -> None:
    """Raise if a model would have nothing to read in a surveyed corpus, and warn of what no search can find."""
    if config.embedding.is_chosen:
        _check_model_fields("embedding", config.embedding.fields, survey)
    if config.rerank.is_chosen and not config.rerank.function:
        _check_model_fields("rerank", config.rerank.fields, survey)
    warn(*survey.warnings)
    if survey.repeated:
        note(
            f"Kept only the first document of {counted(len(survey.repeated), 'repeated id')}: "
            f"{some_of(survey.repeated)}."
        )
    if config.embedding.model is None and needs_vectors(config) and 0 < survey.with_vector < survey.documents:
        warn(
            f"Dense search cannot find the {counted(survey.documents - survey.with_vector, 'document')} with no vector."
        )
    if labels.spans:
        check_reachable(labels, config.options().conventions(), corpus_units.corpus, corpus_units.layout.cuts)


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
