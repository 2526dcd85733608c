"""The names of the local engine's files."""

from dataclasses import dataclass
from pathlib import Path

OPENSEARCH_VERSION = "3.5.0"


@dataclass(frozen=True)
class Installation:
    """The files of OpenSearch and its JDK, which a node only reads."""

    prefix: Path

    @property
    def java(self) -> Path:
        return self.prefix / "bin" / "java"

    @property
    def opensearch(self) -> Path:
        return self.prefix / "libexec" / "opensearch"

    @property
    def modules(self) -> Path:
        return self.opensearch / "modules"

    @property
    def unused_modules(self) -> Path:
        """The folder of the modules that are not loaded. They are kept in case a plugin needs one."""
        return self.opensearch / "unused-modules"

    @property
    def finished_marker(self) -> Path:
        return self.prefix / "installed"

    def is_complete(self) -> bool:
        return self.finished_marker.exists() and self.java.exists() and self.opensearch.exists()


@dataclass(frozen=True)
class Layout:
    """The paths of the local engine's files for one home."""

    home: Path

    @property
    def entrance(self) -> Path:
        """The engine's folder, or a link to it when the node cannot enter the home."""
        return self.home / "engine"

    @property
    def folder(self) -> Path:
        return self.entrance.resolve()

    @property
    def installation(self) -> Installation:
        return Installation(self.folder / f"opensearch-{OPENSEARCH_VERSION}")

    @property
    def log(self) -> Path:
        return self.folder / "node.log"

    @property
    def record(self) -> Path:
        return self.folder / "node.json"

    @property
    def secret(self) -> Path:
        return self.folder / "secret"

    @property
    def bound_ports(self) -> Path:
        """The file that the node writes once it listens on its port."""
        return self.folder / "logs" / "http.ports"

    @property
    def control_lock(self) -> Path:
        """The lock held by whoever is installing, starting or stopping the node."""
        return self.home / "engine-control.lock"

    @property
    def use_lock(self) -> Path:
        """The lock shared by every process that is using the node. Its file is touched on each release."""
        return self.home / "engine-use.lock"

    @property
    def supervisor_lock(self) -> Path:
        """The lock that the supervisor holds for as long as it runs."""
        return self.folder / "supervisor.lock"
