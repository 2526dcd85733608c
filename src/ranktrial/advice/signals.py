"""The clauses that `improve` tries, the analyzers that they need, and the fields that are worth trying them on."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import Any

from ranktrial.advice.inspection import texts_of
from ranktrial.advice.words import FUNCTION_WORDS, WORD, folded
from ranktrial.backends.elastic.clauses import WITH_TYPOS
from ranktrial.backends.elastic.fields import mapped_fields
from ranktrial.backends.elastic.indexing.corpus import OWN_ID_FIELDS
from ranktrial.core.records import Json, field_value
from ranktrial.formats.columns import words_in

OWN_CLAUSE = "<the template's own clause>"
PRESENT, SYNONYMS = "present", "synonyms"
_WITHOUT_LENGTHS = {"norms": False, "index_options": "docs"}
_WITHOUT_WEIGHTS = {"similarity": "boolean", "index_options": "docs"}
_ANALYSIS: dict[str, Json] = {
    "char_filter": {"word_ends~": {"type": "pattern_replace", "pattern": r"[^\p{L}\p{N}]+|^|$", "replacement": "_"}},
    "tokenizer": {"three_letters~": {"type": "ngram", "min_gram": 3, "max_gram": 3}},
    "filter": {
        "stem~": {"type": "stemmer"},
        "split_and_join~": {"type": "word_delimiter_graph", "catenate_all": True},
        "join_pairs~": {"type": "shingle", "token_separator": ""},
        "only_pairs~": {"type": "shingle", "output_unigrams": False},
        "four_letters~": {"type": "truncate", "length": 4},
        "first_300~": {"type": "limit", "max_token_count": 300},
    },
    "analyzer": {
        "stems~": {"tokenizer": "standard", "filter": ["lowercase", "stem~", "asciifolding"]},
        "joined~": {"tokenizer": "standard", "filter": ["lowercase", "join_pairs~", "stem~", "asciifolding"]},
        "pairs~": {"tokenizer": "standard", "filter": ["lowercase", "stem~", "only_pairs~"]},
        "parts~": {"tokenizer": "whitespace", "filter": ["split_and_join~", "flatten_graph", "lowercase", "stem~"]},
        "query_parts~": {"tokenizer": "whitespace", "filter": ["word_delimiter_graph", "lowercase", "stem~"]},
        "prefixes~": {
            "tokenizer": "whitespace",
            "filter": ["word_delimiter_graph", "lowercase", "asciifolding", "four_letters~"],
        },
        "trigrams~": {
            "char_filter": ["word_ends~"],
            "tokenizer": "three_letters~",
            "filter": ["lowercase", "asciifolding", "first_300~"],
        },
    },
}
"""A ~ stands for the suffix that keeps these names apart from the user's."""


@dataclass(frozen=True)
class _Subfield:
    meaning: str
    mapping: Json
    of_short: bool = True
    of_long: bool = True
    prior: float = 1


_SUBFIELDS = {
    "stems": _Subfield("stems", {"analyzer": "stems~"}),
    "exact": _Subfield("words as they are written", {"analyzer": "standard"}),
    # In a title, a word that is repeated or stands among many others is no better or worse a match.
    "joined": _Subfield("words, joined or apart", {"analyzer": "joined~", **_WITHOUT_LENGTHS}, of_long=False),
    "parts": _Subfield("word parts, as in 4x8", {"analyzer": "parts~", "search_analyzer": "query_parts~"}),
    "prefixes": _Subfield(
        "each word's first four letters", {"analyzer": "prefixes~", **_WITHOUT_WEIGHTS}, of_long=False, prior=4
    ),
    "trigrams": _Subfield("trigrams", {"analyzer": "trigrams~", **_WITHOUT_LENGTHS}, of_long=False, prior=0.2),
    "pairs": _Subfield("pairs of words", {"analyzer": "pairs~"}, of_short=False, prior=0.5),
}
_NUMBER_TYPES = {"long", "integer", "short", "byte", "double", "float", "half_float", "scaled_float", "unsigned_long"}
_FLAGS = {"true": 1, "false": 0}
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")
"""The engine takes a number in quotes too, and keeps it so in the source."""
_NAMES_AN_ID = {"id", "ids", "uid", "uuid", "sku", "ean", "gtin", "upc", "isbn", "code", "key", "number", "no", "row"}
_FIELDS_IN_FULL = 2
_MOST_TEXT_FIELDS = 5
_MOST_KEYWORD_FIELDS = 2
_MOST_NUMBER_FIELDS = 4
_MOST_OWN_SUBFIELDS = 4
_LEAST_COVERAGE = 0.2
_LONGEST_SHORT_FIELD = 200
_MOST_WORDS_OF_A_SHORT_QUERY = 12


