"""The command that looks for a better search."""

import shlex
from dataclasses import asdict
from pathlib import Path

from ranktrial.advice.improvement import improve_search
from ranktrial.commands.calling import Caller, command
from ranktrial.commands.jobs import with_functions
from ranktrial.commands.parameters import Function, Words
from ranktrial.commands.results import Swept
from ranktrial.core.records import Json
from ranktrial.core.warnings import warn
from ranktrial.formats.text_file import PathLike
from ranktrial.job.running import planning
from ranktrial.job.sweep import FinishedSweep
from ranktrial.runtime.files import shortened
from ranktrial.store.file_names import IMPROVED_FOLDER, WINNER


class Improved(Swept):
    """The comparison of the present search with the improved one, on held-out queries."""

    def __init__(self, finished: FinishedSweep) -> None:
        super().__init__(finished.findings, finished.folder, has_failed=False)
        improvement = self._findings.improvement
        self.signals: list[Json] = list(map(asdict, improvement.signals if improvement else ()))


@command
def improve(
    caller: Caller,
    overrides: Words = (),
    *,
    config_dir: PathLike | None = None,
    config_name: str | None = None,
    rewrite: Function | None = None,
    rerank: Function | None = None,
    judge: Function | None = None,
) -> Improved:
    """Find a better search, and test it on held-out queries.

        $ ranktrial improve dataset=files dataset.table=ratings.csv output_dir=better
        >>> ranktrial.improve(["index=standard"]).verdict

    It adds weighted clauses to the job's template, and the subfields that they need to a new index.

    Args:
        overrides: The config's key=value words, as for a job.
        config_dir: A conf folder to look in before ./conf.
        config_name: Another root config, such as a job's config.yaml.
        rewrite: The function that rewrite.function would name.
        rerank: The function that rerank.function would name.
        judge: The function that judge.function would name.
    """
    words, functions = with_functions(overrides, rewrite=rewrite, rerank=rerank, judge=judge)
    with planning(words, config_dir, config_name) as composer:
        present = composer.job(words)
    finished = improve_search(composer, words, present, functions, caller.progress)
    result, folder = Improved(finished), Path(shortened(finished.folder))
    if not caller.is_terminal:
        warn(*result.warnings)
        return result
    result._show(caller, folder, html=True)
    if result.verdict == "better":
        caller.say(
            f"The improved config: {shlex.join(['ranktrial', '--config-dir', str(folder), f'experiment={WINNER}'])}"
        )
        caller.say(f"Its files for production: {shlex.join(['ranktrial', 'ship', str(folder)])}")
    elif not finished.winners:
        caller.say(
            f"There is no winner until that is settled. The improved search is the job {folder / IMPROVED_FOLDER}."
        )
    return result
