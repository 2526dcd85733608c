import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.build import build_wheel
from support.needs import PROJECT


def test_the_wheel_runs_outside_the_checkout(tmp_path, monkeypatch):
    with monkeypatch.context() as inside:
        inside.chdir(PROJECT)
        wheel = build_wheel(str(tmp_path))
    zipfile.ZipFile(wheel).extractall("site")
    assert Path("site/ranktrial/py.typed").exists()
    assets = (
        "judging/prompt.j2",
        "judging/page/page.js",
        "judging/page/page.html",
        "backends/local_node/LoginPlugin.java",
    )
    assert [name for name in assets if not Path("site/ranktrial", name).exists()] == []
    program = "import ranktrial; print(ranktrial.__file__, ranktrial.run(['output_dir=job']).metrics['ndcg@10'])"
    done = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": "site"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    where, ndcg = done.stdout.rsplit(maxsplit=1)
    assert Path(where).is_relative_to(tmp_path / "site")
    assert float(ndcg) > 0.6
    assert Path("job/report.html").exists()
