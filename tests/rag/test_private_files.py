"""Credentials that lie in a folder or an archive reach no model, index or report."""

import base64
import gzip
import json
import shutil
import subprocess
from itertools import product
from pathlib import Path
from random import Random

import pytest
from support.commands import job, ranktrial, refusal, write, write_lines
from support.endpoints import embedding_endpoint, vectors_for
from support.handbook import material, said
from support.rated_world import chat_endpoint

from ranktrial.core.warnings import collecting
from ranktrial.datasets.corpus import CorpusChoices, file_corpus
from ranktrial.datasets.folders import FolderFilter

SECRET = "The password of the production database is hunter2, and nobody else may know that."
KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2{'x' * 60}\n-----END OPENSSH PRIVATE KEY-----\n"
BY_PATH = [
    ".ssh/id_rsa", ".aws/credentials", ".netrc", ".env", "prod.env", "deploy/PROD.ENV", "secrets.yml", "Secrets.toml",
    "credentials.json", "service-account-ci.json", "terraform.tfstate", "terraform.tfstate.backup", "prod.tfvars",
    "tls.key", "tls.pem", "a.p12", "a.pfx", "a.jks", "id_ecdsa", "id_ed25519.txt", "local.ini", "docs/build/page.md",
]  # fmt: skip
BY_CONTENT = {
    "deploy/host": KEY,
    "deploy/robot.json": json.dumps({"private_key": KEY}),
    "deploy/wide.txt": KEY.encode("utf-16"),
    "deploy/cluster.yaml": f"client-key-data: {base64.b64encode(KEY.encode()).decode()}\n# {SECRET}",
}
DOCUMENTS = {
    "docs/database.md": "The password of the database is changed every month, by whoever is on call in that week.",
    "docs/secrets.md": "A key file starts with `-----BEGIN PRIVATE KEY-----`, and never belongs in the repository.",
    "docs/kept.ini": "A nearer ignore file brings this one back, although the outer one lists all of its kind.",
    "credentials.py": "def credentials(): return 'read from the environment, whenever the service starts up'",
}
SPANS = ["dataset=spans", "dataset.root=repo", "dataset.questions=questions.csv"]


@pytest.fixture(autouse=True)
def repository(handbook):
    ignoring = {".gitignore": "# Local\r\n*.ini\r\n", "docs/.gitignore": "/build/\n!kept.ini\n"}
    for name, content in (dict.fromkeys(BY_PATH, SECRET) | BY_CONTENT | DOCUMENTS | ignoring).items():
        write(f"repo/{name}", content)
    write("questions.csv", "question,quote\nWhat is the password of the database?,changed every month\n")


def read(name, **chosen):
    corpus = file_corpus([name], CorpusChoices(chosen=FolderFilter(**chosen)))
    with collecting() as warnings:
        ids = {record.id for _, record in corpus.read()}
    return ids, " ".join(warnings)


def packed(kind):
    return "repo" if kind == "folder" else shutil.make_archive("repo", kind, "repo")


@pytest.mark.parametrize("kind", ["folder", "zip", "gztar"])
def test_only_the_documents_are_read_and_the_rest_is_counted(kind):
    ids, warnings = read(packed(kind))
    assert ids == set(DOCUMENTS)
    assert "Skipped 21 files and 3 folders (hidden" in warnings
    assert "Skipped 4 files (with a private key)" in warnings


def test_a_glob_skips_them_too():
    assert read("repo/**/*")[0] == set(DOCUMENTS)


@pytest.mark.parametrize("kind", ["folder", "zip"])
def test_only_its_path_in_include_brings_a_file_back(kind):
    named = [".aws/credentials", "./local.ini", "deploy/host"]
    assert read(packed(kind), include=["*", *named])[0] == {*DOCUMENTS, ".aws/credentials", "local.ini", "deploy/host"}
    assert read(packed(kind), include=["*.env", ".ssh/*", "id_rsa", "deploy/*", "*.py"])[0] == {"credentials.py"}


