import gc
import os
import shutil
import tempfile
from contextlib import chdir
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest
from hypothesis import HealthCheck, settings
from support.json_http import json_request
from support.needs import SHARED, need_collections

from ranktrial.backends.local_node import LocalEngine
from ranktrial.config.composer import BUILT_IN, Composer
from ranktrial.config.hydra_internals import Loader
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.work import Progress

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
gc.set_threshold(200_000, 20, 20)  # As the command does, which most tests call in this process.


def pytest_configure(config):
    """Before collection, since ir_datasets settles on its folder when a test module imports it."""
    os.environ["IR_DATASETS_HOME"] = folder = tempfile.mkdtemp(prefix="ir_datasets-")
    config.add_cleanup(lambda: shutil.rmtree(folder))


def pytest_itemcollected(item):
    if "browser" in item.fixturenames:
        item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def own_homes(tmp_path_factory):
    """No test sees the user's engine, caches or downloads."""
    root = tmp_path_factory.mktemp("homes")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RANKTRIAL_HOME", str(root / "ranktrial"))
        patch.setenv("RANKTRIAL_HEAP", "768m")
        patch.setenv("RANKTRIAL_IDLE_MINUTES", "15")
        if SHARED.is_dir():
            downloads = os.environ["IR_DATASETS_HOME"]
            shutil.copytree(SHARED / "ir_datasets", downloads, copy_function=shutil.copyfile, dirs_exist_ok=True)
            for folder, _, _ in os.walk(downloads):
                os.chmod(folder, 0o755)  # noqa: PTH101
        local = LocalEngine(ranktrial_home(), Progress())
        yield
        local.stop()
        shutil.rmtree(local.status().folder, ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def built_in_configs_read_once(tmp_path_factory):
    """Each command would parse and merge them again, which is much of a small job's time."""
    with chdir(tmp_path_factory.mktemp("no-conf")):
        first, start = Composer(), Loader.__init__
    first.compose([])

    def start_with_them(loader, folders, beside=None):
        start(loader, folders, beside)
        loader._loaded.update(first.loader._loaded)
        if list(folders) == [BUILT_IN]:
            loader._merged = first.loader._merged

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Loader, "__init__", start_with_them)
        yield


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def shared():
    need_collections()
    return SHARED


@dataclass
class Engine:
    local: LocalEngine
    url: str

    def request(self, method, path, body=None):
        status, reply = json_request(self.url, method, path, body)
        assert status < 300, reply
        return reply

    def from_another_home(self, monkeypatch):
        """The overrides that reach it as any cluster with a login."""
        url = urlsplit(self.url)
        monkeypatch.setenv("ENGINE_SECRET", url.password)
        login = [f"cluster.username={url.username}", "cluster.password_env=ENGINE_SECRET"]
        return ["cluster=opensearch", f"cluster.url=http://127.0.0.1:{url.port}", *login]

    def totals(self, index):
        """How many documents it has indexed, and how many searches it has run."""
        stats = self.request("GET", f"/{index}/_stats")["_all"]["total"]
        return stats["indexing"]["index_total"], stats["search"]["query_total"]


@pytest.fixture
def engine():
    local = LocalEngine(ranktrial_home(), Progress())
    return Engine(local, local.start())
