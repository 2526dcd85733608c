"""A stored grade is reused only for the judge that gave it, and damage to the file costs no other grade."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.commands import ranktrial, read_json, read_lines, write
from support.rated_world import POOL, TEXTS, chat_endpoint, graded

pytestmark = pytest.mark.usefixtures("world")
GRADES = Path("home/judgments.sqlite")
PAGE = 4096


def judged(*flags):
    """The grades that the judge gives to both runs' hits."""
    ranktrial("judge", "--run", "old.trec", "new.trec", *TEXTS, "--output", "labels.jsonl", *flags)
    return {row["label"] for row in read_lines("labels.jsonl")}


def giving(grade):
    return chat_endpoint(lambda prompt, body: graded(grade))


def test_a_second_server_with_the_same_model_name_is_asked():
    with giving(1) as first, giving(3) as second:
        grades = [judged("--url", url, "--model", "m") for url in (first.url, second.url, f"{first.url}/")]
    assert grades == [{1}, {3}, {1}]
    assert len(first.bodies) == len(second.bodies) == len(POOL)


def test_and_so_it_is_within_one_sweep():
    write("mine.py", "def search(question, depth):\n    return [{'id': 'd1', 'text': 'about <d1>'}]")
    search = ["search.function=mine.py:search", "dataset=files", "dataset.queries=queries.jsonl"]
    with giving(1) as first, giving(3) as second:
        judges = ["judge=openai", "judge.model=m", f"judge.url={first.url},{second.url}"]
        ranktrial("-m", *search, *judges, "metrics.measures=[dcg@10]", "output_dir=out")
    assert [read_json(f"out/{job}/metrics.json")["metrics"]["dcg@10"] for job in "01"] == [1, 3]


@pytest.mark.parametrize(("flags", "second"), [([], {3}), (["--cache"], {1})])
def test_a_function_is_cached_only_on_request(monkeypatch, flags, second):
    monkeypatch.setattr(sys, "path", list(sys.path))
    mine = write("mine.py", "def grade(question, document):\n    import rubric\n    return rubric.GRADE").resolve()
    grades = []
    for rubric in ("GRADE = 1", "GRADE = 1 + 2"):
        write("rubric.py", rubric)
        sys.modules.pop("rubric", None)
        grades.append(judged("--function", f"{mine}:grade", *flags))
    assert grades == [{1}, second]


@pytest.fixture
def paid():
    """Yields a function that judges again, and returns how many pairs that cost."""

    def judged_again():
        chat.bodies.clear()
        assert judged("--url", chat.url, "--model", "m") == {2}
        return len(chat.bodies)

    with giving(2) as chat:
        assert judged_again() == len(POOL)
        yield judged_again


@pytest.mark.slow
@pytest.mark.parametrize("value", ["x'c1'", "x'01'", "NULL", "CAST(x'ff' AS TEXT)"])
def test_a_damaged_row_costs_one_grade(paid, value):
    with closing(sqlite3.connect(GRADES)) as database, database:
        database.execute(f"UPDATE entries SET value = {value} WHERE rowid = 7")
    assert (paid(), paid()) == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("start", [0, 100, 2 * PAGE], ids=["the header", "the schema", "the root page"])
def test_damage_to_the_files_structure_costs_no_grade(paid, start):
    content = bytearray(GRADES.read_bytes())
    content[start : start + 8] = b"X" * 8
    GRADES.write_bytes(content)
    assert paid() == 0


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["a page", "the end"])
def test_a_damaged_file_costs_the_grades_that_were_hit_and_is_kept(paid, damage):
    content = bytearray(GRADES.read_bytes())
    last = content.rindex(b"It fits.") // PAGE * PAGE
    content[last : last + PAGE if damage == "a page" else None] = b"\xff" * PAGE if damage == "a page" else b""
    GRADES.write_bytes(content)
    assert 0 < paid() < len(POOL) / 4
    assert paid() == 0
    assert bytes(content) in [path.read_bytes() for path in Path("home").glob("judgments.sqlite.damaged-*")]
