"""Installing, starting, finding and stopping the node of one home, as the environment variables configure it."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from ranktrial.backends.local_node.knn_plugin import KNN_PLUGIN, fetch_error, install_knn_plugin
from ranktrial.backends.local_node.layout import OPENSEARCH_VERSION, Installation, Layout, make_engine_folder
from ranktrial.backends.local_node.node import (
    EngineLogin,
    NodeRecord,
    Probes,
    Recovery,
    cause_of_failure,
    install_plugin,
    is_port_free,
    port_was_taken,
    running_node,
    wait_until,
)
from ranktrial.errors import EngineError, InputError, shorten
from ranktrial.runtime.home import is_locked, make_private, shared_lock
from ranktrial.runtime.work import Progress

_DEFAULT_IDLE_MINUTES = 30.0
_LAUNCH_ATTEMPTS = 3
_SILENCE_LIMIT_SECONDS = 180
_STALL_LIMIT_SECONDS = 3
_NEEDED_BY_PYTHON = ("PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_CONTAINER_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _chosen_idle_minutes() -> float | None:
    text = os.environ.get("RANKTRIAL_IDLE_MINUTES")
    if not text:
        return None
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise InputError(f"RANKTRIAL_IDLE_MINUTES is '{text}'. Give a number above 0, such as 30 or 0.5.")


def _heap_size() -> str:
    """Return the heap size as the JVM spells it. The default leaves most memory to the file cache, for searches."""
    text = os.environ.get("RANKTRIAL_HEAP")
    if not text:
        return f"{min(max(_memory_megabytes() // 4, 512), 4096)}m"
    if size := re.fullmatch(r"([1-9][0-9]*[mg])b?", text.strip().lower()):
        return size[1]
    raise InputError(f"RANKTRIAL_HEAP is '{text}'. Give whole megabytes or gigabytes, such as 512m or 4g.")


def _memory_megabytes() -> int:
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # The file may be missing, or say "max".
            limits.append(int(Path(path).read_text()))
    return min(limits) >> 20


def _run_module(name: str, *arguments: object, environment: Mapping[str, str]) -> subprocess.Popen[str]:
    """Run a module of this package in a new process, out of reach of Ctrl-C, with all its output on one pipe."""
    # The caller may have found ranktrial through a path that it added itself.
    paths = [str(Path(path).absolute()) for path in sys.path if path] + [str(Path(__file__).parents[3])]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", f"{__package__}.{name}", *map(str, arguments)],
        env={**environment, "PYTHONPATH": os.pathsep.join(paths), "PYTHONUTF8": "1"},
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
        umask=0o022,
    )


def install(installation: Installation, progress: Progress) -> None:
    """Install OpenSearch and a JDK in another process, which has its own umask and event loop and stops at once."""
    channel = _channel()
    shown_channel = channel.rpartition("@")[2]  # A mirror's URL may hold a login.
    what = f"OpenSearch {OPENSEARCH_VERSION} and a JDK"
    cache = _package_cache(fallback=installation.prefix.with_name("packages"))
    cause = "the installer was killed"
    with (
        _run_module("fetch", "engine", installation.prefix, cache, channel, environment=os.environ) as fetch,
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
                            f"First use: fetching {what} from {shown_channel} "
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


def install_knn(installation: Installation, progress: Progress) -> None:
    """Install the k-NN plugin, unless it is there. Maven is installed only for as long as that takes."""

    def install_maven(prefix: Path) -> None:
        cache = _package_cache(fallback=installation.prefix.with_name("packages"))
        with _run_module("fetch", "maven", prefix, cache, _channel(), environment=os.environ) as fetch:
            try:
                output = fetch.communicate()[0].strip()
            except BaseException:
                fetch.kill()
                raise
        if fetch.returncode:
            cause = output.rpartition("\n")[2] or "its installer was killed"
            raise fetch_error(f"Maven could not be installed: {shorten(cause, 300)}")

    if not (installation.plugins / KNN_PLUGIN).exists():
        progress.note("First use of approximate search: fetching OpenSearch's k-NN plugin with Maven (about 35 MB).")
        with progress.task("Fetching the k-NN plugin"):
            install_knn_plugin(installation, install_maven)


def _channel() -> str:
    return os.environ.get("RANKTRIAL_CHANNEL") or "conda-forge"


def _package_cache(fallback: Path) -> Path:
    """Return rattler's own cache, which every home shares, or the fallback if this user cannot write there."""
    cache = Path(os.environ.get("RATTLER_CACHE_DIR") or user_cache_path("rattler") / "cache").absolute()
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    return cache if os.access(cache, os.W_OK) else fallback


