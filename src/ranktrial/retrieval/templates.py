"""Search templates. Values are put into the parsed body, never into JSON text, so no question can break it.

The placeholders of other tools are refused, since they would be searched for as words.
"""

import json
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import jinja2
from jinja2 import meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ranktrial.core.records import TERMS_FIELD, Json, Query, entries, feature_name
from ranktrial.core.warnings import warn
from ranktrial.errors import InputError, RanktrialError, did_you_mean, shorten

_VARIABLES = ("question", "vector", "params", "query", "nearest", "terms")
Context = Mapping[str, Any]
_Renderer = Callable[[Context], Any]
_LUCENE_SYNTAX = re.compile(r'[-+&|!(){}\[\]^"~*?:\\/]|\b(?:AND|OR|NOT)\b')
_OBJECT_IN_TEXT = "it puts an object into a text; the text of the query is {{ question }}"
_JSON_STRING = r'"(?:[^"\\]|\\.)*"'
_QUERY_NAME = r"(?:(?:search|query|user)_?(?:text|term|string|query)|query|question|keywords?\d?)"
_ALWAYS_A_PLACEHOLDER = re.compile(rf"#\$\w+##|%{_QUERY_NAME}%|\$+{_QUERY_NAME}\b", re.IGNORECASE)
_PIPELINE_VARIABLE = re.compile(rf"\$\{{{_QUERY_NAME}\}}", re.IGNORECASE)
_FILLS_PIPELINE_VARIABLES = re.compile(r'"(template|ml_inference)"')
_PERHAPS_A_PLACEHOLDER = re.compile(rf"(?<!\{{)\{{{_QUERY_NAME}\}}|<{_QUERY_NAME}>|\$q\b", re.IGNORECASE)
_TAKES_TEXT = re.compile(r"match\w*|multi_match|combined_fields|\w*query_string|term")
_JINJA_COMMENT = re.compile(r"\{#.*?#\}", re.DOTALL)


def _foreign_placeholder(text: str, reads_the_query: bool) -> str | None:
    """Return the first of another tool's placeholders in a template's text, or None.

    Forms that may be intended, such as <query>, count only if the template reads nothing of the query. OpenSearch's
    template query and ml_inference fill in ${query} themselves.
    """
    text = _JINJA_COMMENT.sub("", text)
    patterns = [_ALWAYS_A_PLACEHOLDER]
    if not (reads_the_query and _FILLS_PIPELINE_VARIABLES.search(text)):
        patterns.append(_PIPELINE_VARIABLE)
    if not reads_the_query:
        patterns.append(_PERHAPS_A_PLACEHOLDER)
    for pattern in patterns:
        if found := pattern.search(text):
            return found[0]
    return None


def _searches_for(body: Json, value: Json) -> bool:
    """Return whether this object stands where a query's text belongs in the body."""
    clauses = (clause for kind, clause in entries(body) if _TAKES_TEXT.fullmatch(kind))
    return any(inner == value for clause in clauses for _, inner in entries(clause))


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Prefer a dict's item to its attribute, so that `params.values` is the user's param."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


class _QueryObject(dict[str, Any]):
    """The template's `query`, which refuses to become text.

    Other tools' templates often call the question `query`, and a filter such as `lower` would print this object.
    """

    def __str__(self) -> str:
        raise jinja2.UndefinedError(_OBJECT_IN_TEXT)


