"""A cluster and its indexes: every request that ranktrial makes of them, apart from bulk writes and searches."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from ranktrial.backends.elastic.client import Client, Reply, TooMuchAtOnce
from ranktrial.backends.elastic.plugins import plugin_advice
from ranktrial.core.job_facts import EngineInfo
from ranktrial.core.records import Json, entries
from ranktrial.errors import EngineError, InputError
from ranktrial.runtime.retries import TryAgain, retried

T = TypeVar("T")
DEFAULT_WINDOW = 10_000
"""The default max_result_window, which is the most hits that one search may ask for."""
NO_PIPELINE = "_none"
WITHOUT_PIPELINE: Json = {"search_pipeline": {}}
"""The part of a search body that keeps the index's default pipeline from running."""
_WINDOW_IN_ERROR = re.compile(rb"Result window is too large[^\[]*\[(\d+)\]")
_META_KEY = "ranktrial"
_OUTSIDE_THE_INDEX = ("_path", "synonyms_set", ".user_dictionary", ".rule_files")
_UNFINISHED_CLONE = {"fingerprint": None, "complete": False, "builder": "unknown"}


def write_alias(index_name: str) -> str:
    """Return the alias that exists only during a build, so that a late writer cannot create the index again."""
    return f"{index_name}-building"


@dataclass(frozen=True)
class IndexState:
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
        """Return what distinguishes this index from an earlier one of the same name, or "" if nothing does."""
        return str(self.settings.get("uuid") or (self.stamp or {}).get("build", ""))  # A cluster may hide the uuid.

    @property
    def one_shard(self) -> bool:
        return str(self.settings.get("number_of_shards")) == "1"

    @property
    def window(self) -> int:
        return int(self.settings.get("max_result_window", DEFAULT_WINDOW))

    @property
    def has_search_pipeline(self) -> bool:
        return self.settings.get("search.default_pipeline") not in (None, NO_PIPELINE)


def outside_settings(index: IndexState) -> list[str]:
    """Return the settings that name something outside the index: a file or a synonyms set."""
    return [name for name, value in index.settings.items() if name.endswith(_OUTSIDE_THE_INDEX) or value == "hunspell"]


def stamped(mappings: Json, stamp: Json) -> Json:
    return {**mappings.get("_meta", {}), _META_KEY: stamp}


def without_stamp(mappings: Json) -> Json:
    meta = {key: value for key, value in mappings.get("_meta", {}).items() if key != _META_KEY}
    rest = {key: value for key, value in mappings.items() if key != "_meta"}
    return rest | {"_meta": meta} if meta else rest


@dataclass(frozen=True)
class IndexStats:
    lucene_docs: int
    deleted: int
    size_bytes: int
    writes: int | None
    """A count that grows with every document written or deleted, and survives restarts and merges."""


class FieldCaps(msgspec.Struct):
    fields: dict[str, Json]
    """Each field's capabilities, by type."""
    indices: list[str] = []


class _Described(msgspec.Struct):
    settings: Json = {}
    mappings: Json = {}
    aliases: Json = {}


class _Nodes(msgspec.Struct):
    nodes: dict[str, Json] = {}


class _Sizes(msgspec.Struct):
    indices: dict[str, Json] = {}


class _Stats(_Sizes, kw_only=True):
    totals: Json = msgspec.field(name="_all")


class _Shards(msgspec.Struct):
    total: int
    successful: int
    failed: int


class _ShardedReply(msgspec.Struct):
    shards: _Shards = msgspec.field(name="_shards")
    count: int = 0
    hits: Json = {}
    aggregations: Json = {}


def path_of(name: str) -> str:
    return "/" + quote(name, safe="*,:")


