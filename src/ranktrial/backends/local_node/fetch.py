"""The installer's process: `python -m ... engine|maven PREFIX CACHE CHANNEL`.

It prints "missing MEGABYTES" once, then "fetched MEGABYTES" as the download advances. Any other line is an error.
"""

import asyncio
import os
import shutil
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

import rattler
from filelock import FileLock
from rattler.exceptions import GatewayError

from ranktrial.backends.local_node.layout import OPENSEARCH_VERSION, Installation

_ENGINE = (f"opensearch =={OPENSEARCH_VERSION}", "openjdk 25.*")
_MAVEN = ("maven 3.9.*",)
# Each of these slows the start, and none affects indexing or ranking.
_UNUSED_MODULES = (
    "ingest-geoip",
    "ingest-user-agent",
    "opensearch-dashboards",
    "repository-url",
    "rule-framework",
    "store-subdirectory",
    "systemd",
    "test-delayed-aggs",
    "transport-grpc",
)
_MEGABYTE = 1_000_000


class _DownloadReporter(rattler.InstallerReporter):
    def __init__(self) -> None:
        self._lock = threading.Lock()  # Rattler calls from several threads.
        self._received: dict[int, int] = {}
        self._megabytes_reported = 0

    def on_download_start(self, cache_entry: int) -> int:
        with self._lock:
            download = len(self._received)
            self._received[download] = 0
            return download

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        with self._lock:
            self._received[download_idx] = progress
            unreported = sum(self._received.values()) // _MEGABYTE - self._megabytes_reported
            if unreported > 0:
                self._megabytes_reported += unreported
                _report(f"fetched {unreported}")


async def _solve(packages: Sequence[str], cache: Path, channel: str) -> Sequence[rattler.RepoDataRecord]:
    async def solve_with(source: rattler.SourceConfig) -> Sequence[rattler.RepoDataRecord]:
        gateway = rattler.Gateway(cache_dir=cache, default_config=source)
        system = rattler.VirtualPackage.detect()
        return await rattler.solve([channel], packages, gateway=gateway, virtual_packages=system)

    try:
        return await solve_with(rattler.SourceConfig())
    except GatewayError as unreachable:
        try:  # Without a network, an earlier install's downloads are enough.
            return await solve_with(rattler.SourceConfig(cache_action="force-cache-only"))
        except Exception:
            raise unreachable from None


async def _install(records: list[rattler.RepoDataRecord], prefix: Path, cache: Path) -> None:
    packages = rattler.PackageCache(cache / "pkgs")
    cached = await packages.index()
    missing = sum(record.size or 0 for record in records if not cached.contains_record(record))
    _report(f"missing {missing // _MEGABYTE}")
    shutil.rmtree(prefix, ignore_errors=True)  # An interrupted install may have left files.
    reporter = _DownloadReporter()  # type: ignore[abstract]  # The other callbacks do nothing by default.
    await rattler.install(records, prefix, package_cache=packages, reporter=reporter)


async def _install_maven(prefix: Path, cache: Path, channel: str) -> None:
    """Install Maven without what it depends on, since the engine's JDK runs it."""
    records = await _solve(_MAVEN, cache, channel)
    await _install([record for record in records if record.name.normalized == "maven"], prefix, cache)


async def _install_engine(prefix: Path, cache: Path, channel: str) -> None:
    installation = Installation(prefix)
    if installation.is_complete():
        return
    await _install(list(await _solve(_ENGINE, cache, channel)), prefix, cache)
    installation.unused_modules.mkdir()
    for module in list(installation.modules.iterdir()):
        if module.name in _UNUSED_MODULES:
            module.rename(installation.unused_modules / module.name)
    installation.plugins.mkdir(exist_ok=True)
    installation.finished_marker.touch()


def _report(line: str) -> None:
    try:
        os.write(sys.stdout.fileno(), f"{line}\n".encode())
    except BrokenPipeError:  # The command was killed.
        os._exit(1)


def main(what: str, prefix: str, cache: str, channel: str) -> None:
    install = {"engine": _install_engine, "maven": _install_maven}[what]
    try:
        with FileLock(f"{prefix}.lock"):  # A killed command's installer may still be running.
            asyncio.run(install(Path(prefix), Path(cache), channel))
    except Exception as error:
        _report(" ".join(str(error).split()) or type(error).__name__)
        os._exit(1)
    os._exit(0)  # Rattler's threads can crash the interpreter during a normal shutdown.


if __name__ == "__main__":
    main(*sys.argv[1:])
