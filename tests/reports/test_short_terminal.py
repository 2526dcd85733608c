"""The terminal has the verdict, one table, the worst few queries and the next step. --verbose has the rest."""

import io
from pathlib import Path

import pytest
from rich.console import Console
from support.commands import ranktrial
from support.pages import generated, grid

from ranktrial import compare
from ranktrial.reports.sections import outline
from ranktrial.reports.terminal import print_sections


def printed(findings, width, verbose=False):
    console = Console(file=io.StringIO(), width=width)
    print_sections(console, outline(findings), verbose)
    return console.file.getvalue().splitlines()


def tables_in(lines):
    return sum(line.startswith("───") for line in lines)


def test_the_demo_is_short_and_verbose_has_all_of_the_report():
    demo = ["-m", "index=standard,english", "search.params.title_boost=1,2", "output_dir=sweep"]
    lines = ranktrial(*demo).out.splitlines()
    assert (len(lines) <= 20, tables_in(lines)) == (True, 2)
    assert max(len(line) for line in lines if line.startswith("───")) <= 80
    assert "call for help with no phone signal" in lines[-4]
    whole = ranktrial("matrix", "sweep", "--verbose").out.splitlines()
    titles = [line[3:] for line in Path("sweep/report.md").read_text().splitlines() if line.startswith("## ")]
    assert len(titles) > 5
    assert set(titles) <= set(whole)


@pytest.mark.parametrize("width", [60, 80, 120])
def test_a_large_sweep_fits_the_terminal_with_as_many_measures_as_there_is_room_for(width):
    sweep = generated(grid(boosts=[str(boost) for boost in range(10)]))
    lines = printed(sweep, width)
    assert (max(map(len, lines)) <= width, tables_in(lines)) == (True, 2)
    assert len(lines) <= (32 if width >= 80 else 50)
    assert "The baseline, and the best 5 of 19 others." in lines
    [header] = [line for line in lines if line.startswith("run ")]
    assert header.split()[:3] == ["run", "ndcg@10", "change"]
    assert ("mrr@10" in header) == (width >= 80)
    assert sum("title_boost=" in line for line in printed(sweep, 200, verbose=True)) > 60


def test_python_has_both_forms():
    result = compare({"q": ["a"], "r": ["b", "a"]}, {"q": ["b", "a"], "r": ["a"]}, {q: {"a": 1} for q in "qr"})
    assert ("Coverage" in result.to_text(), "Coverage" in result.to_text(verbose=True)) == (False, True)