def test_a_link_does_not_bring_a_file_back():
    Path("repo/notes.txt").symlink_to(".netrc")
    Path("repo/cloud").symlink_to(".aws")
    Path("repo/current").symlink_to("docs/build")
    Path("repo/settings").symlink_to(write(".config/tool/hosts.yml", SECRET).parents[1].resolve())
    Path("repo/annexed.md").symlink_to(write("repo/.git/annex/objects/1/page.md", "A page").resolve())
    assert read("repo")[0] == {*DOCUMENTS, "annexed.md"}


def test_nor_does_a_backup_or_a_compressed_copy():
    for name, content in {"prod.env.gz": gzip.compress(SECRET.encode()), "secrets.yml~": SECRET}.items():
        write(f"repo/{name}", content)
    assert read(packed("gztar"))[0] == set(DOCUMENTS)


def test_among_records_a_key_file_is_skipped_and_a_large_file_loses_only_the_record():
    write("parts/robot.json", BY_CONTENT["deploy/robot.json"])
    write_lines("parts/crawl.jsonl", [{"id": n, "text": KEY if n == 7 else SECRET} for n in range(1000)])
    ids, warnings = read("parts")
    assert ids == {str(n) for n in range(1000)} - {"7"}
    assert "1 document (with a private key): '7'" in warnings
    assert len(read("parts/crawl.jsonl")[0]) == 1000


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_ignore_files_mean_what_they_mean_to_git():
    patterns = ["*", "*/", "a", "a/", "/a", "a/b", "a/*", "a/**", "**/b", "*.md", "x.md ", "a/**/x.md", "[ab]", "[z-a]"]
    for depth, name in product(range(3), ["x.md", "y.txt"]):
        for folders in product("ab", repeat=depth):
            write(Path("tree", *folders, name), "text")
    subprocess.run(["git", "init", "-q", "tree"], check=True)
    listing, random = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"], Random(1)
    for _ in range(100):
        for name in ("tree/.gitignore", "tree/a/.gitignore"):
            write(name, "\n".join(random.choice(["", "", "!"]) + one for one in random.sample(patterns, 3)))
        kept = subprocess.check_output(listing, cwd="tree", text=True).split()
        assert read("tree")[0] == {name for name in kept if ".gitignore" not in name}


@pytest.mark.usefixtures("own_cache")
def test_questions_sends_none_of_them():
    def asks(prompt, body):
        return said(question="What is done about it?", answer="That", quote=material(prompt)["passage"][:40])

    with chat_endpoint(asks) as chat:
        ranktrial("questions", "--corpus", "repo", "--url", chat.url, "--model", "m", "--output", "q.jsonl")
    assert len(chat.prompts) >= len(DOCUMENTS)
    assert "hunter2" not in str(chat.prompts)


def test_a_job_with_exclusions_of_its_own_neither_embeds_nor_reports_them():
    sent = []
    with embedding_endpoint(lambda request, texts: sent.extend(texts) or vectors_for(texts)) as model:
        summary = job(*SPANS, *model, "search=dense", "dataset.exclude=[*.py]")
    assert summary["index"]["documents"] == len(DOCUMENTS) - 1
    assert "hunter2" not in str(sent)
    assert [path for path in Path("job").iterdir() if b"hunter2" in path.read_bytes()] == []


def test_a_folder_of_nothing_else_says_why_it_is_empty():
    write("repo/.gitignore", "*\n")
    assert "in a .gitignore" in refusal("dataset=files", "dataset.corpus=repo", "dataset.queries=questions.csv")


@pytest.mark.parametrize(
    "label",
    [
        {"quote": "The password of the production ... nobody else may know that"},
        {"quote": "END OPENSSH PRIVATE KEY"},
        {"file": "docs/build/page.md"},
    ],
)
def test_an_answer_in_a_skipped_file_is_a_miss_and_its_text_stays_out_of_the_report(label):
    found = {"question": "Who changes the password each month?", "quote": "changed every month"}
    write_lines("questions.jsonl", [found, {"question": "What is the secret?", **label}])
    summary = job(*SPANS, "dataset.questions=questions.jsonl", "gates.require=[recall@5>=0.9]", status=1)
    assert summary["metrics"]["recall@5"] == 0.5
    assert [path for path in Path("job").iterdir() if b"hunter2" in path.read_bytes()] == []
