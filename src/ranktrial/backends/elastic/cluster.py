"""What ranktrial asks of a cluster, apart from bulk writes and searches."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from ranktrial.backends.elastic.client import Client
from ranktrial.core.job_facts import EngineInfo
from ranktrial.core.records import Json
from ranktrial.errors import EngineError, InputError
from ranktrial.runtime.retries import TryAgain, retried

DEFAULT_WINDOW = 10_000
_META_KEY = "ranktrial"


@dataclass(frozen=True)
class IndexState:
    name: str
    uuid: str
    shards: int | None
    window: int
    mappings: Json

    @property
    def stamp(self) -> Json | None:
        """What ranktrial wrote into an index that it made. None for anybody else's."""
        stamp = self.mappings.get("_meta", {}).get(_META_KEY)
        return stamp if isinstance(stamp, dict) and stamp.get("index") == self.name else None


@dataclass(frozen=True)
class IndexStats:
    lucene_docs: int
    deleted: int
    size_bytes: int


def path_of(name: str) -> str:
    return "/" + quote(name, safe="*,:")


def stamped(mappings: Json, stamp: Json) -> Json:
    return {**mappings.get("_meta", {}), _META_KEY: stamp}


class Cluster:
    """A login that may only read gets None for what it may not see."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.info = self._identify()

    def _identify(self) -> EngineInfo:
        reply = self.client.request("GET", "/")
        root = reply.json() if reply.ok else None
        if isinstance(root, dict) and isinstance(version := root.get("version"), dict):
            product = (
                "opensearch"
                if version.get("distribution") == "opensearch" or "OpenSearch" in root.get("tagline", "")
                else "elasticsearch"
            )
            return EngineInfo(product, str(version.get("number")), version.get("build_flavor") == "serverless")
        if reply.status not in (400, 403, 405):
            what = "it does not answer like Elasticsearch or OpenSearch" if reply.status < 500 else reply.reason()
            raise EngineError(f"Cannot use {self.client.url} (HTTP {reply.status}): {what}. Check cluster.url.")
        nodes = self.client.request("GET", "/_nodes/_local?filter_path=nodes.*.version")
        versions = [node["version"] for node in nodes.json().get("nodes", {}).values()] if nodes.ok else []
        product = "elasticsearch" if reply.is_elastic or nodes.is_elastic else "opensearch" if versions else "unknown"
        return EngineInfo(product, versions[0] if versions else "unknown")

    def _optional(self, path: str, doing: str) -> Any:
        reply = self.client.request("GET", path)
        if reply.status in (400, 403, 404, 405, 410):
            return None
        if not reply.ok:
            raise self.client.refusal(reply, doing)
        return reply.json()

    def has_plugin(self, name: str) -> bool:
        nodes = self._optional("/_nodes/plugins?filter_path=nodes.*.plugins.name", "list its plugins") or {}
        return any(plugin["name"] == name for node in nodes.get("nodes", {}).values() for plugin in node["plugins"])

    def describe(self, name: str, *, needed: bool = True) -> list[IndexState]:
        """The indexes behind a name, alias or pattern."""
        reply = self.client.request("GET", f"{path_of(name)}?flat_settings=true")
        if reply.status == 404 or (not needed and not reply.ok):
            return []
        if not reply.ok:
            raise self.client.refusal(reply, f"describe the index '{name}'")
        states = []
        for concrete, body in reply.json().items():
            settings = body.get("settings", {})
            shards = settings.get("index.number_of_shards")
            window = int(settings.get("index.max_result_window", DEFAULT_WINDOW))
            uuid = settings.get("index.uuid", "")
            states.append(IndexState(concrete, uuid, shards and int(shards), window, body.get("mappings", {})))
        return states

    def names(self) -> list[str]:
        aliases = self._optional("/_alias", "list its indexes") or {}
        return [name for index, body in aliases.items() for name in (index, *body["aliases"]) if name[0] != "."]

    def field_types(self, name: str) -> dict[str, Json] | None:
        """Each field's capabilities, by type."""
        reply = self._optional(f"{path_of(name)}/_field_caps?fields=*", f"list the fields of '{name}'")
        return None if reply is None else dict(reply["fields"])

    def stats(self, name: str) -> IndexStats | None:
        reply = self._optional(f"{path_of(name)}/_stats/docs,store", f"give the size of '{name}'")
        primaries = reply["_all"]["primaries"] if reply else None
        if not primaries:
            return None
        return IndexStats(primaries["docs"]["count"], primaries["docs"]["deleted"], primaries["store"]["size_in_bytes"])

    def count(self, name: str) -> int | None:
        """None if there is no such index."""

        def attempt(failures: int) -> int | None:
            reply = self.client.request("GET", f"{path_of(name)}/_count")
            if reply.status == 404:
                return None
            if not reply.ok:
                raise self.client.refusal(reply, f"count the documents of '{name}'")
            shards = reply.json()["_shards"]
            if shards["successful"] >= shards["total"]:
                return int(reply.json()["count"]) if shards["total"] else None
            raise TryAgain(
                EngineError(
                    f"Only {shards['successful']} of the {shards['total']} shards of '{name}' answer. "
                    "Bring the lost node back, or give the index replicas."
                )
            )

        return retried(attempt, self.client.patience)

    def await_copies(self, name: str) -> None:
        """A replica is no safeguard until it has started. Not every login or cluster lets us ask."""
        wait = "wait_for_status=yellow&wait_for_no_initializing_shards=true&timeout=30s"
        self.client.request("GET", f"/_cluster/health{path_of(name)}?{wait}", retry=False)

    def refreshed_count(self, name: str) -> int | None:
        """A copy that missed the refresh would go on answering from its old state."""

        def refresh(failures: int) -> None:
            reply = self.client.request("POST", f"{path_of(name)}/_refresh")
            if not reply.ok and reply.status != 404:
                raise self.client.refusal(reply, f"refresh the index '{name}'")
            if reply.ok and reply.json()["_shards"]["failed"]:
                raise TryAgain(None)

        retried(refresh, self.client.patience)
        return self.count(name)

    def create(self, name: str, definition: Json) -> bool:
        """False if somebody was quicker."""
        reply = self.client.request("PUT", path_of(name), definition)
        if reply.ok or "resource_already_exists" in reply.reason():
            return reply.ok
        if reply.status == 400:
            raise InputError(f"The engine refused the index: {reply.reason()}. Mend index.settings or index.mappings.")
        raise self.client.refusal(reply, f"create the index '{name}'")

    def delete(self, index: IndexState) -> None:
        if index.stamp is None:
            raise EngineError(f"ranktrial did not build '{index.name}', and will not delete it.")
        reply = self.client.request("DELETE", path_of(index.name))
        if not reply.ok and reply.status != 404:
            raise self.client.refusal(reply, f"delete the index '{index.name}'")

    def own_indexes(self) -> list[IndexState]:
        return [index for index in self.describe("*") if index.stamp is not None]

    def pipeline_definitions(self, names: list[str]) -> Json:
        """With those that they call, since a change to any of them changes the index."""
        found: Json = {}
        while names:
            if (name := names.pop()) in found:
                continue
            reply = self.client.request("GET", f"/_ingest/pipeline{path_of(name)}")
            if reply.status == 404:
                raise InputError(
                    f"index.pipeline: the cluster has no pipeline '{name}'. Create it, or define it inline."
                )
            if not reply.ok:
                raise self.client.refusal(reply, f"show the pipeline '{name}'")
            found[name] = [body.get(key) for body in reply.json().values() for key in ("processors", "on_failure")]
            names += called_pipelines(found[name])
        return found

    def put_pipeline(self, name: str, definition: Json) -> None:
        reply = self.client.request("PUT", f"/_ingest/pipeline{path_of(name)}", definition)
        if reply.status == 400:
            raise InputError(f"The engine refused index.pipeline: {reply.reason()}. Mend its definition.")
        if not reply.ok:
            raise self.client.refusal(reply, "store the ingest pipeline")


def called_pipelines(definition: Any) -> list[str]:
    if isinstance(definition, list):
        return [name for item in definition for name in called_pipelines(item)]
    if not isinstance(definition, dict):
        return []
    call = definition.get("pipeline")
    # A name that is a template is known only for each document.
    named = [call["name"]] if isinstance(call, dict) and "{{" not in str(call.get("name", "{{")) else []
    return named + called_pipelines(list(definition.values()))
