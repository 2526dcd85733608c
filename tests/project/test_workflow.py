"""The manual's GitHub workflow, on a checkout that is shaped like a pull request's."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support.commands import read_json, write
from support.needs import PROJECT, lacking

pytestmark = pytest.mark.slow
[TEXT] = re.findall(r"```yaml \.github/\S+\n(.*?)```", (PROJECT / "docs/gates.md").read_text(), re.DOTALL)
[JOB] = yaml.safe_load(TEXT)["jobs"].values()
EXPERIMENT = """# @package _global_
defaults:
  - override /dataset: files
  - override /search: python
dataset: {qrels: labels.csv}
search: {function: "finder.py:search"}
"""
FINDER = """
from pathlib import Path

def search(question, depth):
    hits = ["x", "y"]
    hits.insert(int(Path(question.split()[0]).read_text()), question[-1])
    return hits
"""
GH = """
import json, os, re, subprocess, sys
from pathlib import Path

store, words = Path(os.environ["COMMENTS"]), sys.argv[1:]
comments = json.loads(store.read_text())
option = lambda name: words[words.index(name) + 1] if name in words else None
[path] = [word for word in words if word.startswith("repos/shop/search/issues/")]
assert words[0] == "api"
if option("--method") is None:
    assert path.endswith("/issues/7/comments")
    for start in range(0, len(comments) if "--paginate" in words else 30, 30):
        page = json.dumps(comments[start : start + 30])
        subprocess.run(["jq", "-r", option("--jq")], input=page, text=True, check=True)
    sys.exit()
body = Path(option("--field").removeprefix("body=@")).read_text()
if option("--method") == "PATCH":
    comments[int(re.fullmatch(r".*/issues/comments/(\\d+)", path)[1])]["body"] = body
else:
    assert path.endswith("/issues/7/comments")
    comments.append({"id": len(comments), "user": {"login": "github-actions[bot]"}, "body": body})
store.write_text(json.dumps(comments))
"""


def git(folder, *words):
    author = ["-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", "-C", folder, *author, *words], check=True, capture_output=True, text=True).stdout


def commit(**files):
    for name, content in files.items():
        write(f"origin/{name}", content)
    git("origin", "add", "--all")
    git("origin", "commit", "--message", "A change")
    return git("origin", "rev-parse", "HEAD").strip()


def run_steps(context, only=None):
    """Returns the names of the steps that failed. Of the actions, only the checkout is carried out."""

    def filled(text):
        return re.sub(r"\$\{\{ (.*?) \}\}", lambda found: context[found[1]], text)

    failed = []
    for step in JOB["steps"]:
        if step.get("uses", "").startswith("actions/checkout") and not only:
            given = step["with"]
            git(".", "init", given["path"])
            ref, depth = filled(given.get("ref", "refs/pull/7/merge")), f"--depth={given.get('fetch-depth', 1)}"
            git(given["path"], "fetch", depth, Path("origin").resolve().as_uri(), ref)
            git(given["path"], "checkout", "FETCH_HEAD")
        elif "run" in step and "name" in step and only in (None, step["name"]):
            env = {name: filled(value) for name, value in step.get("env", {}).items()}
            env |= {"REPORT": JOB["env"]["REPORT"], "GITHUB_STEP_SUMMARY": "summary.md"}
            done = subprocess.run(["bash", "-ec", step["run"]], cwd=step.get("working-directory"), env=os.environ | env)
            failed += [step["name"]] if done.returncode else []
    return failed


@pytest.fixture
def context(monkeypatch, tmp_path):
    if not shutil.which("jq"):
        lacking("jq is not installed")
    write("bin/gh", f"#!{sys.executable}{GH}").chmod(0o755)
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(tmp_path / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    )
    monkeypatch.setenv("COMMENTS", str(write(tmp_path / "comments.json", "[]")))
    return {
        "github.token": "token",
        "github.repository": "shop/search",
        "github.workflow": "Search relevance",
        "github.event.pull_request.number": "7",
    }


def test_a_later_gain_on_the_base_branch_hides_no_drop(context):
    git(".", "init", "--initial-branch=main", "origin")
    labels = "query,docid,rating\n" + "".join(f"{kind} {n},{n},1\n" for kind in ("tents", "stoves") for n in range(5))
    files = {"conf/experiment/mine.yaml": EXPERIMENT, "finder.py": FINDER, "labels.csv": labels}
    opened_at = commit(**files, tents="2", stoves="0")
    git("origin", "checkout", "-b", "change")
    commit(stoves="1")
    git("origin", "checkout", "main")
    tip = commit(tents="0")
    git("origin", "checkout", "--detach")
    git("origin", "merge", "--no-ff", "--no-edit", "change")
    git("origin", "update-ref", "refs/pull/7/merge", "HEAD")
    assert run_steps(context | {"github.event.pull_request.base.sha": opened_at}) == ["Gate"]
    assert read_json("results/base/metrics.json")["provenance"]["git_commit"] == tip
    [comment] = read_json("comments.json")
    assert "FAIL ndcg@10 worsens by at most 0.01" in comment["body"]


def test_only_the_workflows_own_comment_is_edited(context):
    def report(text, workflow="Search relevance"):
        write(JOB["env"]["REPORT"], text)
        assert run_steps(context | {"github.workflow": workflow}, only="Comment") == []
        return [comment["body"].split("\n")[-1] for comment in read_json("comments.json")]

    authors = {"github-actions[bot]": "Coverage", "someone": "<!-- ranktrial: Search relevance -->\nCopied"}
    earlier = [{"user": {"login": login}, "body": body} for login, body in authors.items()] * 20
    write("comments.json", json.dumps([comment | {"id": number} for number, comment in enumerate(earlier)]))
    others = ["Coverage", "Copied"] * 20
    assert report("first") == [*others, "first"]
    assert report("of another search", "Suggestions") == [*others, "first", "of another search"]
    assert report("second") == [*others, "second", "of another search"]
