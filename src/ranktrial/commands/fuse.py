"""The command that merges runs into one, with weights that are given or fitted."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from ranktrial.advice.tuned_fusion import tune_fusion
from ranktrial.analysis.combined_runs import fuse_runs, with_sweeps_opened
from ranktrial.analysis.inputs import named_runs, unnamed_runs
from ranktrial.commands.calling import Caller, HasInputs, command
from ranktrial.commands.parameters import Measures, Output, QrelsLike, RunLike, options_from
from ranktrial.commands.results import Compared, as_pandas
from ranktrial.core.run import Run
from ranktrial.errors import InputError, check_positive, counted
from ranktrial.formats.cells import BadValue, number
from ranktrial.formats.inputs import Reading
from ranktrial.formats.labels import refuse_ratings
from ranktrial.formats.runs import trec_lines
from ranktrial.formats.text_file import PathLike
from ranktrial.options import Flag, OrderOption, ReadingOptions, RelevanceOptions, SignificanceOption
from ranktrial.reports.verdicts import verdict_text
from ranktrial.retrieval.fusion import Fusion, method_named
from ranktrial.runtime.files import write_text
from ranktrial.runtime.work import in_threads
from ranktrial.store.output_files import refuse_job_file

if TYPE_CHECKING:
    import pandas
    import polars


class FuseOptions(OrderOption, ReadingOptions, RelevanceOptions, SignificanceOption):
    """The options of `fuse`."""


class Fused(Run, HasInputs):
    """A fused run, which can be passed wherever a run can."""

    run_name = "fused"
    weights: Sequence[float] | None = None
    rrf_k: float | None = None
    comparison: Compared | None = None
    """After tuning, the cross-validated comparison with the best single run."""

    def to_dict(self) -> dict[str, dict[str, float]]:
        return {qid: dict(hits) for qid, hits in self.hits().items()}

    def to_polars(self) -> "polars.DataFrame":
        import polars as pl

        rows = [(qid, doc, rank, s) for qid, hits in self.hits().items() for rank, (doc, s) in enumerate(hits, 1)]
        return pl.DataFrame(rows, schema=["qid", "doc_id", "rank", "score"], orient="row")

    def to_pandas(self) -> "pandas.DataFrame":
        return as_pandas(self.to_polars())

    def save(self, path: PathLike) -> Path:
        """Write it as a TREC run."""
        file = _run_file(path, self.inputs)
        write_text(file, trec_lines(self, self.run_name))
        return file

    def __repr__(self) -> str:
        return f"Fused({len(self.qids):,} queries, {len(self.scores):,} hits)"

    def _repr_html_(self) -> Any:
        return self.to_polars()._repr_html_()


def _parse_weights(given: list[list[str]]) -> list[float]:
    try:
        return [number(part, "weight") for words in given for part in ",".join(words).split(",")]
    except BadValue as fault:
        raise InputError(f"--weights: {fault}") from None


@command
def fuse(
    caller: Caller,
    runs: Annotated[Sequence[RunLike] | Mapping[str, RunLike], Flag(name="--run")],
    method: Annotated[str, Flag(metavar="rrf|minmax|zscore")] = "rrf",
    weights: Annotated[Sequence[float] | None, Flag(metavar="W", parse=_parse_weights)] = None,
    *,
    rrf_k: Annotated[float | None, Flag(metavar="K")] = None,
    depth: int | None = None,
    run_name: str = "fused",
    output: Output = None,
    tune: bool = False,
    qrels: Annotated[QrelsLike, Flag(metavar="FILE|ID", repeats=True)] = None,
    measures: Measures = None,
    **options: Unpack[FuseOptions],
) -> Fused:
    """Merge runs by RRF or a weighted sum.

        $ ranktrial fuse --run bm25.trec dense.trec --output hybrid.trec
        >>> ranktrial.fuse(["bm25.trec", "dense.trec"], "minmax", [0.3, 0.7]).save("hybrid.trec")

    Args:
        runs: Two or more run files or job folders.
        method: Reciprocal rank fusion, or a sum of scores that are normalised in either way.
        weights: A weight for each run (default: equal).
        rrf_k: The constant that RRF adds to a rank (default: 60).
        depth: How many hits to keep for each query (default: all).
        run_name: The tag in the last column of the output.
        output: The TREC run to write (default: standard output).
        tune: Fit the weights and RRF's constant, unless given, and test the gain over the best single run. Each
            labelled query is ranked by a fit to the others.
        qrels: The labels to tune on (default: a job folder's own).
    """
    if isinstance(runs, str | os.PathLike):
        raise InputError("fuse takes a list of two runs or more.")
    if not isinstance(runs, Mapping):
        runs = with_sweeps_opened(runs)
    path = None if output is None else _run_file(output, caller.inputs)
    fusion = Fusion(method_named(method), weights, Fusion.k if rrf_k is None else rrf_k)
    fusion.check(len(runs))
    check_positive("depth", depth)
    if tune:
        fits_k = fusion.method == "rrf" and rrf_k is None
        if weights is not None and not fits_k:
            raise InputError("--tune has nothing left to fit. Leave out --weights.")
        parts, chosen = named_runs(runs, None)[0], options_from(caller, measures, options)
        name = f"{run_name}, tuned" if run_name in parts else run_name
        tuned = tune_fusion(parts, name, fusion, fits_k, depth, qrels, chosen)
        caller.write(trec_lines(tuned.run, run_name), path)
        caller.say(verdict_text(tuned.findings) or "")
        caller.say(
            f"Each labelled query is ranked by a fit to others. The fit to all of them is {_flags(tuned.fusion)}"
        )
        return _result(caller, tuned.run, run_name, tuned.fusion, Compared({"": tuned.findings}, caller.inputs))
    if qrels is not None or measures is not None:
        raise InputError("--qrels and --measures are for fitting the fusion. Give --tune too, or leave them out.")
    sources = list(runs.values()) if isinstance(runs, Mapping) else unnamed_runs(list(runs))
    fused = fuse_runs(sources, fusion, options.get("order"), depth, Reading.of_files(options))
    kept = [] if caller.is_terminal else list(fused.blocks)  # The command line holds only one block at a time.
    caller.write(in_threads(lambda block: "".join(trec_lines(block, run_name)), kept or fused.blocks, workers=1), path)
    caller.say(f"Fused {len(sources)} runs over {counted(fused.n_queries, 'query', 'queries')} by {fusion.method}.")
    return _result(caller, Run.joined(kept) if kept else Run.from_hits({}), run_name, fusion)


def _flags(fusion: Fusion) -> str:
    weights = " ".join(f"{weight:g}" for weight in fusion.weights or ())
    return f"--method {fusion.method} --weights {weights}" + (
        f" --rrf-k {fusion.k:g}" if fusion.method == "rrf" else ""
    )


def _result(caller: Caller, run: Run, name: str, fusion: Fusion, comparison: Compared | None = None) -> Fused:
    result = Fused(run.qids, run.offsets, run.docs, run.scores)
    result.inputs, result.run_name, result.comparison = caller.inputs, name, comparison
    result.weights, result.rrf_k = fusion.weights, fusion.k if fusion.method == "rrf" else None
    return result


def _run_file(output: PathLike, inputs: Iterable[Path]) -> Path:
    """Return where a run may be written, and refuse a file that would be lost."""
    path = Path(output).expanduser()
    if path.resolve() in inputs:
        raise InputError(f"{output} is one of the inputs, and would be overwritten. Choose another name.")
    refuse_job_file(path)
    refuse_ratings(path)
    return path
