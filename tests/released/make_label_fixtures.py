"""Writes format_1_labels/. It needs the release itself, and what it wrote is never made again by a later one.

The judge is a stand-in, and both its grades and the sheet's ratings follow a rule of `support.rated_world`.

git worktree add ../release 3792f12
PYTHONPATH=../release/src:../release/tests python tests/released/make_label_fixtures.py
"""

import os
import shutil
import tempfile
from pathlib import Path

from neutral_paths import neutralise_paths
from support.commands import ranktrial, read_json, write, write_lines
from support.rated_world import chat_endpoint, graded, pair_in, rate, truth

HERE = Path(__file__).resolve().parent
DATA = ["dataset=files", "dataset.corpus=corpus.jsonl", "dataset.queries=queries.jsonl"]
THINGS = ["tent", "boot", "stove", "rope", "lamp", "map"]


def write_data():
    texts = [f"{THINGS[n % 6]}{'s' * (n % 4 // 2)} for {THINGS[n // 4]}s, item <d{n}>" for n in range(24)]
    write_lines("corpus.jsonl", [{"id": f"d{n}", "title": f"Thing {n}", "text": t} for n, t in enumerate(texts)])
    write_lines("queries.jsonl", [{"id": f"q{n}", "text": f"{thing} <q{n}>"} for n, thing in enumerate(THINGS)])


def generous(prompt, body):
    return graded(min(3, truth(*pair_in(prompt)) + 1))


def main():
    project = Path(tempfile.mkdtemp(), "project")
    project.mkdir()
    os.chdir(project)
    os.environ["RANKTRIAL_HOME"] = str(home := project.parent / "home")
    write_data()
    ranktrial(*DATA, "index=standard", "output_dir=unjudged-job")
    with chat_endpoint(generous) as chat:
        ranktrial(*DATA, "judge=openai", f"judge.url={chat.url}", "judge.model=m", "output_dir=judged-job")
        ranktrial("judge", "--run", "unjudged-job", "--url", chat.url, "--model", "m", "--output", "labels.jsonl")
    shutil.copyfile(home / "judgments.sqlite", "judgments.sqlite")
    pair = ["--baseline-run", "unjudged-job", "--candidate-run", "judged-job", "--model-qrels", "labels.jsonl"]
    ranktrial("audit", *pair, "--budget", 40, "--output", "audit.csv")
    rate()
    for name, words in {"provisional": [], "audited": ["--audit", "audit.csv"]}.items():
        write(f"{name}.json", ranktrial("compare", *pair, *words, "--format", "json", "--output-dir", home / name).out)
    ranktrial("export", f"index.name={read_json('judged-job/metrics.json')['index']['name']}", "output_dir=export")
    ranktrial("engine", "stop")
    for page in project.rglob("report.html"):  # They are large, and nothing reads them back.
        page.unlink()
    neutralise_paths(project)
    write(".gitattributes", "* -text\n")
    shutil.copytree(project, HERE / "format_1_labels")


if __name__ == "__main__":
    main()
