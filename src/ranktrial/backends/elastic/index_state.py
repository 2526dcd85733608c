"""An index as the cluster describes it."""

from collections.abc import Collection
from dataclasses import dataclass

from ranktrial.core.records import Json

DEFAULT_WINDOW = 10_000
NO_PIPELINE = "_none"
_META_KEY = "ranktrial"
STAMP_PATH = f"mappings._meta.{_META_KEY}"
_UNFINISHED_CLONE = {"fingerprint": None, "complete": False, "builder": "unknown"}


def write_alias(index_name: str) -> str:
    """Exists only while the index is being built, so a late writer fails instead of re-creating it."""
    return f"{index_name}-building"


@dataclass(frozen=True)
class IndexState:
    name: str
    settings: Json
    """Flat, and without the leading `index.`."""
    mappings: Json
    aliases: Collection[str] = ()

    @property
    def stamp(self) -> Json | None:
        """What ranktrial wrote into an index that it made. None for anybody else's."""
        stamp = self.mappings.get("_meta", {}).get(_META_KEY)
        if not isinstance(stamp, dict):
            return None
        if stamp.get("index") == self.name:
            return stamp
        # A clone starts with its source's stamp. Only ranktrial's own come with that alias.
        return {"index": self.name, **_UNFINISHED_CLONE} if write_alias(self.name) in self.aliases else None

    @property
    def identity(self) -> str:
        """Tells it from an earlier index of its name, also where the cluster hides the uuid. Empty if nothing does."""
        return str(self.settings.get("uuid") or (self.stamp or {}).get("build", ""))

    @property
    def one_shard(self) -> bool:
        return str(self.settings.get("number_of_shards")) == "1"

    @property
    def window(self) -> int:
        return int(self.settings.get("max_result_window", DEFAULT_WINDOW))

    @property
    def has_search_pipeline(self) -> bool:
        return self.settings.get("search.default_pipeline") not in (None, NO_PIPELINE)


def stamped(mappings: Json, stamp: Json) -> Json:
    return {**mappings.get("_meta", {}), _META_KEY: stamp}


def without_stamp(mappings: Json) -> Json:
    meta = {key: value for key, value in mappings.get("_meta", {}).items() if key != _META_KEY}
    return {key: value for key, value in mappings.items() if key != "_meta"} | ({"_meta": meta} if meta else {})
