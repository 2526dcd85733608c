"""The configs that `improve` makes of the user's: with other clauses in the slot, and the subfields that they need."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ranktrial.advice.fitting import Model
from ranktrial.advice.signals import OWN_CLAUSE, PRESENT, SYNONYMS, Catalogue, IndexSample, Signal, combined
from ranktrial.advice.slots import Marked, Slot, slots_in
from ranktrial.advice.words import Forms
from ranktrial.backends.elastic.clauses import SavedRequest, rewritten, within
from ranktrial.backends.elastic.client import Client
from ranktrial.backends.elastic.fields import with_fields
from ranktrial.backends.elastic.indexing.definition import flat_settings
from ranktrial.backends.elastic.msearch import MultiSearch
from ranktrial.backends.elastic.probes import IndexProbe
from ranktrial.backends.elastic.target import Target
from ranktrial.backends.elastic.templates import TemplateSearch, names_in
from ranktrial.config.composer import Composer, PlannedJob
from ranktrial.config.groups import question_tag
from ranktrial.config.hydra_sweep import varied_job
from ranktrial.core.diagnosis import solr_rule
from ranktrial.core.records import Json, Query, as_list
from ranktrial.core.warnings import quietly
from ranktrial.errors import InputError
from ranktrial.job.backends import ElasticBackend, open_backend
from ranktrial.job.inputs import JobInputs, read_inputs
from ranktrial.job.saving import SearchedJob
from ranktrial.job.searches import Backend, OpenBackend, needs_vectors, searches_of, with_rewrites
from ranktrial.runtime.cached_work import Journal
from ranktrial.runtime.work import Progress, spread

_QUERIES_SAMPLED = 100
_OTHER_DOCUMENTS = 200
_ANY_WORD = "anyword"
_DEPENDS_ON_MORE = re.compile(r"\{%|\{\{[#^](?!toJson)|\{\{[^}]*\bquery(\.(?!text\b)|\[)")
"""A Jinja statement, a Mustache section, or a field of the query."""
_ONLY_VECTORS = re.compile(r"\{\{\s*(nearest\(vector(, \w+=params\.\w+)*\))\s*\}\}")


@contextmanager
def opened_engine(job: PlannedJob, progress: Progress) -> Iterator[ElasticBackend]:
    """Yield a job's index, built, with its queries as they are sent. Its warnings are left for the job to give."""
    with ExitStack() as resources:
        with quietly():
            journal = resources.enter_context(Journal(progress, job.config.reuses_results, job.config.resume))
            inputs, _ = with_rewrites(read_inputs(job), journal)
            backend = resources.enter_context(open_backend(inputs, progress, journal))
            backend.build()
        assert backend.engine is not None
        yield backend.engine


@dataclass(frozen=True)
class Variant:
    job: PlannedJob
    recipe: Callable[[], str]
    """A function that returns the text of its experiment file."""


@dataclass(frozen=True)
class _ByQuery(TemplateSearch):
    """A search that has another template for each fold of the queries."""

    searches: Mapping[str, TemplateSearch] = field(default_factory=dict)

    def body(self, client: Client, query: Query, target: Target, depth: int) -> Json:
        return self.searches[query.id].body(client, query, target, depth)


