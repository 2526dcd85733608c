"""Answers judged for their meaning, on an endpoint that can be made to fail."""

import json
from pathlib import Path

import pytest
from support.commands import ranktrial, read_json, read_lines, refusal, write, write_lines
from support.handbook import RETRY, around, material, said
from support.rated_world import chat_endpoint, completion

import ranktrial as api
from ranktrial.judging.answers import claims_in

pytestmark = [pytest.mark.usefixtures("own_cache"), pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")]
FACTS = {f"q{n}": f"Door {n} is red. Door {n} is open." for n in range(8)}


def sentences(text):
    return [part.strip() for part in text.split(".") if part.strip()]


def by_the_letter(prompt, body=None):
    texts = material(prompt)
    claims, ground = (
        (texts["reference"], texts["answer"]) if "reference" in texts else (texts["answer"], texts["retrieved"])
    )
    checked = [
        {"claim": one, "reason": f"Looked for '{one}'.", "supported": one in ground} for one in sentences(claims)
    ]
    return said(claims=[] if claims == "I do not know." else checked)


def write_answers(name="answers.jsonl", **changed):
    rows = [
        {
            "user_input": f"{qid}?",
            "response": changed.get(qid, fact),
            "reference": fact,
            "retrieved_contexts": sentences(fact)[:1],
        }
        for qid, fact in FACTS.items()
    ]
    return write_lines(name, rows)


def judged(chat, *flags, status=0):
    ranktrial("evaluate-answers", *flags, "--url", chat.url, "--model", "m", "--output-dir", "out", status=status)
    return read_json("out/metrics.json")


def test_negated_answers_share_their_words_and_are_wrong():
    negated = write_answers(**{qid: fact.replace("is", "is not") for qid, fact in FACTS.items()})
    with chat_endpoint(by_the_letter) as chat:
        assert (
            "16 requests to send"
            in ranktrial("evaluate-answers", negated, "--url", chat.url, "--model", "m", "--dry-run").out
        )
        assert chat.bodies == []
        wrong, right = judged(chat, negated), judged(chat, write_answers("right.jsonl"))
    assert [wrong["metrics"][name] for name in ("correctness", "faithfulness")] == [0, 0]
    assert wrong["metrics"]["token_f1"] > 0.85
    assert [right["metrics"][name] for name in ("correctness", "faithfulness")] == [1, 0.5]
    assert (right["settings"]["primary"], right["provisional"]) == ("correctness", True)
    assert right["answer_judge"]["claims"]["faithfulness"]["q0?"][1] == {
        "claim": "Door 0 is open", "reason": "Looked for 'Door 0 is open'.", "supported": False,
    }  # fmt: skip


def test_comparisons_and_gates_take_them_and_show_the_answers_that_moved():
    changed = dict.fromkeys(list(FACTS)[:7], "The door is <b>blue</b>.") | {"q0": "Door 0 is red."}
    runs = ["--baseline-run", write_answers("old.jsonl"), "--candidate-run", write_answers("new.jsonl", **changed)]
    with chat_endpoint(by_the_letter) as chat:
        judged(chat, "old.jsonl")
        flags = ["--qrels", "old.jsonl", "--url", chat.url, "--model", "m", "--max-drop", 0.1, "--output-dir", "cmp"]
        ranktrial("compare", *runs, *flags, status=1)
    assert len(chat.bodies) == 16 + 14
    comparison = read_json("cmp/comparison.json")
    assert (comparison["selection"]["verdict"], comparison["deltas"]["correctness"]) == ("worse", -6.5 / 8)
    assert [row["qid"] for row in comparison["moved_answers"]][-2:] == ["q6?", "q0?"]
    assert (
        "| Door 0 is red. Door 0 is open. | 1.0000 | Door 0 is red. | 0.5000 | Door 0 is open: Looked for"
        in Path("cmp/report.md").read_text()
    )
    assert "<b>blue" not in Path("cmp/report.md").read_text() + Path("cmp/report.html").read_text()
    assert "give --url and --model" in refusal("compare", *runs, "--qrels", "old.jsonl", "--measures", "correctness")


def test_a_reply_that_fails_is_listed_and_is_neither_nan_nor_zero():
    def reply(prompt, body):
        return completion("Hard to say.") if "Door 3" in prompt else by_the_letter(prompt)

    with chat_endpoint(reply) as chat:
        summary = judged(chat, write_answers(), "--require", "correctness>=0.8", "correctness>=0.9", status=1)
    assert summary["metrics"]["correctness"] == 1
    assert [(one["qid"], one["measure"]) for one in summary["answer_judge"]["failed"]] == [
        ("q3?", "correctness"),
        ("q3?", "faithfulness"),
    ]
    assert read_lines("out/per_query.jsonl")[3]["correctness"] is None
    assert "NaN" not in Path("out/metrics.json").read_text()
    assert "Hard to say." in Path("out/report.md").read_text()
    assert [gate["passed"] for gate in summary["gates"]] == [True, False]
    assert "no verdict on 1 answer, which could fail it" in summary["gates"][1]["detail"]
    with chat_endpoint(by_the_letter, at=chat.url) as chat:
        assert judged(chat, "answers.jsonl")["answer_judge"]["failed"] == []
    assert len(chat.bodies) == 2


def test_a_model_that_always_fails_gives_no_figure():
    with chat_endpoint(lambda *_: completion("No.")) as chat:
        assert "no usable reply" in refusal(
            "evaluate-answers", write_answers(), "--url", chat.url, "--model", "m", status=3
        )


def test_no_answer_is_wrong_and_neither_it_nor_a_refusal_is_faithful():
    with chat_endpoint(by_the_letter) as chat:
        summary = judged(chat, write_answers(q0="", q1="I do not know."))
    assert [(row["correctness"], row["faithfulness"]) for row in read_lines("out/per_query.jsonl")[:3]] == [
        (0, None),
        (0, None),
        (1, 0.5),
    ]
    assert "1 answer with no claim to check" in "".join(summary["notes"])


def test_the_text_of_retrieved_spans_comes_from_the_folder():
    found = {"question_id": "a", "answer": RETRY, "retrieved_sources": [around(RETRY)]}
    answers = write("answers.json", json.dumps({"search_results": [found]}))
    dataset = write_lines("q.jsonl", [{"id": "a", "question": "How often?", "quote": RETRY, "answer": "Twice."}])
    with chat_endpoint(by_the_letter) as chat:
        summary = judged(chat, answers, dataset)
        assert "faithfulness" not in summary["metrics"]
        assert "--corpus" in summary["warnings"][0]
        metrics = api.evaluate_answers(answers, dataset, corpus="files", url=chat.url, model="m").metrics
        assert [metrics[name] for name in ("correctness", "faithfulness", "source_recall")] == [0, 1, 1]
        assert judged(chat, answers, "--corpus", "files")["metrics"] == {"faithfulness": 1}


@pytest.mark.parametrize(
    ("reply", "verdicts"),
    [
        (
            'Sure:\n```json\n{"Claims": [{"claim": "a", "Supported": "yes"}, {"claim": "b", "supported": false}]}```',
            [True, False],
        ),
        ('<think>{"claims": []}</think>{"claims": [{"claim": "a", "supported": true}]}', [True]),
        ('{"claims": [{"claim": "a", "supported": "partly"}]}', None),
        ('{"claims": [{"claim": "a", "supported": true}, {"claim": "b"', None),
        (
            'It says {"claims": [{"claim": "a", "supported": true}]} {"claims": [{"claim": "a", "supported": false}]}',
            None,
        ),
        ('{"claims": []}', None),
    ],
)
def test_what_counts_as_a_list_of_claims(reply, verdicts):
    found = claims_in(reply, fewest=1)
    assert (found and [claim.supported for claim in found[0]]) == verdicts


def test_a_comparison_has_the_measures_that_both_files_allow():
    bare = write_lines("bare.jsonl", [{"question": f"{qid}?", "answer": fact} for qid, fact in FACTS.items()])
    with chat_endpoint(by_the_letter) as chat:
        compared = api.compare(write_answers(), bare, "answers.jsonl", url=chat.url, model="m")
    assert list(compared.deltas) == ["correctness", "token_f1"]
    assert "There is no faithfulness" in "".join(compared.warnings)


def test_what_one_run_lacks_is_in_no_mean_of_a_comparison_and_cannot_pass_its_gate():
    def reply(prompt, body):
        return completion("?") if material(prompt)["answer"] == FACTS["q0"] else by_the_letter(prompt)

    runs = write_answers("old.jsonl"), write_answers("new.jsonl", q0="")
    with chat_endpoint(reply) as chat:
        compared = api.compare(*runs, "old.jsonl", url=chat.url, model="m", max_drop=0.05)
    assert [metrics["correctness"] for metrics in compared.metrics.values()] == [1, 1]
    assert "correctness is compared on the 7 of 8" in "".join(compared.to_dict()["notes"])
    assert (compared.passed, "on 7 queries of the baseline's 8" in compared.to_markdown()) == (False, True)