class Cluster:
    """An Elasticsearch or OpenSearch cluster.

    What a read-only login may not see is returned as None or empty. `is_local` is true for the engine that ranktrial
    runs itself. `info` is given for a service that has no API to say what it is.
    """

    def __init__(self, client: Client, is_local: bool = False, info: EngineInfo | None = None) -> None:
        self.client, self.is_local = client, is_local
        self.info = info or self._identify()

    def _identify(self) -> EngineInfo:
        reply = self.client.request("GET", "/")
        root = reply.json() if reply.ok else None
        if isinstance(root, dict) and isinstance(root.get("version"), dict):
            version = root["version"]
            is_opensearch = version.get("distribution") == "opensearch" or "OpenSearch" in root.get("tagline", "")
            product = "opensearch" if is_opensearch else "elasticsearch"
            return EngineInfo(product, str(version.get("number")), version.get("build_flavor") == "serverless")
        if reply.status not in (400, 403, 405):
            what = "it does not answer like Elasticsearch or OpenSearch" if reply.status < 500 else reply.reason()
            raise EngineError(f"Cannot use {self.client.url} (HTTP {reply.status}): {what}. Check cluster.url.")
        nodes = self.client.request("GET", "/_nodes/_local?filter_path=nodes.*.version")
        versions = [node["version"] for node in nodes.parsed(_Nodes).nodes.values()] if nodes.ok else []
        if reply.is_elastic or nodes.is_elastic:
            product = "elasticsearch"
        elif versions:
            product = "opensearch"
        else:
            product = "unknown"
        return EngineInfo(product, versions[0] if versions else "unknown")

    def _get_if_allowed(self, path: str, shape: type[T], doing: str) -> T | None:
        """Return the parsed reply, or None if the thing does not exist or the login may not see it."""
        reply = self.client.call("GET", path, doing=doing, allowed=(400, 403, 404, 405, 410))
        return reply.parsed(shape) if reply.ok else None

    def is_older_than(self, release: tuple[int, int]) -> bool:
        """Return whether its version is known to come before this one. Serverless gives one that means nothing."""
        version = tuple(map(int, re.findall(r"\d+", self.info.version)))
        return not self.info.serverless and () < version < release

    def plugins(self) -> set[str]:
        reply = self._get_if_allowed("/_nodes/plugins?filter_path=nodes.*.plugins.name", _Nodes, "list its plugins")
        nodes = reply.nodes.values() if reply else []
        return {plugin["name"] for node in nodes for plugin in node["plugins"]}

    def describe(self, name: str, *, needed: bool = True) -> list[IndexState]:
        """Return the indexes behind a name, alias or pattern. A refusal is an error only if they are `needed`."""
        reply = self.client.request("GET", f"{path_of(name)}?flat_settings=true")
        if reply.status == 404 or (not needed and not reply.ok):
            return []
        if not reply.ok:
            raise self.client.refusal(reply, f"describe the index '{name}'")
        return [
            IndexState(
                concrete,
                {k.removeprefix("index."): v for k, v in body.settings.items() if v is not None},
                body.mappings,
                list(body.aliases),
            )
            for concrete, body in reply.parsed(dict[str, _Described]).items()
        ]

    def stamps(self, pattern: str) -> dict[str, Json]:
        """Return the stamp of each of ranktrial's indexes, by name. The reply is far smaller than for `describe`."""
        path = f"{path_of(pattern)}/_mapping?filter_path=*.mappings._meta.{_META_KEY}"
        found = self._get_if_allowed(path, dict[str, _Described], "list its indexes") or {}
        stamps = {name: IndexState(name, {}, body.mappings).stamp for name, body in found.items()}
        return {name: stamp for name, stamp in stamps.items() if stamp}

    def sizes(self) -> dict[str, tuple[int, int]]:
        """Return the size in bytes and the number of shards of every index that has started."""
        path = "/_stats/store?level=shards&filter_path=indices.*.total,indices.*.shards.*.routing.primary"
        stats = self._get_if_allowed(path, _Sizes, "give the sizes of its indexes")
        return {
            name: (index["total"].get("store", {}).get("size_in_bytes", 0), sum(map(len, index["shards"].values())))
            for name, index in (stats.indices if stats else {}).items()
        }

    def aliases(self) -> dict[str, list[str]]:
        found = self._get_if_allowed("/_alias", dict[str, _Described], "list its indexes") or {}
        return {index: list(body.aliases) for index, body in found.items()}

    def names(self) -> list[str]:
        """Return the names of all indexes and aliases, apart from those that start with a dot."""
        return [name for index, aliases in self.aliases().items() for name in (index, *aliases) if name[0] != "."]

    def field_caps(self, name: str) -> FieldCaps:
        """Return an index's fields and their types. Unlike the mappings, they need only the right to read."""
        caps = self._get_if_allowed(f"{path_of(name)}/_field_caps?fields=*", FieldCaps, f"list the fields of '{name}'")
        return caps or FieldCaps({})

    def probed_window(self, name: str) -> int:
        """Return the max_result_window without reading the settings. The refusal of a large search names it."""
        reply = self._search(name, {"size": DEFAULT_WINDOW, "terminate_after": 1, "_source": False})
        return min(map(int, _WINDOW_IN_ERROR.findall(reply.data)), default=DEFAULT_WINDOW)

    def has_search_pipelines(self, name: str) -> bool:
        """Return whether the engine supports search pipelines. It tries one, since the version may be hidden."""
        return self.info.product != "elasticsearch" and self._search(name, {"size": 0, **WITHOUT_PIPELINE}).ok

    def _search(self, name: str, body: Json) -> Reply:
        return self.client.request("POST", f"{path_of(name)}/_search", body)

    def stats(self, name: str) -> IndexStats | None:
        path = f"{path_of(name)}/_stats/docs,store?level=shards"
        reply = self._get_if_allowed(path, _Stats, f"give the size of '{name}'")
        if reply is None or not reply.totals.get("primaries"):
            return None
        primaries = reply.totals["primaries"]
        shards = [copies for index in reply.indices.values() for copies in index.get("shards", {}).values()]
        latest = [max(copy.get("seq_no", {}).get("max_seq_no", -1) for copy in copies) + 1 for copies in shards]
        docs = primaries["docs"]
        return IndexStats(docs["count"], docs["deleted"], primaries["store"]["size_in_bytes"], sum(latest) or None)

    def size_of_segments(self, name: str) -> int | None:
        """Return the bytes that searches read. The size in `stats` is cached, and so is wrong just after a build."""
        reply = self._get_if_allowed(f"{path_of(name)}/_segments", _Sizes, f"give the size of '{name}'")
        shards = (copies for index in reply.indices.values() for copies in index["shards"].values()) if reply else ()
        primaries = (copy for copies in shards for copy in copies if copy["routing"]["primary"])
        segments = (segment for copy in primaries for segment in copy["segments"].values() if segment["search"])
        return sum(segment["size_in_bytes"] for segment in segments) or None

    def revision(self, name: str) -> float | None:
        """Return a number that changes whenever an index's documents do, or None if the cluster gives none."""
        stats = self.stats(name)
        if stats and stats.writes:
            return stats.writes
        reply = self._search(name, {"size": 0, "aggs": {"writes": {"sum": {"field": "_seq_no"}}}})
        return reply.parsed(_ShardedReply).aggregations.get("writes", {}).get("value") if reply.ok else None

    def count(self, name: str) -> int | None:
        """Return the number of documents once every shard answers, or None if there is no such index."""
        has_pipeline = any(index.has_search_pipeline for index in self.describe(name, needed=False))

        def attempt(failures: int) -> int | None:
            if has_pipeline:  # _count goes through the default search pipeline, and cannot be told not to.
                reply = self._search(name, {"size": 0, "track_total_hits": True, **WITHOUT_PIPELINE})
            else:
                reply = self.client.request("GET", f"{path_of(name)}/_count")
            if reply.status == 404:
                return None
            if not reply.ok:
                raise self.client.refusal(reply, f"count the documents of '{name}'")
            answer = reply.parsed(_ShardedReply)
            shards = answer.shards
            if shards.successful >= shards.total:
                count = int(answer.hits.get("total", {}).get("value", answer.count))
                # A pattern that matches no index has no shards. Amazon's serverless reports none for any index.
                return count if shards.total or count else None
            raise TryAgain(
                EngineError(
                    f"Only {shards.successful} of the {shards.total} shards of '{name}' answer. "
                    "Bring the lost node back, or give the index replicas."
                )
            )

        return retried(attempt, self.client.patience)

    def await_copies(self, name: str) -> None:
        """Wait for an index's replicas, which protect nothing until they have started. A refusal is ignored."""
        wait = "wait_for_status=yellow&wait_for_no_initializing_shards=true&timeout=30s"
        self.client.request("GET", f"/_cluster/health{path_of(name)}?{wait}", retry=False)

    def refreshed_count(self, name: str) -> int | None:
        """Refresh until every copy of the index has taken part, as one that missed it would give an old count."""
        path = f"{path_of(name)}/_refresh"

        def refresh(failures: int) -> None:
            reply = self.client.call("POST", path, doing=f"refresh the index '{name}'", allowed=[404])
            if reply.ok and reply.parsed(_ShardedReply).shards.failed:
                raise TryAgain(None)

        retried(refresh, self.client.patience)
        return self.count(name)

    def merge_segments(self, name: str) -> None:
        """Merge each shard into one segment. The merge outlives a request that times out, and the next waits for it."""
        while True:
            with suppress(TooMuchAtOnce):
                reply = self.client.request("POST", f"{path_of(name)}/_forcemerge?max_num_segments=1", divisible=True)
                break
            self.count(name)  # A cluster that still answers is not given up on.
        if not reply.ok:
            raise self.client.refusal(reply, f"merge the segments of '{name}'")
        self.refreshed_count(name)

    def create(self, name: str, definition: Json) -> None:
        """Create an index. It is not an error if another job has just created it."""
        reply = self.client.call("PUT", path_of(name), definition, doing=f"create the index '{name}'", allowed=[400])
        reason = "" if reply.ok else reply.reason()
        if reply.ok or "resource_already_exists" in reason:
            return
        if "maximum" in reason and "shards open" in reason:
            raise EngineError(
                f"The cluster has no room for another shard: {reason}. Delete the indexes that you no "
                "longer need, such as those named ranktrial-*; on the local engine, 'ranktrial engine clean' does."
            )
        raise _refused_definition(reason)

    def check_definition(self, settings: Json, mappings: Json) -> None:
        """Raise if the engine would refuse to create such an index. A login that may not ask learns nothing."""
        # This only simulates a template. Its priority is high since two that overlap must not have the same.
        template = {"settings": settings, "mappings": mappings}
        body = {"index_patterns": ["ranktrial-check"], "priority": 2**31 - 2, "template": template}
        reply = self.client.request("POST", "/_index_template/_simulate", body, retry=False)
        if reply.status == 400 and "no handler found" not in reply.reason():
            raise _refused_definition(re.sub(r"composable template .*? is invalid; ", "", reply.reason()))

    def delete(self, index: IndexState) -> None:
        if index.stamp is None:
            raise EngineError(f"ranktrial did not build '{index.name}', and will not delete it.")
        self.client.call("DELETE", path_of(index.name), doing=f"delete the index '{index.name}'", allowed=[404])

    def own_indexes(self) -> list[IndexState]:
        return [index for index in self.describe("*") if index.stamp is not None]

    def pipeline_definitions(self, names: list[str]) -> Json:
        """Return the named ingest pipelines and those that they call, since each of them shapes the index."""
        found: Json = {}
        while names:
            name = names.pop()
            if name in found:
                continue
            path = f"/_ingest/pipeline{path_of(name)}"
            reply = self.client.call("GET", path, doing=f"show the pipeline '{name}'", allowed=[404])
            if not reply.ok:
                raise InputError(
                    f"index.pipeline: the cluster has no pipeline '{name}'. Create it, or define it inline."
                )
            bodies = reply.parsed(dict[str, Json]).values()
            found[name] = [body.get(key) for body in bodies for key in ("processors", "on_failure")]
            names += called_pipelines(found[name])
        return found

    def stored_scripts(self, definition: Any) -> Json:
        """Return the stored scripts that a pipeline's definition names, by id."""
        scripts = (value for key, value in entries(definition) if key in ("script", "if") and isinstance(value, dict))
        ids = {str(script["id"]) for script in scripts if "id" in script}
        return {
            name: self._get_if_allowed(f"/_scripts{path_of(name)}", Json, f"show the script '{name}'") for name in ids
        }

    def put_pipeline(self, name: str, definition: Json) -> None:
        path = f"/_ingest/pipeline{path_of(name)}"
        reply = self.client.call("PUT", path, definition, doing="store the ingest pipeline", allowed=[400])
        if not reply.ok:
            raise InputError(f"The engine refused index.pipeline: {reply.reason()}. Fix its definition.")


def called_pipelines(definition: Any) -> list[str]:
    calls = (value for key, value in entries(definition) if key == "pipeline" and isinstance(value, dict))
    # A name that is a template depends on the document, so it cannot be looked up.
    return [call["name"] for call in calls if "name" in call and "{{" not in str(call["name"])]


def _refused_definition(reason: str) -> InputError:
    fix = plugin_advice(reason) or "Fix index.params, index.settings or index.mappings."
    if "_path" in reason:
        fix = "The file that the settings name is neither here nor on the cluster. Copy it to that path here."
    return InputError(f"The engine refused the index: {reason}. {fix}")
