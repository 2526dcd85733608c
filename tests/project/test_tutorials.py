"""The tutorials run from top to bottom, and print what they say they do."""

import doctest
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from support.commands import ranktrial, write
from support.needs import PROJECT, need_module

from ranktrial.cli.flags import read_flags

pytestmark = pytest.mark.slow
NEED_A_PERSON_OR_A_CHAT_MODEL = ("label", "questions")


def follow(name):
    """A block of text is the output of the last command before it."""
    blocks = re.findall(r"```(\w+) ?(\S*)\n(.*?)```", (PROJECT / "docs" / name).read_text(), re.DOTALL)
    printed, address, checked = "", "", 0
    with ExitStack() as running:
        for language, file, text in blocks:
            if file:
                write(file, text.replace("http://127.0.0.1:8000/search", address))
            elif language == "python":
                exec(text, {})
            elif language == "text":
                check_output(text, printed)
                checked += 1
            for line in text.replace("\\\n", " ").splitlines() if language == "sh" else ():
                program, *words = shlex.split(line, comments=True)
                if program == "python":
                    address = served(words[0], running)
                elif words[0] in NEED_A_PERSON_OR_A_CHAT_MODEL:
                    read_flags(words[0], words[1:])
                elif line.endswith("# exit status 1"):
                    printed = with_a_warning_of_empty_searches(*words)
                else:
                    printed = without_warnings(*words)
    assert checked


def without_warnings(*words):
    outcome = ranktrial(*words)
    assert "warning:" not in outcome.err, outcome.err
    return outcome.out


def with_a_warning_of_empty_searches(*words):
    """The change that fails its gate breaks some searches, which the reader should hear of."""
    outcome = ranktrial(*words, status=1)
    [warning] = re.findall("warning: .*", outcome.err)
    assert "Newly empty: 'headlamps', 'hammocks', 'lanterns'" in warning
    return outcome.out


def check_output(shown, printed):
    loosely = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(shown, printed, loosely), f"{shown}\nis not in\n{printed}"


def served(script, running):
    """On any free port."""
    server = running.enter_context(subprocess.Popen([sys.executable, script, "0"], stdout=subprocess.PIPE, text=True))
    running.callback(server.kill)
    return server.stdout.readline().split()[-1]


def test_the_readme_shows_what_the_demo_prints():
    demo = re.search(r"\$\(BIN\)/ranktrial (.*)", (PROJECT / "Makefile").read_text())[1]
    shown = re.search(r"```text\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)[1]
    check_output(shown, without_warnings(*shlex.split(demo)))


def test_a_shop_goes_from_no_labels_to_a_gate():
    need_module("sentence_transformers", "neural")
    follow("tutorial-shop.md")
    assert "lanterns" in Path("change/vs_baseline/report.md").read_text()
    assert '["category","tents"]' in Path("first/report.html").read_text()


def test_a_researcher_goes_from_train_to_a_table(shared):
    follow("tutorial-research.md")
    assert Path("paper/charts/intervals.pdf").exists()


def test_a_folder_gives_a_chunk_size():
    follow("tutorial-rag.md")


def test_a_rated_table_gives_a_better_search_and_its_files():
    follow("tutorial-improve.md")
    assert "title.trigrams" in Path("release/template.json").read_text()