class Variants:
    """The variants of one config. `look_at` finds its slot and its signals, which the other methods need."""

    catalogue: Catalogue
    _name: str
    _slot: Slot
    _sent: list[Json]

    def __init__(self, composer: Composer, words: Sequence[str], present: PlannedJob) -> None:
        self._composer, self._words, self.present = composer, words, present
        self._config = present.config

    def look_at(self, searched: SearchedJob, progress: Progress) -> None:
        with opened_engine(self.present, progress) as engine:
            self._name, self._slot, request = self._find_slot(engine)
            self._sent = [sent[self._name] for sent in searched.retrieved.requests.values()]
            if all(map(_is_sorted_by_a_field, self._sent)):
                place = engine.searches[self._name].place
                raise InputError(f"{place} sorts by a field, so no score can improve its order. Leave the sort out.")
            search, target = self._config.search.named()[self._name], engine.target
            types = engine.cluster.field_caps(target.name).fields
            probe = IndexProbe(engine.cluster, target, search.verbatim)
            own, paths = (probe.searched_fields(request), request.matching[0].paths) if request else ([], ())
            questions = [query.text for query in engine.queries]
            sample = IndexSample(types, _some_documents(engine, searched), own, paths, questions)
            mappings = engine.cluster.describe(target.name)[0].mappings if target.built else None
            demands_more = request is not None and self._may_filter(engine, request)
            can_embed = self._config.embedding.is_chosen or all(query.vector for query in engine.queries)
            # A fusion would count a second vector search twice.
            has_room = request and not (search.is_mustache or paths or engine.dense_searches)
            vector = _vector_clause(target) if can_embed and has_room else None
        settings = (name.split(".") for name in flat_settings(self._config.index.settings))
        params = (f"params.{name}" for name in search.params | self._config.search.params)
        taken = {*(parts[2] for parts in settings if len(parts) > 2), *types, *params}
        language = Forms(" ".join([*searched.titles.values(), *questions])).language
        tag = question_tag(search.question_param if search.is_mustache else None)
        self.catalogue = Catalogue(sample, tag, language, mappings, taken, vector, demands_more)

    def _find_slot(self, engine: ElasticBackend) -> tuple[str, Slot, SavedRequest | None]:
        """Return the search and the clause by which the most queries find their hits, and a request that has it."""
        client, depth = engine.cluster.client, self._config.depth
        found: list[tuple[str, Slot, list[SavedRequest]]] = []
        for name in engine.searches:
            for slot in slots_in(self._template_of(name, engine)):
                marked = self._search(name, slot.marked([OWN_CLAUSE]), {})
                bodies = ((q, marked.body(client, q, engine.target, depth)) for q in spread(engine.queries, 20))
                found.append((name, slot, list(filter(None, (_own_request(*one) for one in bodies)))))
        name, slot, requests = max(found, key=lambda one: len(one[2]), default=("", Slot("", "", ""), []))
        if requests:
            return name, slot, requests[0]
        name, search = next(iter(engine.searches.items()))
        if call := _ONLY_VECTORS.fullmatch(search.template.text):
            return name, Slot('{"query": ', json.dumps(_vector_clause(engine.target, call[1])), "}"), None
        raise InputError(
            f"{search.place} has no match, multi_match or query_string that scores the query's text, beside which "
            "improve would add its clauses. Give it one, or start from search=bm25."
        )

    def _may_filter(self, engine: ElasticBackend, request: SavedRequest) -> bool:
        """Return whether the slot's clause may demand more than the query's words, as `(...) AND stock:>0` does."""
        search, own = self._config.search.named()[self._name], self._slot.own
        by_query = [name for name, value in search.params.items() if "{{" in str(value) and name in names_in(own)]
        if _DEPENDS_ON_MORE.search(own) or (search.is_mustache and by_query):
            return True
        clause = request.matching[0].clause
        typed = [clause._replace(text=query.text).has_syntax for query in engine.queries]
        if "lucene" not in own and 10 * sum(typed) > len(typed):  # Its users write filters of their own.
            return True
        one_word = replace(next(query for query in engine.queries if query.text == request.question), text=_ANY_WORD)
        marked = self._search(self._name, self._slot.marked([OWN_CLAUSE]), {})
        sent = _own_request(one_word, marked.body(engine.cluster.client, one_word, engine.target, self._config.depth))
        return sent is None or re.findall(r"\w+", sent.matching[0].clause.text.lower()) != [_ANY_WORD]

    def _template_of(self, name: str, engine: ElasticBackend) -> Json | str:
        """Return a search's template. The default one gets the fields that it really searches."""
        search, template = engine.searches[name], self._config.search.named()[name].template
        if search.mustache:
            source = search.mustache.visible_source(engine.cluster.client)
            if source is None:
                raise InputError(f"{search.place}: the login may not read it. Give its source as search.template.")
            return source
        if not (search.is_default and isinstance(template, dict)):
            return template or ""
        if search.fields:
            return with_fields(template, search.fields)
        clause = template["query"]["multi_match"]
        filled = [field for field in clause["fields"] if engine.is_filled(field.partition("^")[0])]
        return template | {"query": {"multi_match": clause | {"fields": filled}}}

    def param_of(self, signal: Signal) -> str:
        return signal.name + self.catalogue.suffix

    @property
    def highlights(self) -> bool:
        """Whether the template marks the words that match, which it does only in the fields that are searched."""
        return any("highlight" in body for body in self._sent)

    def notes(self) -> list[str]:
        notes = []
        if any("min_score" in body for body in self._sent):
            notes.append("The template's min_score was chosen for the present scores. Sweep it again for the new ones.")
        if self.catalogue.only_lifts:
            notes.append("The present clause may filter, so every hit must still match it, and the others only lift.")
        return notes

    def untried(self) -> list[str]:
        if self.catalogue.mappings is not None:
            return []
        return [
            "The index is live, so only its own fields were tried. On a copy from 'ranktrial export', improve also "
            "tries stems, word parts, joined words, prefixes, trigrams and synonyms."
        ]

    def unchanged(self) -> Variant:
        return self._varied({}, {})

    def exploring(self, synonyms: dict[str, list[str]] | None = None) -> Variant:
        """Return the config that has every signal, on an index with every subfield."""
        signals = self.catalogue.signals
        clause = combined([(signal, signal.clause(signal.prior)) for signal in signals])
        return self._with(clause, {}, self.catalogue.index_for(signals, synonyms or {}))

    def marked(self) -> TemplateSearch:
        return self._search(self._name, self._slot.marked([signal.clause(1) for signal in self.catalogue.signals]), {})

    def of(self, model: Model) -> Variant:
        """Return a model's config. Its weights are params, to be swept."""
        signals = [self.catalogue.signals[number] for number in model.weights]
        if [signal.name for signal in signals] == [PRESENT]:
            return self.unchanged()
        synonyms = {"": [solr_rule(*rule) for rule in model.rules]} if model.rules else {}
        return self._with(*self._clause(model, ""), self.catalogue.index_for(signals, synonyms))

    def by_fold(self, models: Sequence[Model], fold_of: Mapping[str, int]) -> tuple[PlannedJob, OpenBackend]:
        """Return a job and a way to open it, by which each query is searched with its fold's model."""
        synonyms = {f"_fold_{n}": [solr_rule(*rule) for rule in one.rules] for n, one in enumerate(models) if one.rules}
        clauses = [self._clause(model, f"_fold_{fold}") for fold, model in enumerate(models)]
        searches = [self._search(self._name, self._slot.filled(clause), params) for clause, params in clauses]

        @contextmanager
        def open_by_fold(inputs: JobInputs, progress: Progress, journal: Journal) -> Iterator[Backend]:
            with open_backend(inputs, progress, journal) as backend:
                assert backend.engine is not None
                own: Json = vars(backend.engine.searches[self._name]) | {
                    "params": {"folds": clauses, "of": dict(fold_of)}
                }
                by_query = {qid: searches[fold] for qid, fold in fold_of.items()}
                backend.engine.searches[self._name] = _ByQuery(**own, searches=by_query)
                yield backend

        return self.exploring(synonyms).job, open_by_fold

    def _clause(self, model: Model, ending: str) -> tuple[Any, Json]:
        """Return the clause for the slot, and the params that it reads."""
        is_mustache = self._config.search.named()[self._name].is_mustache
        clauses, params = [], {}
        for number, weight in model.weights.items():
            signal = self.catalogue.signals[number]
            if (signal.name, weight) == (PRESENT, 1):
                clauses.append((signal, OWN_CLAUSE))
                continue
            name = self.param_of(signal)
            params[name] = weight
            more = {"analyzer": self.catalogue.synonym_analyzer(ending)} if signal.name == SYNONYMS else {}
            clauses.append(
                (signal, signal.clause(f"{{{{{name}}}}}" if is_mustache else f"{{{{ params.{name} }}}}", **more))
            )
        return combined(clauses), params

    def _keys_of(self, name: str, template: Json | str, weights: Json) -> Json:
        """Return the keys of a search with this template, without the params that only the old one read."""
        search, text = self._config.search.named()[name], str(template)
        params = {key: value for key, value in search.params.items() if re.search(rf"\b{re.escape(key)}\b", text)}
        reads_all = re.search(r"\bparams\b(?![.\[])", text)
        keys = {"template": template, "params": (search.params if reads_all else params) | weights}
        return keys | ({"stored": None, "syntax": "mustache"} if search.is_mustache else {})

    def _search(self, name: str, template: Json | str, weights: Json) -> TemplateSearch:
        config = self._config.model_copy(update={"search": self._config.search.model_copy(deep=True)})
        for key, value in self._keys_of(name, template, weights).items():
            setattr(config.search.named()[name], key, value)
        return next(search for search in searches_of(config) if search.name == name)

    def _with(self, clause: Any, weights: Json, index: Json) -> Variant:
        keys = self._keys_of(self._name, self._slot.filled(clause), weights)
        replaced = {f"{self._config.search.config_key(self._name)}.{key}": value for key, value in keys.items()}
        if index and self._config.index.name:  # The user asked for no other index under that name.
            replaced["index.name"] = None
        variant = self._varied({"index": index}, replaced)
        if self._config.embedding.is_chosen and not needs_vectors(variant.job.config):
            return self._varied({"index": index}, replaced | {"embedding": {}})
        return variant

    def _varied(self, added: Json, replaced: Json) -> Variant:
        job, recipe = varied_job(self._composer, self._words, added, replaced)
        return Variant(replace(self.present, config=job.config), recipe)