def _as_json_value(value: Any) -> Any:
    """Return the value as plain JSON data, and raise for an undefined name at any depth."""
    if isinstance(value, str | int | float) or value is None:
        return value
    if isinstance(value, jinja2.Undefined):
        value._fail_with_undefined_error()
    if isinstance(value, Mapping):
        return {str(key): _as_json_value(item) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [item if type(item) is float else _as_json_value(item) for item in value]
    raise jinja2.UndefinedError(f"it gives a {type(value).__name__}, which is no JSON value; is a name misspelt")


def _in_text(value: Any) -> Any:
    """Return a value that is to be part of a string, and raise if it is an object."""
    if isinstance(value, Mapping):
        raise jinja2.UndefinedError(_OBJECT_IN_TEXT)
    return _as_json_value(value)


def _in_url(value: Any) -> str:
    return quote(str(_in_text(value)), safe="")


def _lucene_escaped(text: Any) -> str:
    return _LUCENE_SYNTAX.sub(r"\\\g<0>", str(_in_text(text)))


def context_of(query: Query, params: Json) -> Json:
    """Return the variables that a template sees for one query."""
    fields = _QueryObject(query.fields, id=query.id, text=query.text)
    # Anserini's encoded queries repeat each term as often as it weighs.
    terms = query.fields.get(TERMS_FIELD) or Counter(feature_name(query.text).split())
    return {"question": query.text, "vector": query.vector, "params": params, "query": fields, "terms": terms}


class Template:
    """A compiled template, from a tree whose strings may hold Jinja or from the text of a .json or .j2 file.

    `place` is its config key, for messages. `names` are the variables that it may use. With `is_url`, each value is
    percent-encoded.
    """

    def __init__(self, source: Json | str, place: str, names: Sequence[str] = _VARIABLES, is_url: bool = False) -> None:
        self.place = place
        self._in_text = _in_url if is_url else _in_text
        self.text = source if isinstance(source, str) else json.dumps(source)
        self.variables: set[str] = set()
        self.params: set[str] | None = set()
        """The params that it reads, or None if it takes them all."""
        self._environment = _Environment(
            undefined=jinja2.StrictUndefined, finalize=_as_json_value, keep_trailing_newline=True
        )
        self._environment.filters["lucene"] = _lucene_escaped
        try:
            tree = json.loads(source) if isinstance(source, str) else source
        except ValueError:
            self._render = self._compile_text(self.text)
        else:
            self._render = self._compile(tree, place)
        undefined = self.variables - {*names, *self._environment.globals}
        if undefined:
            name = min(undefined)
            raise InputError(f"{place} uses '{name}', which is not defined. {did_you_mean(name, names)}")
        self.refuse_placeholders(self.text, place)

    def refuse_placeholders(self, text: str, place: str) -> None:
        """Raise if the text holds another tool's placeholder for the query."""
        if found := _foreign_placeholder(text, self.reads_the_query):
            raise InputError(
                f"{place} holds {found}, another tool's placeholder, which would be searched for as it stands. "
                'In the template, write "{{ question }}" for the text of the query.'
            )

    @property
    def reads_the_query(self) -> bool:
        return not self.variables.isdisjoint({*_VARIABLES} - {"params"})

    def warn_if_constant(self) -> None:
        if not self.reads_the_query:
            warn(
                f"{self.place} reads nothing of the query, so every query gets the same hits. "
                'Write "{{ question }}" where its text belongs.'
            )

    @property
    def needs_vector(self) -> bool:
        return bool(self.variables & {"vector", "nearest"})

    def render(self, context: Context) -> Json:
        try:
            body = self._render(context)
        except RanktrialError:
            raise
        except Exception as error:  # An expression can raise anything.
            cause = str(error).replace("'dict object' has no attribute", "there is no")
            names = [*context["params"], *context["query"]]
            missing = re.fullmatch(r"there is no '(.*)'", cause)
            fix = did_you_mean(missing[1], names) if missing else "Fix the template."
            raise InputError(
                f"{self.place} fails on query '{context['query']['id']}': {shorten(cause, 160)}. {fix}"
            ) from None
        if not isinstance(body, dict) or not body:
            raise InputError(f"{self.place} must give a whole search body, such as {{query: ...}}.")
        if "query" in self.variables and _searches_for(body, context["query"]):
            raise InputError(f"{self.place} searches for the object 'query'. Its text is {{{{ question }}}}.")
        return body

    def _parse(self, text: str, place: str) -> nodes.Template:
        """Parse some Jinja, and record the variables and params that it reads."""
        try:
            tree = self._environment.parse(text)
            self.variables |= meta.find_undeclared_variables(tree)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"{place}, line {error.lineno}: {error.message}. Fix the Jinja there.") from None
        uses = sum(node.name == "params" for node in tree.find_all(nodes.Name))
        lookups = tree.find_all((nodes.Getattr, nodes.Getitem, nodes.Call))
        read = [name for name in map(_param_in, lookups) if name]
        if len(read) < uses:  # It uses `params` as a whole, so it may read any of them.
            self.params = None
        elif self.params is not None:
            self.params |= set(read)
        return tree

    def _compile(self, node: Any, place: str) -> _Renderer:
        if isinstance(node, dict):
            pairs = [(self._compile(k, place), self._compile(v, f"{place}.{k}")) for k, v in node.items()]
            return lambda context: {str(key(context)): value(context) for key, value in pairs}
        if isinstance(node, list):
            items = [self._compile(item, place) for item in node]
            return lambda context: [item(context) for item in items]
        if not isinstance(node, str) or not re.search(r"\{[{%]", node):
            return lambda context: node
        tree = self._parse(node.strip(), place)
        renderer = self._compile_string(node, tree.body)
        is_fixed = meta.find_undeclared_variables(tree) <= {"params"} and "random" not in node
        return _cached_for_params(renderer) if is_fixed else renderer

    def _compile_string(self, node: str, body: list[nodes.Node]) -> _Renderer:
        """Return the renderer for a string. One that is a single expression keeps the type of its value."""
        is_one_expression = len(body) == 1 and isinstance(body[0], nodes.Output) and len(body[0].nodes) == 1
        inner = re.fullmatch(r"\{\{-?(.*?)-?\}\}", node.strip(), re.DOTALL)
        if not (is_one_expression and inner):
            return self._environment.overlay(finalize=self._in_text).from_string(node).render
        name = inner[1].strip()
        if name in ("question", "vector"):
            return lambda context: context[name]
        expression = self._environment.compile_expression(inner[1], undefined_to_none=False)
        return lambda context: _as_json_value(expression(context))

    def _compile_text(self, text: str) -> _Renderer:
        """Return the renderer for a template that is JSON only once it is rendered.

        Each {{ }} leaves a token in the JSON text, which is replaced by its value after parsing.
        """
        mark = f"<{secrets.token_hex(6)}:"
        token = re.compile(re.escape(mark) + r"(\d+)>")

        @jinja2.pass_context
        def leave_token(context: Any, value: Any) -> str:
            if isinstance(value, str) and mark in value:  # A macro's output is already JSON text.
                return value
            context["_values"].append(_as_json_value(value))
            return f"{mark}{len(context['_values']) - 1}>"

        environment = self._environment.overlay(finalize=leave_token)
        environment.filters = {**environment.filters, "tojson": lambda value, indent=None: value}
        template = environment.from_string(self._parse(text, self.place))

        def render(context: Context) -> Any:
            values: list[Any] = []
            rendered = template.render({**context, "_values": values})
            # A token outside any string is put in quotes, so that the text parses.
            quoted = re.sub(
                f"{_JSON_STRING}|{token.pattern}", lambda m: m[0] if m[0][0] == '"' else f'"{m[0]}"', rendered
            )
            try:
                return _swap_tokens(json.loads(quoted), token, values)
            except json.JSONDecodeError as error:
                raise InputError(
                    f"{self.place}, line {error.lineno}: not JSON once rendered ({error.msg}). Fix it."
                ) from None

        return render


