"""An index as the cluster describes it, and the stamp by which ranktrial knows its own."""

from collections.abc import Collection
from dataclasses import dataclass

from ranktrial.core.records import Json

DEFAULT_WINDOW = 10_000
"""The default max_result_window, which is the most hits that one search may ask for."""
NO_PIPELINE = "_none"
_META_KEY = "ranktrial"
STAMP_PATH = f"mappings._meta.{_META_KEY}"
_OUTSIDE_THE_INDEX = ("_path", "synonyms_set", ".user_dictionary", ".rule_files")
_UNFINISHED_CLONE = {"fingerprint": None, "complete": False, "builder": "unknown"}


def write_alias(index_name: str) -> str:
    """Return the alias through which an index is built.

    It exists only during the build, so a late writer fails and does not create the index again.
    """
    return f"{index_name}-building"


@dataclass(frozen=True)
class IndexState:
    """An index's settings, mappings and aliases at one moment."""

    name: str
    settings: Json
    """The settings by their dotted names, without the leading `index.`."""
    mappings: Json
    aliases: Collection[str] = ()

    @property
    def stamp(self) -> Json | None:
        """Return the record that ranktrial keeps in the _meta of an index that it built, or None for any other."""
        stamp = self.mappings.get("_meta", {}).get(_META_KEY)
        if not isinstance(stamp, dict):
            return None
        if stamp.get("index") == self.name:
            return stamp
        # A clone starts with its source's stamp. Only the clones that ranktrial makes have the write alias.
        return {"index": self.name, **_UNFINISHED_CLONE} if write_alias(self.name) in self.aliases else None

    @property
    def identity(self) -> str:
        """Return what distinguishes this index from an earlier one of the same name, or "" if nothing does.

        That is its uuid or, where the cluster hides the uuid, the id of its build.
        """
        return str(self.settings.get("uuid") or (self.stamp or {}).get("build", ""))

    @property
    def one_shard(self) -> bool:
        return str(self.settings.get("number_of_shards")) == "1"

    @property
    def window(self) -> int:
        """Return the most hits that one search may ask for."""
        return int(self.settings.get("max_result_window", DEFAULT_WINDOW))

    @property
    def has_search_pipeline(self) -> bool:
        return self.settings.get("search.default_pipeline") not in (None, NO_PIPELINE)


def outside_settings(index: IndexState) -> list[str]:
    """Return the settings that name something outside the index: a file or a synonyms set."""
    return [name for name, value in index.settings.items() if name.endswith(_OUTSIDE_THE_INDEX) or value == "hunspell"]


def stamped(mappings: Json, stamp: Json) -> Json:
    """Return the _meta of these mappings with ranktrial's stamp added."""
    return {**mappings.get("_meta", {}), _META_KEY: stamp}


def without_stamp(mappings: Json) -> Json:
    meta = {key: value for key, value in mappings.get("_meta", {}).items() if key != _META_KEY}
    rest = {key: value for key, value in mappings.items() if key != "_meta"}
    return rest | {"_meta": meta} if meta else rest
