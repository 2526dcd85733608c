"""The command that reads a live index into a corpus file and an index definition."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ranktrial.backends.elastic.cluster import Cluster, IndexState, outside_settings
from ranktrial.backends.elastic.indexing.corpus import OWN_ID_FIELDS
from ranktrial.backends.elastic.indexing.definition import definition_from_types, definition_of
from ranktrial.backends.elastic.indexing.sharing import index_in_use
from ranktrial.backends.elastic.msearch import RawHit
from ranktrial.backends.elastic.target import START, IndexScan, Target, sequence_number
from ranktrial.backends.elastic.vectors import NATIVE_TYPES
from ranktrial.commands.calling import Caller, command
from ranktrial.commands.parameters import Words, word_list
from ranktrial.config.composer import Composer
from ranktrial.config.overrides import by_key
from ranktrial.core.records import Json
from ranktrial.core.warnings import warn, warnings_so_far
from ranktrial.errors import EngineError, InputError, counted, some_of
from ranktrial.formats.text_file import PathLike
from ranktrial.job.connection import connect
from ranktrial.runtime.files import fingerprint
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.work import Progress
from ranktrial.store.output_files import CORPUS_FILE, DEFINITION_FILE, Exported, ExportFolder, Position
from ranktrial.store.output_folder import OutputFolder


@dataclass(frozen=True)
class Export:
    """The files that `export` wrote."""

    corpus: Path
    definition: Path
    documents: int
    warnings: list[str]


@command
def export(
    caller: Caller, overrides: Words, *, config_dir: PathLike | None = None, config_name: str | None = None
) -> Export:
    """Copy a live index into files, to experiment on.

        $ ranktrial export cluster=opensearch cluster.url=http://localhost:9200 index.name=products output_dir=copy
        >>> ranktrial.export(["cluster.url=http://localhost:9200", "index.name=products", "output_dir=copy"]).corpus

    Args:
        overrides: The config's key=value words, which name the cluster, the index and output_dir.
        config_dir: A conf folder to look in before ./conf.
        config_name: Another root config, such as a job's config.yaml.
    """
    done = _export_index(Composer(config_dir, config_name), word_list(overrides), caller.progress)
    caller.print(f"Wrote {counted(done.documents, 'document')} to {done.corpus}, and their index to {done.definition}.")
    caller.show_warnings(done.warnings)
    files = shlex.join([f"dataset.corpus={done.corpus}", f"index.definition={done.definition}"])
    caller.say(f"To search a copy on the local engine, run with your labels and template: dataset=files {files}")
    return done


def _export_index(composer: Composer, words: Sequence[str], progress: Progress) -> Export:
    typed = by_key(words)
    implied = ["index=existing"] if "index.name" in typed and "index" not in typed else []
    config = composer.job([*implied, *words]).config
    if not config.index.existing:
        raise InputError("export reads a live index. Name it: index=existing index.name=NAME.")
    if config.output_dir is None:
        raise InputError("export needs a folder, in which it also resumes. Give output_dir=DIR.")
    with connect(config.cluster, progress) as cluster, index_in_use(ranktrial_home(), config.index.name or ""):
        target = Target.existing(cluster, config.index.name or "", config.index.id_field, config.index.vector_field)
        indexes = sorted(cluster.describe(target.name, needed=False), key=lambda index: index.name)
        definition = _definition(cluster, target, indexes)
        with OutputFolder(config.output_dir) as output:
            folder = ExportFolder(output.lock())
            origin = [cluster.client.url, target.name, target.id_field, target.indexes, [i.identity for i in indexes]]
            _gather(cluster, target, folder, origin, progress)
            documents, ids = folder.finish(definition)
        now = cluster.count(target.name) or 0
        if now != documents:
            warn(f"The index changed while it was read: it now has {now:,} documents, the export {documents:,}.")
    if ids < documents:
        warn(
            f"{counted(documents, 'document')} share {counted(ids, 'id')}. Export with another index.id_field, "
            "or index the first of each with dataset.repeated_ids=keep_first."
        )
    return Export(folder.path / CORPUS_FILE, folder.path / DEFINITION_FILE, documents, warnings_so_far())


def _gather(cluster: Cluster, target: Target, folder: ExportFolder, origin: list[Any], progress: Progress) -> None:
    scan, position = IndexScan(cluster, target), folder.record.position
    source = fingerprint([*origin, *scan.source_filter.values()])  # Pages that were read otherwise may lack vectors.
    if position and folder.record.source == source and scan.holds(*position):
        progress.note(f"Resuming after {counted(folder.record.documents, 'document')}.")
    else:
        folder.start(source)
    after = folder.record.position.number if folder.record.position else START
    with progress.task("Exporting", cluster.count(target.name), folder.record.documents) as advance:
        for hits in scan.pages(after):
            last = hits[-1]
            folder.add(
                [_exported(hit, target) for hit in hits], Position(last.index, last.id or "", sequence_number(last))
            )
            advance(len(hits))
    if not folder.record.documents:
        raise InputError(f"index.name: '{target.name}' has no documents. Check the name, and what the login may see.")


def _exported(hit: RawHit, target: Target) -> Exported:
    if hit.source is None:
        raise InputError(
            f"'{hit.index}' keeps no _source, so its documents cannot be read back. Use the files it was built from."
        )
    source = {name: value for name, value in hit.source.items() if name not in OWN_ID_FIELDS}
    return Exported((hit.index, hit.id or ""), target.id_of(hit), source)


def _definition(cluster: Cluster, target: Target, indexes: list[IndexState]) -> Json:
    if not indexes:
        warn(
            f"The login may not see the settings and mappings, so {DEFINITION_FILE} has only the fields' types: no "
            "analyzer, copy_to or similarity, and it will rank differently. Add the privilege view_index_metadata, "
            f"or put the reply to GET {target.name} in its place."
        )
        return definition_from_types(cluster.field_caps(target.name).fields)
    index = indexes[-1]
    definition = definition_of(index)
    if any(definition_of(other) != definition for other in indexes):
        warn(f"The indexes behind '{target.name}' differ. {DEFINITION_FILE} is that of '{index.name}'.")
    left_out = index.mappings.get("_source", {}).keys() & {"includes", "excludes"}
    if left_out:
        warn(f"The mapping has _source.{min(left_out)}, so some indexed fields are not in the export.")
    if _is_filtered(cluster, target):
        warn(
            f"'{target.name}' filters its index, and scores count all of an index's documents, so a copy will rank "
            "a little differently. To avoid that, export the index itself and filter in the template."
        )
    fields = definition["mappings"]["properties"]
    own_types = {"vector": NATIVE_TYPES, "passages": ("nested",)}
    unfit = [
        name
        for name, field in fields.items()
        if field.get("type") == "join" or (name in own_types and field.get("type") not in own_types[name])
    ]
    if unfit:
        warn(
            f"A copy cannot be built with {some_of(unfit)} as it is: ranktrial sends no routing for a join field, "
            "and gives 'vector' and 'passages' a meaning of its own. Remove or rename it in both files."
        )
    if index.has_search_pipeline:
        warn(f"The index has a default search pipeline, which {DEFINITION_FILE} leaves out.")
    outside = outside_settings(index)
    if outside:
        warn(
            f"The settings name files or sets on the cluster ({some_of(outside, 3)}). "
            f"Write their content into {DEFINITION_FILE} to use it elsewhere."
        )
    return definition


def _is_filtered(cluster: Cluster, target: Target) -> bool:
    """Return whether the target is an alias that shows clearly fewer documents than its indexes hold."""
    with suppress(EngineError):  # The login may see the alias alone.
        behind = sum(cluster.count(name) or 0 for name in target.indexes if name != target.name)
        return behind > 1.01 * (cluster.count(target.name) or 0)
    return False
