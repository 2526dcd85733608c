"""The local engine's login, and the plugin that makes a node require it."""

import base64
import hashlib
import secrets
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ranktrial.backends.local_node.layout import OPENSEARCH_VERSION, Installation, Layout
from ranktrial.errors import EngineError, shorten

USERNAME = "ranktrial"
PLUGIN_NAME = "ranktrial-login"
_SOURCE = Path(__file__).with_name("LoginPlugin.java")
_DESCRIPTOR = f"""\
name={PLUGIN_NAME}
description=Refuses whoever lacks the login of ranktrial's local engine
classname=ranktrial.LoginPlugin
java.version=21
opensearch.version={OPENSEARCH_VERSION}
version={{version}}
"""


@dataclass(frozen=True)
class EngineLogin:
    """The node's login. It lasts as long as the engine's folder, so a URL that holds it survives a restart."""

    secret: str = field(repr=False)

    @classmethod
    def read(cls, layout: Layout) -> Self | None:
        try:
            secret = layout.secret.read_text(encoding="ascii", errors="ignore").strip()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return cls(secret) if secret else None

    @classmethod
    def create(cls, layout: Layout) -> Self:
        login = cls(secrets.token_hex(24))
        layout.secret.touch(mode=0o600)
        layout.secret.write_text(login.secret, encoding="ascii")
        return login

    @property
    def userinfo(self) -> str:
        return f"{USERNAME}:{self.secret}"

    @property
    def header(self) -> str:
        return f"Basic {self._encoded().decode()}"

    @property
    def jvm_option(self) -> str:
        return f"-Dranktrial.login.sha256={hashlib.sha256(self._encoded()).hexdigest()}"

    def _encoded(self) -> bytes:
        return base64.b64encode(self.userinfo.encode())


def install_plugin(installation: Installation) -> None:
    """Compile the login plugin into the installation, unless it was already built from the same source.

    OpenSearch's build on conda-forge has no security plugin, so ours is compiled by the engine's own JDK.
    """
    folder = installation.opensearch / "plugins" / PLUGIN_NAME
    descriptor = folder / "plugin-descriptor.properties"
    description = _DESCRIPTOR.format(version=hashlib.sha256(_SOURCE.read_bytes()).hexdigest()[:16])
    if descriptor.is_file() and descriptor.read_text() == description:
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with tempfile.TemporaryDirectory(dir=installation.prefix) as classes:
        _run_tool(installation, "javac", "-proc:none", "-cp", "lib/*", "-d", classes, _SOURCE)
        _run_tool(installation, "jar", "--create", "--file", folder / "login.jar", "-C", classes, ".")
    descriptor.write_text(description)  # It comes last, since it marks the plugin as complete.
    for path in (folder, *folder.iterdir()):
        path.chmod(0o755)


def _run_tool(installation: Installation, name: str, *arguments: str | Path) -> None:
    done = subprocess.run(
        [installation.java.with_name(name), *arguments],
        cwd=installation.opensearch,
        env={"LC_ALL": "C.UTF-8"},  # The caller's Java options must not reach it.
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise EngineError(
            f"Could not build the local engine's login plugin: {shorten(' '.join(done.stderr.split()), 300)}\n"
            f"Check the free disk space, or delete {installation.prefix} to install the engine again."
        )
