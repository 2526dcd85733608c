"""Generated answers, and a chat model's verdicts on them."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Claim(NamedTuple):
    """One fact, with the judge's verdict on whether it is supported, and its reason."""

    claim: str
    reason: str
    supported: bool


class FailedVerdict(NamedTuple):
    """An answer that got no verdict for a measure, and why."""

    qid: str
    measure: str
    cause: str


@dataclass(frozen=True)
class Verdicts:
    """All that a chat model said about one run's answers."""

    source: str
    """The judge, as `model:NAME`."""
    claims: dict[str, dict[str, list[Claim]]] = field(default_factory=dict)
    """The judged claims, by measure and then by question."""
    failed: list[FailedVerdict] = field(default_factory=list)
    """The answers whose reply could not be used, or whose request was past the limit."""


@dataclass(frozen=True)
class Answers:
    """The text that a system generated for each question, and any verdicts on it."""

    texts: dict[str, str]
    verdicts: Verdicts | None = None

    def claims_of(self, qid: str) -> dict[str, list[Claim]]:
        """Return the claims of one answer, by measure."""
        by_measure = self.verdicts.claims if self.verdicts else {}
        return {measure: claims[qid] for measure, claims in by_measure.items() if qid in claims}

    def unjudged(self, measure: str) -> set[str]:
        """Return the questions whose answer got no verdict for the measure."""
        failed = self.verdicts.failed if self.verdicts else []
        return {failure.qid for failure in failed if failure.measure == measure}
