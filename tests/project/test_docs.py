"""The manual's examples run, and it names what exists."""

import re
import shlex
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
import yaml
from support.commands import dataset, job, ranking, ranktrial, read_json, write
from support.conda_servers import installed
from support.maven import Refused
from support.needs import PROJECT

from ranktrial.cli.flags import read_flags
from ranktrial.commands import COMMANDS, TAKE_OVERRIDES
from ranktrial.config.composer import BUILT_IN, Composer
from ranktrial.config.schema import keys_under

PAGES = [
    PROJECT / "README.md",
    PROJECT / "CONTRIBUTING.md",
    PROJECT / "CHANGELOG.md",
    *sorted((PROJECT / "docs").glob("*.md")),
]
WITH_EXAMPLES = [
    p for p in PAGES if re.search("(?m)^(ranktrial |```python)", p.read_text()) and "tutorial" not in p.name
]
# These need the reader's own cluster, files or ratings, a download or an extra, so they are only composed or parsed.
NEEDS_MORE = re.compile(
    r"cluster=|quepid\.csv|cranfield|scifact|docs\.jsonl|old\.trec|flat\.trec|searches\.log|dataset\.root=docs|dl19/"
    r"|dl21/|trec_eval/|cacm/|spans/results"
    r"|^ranktrial label | --audit | --url "
)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples(page, monkeypatch):
    for name in ("ES_API_KEY", "OS_PASSWORD", "SHOP_TOKEN"):
        monkeypatch.setenv(name, "x")
    # It stands for the reader's own table, so that the README's first commands really run.
    shutil.copy(PROJECT / "src/ranktrial/samples/hardware/ratings.csv", "ratings.csv")
    for language, file, text in re.findall(r"```(\w+) ?(\S*)\n(.*?)```", page.read_text(), re.DOTALL):
        if file:
            write(file, text)
        elif language == "python":
            exec(text, {})
        for line in text.replace("\\\n", " ").splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True) or [""]
            if program == "ranktrial" and NEEDS_MORE.search(line):
                only_read(words)
            elif program == "ranktrial":
                ranktrial(*words)


def only_read(words):
    if words[0] in COMMANDS and words[0] not in TAKE_OVERRIDES:
        read_flags(words[0], words[1:])
        return
    write("http_ca.crt", "")
    write("my-search.json", "{}")
    write("copy/index.json", '{"mappings": {}}')
    first_values = [
        re.sub(r"interval\((.*?),.*|,(?![^[]*\]).*", r"\1", word)
        for word in words
        if "=" in word and not word.startswith("hydra")
    ]
    Composer().job(first_values)


@pytest.mark.slow
def test_the_bm25s_example_gives_its_table(shared):
    page = (PROJECT / "docs/own-search.md").read_text()
    for file, text in re.findall(r"```\w+ (\S+)\n(.*?)```", page, re.DOTALL):
        write(file, text)
    for line in re.findall(r"(?m)^ranktrial (.*dataset=cranfield.*)", page.replace("\\\n", " ")):
        ranktrial(*shlex.split(line))
    runs = read_json("k1/matrix.json")["runs"] | read_json("fused/matrix.json")["runs"]
    rows = [
        f"| `{name}` | {run['metrics']['ndcg@10']:.4f} | {run['metrics']['recall@100']:.4f} |"
        for name, run in runs.items()
    ]
    assert len(rows) == 6
    assert "\n".join(rows) in page


@pytest.fixture
def workflow():
    [text] = re.findall(r"```yaml \.github/\S+\n(.*?)```", (PROJECT / "docs/gates.md").read_text(), re.DOTALL)
    return write("relevance.yml", text)


@pytest.mark.slow
def test_actionlint_accepts_the_manuals_workflow_and_our_own(workflow, tmp_path):
    try:
        programs = installed(tmp_path / "actionlint", "actionlint ==1.7.11") / "bin"
    except Refused as refused:
        pytest.skip(str(refused))
    ours = PROJECT / ".github/workflows/ci.yml"
    checked = subprocess.run([programs / "actionlint", workflow, ours], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.slow
def test_the_workflow_fails_a_bad_change_and_finds_its_reports(workflow):
    [definition] = yaml.safe_load(workflow.read_text())["jobs"].values()
    steps = {step.get("name"): step for step in definition["steps"]}
    for name, status in (("Baseline", 0), ("Gate", 1)):
        (folder := Path(steps[name]["working-directory"])).mkdir()
        with chdir(folder):
            ranktrial("init")
            if status:
                search = Path("conf/search/mine.yaml")
                search.write_text(search.read_text().replace(", text]", "]"))
            ranktrial(*shlex.split(steps[name]["run"])[1:], status=status)
    assert "FAIL ndcg@10 worsens by at most 0.5 on any query" in Path(definition["env"]["REPORT"]).read_text()
    assert "<failure" in Path(steps["JUnit"]["with"]["report_paths"]).read_text()


@pytest.mark.slow
def test_the_tenant_filters_keep_each_query_to_its_own_documents():
    for page in ("dense.md", "clusters.md"):
        for file, text in re.findall(r"```\w+ (\S+)\n(.*?)```", (PROJECT / "docs" / page).read_text(), re.DOTALL):
            write(file, text)
    rows = {tenant: {"text": "refund", "tenant": tenant, "vector": [1, n]} for n, tenant in enumerate(["acme", "Bolt"])}
    data = dataset(rows, rows, {tenant: {tenant: 1} for tenant in rows})
    for search in ("tenant", "own_tenant"):
        job(*data, f"search={search}")
        assert ranking() == {tenant: [tenant] for tenant in rows}


def test_the_reference_names_every_key_and_option():
    reference = (PROJECT / "docs/config.md").read_text()
    names = {key for group in keys_under([]) for key in keys_under([group]) or [group]}
    names |= {path.stem for path in BUILT_IN.glob("*/*.yaml")}
    assert {name for name in names if f"`{name}`" not in reference} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", path.read_text())
            ]
