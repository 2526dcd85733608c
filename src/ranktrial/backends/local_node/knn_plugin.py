"""OpenSearch's k-NN plugin, which Maven fetches when a config first asks for approximate search."""

import hashlib
import os
import shutil
import ssl
import subprocess
import zipfile
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies

from ranktrial.backends.local_node.layout import OPENSEARCH_VERSION, Installation
from ranktrial.backends.local_node.node import run_tool
from ranktrial.errors import EngineError, shorten

KNN_PLUGIN = "opensearch-knn"
_ARTIFACT = f"org.opensearch.plugin:{KNN_PLUGIN}:{OPENSEARCH_VERSION}.0:zip"
_SHA256 = "99fdf3ac9ef95974e276298b83a58532bf21ba13bd5fd96a4b59465b7e613309"
_COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"
_EXTENDED_MODULE = "transport-grpc"
_LONGEST_FETCH_SECONDS = 900


def install_knn_plugin(installation: Installation, install_maven: Callable[[Path], None]) -> None:
    """Add the plugin to an installation, wholly or not at all. A running node loads it when it next starts."""
    plugin = installation.plugins / KNN_PLUGIN
    draft = installation.prefix / "unfinished-plugin"
    shutil.rmtree(draft, ignore_errors=True)  # A killed command may have left it.
    draft.mkdir()
    try:
        install_maven(draft / "maven")
        with zipfile.ZipFile(_fetched(installation, draft)) as archive:
            archive.extractall(draft / KNN_PLUGIN)
        for path in (draft / KNN_PLUGIN, *(draft / KNN_PLUGIN).iterdir()):
            path.chmod(0o755)
        if not (installation.modules / _EXTENDED_MODULE).exists():
            (installation.unused_modules / _EXTENDED_MODULE).rename(installation.modules / _EXTENDED_MODULE)
        (draft / KNN_PLUGIN).rename(plugin)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _fetched(installation: Installation, draft: Path) -> Path:
    """Have Maven copy the plugin's archive into the draft folder, and return it once its checksum is right."""
    settings, proxy = _proxy_settings()
    (draft / "settings.xml").write_text(settings)
    # The names are relative, since Maven's script splits its options at spaces.
    java_options = [*_trust_options(installation, draft), os.environ.get("MAVEN_OPTS", "")]
    environment = {"JAVA_HOME": str(installation.java.resolve().parents[1]), "MAVEN_OPTS": " ".join(java_options)}
    command = [str(draft / "maven" / "bin" / "mvn"), "--batch-mode", "--quiet", "--update-snapshots"]
    command += ["--global-settings", "settings.xml", f"-Duser.home={Path.home()}"]
    command += [_COPY_GOAL, f"-Dartifact={_ARTIFACT}", "-DoutputDirectory=fetched"]
    try:
        done = subprocess.run(
            command,
            cwd=draft,
            env={**os.environ, **proxy, **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_LONGEST_FETCH_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise fetch_error(f"Maven did not finish in {_LONGEST_FETCH_SECONDS // 60} minutes") from None
    archive = next(draft.glob("fetched/*.zip"), None)
    if done.returncode or archive is None:
        raise fetch_error(_cause_in(done.stdout + done.stderr))
    if hashlib.sha256(archive.read_bytes()).hexdigest() != _SHA256:
        raise fetch_error("its checksum is not that of the published file. Delete it from ~/.m2/repository")
    return archive


def fetch_error(cause: str) -> EngineError:
    return EngineError(
        f"Could not fetch OpenSearch's k-NN plugin, which approximate search needs: {cause.rstrip('.')}.\n"
        "Nothing was installed. Check the network and any mirror in ~/.m2/settings.xml, "
        "or use a cluster of your own: cluster=opensearch."
    )


def _cause_in(output: str) -> str:
    """Return the end of Maven's first error, which is its innermost cause."""
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith("WARNING")]
    errors = [line.removeprefix("[ERROR]").partition(" -> [Help")[0] for line in lines if line.startswith("[ERROR]")]
    transfers = [line[line.rindex("Could not ") :] for line in errors if "Could not " in line]
    return shorten(next(iter([*transfers, *errors, *lines]), "Maven gave no reason").strip(), 400)


def _trust_options(installation: Installation, draft: Path) -> list[str]:
    """Make Maven trust the authorities that Python does. A company's own is among those, and not among the JDK's."""
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile
    if not bundle or not Path(bundle).is_file():
        return []
    program = Path(__file__).with_name("TrustStore.java")
    run_tool(installation, f"read the certificates in {bundle}", "java", program, Path(bundle).absolute(), draft / "ca")
    return ["-Djavax.net.ssl.trustStore=ca"]


def _proxy_settings() -> tuple[str, dict[str, str]]:
    """Return Maven's global settings for HTTPS_PROXY and NO_PROXY, which it ignores, and the variables that they name.

    The values go in variables so that the proxy's password reaches no file.
    """
    proxies = getproxies()
    if not proxies.get("https"):
        return "<settings/>", {}
    address = urlsplit(proxies["https"] if "://" in proxies["https"] else f"//{proxies['https']}")
    direct = "|".join(f"*{host.strip()}" for host in proxies.get("no", "").split(",") if host.strip())
    given = {
        "host": address.hostname,
        "username": address.username,
        "password": address.password,
        "nonProxyHosts": direct,
    }
    values = {key: unquote(value) for key, value in given.items() if value}
    keys = "".join(f"<{key}>${{env.PROXY_{key.upper()}}}</{key}>" for key in values)
    settings = f"<settings><proxies><proxy><port>{address.port or 80}</port>{keys}</proxy></proxies></settings>"
    return settings, {f"PROXY_{key.upper()}": value for key, value in values.items()}
