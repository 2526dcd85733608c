"""Chat services' limits and failures. A cut reply is never scored or stored, and one bad pair blocks no other."""

import json
import re
import threading
from pathlib import Path

import pytest
from rapidfuzz.distance import Prefix
from support.commands import ranktrial, read_json, read_lines, refusal, write, write_lines
from support.maven import Refused
from support.needs import need_module
from support.ollama_server import ollama_server
from support.rated_world import TEXTS, chat_endpoint, graded, pair_in, write_world
from support.shops import trec

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
GRADE = '{"reason": "It fits.", "grade": 2}'
CLAIMS = '{"claims": [{"claim": "It is red.", "reason": "It says so.", "supported": false}]}'
QUESTION = '{"question": "Which colour has the kettle?", "answer": "Red.", "quote": "is painted a deep red"}'
ALL, OTHERS = {"d0", "d1", "d2"}, {"d0", "d2"}


@pytest.fixture(autouse=True)
def world(tmp_path, monkeypatch, in_an_empty_folder):
    monkeypatch.setenv("RANKTRIAL_HOME", str(tmp_path / "home"))
    write_world()
    trec("few.trec", {"q0": sorted(ALL)})


def endpoint_flags(chat):
    return ["--url", chat.url, "--model", "m", "--concurrency", 1]


def judged(chat, **options):
    """The documents that got a grade, and the cause for each of the others."""
    texts = {"query_file": "queries.jsonl", "corpus": "corpus.jsonl"}
    rows = api.judge("few.trec", **texts, **({"url": chat.url, "model": "m", "concurrency": 1} | options))
    return {row["doc_id"] for row in rows}, {pair["doc_id"]: pair["cause"] for pair in rows.failed}


def replied(content, finish_reason="stop", tokens=(100, 10), **more):
    choice = {"message": {"content": content}, "finish_reason": finish_reason}
    usage = dict(zip(["prompt_tokens", "completion_tokens"], tokens, strict=True))
    return 200, json.dumps({"choices": [choice], "usage": usage, **more}).encode()


def error(status, message, **more):
    return status, json.dumps({"error": {"message": message, **more}}).encode()


def only_for_d1(reply):
    return chat_endpoint(lambda prompt, body: reply if pair_in(prompt)[1] == "d1" else graded(2))


def write_answers(**contexts):
    rows = [{"question": name, "answer": "It is red.", "retrieved_contexts": [text]} for name, text in contexts.items()]
    return write_lines("answers.jsonl", rows)


def write_pages(count):
    for number in range(count):
        write(f"pages/{number}.md", f"The kettle number {number} is painted a deep red, and holds two litres of water.")


@pytest.mark.parametrize("reason", ["length", "content_filter", "abort"])
def test_a_draft_grade_in_an_unfinished_reply_is_not_a_label_and_is_not_stored(reason):
    with only_for_d1(replied(f"Perhaps {GRADE}, but on second", reason)) as chat:
        assert judged(chat) == (
            OTHERS,
            {"d1": f"no grade in 3 replies; the last was cut off (finish_reason: {reason})"},
        )
    with chat_endpoint(at=chat.url) as chat:
        assert judged(chat) == (ALL, {})
    assert chat.pairs == [("q0", "d1")]


def test_an_unfinished_reply_gives_no_verdict_and_no_question():
    write_pages(1)
    with chat_endpoint(lambda *_: replied(CLAIMS + QUESTION, "length")) as chat:
        assert "cut off" in refusal("evaluate-answers", write_answers(a="Red."), *endpoint_flags(chat), status=3)
        assert "cut off" in refusal("questions", "--corpus", "pages", *endpoint_flags(chat), status=3)


def ollama(content, kept, context=4096, reply_tokens=10, counted_too=0, **more):
    """A word is a token. Of a prompt that does not fit, it keeps `kept` tokens."""

    def answer(prompt, body):
        tokens = len(prompt.split())
        tokens = tokens if tokens < context else kept
        if body["max_tokens"] == 1:
            return replied("{", "length", (tokens, 1), **more)
        return replied(content, "stop", (tokens + counted_too, reply_tokens), **more)

    return chat_endpoint(answer)