@dataclass(frozen=True)
class LocalStatus:
    """The state of the local engine. `url` and `pid`, which is the JVM's, are None when no node is running."""

    url: str | None = field(repr=False)
    pid: int | None
    installed: bool
    version: str
    folder: Path
    log: Path


class LocalEngine:
    """The local engine of one home. It keeps its state on disk, so any number of threads and processes may share it."""

    def __init__(self, home: Path, progress: Progress) -> None:
        if sys.platform == "win32":
            raise EngineError(
                "The local engine needs Linux or macOS. "
                "Run ranktrial in WSL, or use a cluster of your own: cluster=opensearch cluster.url=..."
            )
        self._layout = Layout(home.resolve())
        self._progress = progress

    def start(self, with_knn: bool = False) -> str:
        """Return the URL, with its login, of a node that is ready. The node is installed and launched if necessary.

        A node that lacks the k-NN plugin is restarted for it. Other commands wait, and send their requests again.
        """
        heap, idle_minutes = _heap_size(), _chosen_idle_minutes()
        with self.in_use(), self._explaining_file_errors(), self._in_control():
            node = running_node(self._layout)
            if node and not node.requires(EngineLogin.read(self._layout)):
                self._end(node)  # An earlier release launched it, or its secret was deleted.
                node = None
            if with_knn and not (node and Probes(self._layout, node).has_loaded(KNN_PLUGIN)):
                self._install()
                install_knn(self._layout.installation, self._progress)
                if node:
                    self._end(node)
                node = None
            if not (node and node.recovered and self._is_supervised() and Probes(self._layout, node).responds()):
                node = self._bring_up(heap, idle_minutes or _DEFAULT_IDLE_MINUTES)
            ready = replace(node, recovered=True, idle_minutes=idle_minutes or node.idle_minutes)
            if ready != node:
                ready.write(self._layout)
            return node.url(EngineLogin.read(self._layout))

    def is_at(self, url: str) -> bool:
        """Return whether a URL with no login is this engine's. After a stop, another server may have taken the port."""
        address = re.fullmatch(r"http://(?:127\.0\.0\.1|localhost):(\d+)/?", url)
        with suppress(OSError):  # A home that cannot be read must not block the use of other clusters.
            node = NodeRecord.read(self._layout)
            if address and node and node.port == int(address[1]):
                return node.is_running() or is_port_free(node.port)
        return False

    def without_login(self, text: str) -> str:
        """Return the text with the login taken out of this engine's URL. Any other URL stays as it is."""
        with self._explaining_file_errors():
            node, login = NodeRecord.read(self._layout), EngineLogin.read(self._layout)
        if not (node and login):
            return text
        own_login = rf"(?<=http://){re.escape(login.userinfo)}@(?=(127\.0\.0\.1|localhost):{node.port}\b)"
        return re.sub(own_login, "", text)

    def status(self) -> LocalStatus:
        with self._explaining_file_errors():
            node = running_node(self._layout)
            return LocalStatus(
                url=node.url(EngineLogin.read(self._layout)) if node else None,
                pid=node.pid if node else None,
                installed=self._layout.installation.is_complete(),
                version=OPENSEARCH_VERSION,
                folder=self._layout.folder,
                log=self._layout.log,
            )

    def stop(self) -> bool:
        """Stop the node, wait for it to end, and return whether one was running."""
        with self._explaining_file_errors():
            if not self._layout.folder.exists():
                return False
            with self._in_control():
                node = running_node(self._layout)
                if node:
                    self._end(node)
                return node is not None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep the node from counting as idle while this process is inside the block. This does not start a node."""
        with ExitStack() as holding:
            with self._explaining_file_errors():
                make_private(self._layout.home)
                holding.enter_context(shared_lock(self._layout.use_lock))
            yield

    def _end(self, node: NodeRecord) -> None:
        node.terminate()
        wait_until(lambda: not self._is_supervised(), seconds=10)

    def _is_supervised(self) -> bool:
        return is_locked(self._layout.supervisor_lock, exclusively=True)

    def _install(self) -> None:
        make_engine_folder(self._layout, self._progress)
        if not self._layout.installation.is_complete():
            install(self._layout.installation, self._progress)

    def _bring_up(self, heap: str, idle_minutes: float) -> NodeRecord:
        layout = self._layout
        self._install()
        with self._progress.task("Starting the local engine"):
            install_plugin(layout.installation)
            for _ in range(_LAUNCH_ATTEMPTS):
                found = running_node(layout)
                node = found if found and self._is_supervised() else self._supervise(heap, idle_minutes)
                if self._await_recovery(node):
                    return node
                # Another attempt helps only if the node was already dying, or its port was taken as it started.
                if not found and not port_was_taken(layout.log):
                    break
        raise EngineError(
            f"The local engine did not start: {cause_of_failure(layout.log)}\n"
            f"See {layout.log}. RANKTRIAL_HEAP sets its memory (now {heap}); "
            f"deleting {layout.folder} resets it, indexes and all."
        )

    def _supervise(self, heap: str, idle_minutes: float) -> NodeRecord:
        """Start a supervisor, and return the node that it launched or adopted."""
        before = NodeRecord.read(self._layout)
        environment = {name: os.environ[name] for name in _NEEDED_BY_PYTHON if name in os.environ}
        with _run_module("supervisor", self._layout.home, heap, idle_minutes, environment=environment) as child:
            output = child.communicate()[0].strip()
        node = NodeRecord.read(self._layout)
        if node and (node != before or node.is_running() or not output):
            return node
        cause = output.rpartition("\n")[2] or "its supervisor was killed"
        raise EngineError(
            f"Could not launch the local engine in {self._layout.folder}: {cause}\n"
            "Set RANKTRIAL_HOME to a local folder of your own that programs can run from."
        )

    def _await_recovery(self, node: NodeRecord) -> bool:
        """Wait for the node to recover its indexes, but not long for a damaged one. Return False if it ends first."""
        stage: Recovery = "silent"
        since, probes = time.monotonic(), Probes(self._layout, node)
        while node.is_running() or self._is_supervised():
            latest = probes.recovery()
            if latest != stage:
                stage, since = latest, time.monotonic()
            waited = time.monotonic() - since
            if stage == "done" or (stage == "stalled" and waited > _STALL_LIMIT_SECONDS):
                return True
            if stage == "silent" and waited > _SILENCE_LIMIT_SECONDS:
                raise EngineError(
                    f"The local engine (pid {node.pid}) gave no answer at {node.url()} for {waited:.0f} s. "
                    f"See {self._layout.log}; run `ranktrial engine stop` and try again."
                )
            time.sleep(0.1)
        return False

    @contextmanager
    def _in_control(self) -> Iterator[None]:
        """Hold the lock that lets one process at a time install, start or stop the node."""
        lock = FileLock(self._layout.control_lock)
        try:
            held = lock.acquire(timeout=0.5, poll_interval=0.005)
        except Timeout:
            with self._progress.task("Waiting for another command to start or stop the local engine"):
                held = lock.acquire()
        with held:
            yield

    @contextmanager
    def _explaining_file_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise EngineError(
                f"The local engine cannot use {error.filename or self._layout.home}: "
                f"{error.strerror or error}. Set RANKTRIAL_HOME to a folder that you can write to."
            ) from error
