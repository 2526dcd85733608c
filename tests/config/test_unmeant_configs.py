"""Configs that run, but cannot mean what their author thinks."""

import subprocess
from pathlib import Path

import pytest
from support.commands import COMMAND, job, own_search, ranktrial, read_json, refusal, write
from support.endpoints import embedding_endpoint, tiny_dataset, vectors_for

SWEEPER = """
from hydra.core.config_store import ConfigStore
from hydra.plugins.sweeper import Sweeper

TARGET = "hydra_plugins.best_of.BestOf"
ConfigStore.instance().store("told", {"_target_": TARGET, "optim": {"maximize": False}}, "hydra/sweeper")
ConfigStore.instance().store("deaf", {"_target_": TARGET}, "hydra/sweeper")


class BestOf(Sweeper):
    def __init__(self, optim=None):
        self.choose = max if optim and optim["maximize"] else min

    def setup(self, *, hydra_context, task_function, config):
        from hydra.core.plugins import Plugins

        self.launcher = Plugins.instance().instantiate_launcher(
            hydra_context=hydra_context, task_function=task_function, config=config
        )

    def sweep(self, arguments):
        done = self.launcher.launch([[*arguments, f"index={name}"] for name in ("standard", "english")], 0)
        print("chose", self.choose(done, key=lambda job: job.return_value).overrides[-1])
"""


@pytest.mark.parametrize("placeholder", ["%SearchText%", "$query", "#$query##", "{query}", "${query}"])
def test_another_tools_placeholder_is_an_error(placeholder):
    write("mine.json", '{"query": {"match": {"text": "' + placeholder + '"}}}')
    for command in ([], ["check"]):
        message = refusal(*command, "search=custom", "search.template=mine.json")
        assert placeholder in message
        assert "{{ question }}" in message


def test_so_is_one_beside_the_question_or_in_a_param():
    should = [{"match": {"text": "{{ question }}"}}, {"match": {"title": "%SearchText%"}}]
    assert "%SearchText%" in refusal(own_search({"query": {"bool": {"should": should}}}))
    write("mine.json", '{"query": {"match": {"text": "{{ question }} ${query}"}}}')
    assert "${query}" in refusal("search=custom", "search.template=mine.json")
    search = own_search({"query": {"match": {"text": "{{ params.q }}"}}}, params={"q": "#$query##"})
    assert "search.params holds #$query##" in refusal(search)


@pytest.mark.parametrize("text", ["find {{ query }}", "{{query}}", {"query": "{{query}}"}])
def test_the_query_object_is_not_searched_for_as_text(text):
    assert "{{ question }}" in refusal(own_search({"query": {"match": {"text": text}}}))


def test_a_template_that_reads_nothing_of_the_query_is_warned_of():
    search = own_search({"query": {"match": {"text": "tent for $5, 50% off"}}})
    assert "reads nothing of the query" in "".join(job(search)["warnings"])
    assert "reads nothing of the query" in ranktrial("check", search).err
    assert "reads nothing" not in "".join(
        job(own_search({"query": {"match": {"text": "{{ query.text }}"}}}))["warnings"]
    )


def test_a_model_that_no_search_uses_is_warned_of_before_it_embeds():
    with embedding_endpoint(lambda request, texts: (401, b"{}")) as model:
        err = ranktrial("-m", *tiny_dataset(), *model, "embedding.model=a,b", "output_dir=sweep", status=3).err
    assert err.index("search=dense") < err.index("refused the key")


@pytest.mark.slow
def test_but_not_where_another_job_searches_its_vectors():
    with embedding_endpoint(lambda request, texts: vectors_for(texts)) as model:
        assert (
            "search=dense or"
            not in ranktrial("-m", *tiny_dataset(), *model, "search=bm25,dense", "output_dir=sweep").err
        )
        ranktrial("-m", *tiny_dataset(), *model, "embedding.model=a,b", "output_dir=sweep")
    assert "search=dense or" in "".join(read_json("sweep/matrix.json")["warnings"])


@pytest.mark.parametrize("sweeper", ["told", "deaf"])
@pytest.mark.slow
def test_another_sweeper_is_told_to_maximise_or_warned_of(engine, monkeypatch, sweeper):
    write("plugins/hydra_plugins/best_of.py", SWEEPER)
    monkeypatch.setenv("PYTHONPATH", "plugins", prepend=":")
    command = [*COMMAND, "-m", f"hydra/sweeper={sweeper}", "output_dir=sweep"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert ("chose index=english" in done.stdout) == (sweeper == "told")
    assert ("looks for the worst" in done.stderr) == (sweeper == "deaf")


def test_a_password_in_the_username_is_saved_nowhere(engine, monkeypatch):
    monkeypatch.setenv("TEST_PASSWORD", "other")
    for words in (["cluster.username=admin:s3cret"], ["-m", "cluster.username=admin:s3cret", "index=english,code"]):
        message = refusal(
            "cluster=opensearch",
            f"cluster.url={engine.url}",
            "cluster.password_env=TEST_PASSWORD",
            *words,
            "output_dir=job",
        )
        assert "password_env" in message
        assert "s3cret" not in message
    assert not any(b"s3cret" in path.read_bytes() for path in Path().rglob("*") if path.is_file())


@pytest.mark.parametrize("text", ["name: x", "defaults:\n  - override /index: standard"])
def test_an_experiment_without_its_first_line_is_told_which(text):
    write("conf/experiment/bare.yaml", text)
    assert "# @package _global_" in refusal("experiment=bare")


def test_turning_off_the_cache_of_a_judge_that_was_not_chosen_is_an_error():
    assert "judge.cache has no effect without a judge" in refusal("judge.cache=false")


@pytest.mark.parametrize("sweep", [[], ["-m"]])
@pytest.mark.parametrize("folder", ["[a,b]", "{a:b}"])
def test_an_output_folder_that_is_not_one_path_is_an_error(sweep, folder):
    assert "output_dir: " in refusal(*sweep, f"output_dir={folder}")
