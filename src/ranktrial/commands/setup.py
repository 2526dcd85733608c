"""The commands that start a project and look after the local engine."""

import math
import shutil
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from ranktrial.backends.elastic.indexing.bulk import delete_with_checkpoint
from ranktrial.backends.elastic.indexing.sharing import MOST_SHARDS, bytes_on_disk, local_indexes
from ranktrial.backends.local_node import LocalEngine
from ranktrial.commands.calling import Caller, command
from ranktrial.config.schema import ClusterConfig
from ranktrial.datasets.dataset import SAMPLES
from ranktrial.errors import InputError, counted
from ranktrial.job.connection import connect
from ranktrial.options import Flag
from ranktrial.reports.blocks import size_text
from ranktrial.runtime.cache import CACHE_LIMIT, INDEX_LIMIT, cache_folder, cache_sizes, disk_limit, paid_work_file
from ranktrial.runtime.home import ranktrial_home
from ranktrial.runtime.work import Progress


@command
def init(caller: Caller, *, examples: bool = False) -> list[Path]:
    """Write a conf/ folder to edit.

        $ ranktrial init --examples
        >>> ranktrial.init()

    It overwrites nothing, and returns the files that it wrote.

    Args:
        examples: Also copy the bundled sample data to examples/.
    """
    copies = {SAMPLES / "starter": Path("conf")}
    if examples:
        copies |= {SAMPLES / name: Path("examples") / name for name in ("shop", "rag", "hardware")}
    written = []
    for source, destination in copies.items():
        for path in sorted(path for path in source.rglob("*") if path.is_file() and path.suffix != ".pyc"):
            copy = destination / path.relative_to(source)
            if copy.exists():
                caller.print(f"kept   {copy}")
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            caller.print(f"wrote  {copy}")
            written.append(copy)
    caller.say("Next: ranktrial -m search=bm25,mine")
    return written


def local_engine_url() -> str:
    """Return the local engine's URL, which holds its secret login. The engine is installed and started if need be."""
    return LocalEngine(ranktrial_home(), Progress()).start()


@command
def engine(
    caller: Caller,
    action: Annotated[Literal["status", "start", "stop", "clean"], Flag(positional=True)],
    *,
    dry_run: bool = False,
    caches: bool = False,
) -> str:
    """Start, stop, inspect or clean the local OpenSearch.

        $ ranktrial engine status
        >>> ranktrial.engine("stop")

    It returns the last line that the command prints, which for a running engine's `start` and `status` is its URL.

    Args:
        action: Jobs start it by themselves. status lists its indexes and caches, and clean removes the indexes.
        dry_run: With clean, only list what would go.
        caches: With clean, remove cached results and embeddings too.
    """
    if action != "clean" and (dry_run or caches):
        raise InputError("--dry-run and --caches go with 'engine clean'.")
    local = LocalEngine(ranktrial_home(), caller.progress)
    if action == "status":
        return _status(caller, local)
    if action == "start":
        outcome = local.start()
    elif action == "stop":
        outcome = "Stopped." if local.stop() else "Not running."
    elif action == "clean":
        outcome = _clean(caller, local, dry_run, caches)
    else:
        raise InputError(f"Unknown action '{action}'. Choose status, start, stop or clean.")
    caller.print(outcome)
    return outcome


def _status(caller: Caller, local: LocalEngine) -> str:
    status = local.status()
    outcome = local.start() if status.url else "Not running."  # A node that lacks the login is replaced first.
    caller.print(outcome)
    if status.pid or status.installed:
        process = f", process {status.pid}" if status.pid else ""
        caller.say(f"OpenSearch {status.version} in {status.folder}{process}.")
    else:
        caller.say("Not installed yet.")
    for line in (*(_index_lines(caller.progress) if status.url else ()), *_cache_lines()):
        caller.say(line)
    return outcome


def _index_lines(progress: Progress) -> Iterator[str]:
    with connect(ClusterConfig(), progress) as cluster:
        held = local_indexes(cluster, ranktrial_home())
    bounded, shards = [index for index in held if index.is_evictable], sum(index.shards for index in held)
    yield (
        f"{counted(len(bounded), 'index', 'indexes')} of jobs: {_within(bytes_on_disk(bounded), INDEX_LIMIT)}, "
        f"with an index and its clones counted once. {shards} of {MOST_SHARDS} shards."
    )
    for index in reversed(held):
        used = f"used {datetime.fromtimestamp(index.last_use):%Y-%m-%d %H:%M}" if index.last_use else ""
        facts = [index.name, index.corpus, size_text(index.size_bytes), used if index.is_evictable else "never evicted"]
        yield "  " + "  ".join(filter(None, facts))


def _cache_lines() -> Iterator[str]:
    sizes = cache_sizes()
    yield f"Caches: {_within(sum(sizes.values()), CACHE_LIMIT)}."
    yield from (f"  {path.stem}  {size_text(size)}" for path, size in sizes.items())
    paid = paid_work_file()
    if paid.is_file():
        yield f"Models' labels, questions and verdicts: {size_text(paid.stat().st_size)}, never evicted."


def _within(size: int, variable: str) -> str:
    limit = disk_limit(variable)
    return f"{size_text(size)} of {'any size' if math.isinf(limit) else size_text(int(limit))} ({variable})"


def _clean(caller: Caller, local: LocalEngine, dry_run: bool, caches: bool) -> str:
    removed = 0
    if local.status().installed:
        with connect(ClusterConfig(), caller.progress) as cluster:
            for index in cluster.own_indexes():
                size = "size unknown"
                stats = cluster.stats(index.name)
                if stats:
                    size = f"{counted(stats.lucene_docs, 'document')}, {size_text(stats.size_bytes)}"
                caller.print(f"{index.name}  {(index.stamp or {}).get('corpus')}  {size}")
                removed += 1
                if not dry_run:
                    delete_with_checkpoint(cluster, ranktrial_home(), index)
    if caches and not dry_run:
        shutil.rmtree(cache_folder(), ignore_errors=True)
    what = counted(removed, "index", "indexes") + (" and the caches" if caches else "")
    return f"Would remove {what}." if dry_run else f"Removed {what}."