@dataclass(frozen=True)
class Signal:
    """A clause that scores a document, and can be given a weight."""

    name: str
    meaning: str
    kind: str
    field_name: str | None
    options: Json
    subfields: Sequence[tuple[str, str]] = ()
    """The field and the kind of each subfield that it needs."""
    prior: float = 1
    """A weight that gives it a fair say in which documents are looked at."""
    finds: bool = True
    """Whether it can make a document a hit, and does not only lift one."""

    def clause(self, boost: float | str, **more: str) -> Any:
        if self.name == PRESENT and boost == 1:
            return OWN_CLAUSE
        body = self.options | more | {"boost": boost}
        return {self.kind: {self.field_name: body} if self.field_name else body}


def combined(weighted: Sequence[tuple[Signal, Any]]) -> Any:
    """Return one clause that adds up the scores of these signals' clauses."""
    finding, lifting = ([clause for signal, clause in weighted if signal.finds == finds] for finds in (True, False))
    found = finding[0] if len(finding) == 1 else {"bool": {"should": finding}}
    return {"bool": {"must": found, "should": lifting}} if lifting else found


@dataclass(frozen=True)
class IndexSample:
    """What is known of an index, without the labels."""

    types: dict[str, Json]
    sources: Sequence[Json]
    searched: Sequence[str]
    """The fields of the source that the present clause searches."""
    paths: Sequence[str]
    """The nested paths within which that clause stands."""
    questions: Sequence[str]

    def is_a(self, name: str, kinds: Collection[str]) -> bool:
        """Return whether a clause beside the present one can search the field as one of these types."""
        capabilities = self.types.get(name, {})
        parents = (name.rsplit(".", count)[0] for count in range(name.count("."), 0, -1))
        nested = [parent for parent in parents if "nested" in self.types.get(parent, ())]
        is_usable = all(kind in kinds and caps["searchable"] for kind, caps in capabilities.items())
        is_own = name[0] == "_" or name in OWN_ID_FIELDS
        return bool(capabilities) and is_usable and nested == list(self.paths) and not is_own

    @cached_property
    def texts(self) -> dict[str, list[str]]:
        """Each text or keyword field's value in each document of the sample that has one."""
        by_field: dict[str, list[str]] = {}
        for source in self.sources:
            for name, text in texts_of([source]).items():
                by_field.setdefault(name, []).append(text)
        return {name: texts for name, texts in by_field.items() if self.is_a(name, ["text", "keyword"])}

    @cached_property
    def _with_query_words(self) -> list[str]:
        """The fields that many documents have, starting with the one that uses the most of the queries' words."""
        asked = {folded(word) for question in self.questions for word in WORD.findall(question)} - FUNCTION_WORDS
        asked = {word for word in asked if word.isalpha()}
        common = {name: texts for name, texts in self.texts.items() if self._is_common(len(texts))}
        shared = {name: len(asked & set(WORD.findall(folded(" ".join(texts))))) for name, texts in common.items()}
        return sorted(filter(shared.get, shared), key=lambda name: -shared[name])

    @property
    def keyword_fields(self) -> list[str]:
        return [name for name in self._with_query_words if self.is_a(name, ["keyword"])][:_MOST_KEYWORD_FIELDS]

    @cached_property
    def text_fields(self) -> list[str]:
        """The searched fields, and then the likeliest others."""
        own = [name for name in self.searched if self.is_a(name, ["text"])]
        if len(own) > _MOST_TEXT_FIELDS:  # A wildcard says nothing of which matter.
            own = []
        chosen: list[str] = []
        for name in dict.fromkeys([*own, *(name for name in self._with_query_words if self.is_a(name, ["text"]))]):
            is_a_copy = name in self.texts and any(self.texts[name] == self.texts.get(other) for other in chosen)
            chosen += [] if is_a_copy else [name]
        return chosen[:_MOST_TEXT_FIELDS]

    def is_short(self, name: str) -> bool:
        return name in self.texts and median(map(len, self.texts[name])) <= _LONGEST_SHORT_FIELD

    @property
    def has_short_queries(self) -> bool:
        """Whether the queries are keywords. Whole sentences would make slow clauses of trigrams and typos."""
        return median(len(question.split()) for question in self.questions) <= _MOST_WORDS_OF_A_SHORT_QUERY

    def numbers(self) -> dict[str, list[float]]:
        """Return the values of the numeric and boolean fields that most documents have, apart from ids."""
        names = (name for name in self.types if self.is_a(name, [*_NUMBER_TYPES, "boolean"]))
        found = {}
        for name in (name for name in names if _NAMES_AN_ID.isdisjoint(words_in(name)[-1:])):
            given = (str(field_value(source, name)).lower() for source in self.sources)
            values = [float(_FLAGS.get(text, text)) for text in given if text in _FLAGS or _NUMBER.fullmatch(text)]
            if self._is_common(len(values)) and len(set(values)) > 1:
                found[name] = values
        return dict(sorted(found.items(), key=lambda entry: -len(entry[1]))[:_MOST_NUMBER_FIELDS])

    def _is_common(self, documents: int) -> bool:
        return documents >= _LEAST_COVERAGE * len(self.sources)