def unjudged_answers(chat, **words):
    answers = write_answers(**{name: "word " * count for name, count in words.items()})
    ranktrial("evaluate-answers", answers, *endpoint_flags(chat), "--output-dir", "out")
    failed = read_json("out/metrics.json")["answer_judge"]["failed"]
    assert all("OLLAMA_CONTEXT_LENGTH" in one["cause"] for one in failed)
    return {one["qid"] for one in failed}


@pytest.mark.parametrize("kept", [4096, 2050], ids=["the whole context", "half of it"])
def test_a_prompt_that_ollama_cuts_however_little_gets_no_verdict_until_it_fits(kept):
    words = {"short": 10, "fits": 3800, "barely": 4100, "far": 20_000}
    with ollama(CLAIMS, kept, system_fingerprint="fp_ollama") as chat:
        assert unjudged_answers(chat, **words) == {"barely", "far"}
    with chat_endpoint(lambda *_: replied(CLAIMS), at=chat.url) as chat:
        assert unjudged_answers(chat, **words) == set()
    assert len(chat.bodies) == 2


def test_a_reply_that_pushes_the_prompt_out_of_the_context_counts_as_a_cut():
    with ollama(CLAIMS, 4096, reply_tokens=900, system_fingerprint="fp_ollama") as chat:
        assert unjudged_answers(chat, fits=2800, pushed=3400) == {"pushed"}


def test_reasoning_that_is_counted_with_the_prompt_is_no_sign_of_a_cut():
    with ollama(CLAIMS, 4096, counted_too=700, system_fingerprint="fp_ollama") as chat:
        assert unjudged_answers(chat, fits=1500) == set()


def test_another_server_is_checked_only_if_its_count_is_far_too_low_or_that_of_a_usual_context():
    with ollama(CLAIMS, 2500, context=5000) as chat:
        assert unjudged_answers(chat, fits=3000) == set()
        assert len(chat.bodies) == 1
        assert unjudged_answers(chat, fits=3000, far=6000) == {"far"}
    with ollama(CLAIMS, 4095) as chat:
        assert unjudged_answers(chat, fits=3000, barely=4100) == {"barely"}


@pytest.mark.parametrize("server", [{}, {"system_fingerprint": "fp_ollama"}], ids=["a proxy", "Ollama"])
@pytest.mark.parametrize(("context", "kept"), [(1024, 512), (800, 400)])
def test_a_cut_to_a_small_context_is_found(server, context, kept):
    with ollama(CLAIMS, kept, context, **server) as chat:
        assert unjudged_answers(chat, fits=10, cut=1500) == {"cut"}


def test_a_cut_japanese_prompt_is_found_behind_a_proxy():
    def answer(prompt, body):
        return replied(CLAIMS, tokens=(min(3000, len(re.findall(r"[a-z]+|\S", prompt))), 10))

    with chat_endpoint(answer) as chat:
        answers = write_answers(fits="有給休暇" * 300, cut="有給休暇" * 1600)
        ranktrial("evaluate-answers", answers, *endpoint_flags(chat), "--output-dir", "out")
    assert [one["qid"] for one in read_json("out/metrics.json")["answer_judge"]["failed"]] == ["cut"]


