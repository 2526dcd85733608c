"""A chat judge's prompt, and the grade in its reply. Users' text is only ever a value in the template."""

from importlib.resources import files
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ranktrial.core.labels import GRADES
from ranktrial.core.records import Query
from ranktrial.errors import InputError, did_you_mean
from ranktrial.judging.chat import object_schema, objects_in
from ranktrial.retrieval.readable import as_text
from ranktrial.retrieval.rerankers import HitText
from ranktrial.runtime.fingerprint import fingerprint

REPLY_SCHEMA = object_schema(reason={"type": "string"}, grade={"type": "integer", "enum": list(GRADES)})
REMINDER = (
    '\n\nYour last reply could not be read. Give only JSON: {"reason": "<one sentence>", "grade": <0, 1, 2 or 3>}'
)
_QUERY_VARIABLES, _DOCUMENT_VARIABLES = {"query", "question"}, {"document", "title", "text"}
_VARIABLES = {*_QUERY_VARIABLES, *_DOCUMENT_VARIABLES, "fence", "grades"}


def default_prompt() -> str:
    return (files("ranktrial.judging") / "prompt.j2").read_text(encoding="utf-8")


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Make `document.title` the document's field and not the string method, and make a missing field empty."""
        if isinstance(obj, HitText) and (attribute in obj.fields or not hasattr(str, attribute)):
            return obj.get(attribute, "")
        return super().getattr(obj, attribute)


class Prompt:
    """A chat judge's prompt template, checked when it is made."""

    def __init__(self, text: str) -> None:
        environment = _Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        try:
            used = meta.find_undeclared_variables(environment.parse(text))
            self._template = environment.from_string(text)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"judge.prompt, line {error.lineno}: {error.message} Fix it there.") from None
        if unknown := used - _VARIABLES:
            name = min(unknown)
            raise InputError(f"judge.prompt: there is no variable '{name}'. {did_you_mean(name, _VARIABLES)}")
        if used.isdisjoint(_QUERY_VARIABLES) or used.isdisjoint(_DOCUMENT_VARIABLES):
            raise InputError("judge.prompt must show the model the pair. Put {{ query }} and {{ document }} in it.")

    def rendered(self, query: Query, document: HitText) -> str:
        asked = HitText(query.text, query.id, dict(query.fields))
        parts = {name: as_text(document.get(name)) for name in ("title", "text")}
        # The fence is a hash of the two texts, so neither can contain it and close its own tag.
        fence = fingerprint(query.text, str(document))[:10]
        try:
            return self._template.render(
                parts, query=asked, question=asked, document=document, fence=fence, grades=GRADES
            )
        except Exception as error:  # A filter may raise anything.
            raise InputError(f"judge.prompt fails on document '{document.id}': {error}. Fix it.") from None


def grade_in(reply: str) -> tuple[int, str] | None:
    """Read the grade and its reason from a reply. Return None unless it gives exactly one grade of the scale.

    A second grade could have been quoted from the document that is being judged.
    """
    answers = [found for found in objects_in(reply) if "grade" in found]
    grades = {str(answer["grade"]).strip().removesuffix(".0") for answer in answers}
    if len(grades) != 1 or not grades <= set(map(str, GRADES)):
        return None
    return int(grades.pop()), as_text(answers[-1].get("reason"))
