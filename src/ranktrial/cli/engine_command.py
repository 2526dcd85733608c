"""`ranktrial engine`: look after the local engine."""

import math
import shutil
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime

from ranktrial.backends.elastic.indexing.checkpoint import delete_with_checkpoint
from ranktrial.backends.elastic.indexing.eviction import MOST_SHARDS, bytes_on_disk, held_indexes
from ranktrial.backends.local_node import LocalEngine
from ranktrial.cli.terminal import TerminalProgress, say
from ranktrial.config.schema import ClusterConfig
from ranktrial.errors import InputError, counted, printable
from ranktrial.experiment.connection import connect
from ranktrial.reports.figures import size_text
from ranktrial.runtime.cache import cache_folder, paid_work_file
from ranktrial.runtime.cache_eviction import cache_sizes
from ranktrial.runtime.disk_limits import CACHE_LIMIT, INDEX_LIMIT, disk_limit
from ranktrial.runtime.home import ranktrial_home


def engine(flags: Namespace) -> int:
    if flags.action != "clean" and (flags.dry_run or flags.caches):
        raise InputError("--dry-run and --caches go with 'engine clean'.")
    local = LocalEngine(ranktrial_home(), TerminalProgress())
    if flags.action == "start":
        print(local.start())
    elif flags.action == "stop":
        print("Stopped." if local.stop() else "Not running.")
    elif flags.action == "status":
        _status(local)
    else:
        _clean(local, flags.dry_run, flags.caches)
    return 0


def _status(local: LocalEngine) -> None:
    status = local.status()
    print(local.start() if status.url else "Not running.")  # A node that lacks the login is replaced first.
    if status.pid or status.installed:
        process = f", process {status.pid}" if status.pid else ""
        say(f"OpenSearch {status.version} in {status.folder}{process}.")
    else:
        say("Not installed yet.")
    for line in (*(_index_lines() if status.url else ()), *_cache_lines()):
        say(line)


def _index_lines() -> Iterator[str]:
    with connect(ClusterConfig(), TerminalProgress()) as cluster:
        held = held_indexes(cluster, ranktrial_home())
    bounded, shards = [index for index in held if index.may_go], sum(index.shards for index in held)
    yield (
        f"{counted(len(bounded), 'index', 'indexes')} of jobs: {_within(bytes_on_disk(bounded), INDEX_LIMIT)}, "
        f"with an index and its clones counted once. {shards} of {MOST_SHARDS} shards."
    )
    for index in reversed(held):
        used = f"used {datetime.fromtimestamp(index.last_use):%Y-%m-%d %H:%M}" if index.last_use else ""
        facts = [index.name, index.corpus, size_text(index.size_bytes), used if index.may_go else "never evicted"]
        yield "  " + "  ".join(filter(None, facts))


def _cache_lines() -> Iterator[str]:
    sizes = cache_sizes()
    yield f"Caches: {_within(sum(sizes.values()), CACHE_LIMIT)}."
    yield from (f"  {path.stem}  {size_text(size)}" for path, size in sizes.items())
    if (paid := paid_work_file()).is_file():
        yield f"Models' labels, questions and verdicts: {size_text(paid.stat().st_size)}, never evicted."


def _within(size: int, variable: str) -> str:
    limit = disk_limit(variable)
    return f"{size_text(size)} of {'any size' if math.isinf(limit) else size_text(int(limit))} ({variable})"


def _clean(local: LocalEngine, dry_run: bool, caches: bool) -> None:
    removed = 0
    if local.status().installed:
        with connect(ClusterConfig(), TerminalProgress()) as cluster:
            for index in cluster.own_indexes():
                size = "size unknown"
                if stats := cluster.stats(index.name):
                    size = f"{counted(stats.lucene_docs, 'document')}, {size_text(stats.size_bytes)}"
                print(printable(f"{index.name}  {(index.stamp or {}).get('corpus')}  {size}"))
                removed += 1
                if not dry_run:
                    delete_with_checkpoint(cluster, ranktrial_home(), index)
    if caches and not dry_run:
        shutil.rmtree(cache_folder(), ignore_errors=True)
    what = counted(removed, "index", "indexes") + (" and the caches" if caches else "")
    print(f"Would remove {what}." if dry_run else f"Removed {what}.")
