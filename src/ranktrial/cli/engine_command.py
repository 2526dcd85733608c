"""`ranktrial engine`: look after the local engine."""

import shutil
from argparse import Namespace

from ranktrial.backends.elastic.indexing.builder import checkpoint_path
from ranktrial.backends.local_node import LocalEngine
from ranktrial.cli.terminal import TerminalProgress, say
from ranktrial.config.schema import ClusterConfig
from ranktrial.errors import InputError, counted, printable
from ranktrial.experiment.connection import connect
from ranktrial.reports.figures import size_text
from ranktrial.runtime.cache import cache_folder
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
        status = local.status()
        print(status.url or "Not running.")
        where = f"OpenSearch {status.version} in {status.folder}"
        say(
            f"{where}, process {status.pid}."
            if status.pid
            else f"{where}."
            if status.installed
            else "Not installed yet."
        )
    else:
        _clean(local, flags.dry_run, flags.caches)
    return 0


def _clean(local: LocalEngine, dry_run: bool, caches: bool) -> None:
    removed = 0
    if local.status().installed:
        with connect(ClusterConfig(), TerminalProgress()) as cluster:
            for index in cluster.own_indexes():
                stats = cluster.stats(index.name)
                size = (
                    f"{counted(stats.lucene_docs, 'document')}, {size_text(stats.size_bytes)}"
                    if stats
                    else "size unknown"
                )
                print(printable(f"{index.name}  {(index.stamp or {}).get('corpus')}  {size}"))
                removed += 1
                if not dry_run:
                    cluster.delete(index)
                    checkpoint_path(ranktrial_home(), index).unlink(missing_ok=True)
    if caches and not dry_run:
        shutil.rmtree(cache_folder(), ignore_errors=True)
    what = counted(removed, "index", "indexes") + (" and the caches" if caches else "")
    print(f"Would remove {what}." if dry_run else f"Removed {what}.")
