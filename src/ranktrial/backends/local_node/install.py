"""The installation of OpenSearch and a JDK."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from platformdirs import user_cache_path

from ranktrial.backends.local_node.children import run_module
from ranktrial.backends.local_node.layout import OPENSEARCH_VERSION, Installation
from ranktrial.errors import EngineError, shorten
from ranktrial.runtime.progress import Progress


def install(installation: Installation, progress: Progress) -> None:
    """Install OpenSearch and a JDK, and show the progress.

    The work runs in a separate process, which has its own umask and event loop and can be stopped at once.
    """
    channel = os.environ.get("RANKTRIAL_CHANNEL") or "conda-forge"
    what = f"OpenSearch {OPENSEARCH_VERSION} and a JDK"
    cache = _package_cache(fallback=installation.prefix.with_name("packages"))
    cause = "the installer was killed"
    with (
        run_module("fetch", installation.prefix, cache, channel, environment=os.environ) as fetch,
        ExitStack() as stage,
    ):
        assert fetch.stdout
        try:
            advance = stage.enter_context(progress.task(f"Looking up {what}"))
            for line in fetch.stdout:
                match line.split():
                    case ["missing", "0"]:
                        stage.close()
                        progress.note(f"Installing {what} from the package cache in {cache}.")
                        stage.enter_context(progress.task("Installing the local engine"))
                    case ["missing", megabytes]:
                        stage.close()
                        progress.note(
                            f"First use: fetching {what} from {_without_login(channel)} "
                            f"({megabytes} MB to download, about 750 MB on disk)."
                        )
                        advance = stage.enter_context(progress.task("Downloading (MB)", int(megabytes)))
                    case ["fetched", megabytes]:
                        advance(int(megabytes))
                    case [_, *_]:
                        cause = line.strip()
        except BaseException:
            fetch.kill()
            raise
    if not installation.is_complete():
        raise EngineError(
            f"Could not install {what} in {installation.prefix}: {shorten(cause, 400)}\n"
            "Check the network and the free disk space, or use a cluster of your own: cluster=opensearch."
        )


def _package_cache(fallback: Path) -> Path:
    """Return rattler's own cache, which every home shares, or the fallback if this user cannot write there."""
    cache = Path(os.environ.get("RATTLER_CACHE_DIR") or user_cache_path("rattler") / "cache").absolute()
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    return cache if os.access(cache, os.W_OK) else fallback


def _without_login(channel: str) -> str:
    return channel.rpartition("@")[2]