@pytest.mark.parametrize(
    "count",
    [
        lambda tokens, cached, is_check: 0,
        lambda tokens, cached, is_check: 3,
        lambda tokens, cached, is_check: 0 if is_check else 600,
        lambda tokens, cached, is_check: tokens - cached,
        lambda tokens, cached, is_check: tokens - cached // 1024 * 1024,
        lambda tokens, cached, is_check: 600 if cached > 3000 else tokens,
    ],
    ids=["none", "cache writes left out", "none for a check", "by token", "by block", "a fixed rest"],
)
def test_a_service_that_leaves_tokens_out_of_its_count_is_not_taken_to_cut(count):
    seen = [[]]

    def answer(prompt, body):
        words = prompt.split()
        cached = max(Prefix.similarity(words, earlier) for earlier in seen)
        seen.append(words)
        return replied(CLAIMS, tokens=(count(len(words), cached, body["max_tokens"] == 1), 10))

    with chat_endpoint(answer) as chat:
        assert unjudged_answers(chat, first=3500) == set()
        for path in Path("home").rglob("*.sqlite*"):  # The same prompt is sent again, and the service has it cached.
            path.unlink()
        assert unjudged_answers(chat, first=3500) == set()
    assert [body["max_tokens"] for body in chat.bodies].count(1024) == 2


def test_a_text_with_few_tokens_for_its_length_is_not_taken_as_cut():
    with ollama(CLAIMS, 2050) as chat:
        ranktrial("evaluate-answers", write_answers(table=f"{'-' * 40} " * 1200), *endpoint_flags(chat))
    assert [body["max_tokens"] for body in chat.bodies] == [1024, 1]


@pytest.mark.slow
def test_real_ollama_cuts_a_long_prompt():
    need_module("sentence_transformers", "neural")
    lengths = {"d0": 1, "d1": 125, "d2": 112}
    sentence = "The red kettle holds two litres of water. "
    write_lines("corpus.jsonl", [{"id": doc, "text": sentence * count} for doc, count in lengths.items()])
    prompt = write("short.j2", "Grade this text for {{ query }}: {{ document }}")
    # So small a model seldom ends a reason.
    schema = {"type": "object", "properties": {"grade": {"enum": [2]}}, "required": ["grade"]}
    params = {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}}
    try:
        with ollama_server(context=1100) as url:
            rows = api.judge(
                "few.trec", query_file="queries.jsonl", corpus="corpus.jsonl", url=url, model="smol", prompt=prompt,
                params=params, concurrency=1,
            )  # fmt: skip
    except Refused as refused:
        pytest.skip(str(refused))
    assert {row["doc_id"] for row in rows} == OTHERS
    assert "dropped a part of the prompt" in rows.failed[0]["cause"]


def test_output_without_end_is_limited_and_raises_no_other_pairs_limit():
    def answer(prompt, body):
        return replied("{" + "\n" * body["max_tokens"], "length") if "<d1>" in prompt else graded(2)

    with chat_endpoint(answer) as chat:
        assert judged(chat)[0] == OTHERS
    assert [body["max_tokens"] for body in chat.bodies] == [1024, 1024, 2048, 3072, 1024]


@pytest.mark.parametrize("shown", [None, "<think>" + "Hmm. " * 1000], ids=["hidden", "in the text"])
def test_a_reasoning_model_gets_room_after_one_cut_reply(shown):
    def answer(prompt, body):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens'.")
        return graded(2) if body["max_completion_tokens"] > 9000 else replied(shown, "length")

    with chat_endpoint(answer) as chat:
        assert judged(chat) == (ALL, {})
    assert len(chat.bodies) == len(ALL) + 2


def test_a_limit_that_the_context_has_no_room_for_is_left_out_of_that_request():
    def answer(prompt, body):
        if "<d1>" in prompt and "max_tokens" in body:
            return error(400, "This model's maximum context length is 2048 tokens. You requested 1024 output tokens.")
        return graded(2)

    with chat_endpoint(answer) as chat:
        assert judged(chat) == (ALL, {})
    assert [body.get("max_tokens") for body in chat.bodies] == [1024, 1024, None, 1024]


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_the_users_own_limit_is_the_only_one(name):
    with chat_endpoint() as chat:
        judged(chat, params={name: 50})
    assert {key: value for key, value in chat.bodies[0].items() if "tokens" in key} == {name: 50}


