"""The keys of the judge, which the command of that name takes as flags."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from ranktrial.config.group import Address, Concurrency, FunctionName, Group, Positive, Texts, Tree
from ranktrial.core.labels import TOP_GRADE

MINILM = "cross-encoder/ms-marco-MiniLM-L6-v2"
_MINILM_THRESHOLDS = [0.5, 4.4, 7.3]
"""These give each grade the share that it has in NIST's labels for TREC DL 2021."""
_KEYS_OF_JUDGE = {
    "url": {"url", "model", "api_key_env", "prompt", "params", "concurrency"},
    "model": {"model", "thresholds", "revision", "device"},
    "function": {"function", "model", "params", "concurrency"},
}
_KEYS_OF_EVERY_JUDGE = {"fields", "depth", "max_pairs", "shared_pairs", "cache"}


class JudgeConfig(Group):
    """The keys of the judge group, which the judge command takes as flags."""

    url: Address | None = None
    model: str | None = None
    api_key_env: str | None = None
    prompt: str | None = None
    function: FunctionName | None = None
    params: Tree = {}
    thresholds: list[float] = []
    revision: str | None = None
    device: str | None = None
    fields: Texts = []
    depth: Positive = 10
    max_pairs: Annotated[int, Field(ge=0)] | None = None
    shared_pairs: Annotated[int, Field(ge=0)] = 0
    concurrency: Concurrency | None = None
    cache: bool | None = None

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        if not self.is_chosen:
            # A format 1 job stored cache: true, the default at the time, even if it had no judge.
            unused = self.changed() - {"cache"} if self.cache else self.changed()
            if unused:
                raise ValueError(f"judge.{min(unused)} has no effect without a judge; choose one, such as judge=openai")
            return self
        kind = "function" if self.function else "url" if self.url else "model"
        if kind == "model" and self.model == "minilm":
            self.model = MINILM
        if kind == "model" and not self.grade_thresholds:
            raise ValueError("judge.model needs judge.url, or for a local cross-encoder judge.thresholds; give one")
        unused = self.changed() - _KEYS_OF_EVERY_JUDGE - _KEYS_OF_JUDGE[kind]
        if unused:
            raise ValueError(f"judge.{min(unused)} has no effect beside judge.{kind}; leave one of them out")
        if kind == "url" and not self.model:
            raise ValueError("judge.url needs judge.model, which names the labels; give it")
        if self.thresholds and (len(self.thresholds) != TOP_GRADE or any(a > b for a, b in pairwise(self.thresholds))):
            raise ValueError(
                "judge.thresholds are the scores from which the grades 1, 2 and 3 start; give three, rising"
            )
        return self

    @property
    def is_chosen(self) -> bool:
        return bool(self.model or self.function or self.url)

    @property
    def is_cached(self) -> bool:
        """Whether grades are cached. A function's are only on request, since we cannot see all that it depends on."""
        return self.function is None if self.cache is None else self.cache

    @property
    def grade_thresholds(self) -> list[float]:
        return self.thresholds or (_MINILM_THRESHOLDS if self.model == MINILM else [])
