"""The launch of one OpenSearch process. The stock script cannot be used, because it writes into the installation."""

import json
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from ranktrial.backends.local_node.account import as_node_user, make_node_folder
from ranktrial.backends.local_node.layout import Installation

_JVM_OPTIONS = (
    "-XX:+UseParallelGC",  # G1's background work lowers throughput when there are few cores.
    "-XX:+UseCompactObjectHeaders",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",
    "-Xshare:auto",
    # The rest is what the stock script passes.
    "-javaagent:agent/opensearch-agent.jar",  # This is OpenSearch's sandbox.
    "--add-modules=jdk.incubator.vector",
    "--enable-native-access=ALL-UNNAMED",
    "-Djava.awt.headless=true",
    "-Dfile.encoding=UTF-8",
    "-Djava.locale.providers=SPI,CLDR",
    "-Djna.nosys=true",
    "-Dio.netty.noUnsafe=true",
    "-Dio.netty.noKeySetOptimization=true",
    "-Dio.netty.recycler.maxCapacityPerThread=0",
    "-Dio.netty.allocator.numDirectArenas=0",
    "-Dlog4j.shutdownHookEnabled=false",
    "-Dlog4j2.disable.jmx=true",
    "-Dorg.apache.lucene.store.MMapDirectory.sharedArenaMaxPermits=1",
    "-Dopensearch.distribution.type=tar",
    "-Dopensearch.bundled_jdk=false",
)

_SETTINGS = {
    "node.name": "ranktrial",
    "network.host": "127.0.0.1",
    "transport.port": 0,
    # A laptop's disk is often past the watermarks, which would make every index read-only.
    "cluster.routing.allocation.disk.threshold_enabled": False,
    # This breaker counts garbage as used, which the parallel collector leaves until the heap is full.
    "indices.breaker.total.use_real_memory": False,
    # Tracking each search's processor time and memory costs a twentieth of that time, and nothing reads the result.
    "task_resource_tracking.enabled": False,
    # Each word of a query is a clause for each field, so the default of 1,024 refuses a document as a query.
    "indices.query.bool.max_clause_count": 65_536,
}

_LOGGING = """\
status = error
appender.console.type = Console
appender.console.name = console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = [%d{ISO8601}][%-5p][%c{1.}] %m%n
rootLogger.level = info
rootLogger.appenderRef.console.ref = console
"""


def launch_node(
    installation: Installation,
    folder: Path,
    log: Path,
    *,
    cluster_name: str,
    heap: str,
    settings: Mapping[str, object],
    jvm_options: Sequence[str] = (),
) -> subprocess.Popen[bytes]:
    """Start a node that keeps its config, data and temporary files in `folder`."""
    _prepare_node_folder(folder, settings)
    command = [
        str(installation.java),
        f"-Xms{heap}",
        f"-Xmx{heap}",
        *_JVM_OPTIONS,
        *jvm_options,
        f"-XX:ErrorFile={folder / 'logs' / 'crash.log'}",
        f"-Djava.io.tmpdir={folder / 'tmp'}",
        f"-Dopensearch.path.home={installation.opensearch}",
        f"-Dopensearch.path.conf={folder / 'config'}",
        *("-cp", "lib/*", "org.opensearch.bootstrap.OpenSearch"),
        f"-Ecluster.name={cluster_name}",  # On the command line, it identifies the process as ours.
    ]
    with log.open("ab") as output:
        return subprocess.Popen(
            command,
            cwd=installation.opensearch,
            env={"LC_ALL": "C.UTF-8"},  # The caller's secrets and Java options must not reach the node.
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            umask=0o022,
            **as_node_user(),
        )


def _prepare_node_folder(folder: Path, settings: Mapping[str, object]) -> None:
    shutil.rmtree(folder / "tmp", ignore_errors=True)
    for name in ("config", "data", "logs", "tmp"):
        make_node_folder(folder / name)
    paths = {"path.data": [str(folder / "data")], "path.logs": str(folder / "logs")}
    files = {
        "opensearch.yml": json.dumps({**_SETTINGS, **paths, **settings}, indent=2, ensure_ascii=False),
        "log4j2.properties": _LOGGING,
    }
    for name, text in files.items():
        # The file is moved into place, because root must not follow a link in a folder that the node owns.
        draft = folder / name
        draft.write_text(text, encoding="utf-8")
        draft.chmod(0o644)
        draft.replace(folder / "config" / name)
