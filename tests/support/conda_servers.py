"""Real Solr and Meilisearch on loopback, as conda-forge builds them."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

from support.json_http import json_request
from support.maven import Refused
from support.scratch_nodes import await_start, free_ports, scratch_folder

# In a process of its own, since rattler's threads can crash an interpreter that ends around them.
_INSTALL = """
import asyncio, os, sys, rattler
async def install(prefix, channel, *packages):
    records = await rattler.solve([channel], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
asyncio.run(install(*sys.argv[1:]))
os._exit(0)
"""


def installed(prefix, *packages):
    channel = os.environ.get("RANKTRIAL_CHANNEL") or "conda-forge"
    done = subprocess.run([sys.executable, "-c", _INSTALL, prefix, channel, *packages], capture_output=True, text=True)
    if done.returncode:
        raise Refused(f"conda-forge did not serve {packages[0]}: {done.stderr.strip()[-300:]}")
    return prefix


@contextmanager
def running(command, folder, is_ready, **environment):
    log = folder / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env={"PATH": os.defpath, **environment}, stdout=output, stderr=output,
            start_new_session=True,
        )  # fmt: skip
    try:
        await_start(is_ready, {process: log})
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def solr_server():
    """Yields the URL of a server with the empty core `shop`, on Solr's default configuration."""
    with scratch_folder() as folder:
        prefix = installed(folder / "solr", "apache-solr ==9.10.1", "openjdk 25.*")
        port, stop_port = free_ports(2)
        url, home, solr = f"http://127.0.0.1:{port}", folder / "home", prefix / "libexec/apache-solr"
        shutil.copytree(solr / "server/solr/configsets/_default", home / "shop")
        (home / "shop/core.properties").touch()
        command = [solr / "bin/solr", "start", "-f", "--force", "-p", str(port), "--solr-home", home]
        environment = {
            "SOLR_JAVA_HOME": str((prefix / "bin/java").resolve().parents[1]),
            "SOLR_SECURITY_MANAGER_ENABLED": "false",  # Java 24 removed it.
            "SOLR_LOGS_DIR": str(folder / "logs"),
            "STOP_PORT": str(stop_port),
        }

        def is_ready():
            with suppress(ValueError):  # While it starts, it answers in HTML.
                return json_request(url, "GET", "/solr/shop/admin/ping")[0] == 200

        with running(command, folder, is_ready, **environment):
            yield url


@contextmanager
def meilisearch_server(key):
    with scratch_folder() as folder:
        prefix = installed(folder / "meilisearch", "meilisearch ==1.5.1")
        address = f"127.0.0.1:{free_ports(1)[0]}"
        command = [prefix / "bin/meilisearch", "--http-addr", address, "--no-analytics", "--master-key", key]
        with running(command, folder, lambda: json_request(f"http://{address}", "GET", "/health")[0] == 200):
            yield f"http://{address}"
