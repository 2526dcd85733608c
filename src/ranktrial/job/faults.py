"""Reporting at once all the faults that can be known before a job or a sweep starts its work.

They are looked for only after one has been met, so a sound config pays nothing and a lone fault keeps its message.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ranktrial.config.composer import Composer
from ranktrial.config.faults import config_faults
from ranktrial.config.hydra_sweep import UnfitSweep
from ranktrial.config.schema import Config
from ranktrial.core.records import as_list
from ranktrial.core.warnings import quietly
from ranktrial.datasets.dataset import check_beir_folder
from ranktrial.errors import InputError, SeveralFaults, faults_in
from ranktrial.formats.text_file import TextFile
from ranktrial.job.searches import api_templates, refuse_unread_params, searches_of
from ranktrial.runtime.user_code import load_function


def refuse_several_faults(composer: Composer, words: Sequence[str], known: Sequence[str] = ()) -> None:
    """Raise one error for all the faults of a job's or a sweep's words, if they have more than one."""
    faults = [*known, *config_faults(composer, words, _input_faults)]
    if len(faults) > 1:
        raise SeveralFaults(faults) from None


@contextmanager
def reporting_all_config_faults(composer: Composer, words: Sequence[str]) -> Iterator[None]:
    """Add the other faults of these words to one that is met while they are composed."""
    try:
        yield
    except InputError as error:
        refuse_several_faults(composer, words, faults_in(error) if isinstance(error, UnfitSweep) else ())
        raise


@contextmanager
def reporting_all_input_faults(config: Config) -> Iterator[None]:
    """Add a valid config's other missing files and broken templates to the first that its job meets."""
    try:
        yield
    except InputError as error:
        faults = _input_faults(config)
        if len(faults) > 1 and any(fault.endswith(faults_in(error)[0]) for fault in faults):
            raise SeveralFaults(faults) from None
        raise


@quietly()
def _input_faults(config: Config) -> list[str]:
    faults = []
    for key, check in _input_checks(config):
        try:
            check()
        except InputError as error:
            faults += [fault if fault.startswith(key) else f"{key}: {fault}" for fault in faults_in(error)]
    return list(dict.fromkeys(faults))


def _input_checks(config: Config) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield each check with the key that it is about. None reads data, imports a user's code or sends a request."""
    for key, path in _named_files(config):
        if not os.path.exists(Path(path).expanduser()):  # noqa: PTH110 (Path.exists raises on some bad names)
            yield key, partial(TextFile, path)
    if config.dataset.path:
        yield "dataset.path", partial(check_beir_folder, Path(config.dataset.path))
    searches = {config.search.config_key(name): search for name, search in config.search.named().items()}
    for group, stage in (
        *searches.items(),
        *((name, getattr(config, name)) for name in ("rewrite", "rerank", "judge")),
    ):
        file = (stage.function or "").rpartition(":")[0]
        if file.endswith(".py") and not Path(file).is_file():
            yield group, partial(load_function, f"{group}.function", str(stage.function))
    yield "search", partial(_check_templates, config)


def _named_files(config: Config) -> Iterator[tuple[str, str]]:
    data = config.dataset
    paths = {
        "dataset.corpus": [path for path in as_list(data.corpus) if not re.search(r"[*?[]", path)],
        # A name with no extension may be an ir_datasets id.
        "dataset.qrels": [path for path in data.qrels if Path(path).suffix[1:].isalpha()],
        **{f"dataset.{key}": getattr(data, key) for key in ("table", "queries", "model_qrels", "root", "questions")},
        "gates.baseline": config.gates.baseline,
    }
    if config.index.existing:  # A live index holds the documents, so the corpus is not read.
        del paths["dataset.corpus"]
    return ((key, path) for key, named in paths.items() for path in as_list(named))


def _check_templates(config: Config) -> None:
    api_templates(config)
    read = {search.name: search.template.params for search in searches_of(config) if not search.mustache}
    refuse_unread_params(config.search, read)
