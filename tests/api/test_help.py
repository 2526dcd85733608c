import inspect
import re
import shlex

import pytest
from support.commands import ranktrial, refusal

from ranktrial.cli.flags import read_flags
from ranktrial.cli.main import run
from ranktrial.commands import COMMANDS, GROUPS, TAKE_OVERRIDES, function_of
from ranktrial.config.composer import Composer

NO_PLAIN_LIST = ("dataset", "sweeps")


@pytest.fixture
def help_of(capsys, monkeypatch):
    def shown(*command, columns=80):
        monkeypatch.setenv("COLUMNS", str(columns))
        with pytest.raises(SystemExit, match="0"):
            raise SystemExit(run([*command, "--help"]))
        return capsys.readouterr().out

    return shown


def test_every_command_is_in_exactly_one_group(help_of):
    sections = dict(re.findall(r"(?m)^(\S.*):\n((?:  .*\n)+)", text := help_of()))
    listed = [name for title in GROUPS for name in re.findall(r"(?m)^  (\S+)", sections[title])]
    assert sorted(listed) == sorted(COMMANDS)
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_has_an_example_that_it_accepts(name, help_of):
    examples = re.findall(rf"(?m)^  ranktrial {name} (.*)", help_of(name, columns=200))
    assert examples
    for words in map(shlex.split, examples):
        assert Composer().prepare(words) if name in TAKE_OVERRIDES else read_flags(name, words)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_functions_docstring_lists_its_keywords_and_has_an_example(name):
    function = function_of(name)
    listed = re.findall(r"(?m)^    (\w+): ", function.__doc__.partition("Args:")[2])
    assert sorted(listed) == sorted(inspect.signature(function).parameters)
    assert f"ranktrial.{function.__name__}(" in function.__doc__


def test_help_gives_own_and_shared_flags_their_text(help_of):
    text = help_of("compare", columns=200)
    assert re.search(r"--baseline-run RUN\s+A run file", text)
    assert re.search(r"--max-drop X\s+Fail if the primary measure", text)
    assert re.search(r"--format table\S+\s+How the scores are printed", text)


@pytest.mark.parametrize("name", [name for name in COMMANDS if name not in TAKE_OVERRIDES])
def test_a_second_list_flag_adds_to_the_first(name):
    function = function_of(name)
    [example, *_] = re.findall(rf"\$ ranktrial {name} (.*)", function.__doc__)
    for key, parameter in inspect.signature(function).parameters.items():
        flag = "--" + key.replace("_", "-")
        is_list = re.search("Sequence|repeats=True", str(parameter.annotation))
        if is_list and flag not in example and parameter.default is not parameter.empty and key not in NO_PLAIN_LIST:
            values = ["svg", "pdf"] if key == "charts" else ["1", "2"]
            given = read_flags(name, [*shlex.split(example), flag, values[0], flag, values[1]])
            assert [str(value).removesuffix(".0") for value in given[key]] == values, flag


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("matrix --qrels a sweep --min_relevance=2", {"runs": ["sweep"], "qrels": ["a"], "min_relevance": 2}),
        ("matrix --run a - --run b --charts", {"runs": ["a", "-", "b"], "charts": ("svg",)}),
        ("evaluate --run [1] --gain a --gain b --html --html", {"run": "[1]", "gain": "b", "html": True}),
        ("fuse --run a b --weights 1,2 -3 --output -", {"runs": ["a", "b"], "weights": [1, 2, -3], "output": None}),
        ("table --dataset a q r s --dataset b p t", {"dataset": {"a": ("q", ["r", "s"]), "b": ("p", ["t"])}}),
        ("explain job 007 none", {"job": "job", "query": "007", "doc": "none"}),
        ("explain job --baseline old -- --x_y -z", {"job": "job", "baseline": "old", "query": "--x_y", "doc": "-z"}),
        ("evaluate-spans a --k 5 b", {"results": "a", "k": 5, "dataset": "b"}),
        ("evaluate-spans --corpus docs a b", {"results": "a", "dataset": "b", "corpus": ["docs"]}),
    ],
)
def test_flags_become_arguments(line, expected):
    command, *words = line.split()
    assert read_flags(command, words) == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate --run=a --query-file=b --query-file=c", "takes --query-file once. Join"),
        ("evaluate --run=a --run=b", "use 'ranktrial matrix'"),
        ("evaluate --run a --min_relevence=2", "has no flag --min-relevence. Did you mean '--min-relevance'?"),
        ("compare --baselin-run a --candidate-run b", "Did you mean '--baseline-run'?"),
        ("evaluate --run a --max-drop 0", "has no flag --max-drop"),
        ("evaluate --run a --ks-ndcg 1.5", "--ks-ndcg is '1.5'. Give a whole number."),
        ("evaluate --run a b", "has no use for 'b'"),
        ("evaluate --qrels a", "needs --run"),
        ("explain job", "needs QUERY"),
        ("evaluate --run a --format xml", "xml"),
        ("fuse --run a b --weights x", "error: --weights: "),
    ],
)
def test_a_wrong_flag_gives_one_line(line, message):
    [error] = refusal(*line.split()).splitlines()
    assert message in error


def test_the_version_is_printed():
    assert ranktrial("check", "--version").out.startswith("ranktrial ")