def _own_request(query: Query, body: Json) -> SavedRequest | None:
    """Return a request with only the slot's clause, if that is one by which this request finds and scores its hits."""
    marked = Marked.of(rewritten(body, without="filter"))  # A filter gives no scores, and must not be widened.
    if marked is None:
        return None
    [own] = marked.clauses
    for matching in SavedRequest({"query": marked.around(own)}, query.text).matching:
        alone = SavedRequest({"query": within(matching.paths, own)}, query.text)
        if [one.clause for one in alone.matching] == [matching.clause]:
            return alone
    return None


def _is_sorted_by_a_field(body: Json) -> bool:
    first = next(iter(as_list(body.get("sort"))), "_score")
    return "_score" not in first and "_script" not in first


def _vector_clause(target: Target, call: str = "nearest(vector)") -> Json | str | None:
    """Return the vector search as a clause of a Jinja template, or None if the index has no vectors."""
    if target.vectors is None:
        return None
    is_beside_the_query = target.vectors.storage == "dense_vector"
    return {"knn": f"{{{{ {call}.knn }}}}"} if is_beside_the_query else f"{{{{ {call}.query }}}}"


def _some_documents(engine: ElasticBackend, searched: SearchedJob) -> list[Json]:
    """Return the sources of some first hits, and of some documents whatever they are about."""
    rankings = spread(list(searched.retrieved.run.hits(3).values()), _QUERIES_SAMPLED)
    ids = list(dict.fromkeys(doc for hits in rankings for doc, _ in hits))
    of_hits = [source for sources in engine.documents().documents(ids, ["*"]).values() for source in sources[:1]]
    target = engine.target
    others = {"size": min(_OTHER_DOCUMENTS, target.window)} | target.without_pipeline
    others |= {"sort": [{target.id_field: "asc"}]} if target.sortable else {}
    hits = MultiSearch(engine.cluster.client, target.name, False, ["_source"]).hits("a sample of documents", others)
    return [*of_hits, *(hit.source or {} for hit in hits)]