def _cached_for_params(render: _Renderer) -> _Renderer:
    """Return a renderer that reuses its value while the params are the same.

    It is for a string that reads nothing of the query. A list or an object is made anew, since it may be changed.
    """
    last: list[tuple[object, Any]] = [(None, None)]

    def rendered(context: Context) -> Any:
        params, value = last[0]
        if params is not context["params"] or isinstance(value, list | dict):
            value = render(context)
            last[0] = context["params"], value
        return value

    return rendered


def _swap_tokens(node: Any, token: re.Pattern[str], values: list[Any]) -> Any:
    """Return the parsed JSON with each token replaced by its value."""
    if isinstance(node, dict):
        return {str(_swap_tokens(k, token, values)): _swap_tokens(v, token, values) for k, v in node.items()}
    if isinstance(node, list):
        return [_swap_tokens(item, token, values) for item in node]
    if not isinstance(node, str):
        return node
    if whole := token.fullmatch(node):
        return values[int(whole[1])]
    return token.sub(lambda match: str(_in_text(values[int(match[1])])), node)


def _param_in(node: nodes.Node) -> str | None:
    """Return the x of params.x, params['x'] or params.get('x'), or None for any other node."""

    def is_params(candidate: nodes.Node) -> bool:
        return isinstance(candidate, nodes.Name) and candidate.name == "params"

    if isinstance(node, nodes.Getattr) and is_params(node.node) and node.attr not in ("get", "items"):
        return node.attr
    if isinstance(node, nodes.Getitem) and is_params(node.node) and isinstance(node.arg, nodes.Const):
        return str(node.arg.value)
    if isinstance(node, nodes.Call) and isinstance(node.node, nodes.Getattr) and is_params(node.node.node):
        first = node.args[0] if node.node.attr == "get" and node.args else None
        return str(first.value) if isinstance(first, nodes.Const) else None
    return None