@dataclass(frozen=True)
class Catalogue:
    """The signals for one index."""

    sample: IndexSample
    question: str
    """What stands for the query's text in the template."""
    language: str
    mappings: Json | None
    """The index's mappings, or None if it is live and can be given no subfields."""
    taken: Collection[str] = ()
    """The names that the user's analysis, fields and params have. Those of params start with `params.`."""
    vector: Json | str | None = None
    """A clause for the vector search, if there is a model."""
    only_lifts: bool = False
    """Whether every hit must still match the present clause."""

    @cached_property
    def suffix(self) -> str:
        """An ending that makes every name here differ from the user's, as after an earlier `improve`."""
        ours = [*(name for part in _ANALYSIS.values() for name in part), "with_synonyms~", "synonym_rules~"]
        ours += [
            f"{name}.{kind}~" for name in (*self.sample.text_fields, *self.sample.keyword_fields) for kind in _SUBFIELDS
        ]
        ours += [f"params.{signal.name}~" for signal in self._signals("")]
        suffixes = ("" if number == 1 else f"_{number}" for number in range(1, len(self.taken) + 2))
        return next(end for end in suffixes if not any(name.replace("~", end) in self.taken for name in ours))

    @cached_property
    def signals(self) -> list[Signal]:
        """Every signal, starting with the present clause."""
        present, *others = self._signals(self.suffix)
        return [present, *(replace(signal, finds=False) if self.only_lifts else signal for signal in others)]

    def _signals(self, suffix: str) -> Iterator[Signal]:
        fields, sample = self.sample.text_fields, self.sample
        yield Signal(PRESENT, "the present clause", "bool", None, {"must": OWN_CLAUSE}, prior=2)
        for name in fields:
            if name not in sample.searched or len(sample.searched) > 1:
                yield self._match(name, name, "words", f"words in {name}")
        for name in fields[:_FIELDS_IN_FULL]:
            yield from self._signals_of(name, suffix)
        for name in sample.keyword_fields if self.mappings is not None else ():
            yield self._match(name, f"{name}.stems{suffix}", "stems", f"stems, in {name}", needs=[(name, "stems")])
        if len(fields) > 1:
            across = {"query": self.question, "fields": fields, "type": "cross_fields"}
            yield Signal("cross_fields", f"words across {', '.join(fields)}", "multi_match", None, across)
        if self.mappings is not None and fields:
            stems = [(name, "stems") for name in fields[:_FIELDS_IN_FULL]]
            options: Json = {"query": self.question, "fields": [f"{name}.stems{suffix}" for name, _ in stems]}
            in_fields = " or ".join(fields[:_FIELDS_IN_FULL])
            if len(stems) > 1:
                yield Signal("stems", f"stems, in {in_fields}", "multi_match", None, options, stems)
            options = options | {"auto_generate_synonyms_phrase_query": False}
            yield Signal(SYNONYMS, f"stems and learnt synonyms, in {in_fields}", "multi_match", None, options, stems)
        if self.vector:
            yield Signal("vector", "the vector search", "bool", None, {"must": self.vector}, prior=50)
        for name, values in sample.numbers().items():
            yield from _number_signals(name, values, sample.is_a(name, ["boolean"]))

    def _signals_of(self, name: str, suffix: str) -> Iterator[Signal]:
        sample = self.sample
        is_short = sample.is_short(name) and sample.has_short_queries
        own = [other for other in sample.types if other.rpartition(".")[0] == name and sample.is_a(other, ["text"])]
        for other in own[:_MOST_OWN_SUBFIELDS]:
            yield self._match(other, other, "words", f"words in {other}")
        for kind, subfield in _SUBFIELDS.items() if self.mappings is not None else ():
            if subfield.of_short if is_short else subfield.of_long:
                options = {"auto_generate_synonyms_phrase_query": False} if kind == "parts" else {}
                meaning, needs = f"{subfield.meaning}, in {name}", [(name, kind)]
                yield self._match(name, f"{name}.{kind}{suffix}", kind, meaning, options, needs, subfield.prior)
        if not sample.has_short_queries:
            return
        yield self._match(name, name, "all_words", f"all the words, in {name}", {"operator": "and"})
        phrase = {"query": self.question, "slop": 2}
        yield Signal(_identifier(f"{name}_phrase"), f"the words together, in {name}", "match_phrase", name, phrase)
        exact, needs = (name, []) if self.mappings is None else (f"{name}.exact{suffix}", [(name, "exact")])
        yield self._match(name, exact, "typos", f"words with typos, in {name}", WITH_TYPOS, needs)

    def _match(
        self,
        name: str,
        searched: str,
        kind: str,
        meaning: str,
        options: Json | None = None,
        needs: Sequence[tuple[str, str]] = (),
        prior: float = 1,
    ) -> Signal:
        options = {"query": self.question, **(options or {})}
        return Signal(_identifier(f"{name}_{kind}"), meaning, "match", searched, options, needs, prior)

    def index_for(self, signals: Iterable[Signal], synonyms: dict[str, list[str]]) -> Json:
        """Return what the index's config needs beside its own, for these signals and these named lists of rules."""
        mapped, mappings = dict(mapped_fields(self.mappings or {})), dict[str, Any]()
        needed = dict.fromkeys(pair for signal in signals for pair in signal.subfields)
        for name, kind in needed:
            parent = mappings
            for part in name.split("."):
                parent = parent.setdefault("properties", {}).setdefault(part, {})
            # The field may have been mapped by a dynamic template, which a subfield takes the place of.
            parent |= mapped[name] | {"fields": mapped[name].get("fields", {}) | parent.get("fields", {})}
            parent["fields"][kind + self.suffix] = self._named({"type": "text", **_SUBFIELDS[kind].mapping})
        analysis = _used_by([_SUBFIELDS[kind].mapping for _, kind in needed])
        if "stem~" in analysis.get("filter", ()):
            analysis["filter"]["stem~"] = {"type": "stemmer", "language": self.language}
        analysis = self._named(analysis)
        for ending, rules in synonyms.items():
            rules_name, stems = f"synonym_rules{self.suffix}{ending}", analysis["analyzer"][f"stems{self.suffix}"]
            analysis["filter"][rules_name] = {"type": "synonym_graph", "synonyms": rules}
            filters = [stems["filter"][0], rules_name, *stems["filter"][1:]]
            analysis["analyzer"][self.synonym_analyzer(ending)] = stems | {"filter": filters}
        return ({"settings": {"analysis": analysis}} if analysis else {}) | ({"mappings": mappings} if needed else {})

    def synonym_analyzer(self, ending: str) -> str:
        return f"with_synonyms{self.suffix}{ending}"

    def _named(self, tree: Json) -> Json:
        return dict(json.loads(json.dumps(tree).replace("~", self.suffix)))


