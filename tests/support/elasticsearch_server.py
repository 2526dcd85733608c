"""A real Elasticsearch on loopback, with TLS, a password and an API key.

It is the build that Elastic publishes for testing plugins: the server, its network layer and
security. It has no `GET /`, Painless, ingest processors or RRF. Nor has it analysis-common, without
which it cannot store an API key, so StandInAnalysis.java is compiled and added as a plugin.
"""

import base64
import hashlib
import json
import os
import re
import secrets
import shutil
import signal
import ssl
import subprocess
import zipfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ranktrial.backends.local_node.layout import as_node_user, make_node_folder, node_can_enter
from ranktrial.backends.local_node.node import free_port
from support.certificates import make_certificates
from support.json_http import json_request
from support.maven import Refused, Unavailable, maven_zip
from support.scratch_nodes import QUICK_START, await_start, scratch_folder, scratch_installation

__all__ = ["Elasticsearch", "Refused", "Unavailable", "elasticsearch_server"]

LOCAL_ENGINE_JAVA = 25
LOGGING = """\
appender.console.type = Console
appender.console.name = console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = [%d{ISO8601}][%-5p][%c{1.}] %m%n
rootLogger.level = info
rootLogger.appenderRef.console.ref = console
"""


@dataclass
class Elasticsearch:
    url: str
    ca_certs: Path
    username: str
    password: str
    version: str
    api_key: str = ""

    def request(self, method, path, body=None):
        """(status, json), as the admin."""
        login = base64.b64encode(f"{self.username}:{self.password}".encode()).decode()
        tls = ssl.create_default_context(cafile=self.ca_certs)
        return json_request(self.url, method, path, body, headers={"Authorization": f"Basic {login}"}, tls=tls)


@contextmanager
def elasticsearch_server(version):
    archive = maven_zip("org.elasticsearch.distribution.integ-test-zip", "elasticsearch", version)
    with scratch_folder() as folder:
        java_home = _java_home(version, folder)
        with zipfile.ZipFile(archive) as files:
            files.extractall(folder)
        home = folder / f"elasticsearch-{version}"
        port = free_port()
        server = Elasticsearch(
            f"https://127.0.0.1:{port}", folder / "ca.crt", "admin", secrets.token_urlsafe(12), version
        )
        make_certificates(server.ca_certs, home / "config")
        _configure(home / "config", server, port)
        _add_stand_in_analysis(home, java_home, version)
        log = folder / "server.log"
        with _running(home, java_home, log) as process:
            green = "/_cluster/health?wait_for_status=green&timeout=1s"
            await_start(lambda: server.request("GET", green)[0] == 200, {process: log})
            status, key = server.request("POST", "/_security/api_key", {"name": "tests"})
            assert status == 200, key
            server.api_key = key["encoded"]
            yield server


def _java_home(version, folder):
    release = tuple(map(int, version.split(".")[:2]))
    oldest = 21 if release >= (9, 0) else 17
    newest = LOCAL_ENGINE_JAVA if release >= (8, 18) else 21  # older ones need the security manager
    on_path = [Path(java).resolve().parents[1]] if (java := shutil.which("java")) else []
    for home in [*on_path, *sorted(Path("/usr/lib/jvm").glob("*"))]:
        with suppress(OSError):
            found = re.search(r'JAVA_VERSION="(\d+)', (home / "release").read_text())
            suits = found and oldest <= int(found[1]) <= newest and (home / "bin" / "javac").exists()
            if suits and node_can_enter(home):
                return home
    if newest < LOCAL_ENGINE_JAVA:
        raise Unavailable(f"Elasticsearch {version} needs a JDK from {oldest} to {newest}")
    return scratch_installation(folder).java.resolve().parents[1]


def _configure(config, server, port):
    settings = {
        "discovery.type": "single-node",
        "network.host": "127.0.0.1",
        "http.port": port,
        "transport.port": 0,
        "cluster.routing.allocation.disk.threshold_enabled": False,
        "indices.breaker.total.use_real_memory": False,
        "xpack.security.enabled": True,
        "xpack.security.http.ssl.enabled": True,
        "xpack.security.http.ssl.certificate": "http.crt",
        "xpack.security.http.ssl.key": "http.key",
    }
    (config / "elasticsearch.yml").write_text(json.dumps(settings))
    options = ["-Xms512m", "-Xmx512m", "-XX:+UseSerialGC", "-Djava.io.tmpdir=${ES_TMPDIR}", *QUICK_START]
    (config / "jvm.options").write_text("\n".join(options))
    (config / "log4j2.properties").write_text(LOGGING)
    # Writing the file realm's entry saves a run of elasticsearch-users, which is another JVM.
    salt = secrets.token_bytes(32)
    digest = hashlib.pbkdf2_hmac("sha512", server.password.encode(), salt, 10_000, 32)
    hashed = "$".join(["{PBKDF2}10000", *(base64.b64encode(part).decode() for part in (salt, digest))])
    (config / "users").write_text(f"{server.username}:{hashed}\n")
    (config / "users_roles").write_text(f"superuser:{server.username}\n")


def _add_stand_in_analysis(home, java_home, version):
    plugin, classes = home / "plugins" / "stand-in-analysis", home.parent / "classes"
    source = Path(__file__).with_name("StandInAnalysis.java")
    javac = [java_home / "bin" / "javac", f"-J{QUICK_START[0]}", "-proc:none"]
    subprocess.run([*javac, "-cp", home / "lib" / "*", "-d", classes, source], check=True)
    plugin.mkdir(parents=True)
    with zipfile.ZipFile(plugin / "plugin.jar", "w") as jar:
        for compiled in classes.iterdir():
            jar.write(compiled, compiled.name)
    (plugin / "plugin-descriptor.properties").write_text(
        f"name={plugin.name}\ndescription=For tests\nversion=1\nclassname={source.stem}\n"
        f"java.version=17\nelasticsearch.version={version}\n"
    )


@contextmanager
def _running(home, java_home, log):
    for path in (home, *home.rglob("*")):  # zipfile keeps no permissions
        path.chmod(0o755)
    for name in ("config", "data", "logs", "tmp"):
        make_node_folder(home / name)
    environment = {
        "PATH": os.defpath,
        "ES_JAVA_HOME": str(java_home),
        "ES_TMPDIR": str(home / "tmp"),
        "CLI_JAVA_OPTS": QUICK_START[0],
    }
    with log.open("wb") as output:
        process = subprocess.Popen(
            [home / "bin" / "elasticsearch"],
            cwd=home,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **as_node_user(),
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # the launcher and the server
        process.wait()
