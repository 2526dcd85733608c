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
_OF_THE_QUERY, _OF_THE_DOCUMENT = {"query", "question"}, {"document", "title", "text"}
_NAMES = {*_OF_THE_QUERY, *_OF_THE_DOCUMENT, "fence", "grades"}


def default_prompt() -> str:
    return (files("ranktrial.judging") / "prompt.j2").read_text(encoding="utf-8")


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`document.title` is its field, and not the method of a string. Not every document has every field."""
        if isinstance(obj, HitText) and (attribute in obj.fields or not hasattr(str, attribute)):
            return obj.get(attribute, "")
        return super().getattr(obj, attribute)


class Prompt:
    def __init__(self, text: str) -> None:
        environment = _Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        try:
            used = meta.find_undeclared_variables(environment.parse(text))
            self._template = environment.from_string(text)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"judge.prompt, line {error.lineno}: {error.message} Mend it there.") from None
        for name in sorted(used - _NAMES):
            raise InputError(f"judge.prompt: there is no variable '{name}'. {did_you_mean(name, _NAMES)}")
        if used.isdisjoint(_OF_THE_QUERY) or used.isdisjoint(_OF_THE_DOCUMENT):
            raise InputError("judge.prompt must show the model the pair. Put {{ query }} and {{ document }} in it.")

    def rendered(self, query: Query, document: HitText) -> str:
        asked = HitText(query.text, query.id, dict(query.fields))
        parts = {name: as_text(document.get(name)) for name in ("title", "text")}
        # It depends on the texts, so neither can hold it and close its own tag.
        fence = fingerprint(query.text, str(document))[:10]
        try:
            return self._template.render(
                parts, query=asked, question=asked, document=document, fence=fence, grades=GRADES
            )
        except Exception as error:  # A filter may raise anything.
            raise InputError(f"judge.prompt fails on document '{document.id}': {error}. Mend it.") from None


def grade_in(reply: str) -> tuple[int, str] | None:
    """And its reason. None unless the reply gives one grade of the scale: a second may be quoted from the document."""
    answers = [found for found in objects_in(reply) if "grade" in found]
    grades = {str(answer["grade"]).strip().removesuffix(".0") for answer in answers}
    if len(grades) != 1 or not grades <= set(map(str, GRADES)):
        return None
    return int(grades.pop()), as_text(answers[-1].get("reason"))
