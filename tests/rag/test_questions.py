"""The questions command, on an endpoint that can be made to fail."""

import json
import re
import shlex
from pathlib import Path

import pytest
from support.commands import ranktrial, read_json, read_lines, refusal, write, write_lines
from support.handbook import material, said
from support.rated_world import chat_endpoint, completion

import ranktrial as api

pytestmark = pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
ROOMS = 12


@pytest.fixture(autouse=True)
def rooms(handbook):
    for number in range(ROOMS):
        text = f"Room r{number}x is kept locked at night. Its key hangs on hook h{number}x by the door.\n"
        write(f"rooms/{number}.md", "A line that opens the page.\r\n" + text)
    write("rooms/.env", "SECRET=a long password that no model is ever to be sent, whatever happens")


def number_in(prompt):
    return int(re.search(r"r(\d+)x", material(prompt)["passage"])[1])


def asks(prompt, body=None):
    n = number_in(prompt)
    return said(
        question=f"Where do I get the key for r{n}x?",
        answer=f"h{n}x",
        quote=f"Its key hangs on hook h{n}x by the  door",
    )


def command(chat, *flags, output="q.jsonl", count=5):
    return [
        "questions",
        "--corpus",
        "rooms",
        "--count",
        count,
        "--url",
        chat.url,
        "--model",
        "m",
        "--output",
        output,
        *flags,
    ]


def test_from_a_bare_folder_to_a_verdict_on_chunk_sizes():
    with chat_endpoint(asks) as chat:
        err = ranktrial(*command(chat, "--exclude", "drafts", "--no-cache", count=ROOMS)).err
    sweep = shlex.split(err.splitlines()[-1])[1:]
    out = ranktrial(*(word.replace("500,1000,2000", "20,500") for word in sweep), "output_dir=sweep").out
    selection = read_json("sweep/matrix.json")["selection"]
    assert (selection["measure"], selection["provisional"], selection["next_commands"]) == (
        "char_recall@4000chars",
        True,
        [],
    )
    assert "model-written. They rank systems, but inflate the scores" in " ".join(out.split())
    assert read_json("sweep/1/metrics.json")["metrics"]["mrr@10"] == 1
    assert api.evaluate("sweep/1").to_dict()["provisional"]


@pytest.mark.usefixtures("own_cache")
class TestWriting:
    @pytest.mark.parametrize("name", ["q.jsonl", "q.json", "q.csv"])
    def test_each_question_has_its_span_and_only_an_unchanged_file_is_replaced(self, name):
        with chat_endpoint(asks) as chat:
            rows = list(api.questions("rooms", count=5, url=chat.url, model="m", output=name))
            ranktrial(*command(chat, output=name))
            for row in rows:
                text = Path("rooms", row["file"]).read_bytes().decode()
                assert text[row["first_character_index"] : row["last_character_index"]] == row["quote"]
            results = [{"question": row["question"], "retrieved_contexts": [row["quote"]]} for row in rows]
            scored = api.evaluate_spans(results, name, corpus="rooms").to_dict()
            assert (scored["metrics"]["recall@1"], scored["labels"]["n_labels"]) == (1, {"model:m": 5})
            write(name, Path(name).read_text().replace("Where do I", "Where may I", 1))
            assert "would be lost" in refusal(*command(chat, output=name))
        assert len(chat.bodies) == 5

    def test_the_sample_is_seeded_and_grows_without_asking_again(self):
        def files(*flags, **keywords):
            ranktrial(*command(chat, *flags, **keywords))
            return [row["file"] for row in read_lines("q.jsonl")]

        with chat_endpoint(asks) as chat:
            assert "5 requests to send" in ranktrial(*command(chat, "--dry-run")).out
            assert (chat.bodies, Path("q.jsonl").exists()) == ([], False)
            assert len(files("--max-requests", 2)) == 2
            assert files() == files(count=8)[:5]
            assert len(chat.bodies) == 8
            assert files("--seed", 1) != files()
            assert "only 12 passages" in ranktrial(*command(chat, count=50)).err
        assert "SECRET" not in "".join(chat.prompts)

    def test_useless_questions_are_dropped_and_others_take_their_place(self):
        def reply(prompt, body):
            n = number_in(prompt)
            good = {
                "question": "Who has the key to the rooms?",
                "answer": "A hook.",
                "quote": f"hangs on hook h{n}x by the door",
            }
            bad = [
                good | {"quote": "The porter keeps every key in his desk."},
                good | {"question": f"Room r{n}x is kept locked at night?"},
                good | {"question": "What hangs by the door, according to the passage?"},
                good,
                good,
                dict.fromkeys(good, ""),
            ]
            return said(**bad[n]) if n < len(bad) else completion("I cannot.") if n == 6 else asks(prompt)

        with chat_endpoint(reply) as chat:
            written = api.questions("rooms", count=ROOMS, url=chat.url, model="m")
        assert written.dropped == dict.fromkeys(
            [
                "the quote is not in the text",
                "the question copies the text",
                "a repeat",
                "the question makes no sense without its passage",
                "the model found nothing to ask",
                "no usable reply",
            ],
            1,
        )
        assert len(written) == ROOMS - 6
        with chat_endpoint(reply) as chat:
            assert len(api.questions("rooms", count=6, url=chat.url, model="m")) == 6

    def test_a_model_that_writes_nothing_of_use_leaves_no_file(self):
        with chat_endpoint(lambda *_: said(question="Why?", answer="So.", quote="It is in no file at all.")) as chat:
            assert "the quote is not in the text: 12" in refusal(*command(chat), status=3)
        assert not Path("q.jsonl").exists()

    def test_a_corpus_file_and_a_key(self, monkeypatch):
        monkeypatch.setenv("KEY", "s3cret-key")
        write_lines("corpus.jsonl", [{"_id": "d3", "text": Path("rooms/3.md").read_text()}])
        with chat_endpoint(asks) as chat:
            flags = ["--corpus", "corpus.jsonl", "--url", chat.url, "--model", "m", "--api-key-env", "KEY"]
            assert json.loads(ranktrial("questions", *flags).out)["file"] == "d3"
        assert chat.requests[0].headers["Authorization"] == "Bearer s3cret-key"
        with chat_endpoint(lambda *_: (401, b"{}")) as chat:
            assert "Check --api-key-env" in refusal(*command(chat), status=3)
        assert "needs both --url" in refusal("questions", "--corpus", "rooms", "--model", "m")

    def test_a_word_that_serves_as_a_key_stays_in_a_question(self, monkeypatch):
        monkeypatch.setenv("KEY", "key")
        with chat_endpoint(asks) as chat:
            ranktrial(*command(chat, "--api-key-env", "KEY"))
        assert "get the key for" in read_lines("q.jsonl")[0]["question"]
