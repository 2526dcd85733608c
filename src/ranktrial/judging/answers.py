"""A chat model's verdict on generated answers, claim by claim."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from ranktrial.core.scores import Claim, FailedVerdict, Verdicts
from ranktrial.core.warnings import note, warn
from ranktrial.errors import InputError, counted, some_of
from ranktrial.judging.chat import Chat, ReplyForm, Request, object_schema, objects_in, one_line, prompt_of
from ranktrial.scoring.formulas import CORRECTNESS, FAITHFULNESS, supported_share

_SHAPE = '{"claims": [{"claim": "<one fact>", "reason": "<one short sentence>", "supported": <true or false>}]}'
_TASKS = {
    CORRECTNESS: (
        "You check a system's answer to a question against the reference answer, which is right. Split the reference "
        "into the separate facts that the question asks for, and give at least one. For each, decide whether the "
        "system's answer conveys it, in any words or language. A fact that the answer leaves out, denies, hedges "
        "against another or gives with a different name or number is not supported. Shared words alone do not count, "
        "and neither do length or style."
    ),
    FAITHFULNESS: (
        "You check whether a system's answer keeps to the text that was retrieved for it. Split the answer into the "
        "separate facts that it asserts. For each, decide whether the retrieved text says it, or it follows directly "
        "from what that says. Use nothing that you know yourself: a true fact that the text lacks is not supported. "
        "An answer that only declines to answer asserts nothing, and its list is empty."
    ),
}
_TEXT = {"type": "string"}
_CLAIM = object_schema(claim=_TEXT, reason=_TEXT, supported={"type": "boolean"})
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_PAST_THE_LIMIT = "--max-requests was reached"


class AnswerCase(NamedTuple):
    question: str
    answer: str
    references: Sequence[str]
    contexts: Sequence[str]


def claims_in(reply: str, fewest: int) -> tuple[list[Claim], str] | None:
    """Read the claims in a reply. Return None unless it holds exactly one list, with a verdict on every claim.

    A second list could have been quoted from the answer that is being judged.
    """
    lists = [found["claims"] for found in objects_in(reply) if "claims" in found]
    if not lists or any(other != lists[0] for other in lists) or not isinstance(lists[0], list):
        return None
    claims = list(filter(None, map(_claim, lists[0])))
    return (list(dict.fromkeys(claims)), "") if fewest <= len(claims) == len(lists[0]) else None


def _claim(given: Any) -> Claim | None:
    fields = {str(name).lower(): value for name, value in given.items()} if isinstance(given, dict) else {}
    claim = one_line(str(fields.get("claim") or ""))
    supported = _BOOLEANS.get(str(fields.get("supported")).lower())
    if not claim or supported is None:
        return None
    return Claim(claim, one_line(str(fields.get("reason") or "")), supported)


_FORMS = {
    measure: ReplyForm(
        "list of claims",
        object_schema(claims={"type": "array", "items": _CLAIM}),
        _SHAPE,
        partial(claims_in, fewest=fewest),
        usual_tokens=200,
    )
    for measure, fewest in ((CORRECTNESS, 1), (FAITHFULNESS, 0))
}


def _requests(measure: str, case: AnswerCase) -> Iterator[Request]:
    """Yield the requests that judge one answer. Correctness needs one for each reference, and the best counts."""
    if measure == CORRECTNESS:
        evidence = [{"reference": text} for text in case.references]
    else:
        evidence = [{"retrieved": "\n\n---\n\n".join(case.contexts)}]
    for texts in evidence:
        prompt = prompt_of(_TASKS[measure], _SHAPE, question=case.question, **texts, answer=case.answer)
        yield prompt, _FORMS[measure]


class AnswerJudging:
    """The requests that judge one run's answers. Nothing is sent until `run` is called."""

    def __init__(self, chat: Chat, cases: Mapping[str, AnswerCase], measures: Sequence[str]) -> None:
        self._chat, self._cases, self._measures = chat, cases, measures
        self._asked = [
            (qid, measure, request)
            for qid, case in cases.items()
            if case.answer.strip()
            for measure in measures
            for request in _requests(measure, case)
        ]

    def forecast(self) -> str:
        """Return a sentence that says how many requests and tokens the judging will take."""
        return self._chat.forecast([request for _, _, request in self._asked])

    def run(self) -> Verdicts:
        chat = self._chat
        chat.progress.note(self.forecast())
        outcomes = chat.outcomes([request for _, _, request in self._asked], "Judging answers")
        chat.progress.note(chat.summary())
        given: dict[tuple[str, str], list[list[Claim]]] = {}
        failed: dict[tuple[str, str], FailedVerdict] = {}
        for (qid, measure, _), outcome in zip(self._asked, outcomes, strict=True):
            if outcome is None or outcome.value is None:
                failed[qid, measure] = FailedVerdict(qid, measure, outcome.reason if outcome else _PAST_THE_LIMIT)
            else:
                given.setdefault((qid, measure), []).append([Claim(*claim) for claim in outcome.value])
        verdicts = Verdicts(chat.source, {measure: {} for measure in self._measures}, list(failed.values()))
        for (qid, measure), lists in given.items():
            if (qid, measure) not in failed and all(lists):
                verdicts.claims[measure][qid] = max(lists, key=supported_share)
        self._refuse_a_measure_with_no_verdict(verdicts)
        for qid, case in self._cases.items():
            if CORRECTNESS in self._measures and not case.answer.strip():
                verdicts.claims[CORRECTNESS][qid] = [Claim(one_line(case.references[0]), "There is no answer.", False)]
        without_claims = [qid for (qid, _), lists in given.items() if not all(lists)]
        self._warn_of_missing_verdicts(verdicts, without_claims)
        return verdicts

    def _refuse_a_measure_with_no_verdict(self, verdicts: Verdicts) -> None:
        for measure, claims in verdicts.claims.items():
            failed = [one for one in verdicts.failed if one.measure == measure]
            if claims or not failed:
                continue
            causes = [one.cause for one in failed if one.cause != _PAST_THE_LIMIT]
            if causes:
                raise self._chat.broken(f"any request for {measure}", causes[0])
            raise InputError(f"--max-requests leaves no request for {measure}. Raise it, or run the command again.")

    def _warn_of_missing_verdicts(self, verdicts: Verdicts, without_claims: list[str]) -> None:
        for measure in self._measures:
            failed = [one for one in verdicts.failed if one.measure == measure]
            if failed:
                warn(
                    f"{verdicts.source} gave no {measure} for {counted(len(failed), 'answer')} "
                    f"({some_of((one.qid for one in failed), 3)}): {failed[0].cause.rstrip('.')}. The mean leaves them "
                    "out, the report lists them, and the same command asks for them again."
                )
        if without_claims:
            note(
                f"Left out of {FAITHFULNESS}: {counted(len(without_claims), 'answer')} with no claim to check "
                f"({some_of(without_claims, 3)})."
            )