def _used_by(mappings: Sequence[Json]) -> Json:
    """Return the part of the analysis that these mappings need."""
    analyzers = {name: one for name, one in _ANALYSIS["analyzer"].items() if f'"{name}"' in json.dumps(mappings)}
    naming = json.dumps(analyzers)
    parts = {
        kind: {name: one for name, one in named.items() if f'"{name}"' in naming} for kind, named in _ANALYSIS.items()
    }
    return {kind: named for kind, named in parts.items() if named}


def _number_signals(name: str, values: Sequence[float], is_boolean: bool) -> Iterator[Signal]:
    """Yield a signal for high values and one for low ones. Neither fails on a value that is missing or negative."""
    if is_boolean:
        for value in ("true", "false"):
            options = {"filter": {"term": {name: value == "true"}}}
            yield Signal(
                _identifier(f"{name}_{value}"), f"{name} is {value}", "constant_score", None, options, finds=False
            )
        return
    high = {"query": {"range": {name: {"gt": 0}}}, "field_value_factor": {"field": name, "modifier": "log1p"}}
    yield Signal(_identifier(f"{name}_high"), f"a high {name}", "function_score", None, high, finds=False)
    lowest = min(values)
    scale = float(f"{(median(values) - lowest) or (max(values) - lowest):.2g}")
    low = {"query": {"exists": {"field": name}}, "exp": {name: {"origin": lowest, "scale": scale}}}
    yield Signal(_identifier(f"{name}_low"), f"a low {name}", "function_score", None, low, finds=False)


def _identifier(name: str) -> str:
    """Return a name that a template can use as a param's."""
    return re.sub(r"^(?=\d)", "field_", re.sub(r"\W+", "_", name))
