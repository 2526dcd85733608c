"""The commands that read logs of searches and clicks."""

from functools import partial
from typing import Annotated, Unpack

import polars as pl

from ranktrial.commands.calling import Caller, command
from ranktrial.commands.parameters import Output, Paths, Seed, Words, path_list
from ranktrial.commands.results import LogRows, frame_of
from ranktrial.formats.inputs import Reading
from ranktrial.logs.clicks import ClickSettings, labelled_clicks
from ranktrial.logs.queries import sample_queries
from ranktrial.options import FileOptions, Flag
from ranktrial.store.output_files import click_labels_path, query_set_lines, query_set_path


@command
def queries(
    caller: Caller,
    logs: Annotated[Paths, Flag(positional=True)],
    *,
    size: int = 500,
    seed: Seed = 0,
    output: Output = None,
    **options: Unpack[FileOptions],
) -> LogRows:
    """Sample queries from a search log, by their traffic.

        $ ranktrial queries searches.log --output queries.jsonl
        >>> ranktrial.queries("searches.log", size=200).to_polars()

    Args:
        logs: Files with a query on each line, a table of queries and counts, a server's request log, or User
            Behavior Insights (UBI) records.
        size: How many queries to sample.
        output: The query set, as JSON Lines or a .csv (default: standard output).
    """
    paths = path_list(logs)
    path = None if output is None else query_set_path(output, paths)
    sample = sample_queries(paths, size, seed, caller.progress, Reading.of_files(options))
    caller.write(query_set_lines(sample.rows, path), path)
    for line in (sample.summary(), *sample.dropped.notes()):
        caller.say(line)
    return LogRows(partial(frame_of, sample.rows), sample.summary(), sample.dropped.as_dict())


@command
def clicks(
    caller: Caller,
    logs: Annotated[Paths, Flag(positional=True)],
    *,
    model: Annotated[str | None, Flag(metavar="coec|sdbn")] = None,
    prior_grade: float | None = None,
    prior_weight: float | None = None,
    min_views: int = 1,
    click_actions: Annotated[Words | None, Flag(metavar="NAME")] = None,
    output: Output = None,
    **options: Unpack[FileOptions],
) -> LogRows:
    """Turn a click log into labels.

        $ ranktrial clicks clicks.csv --output labels.jsonl
        >>> ranktrial.evaluate("new.trec", ranktrial.clicks("clicks.csv"))

    Args:
        logs: User Behavior Insights (UBI) records, or a table of views and clicks.
        model: The click model, which is clicks over expected clicks or a simplified dynamic Bayesian network
            (default: coec).
        prior_grade: The label of a pair with no evidence. Only what lies above it counts (default: 1 for coec, the
            log's click rate for sdbn).
        prior_weight: How much evidence that prior is worth (default: 2 expected clicks for coec, 10 views for sdbn).
        min_views: Leave out pairs that were seen less often.
        click_actions: The events that are clicks (default: click and the like).
        output: The labels, as JSON Lines (default: standard output).
    """
    paths = path_list(logs)
    path = None if output is None else click_labels_path(output, paths)
    settings = ClickSettings(model, prior_grade, prior_weight, min_views, click_actions, Reading.of_files(options))
    with labelled_clicks(paths, settings, caller.progress) as labeller:
        frames = labeller.frames()
        kept = [] if caller.is_terminal else list(frames)  # The command line holds only one frame at a time.
        caller.write((frame.write_ndjson() for frame in kept or frames), path)
    for line in (labeller.summary(), *labeller.dropped.notes()):
        caller.say(line)
    return LogRows(partial(pl.concat, kept), labeller.summary(), labeller.dropped.as_dict())