@pytest.mark.slow
def test_a_pair_that_outlasts_the_timeout_is_sent_once_and_the_timeout_is_in_no_key():
    released = threading.Event()

    def answer(prompt, body):
        if "<d1>" in prompt:
            released.wait(30)
        return graded(2)

    with chat_endpoint(answer) as chat:
        command = ["judge", "--run", "few.trec", *TEXTS, *endpoint_flags(chat), "--output", "labels.jsonl"]
        assert "'d1': no whole reply within 1 s" in ranktrial(*command, "--timeout", 1).err
        assert {row["doc_id"] for row in read_lines("labels.jsonl")} == OTHERS
        released.set()
        assert judged(chat) == (ALL, {})
        assert "--timeout" in refusal(*command, "--timeout", 0)
    assert [doc for _, doc in chat.pairs] == ["d0", "d1", "d2", "d1"]


@pytest.mark.parametrize(
    "reply",
    [
        error(403, "m requires moderation on OpenAI. Your input was flagged", metadata={"reasons": ["violence"]}),
        error(403, "Request blocked: prompt injection patterns detected"),
        error(200, "Your input was flagged", code=403),
        error(502, "The model crashed"),
        error(504, "The gateway gave up"),
    ],
)
def test_a_failure_of_one_input_leaves_only_that_pair_unjudged(reply, monkeypatch):
    monkeypatch.setattr("ranktrial.models.hosted._PATIENCE_SECONDS", 0)
    with only_for_d1(reply) as chat:
        labelled, causes = judged(chat)
    assert labelled == OTHERS
    assert json.loads(reply[1])["error"]["message"] in causes["d1"]


def test_any_other_403_is_about_the_key():
    with only_for_d1(error(403, "Forbidden")) as chat, pytest.raises(api.EngineError, match="refused the key"):
        judged(chat)


@pytest.mark.parametrize(
    "failure",
    [
        {"error": {"code": 429, "message": "Rate limit exceeded"}},
        {"choices": [{"message": {"content": GRADE}, "error": {"code": 502, "message": "Provider disconnected"}}]},
    ],
)
def test_an_error_inside_a_200_is_retried_after_a_pause(failure, monkeypatch):
    pauses, replies = [], [(200, json.dumps(failure).encode())] * 4
    monkeypatch.setattr("tenacity.nap.time.sleep", pauses.append)
    with chat_endpoint(lambda *_: replies.pop() if replies else graded(2)) as chat:
        assert judged(chat) == (ALL, {})
    assert len(set(chat.prompts[:5])) == 1
    assert sum(pause >= 0.1 for pause in pauses) == 4


def test_an_account_with_no_credit_is_asked_once(monkeypatch):
    monkeypatch.setattr("ranktrial.models.hosted._PATIENCE_SECONDS", 1)
    reply = error(429, "You exceeded your current quota", type="insufficient_quota", code="insufficient_quota")
    with chat_endpoint(lambda *_: reply) as chat, pytest.raises(api.EngineError, match="Add credit"):
        judged(chat)
    assert len(chat.bodies) == 1


def test_words_that_an_error_quotes_from_the_request_drop_no_option():
    quoting = "[{'type': 'string_unicode', 'msg': 'Invalid', 'input': 'the max temperature of a structured oven'}]"
    with only_for_d1(error(400, quoting)) as chat:
        assert judged(chat)[0] == OTHERS
    assert [("temperature" in body, "response_format" in body) for body in chat.bodies] == [(True, True)] * 3


@pytest.mark.parametrize(("count", "limit"), [(5, 2), (2, 3), (2, 5)])
def test_max_requests_counts_every_try(count, limit):
    write_pages(5)
    answers = write_answers(**{f"q{number}": "Red." for number in range(count)})
    for command in (["questions", "--corpus", "pages", "--count", count], ["evaluate-answers", answers]):
        with chat_endpoint(lambda *_: replied("I cannot.")) as chat:
            refusal(*command, "--url", chat.url, "--model", "m", "--max-requests", limit, status=3)
        assert len(chat.bodies) == limit
