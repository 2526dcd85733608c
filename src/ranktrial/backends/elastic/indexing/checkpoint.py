"""The JSON file that records how far indexing has come."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from ranktrial.backends.elastic.cluster import Cluster
from ranktrial.backends.elastic.index_state import IndexState
from ranktrial.formats.version import FORMAT_VERSION
from ranktrial.runtime.atomic_files import json_text, write_text
from ranktrial.runtime.fingerprint import fingerprint


@dataclass
class Checkpoint:
    """A record of how far indexing has come. It is only a hint, and is checked against the engine's count."""

    index_name: str
    index_uuid: str = ""
    fingerprint: str = ""
    processed_count: int = 0
    last_processed_id: str | None = None
    last_checkpoint_timestamp: str = ""
    rejected: dict[str, str] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> "Checkpoint | None":
        """Return the checkpoint in a file, or None if it is missing or damaged."""
        try:
            checkpoint = msgspec.json.decode(path.read_bytes(), type=cls)
        except (OSError, ValueError):
            return None
        return checkpoint if checkpoint.processed_count >= 0 else None

    def write(self, path: Path) -> None:
        self.last_checkpoint_timestamp = datetime.now(UTC).isoformat(timespec="seconds")
        write_text(path, json_text(vars(self)))

    @property
    def stored(self) -> int:
        """Return how many documents the index should hold."""
        return self.processed_count - len(self.rejected) - len(self.dropped)


def checkpoint_path(home: Path, index: IndexState) -> Path:
    """Return the path of an index's checkpoint. It depends on the uuid, since two clusters may use one name."""
    return home / "checkpoints" / f"{index.name}-{fingerprint(index.identity)[:8]}.json"


def delete_with_checkpoint(cluster: Cluster, home: Path, index: IndexState) -> None:
    cluster.delete(index)
    checkpoint_path(home, index).unlink(missing_ok=True)
