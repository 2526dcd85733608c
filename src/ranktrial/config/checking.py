"""Checking a composed config or a judge's flags, making their paths absolute and reading the files that they name.

Those files are search templates, judges' prompts, index definitions and word lists.
"""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from omegaconf import DictConfig
from pydantic import ValidationError

from ranktrial.backends.elastic.indexing.definition import (
    PIPELINES,
    flat_settings,
    portable_mappings,
    portable_settings,
)
from ranktrial.config.groups import Group, JudgeConfig, OneSearch
from ranktrial.config.overrides import unknown_key
from ranktrial.config.schema import (
    Config,
    IndexConfig,
    ModelConfig,
    RerankConfig,
    RewriteConfig,
    keys_under,
    with_old_defaults,
)
from ranktrial.config.secrets import read_secret, refuse_interpolated_secrets, refuse_secret, without_engine_login
from ranktrial.config.trees import chosen_holdout, plain
from ranktrial.core.records import Json
from ranktrial.errors import InputError, SeveralFaults, did_you_mean, refuse_all, some_of
from ranktrial.formats.inputs import open_input, pasted_request
from ranktrial.formats.json_files import read_values
from ranktrial.formats.text_file import TextFile
from ranktrial.runtime.user_code import NO_NAME, name_of


def checked_config(composed: DictConfig, typed_keys: Collection[str], folders: Sequence[Path], cwd: Path) -> Config:
    """Return the checked config. `folders` are the conf folders, which may hold template files."""
    unresolved = plain(composed, resolve=False)
    refuse_interpolated_secrets(unresolved)
    tree = with_old_defaults(plain(composed, resolve=True)) | {"holdout": chosen_holdout(composed, typed_keys)}
    if isinstance(tree.get("cluster"), dict):  # An interpolation may have given the login.
        tree["cluster"]["url"] = without_engine_login(tree["cluster"].get("url"))
    refuse_secret("", tree)
    try:
        config = Config.model_validate(tree)
    except ValidationError as error:
        raise InputError(key_faults(error)[0].message) from None
    for _, step in completing_steps(config, unresolved, folders, cwd):
        step()
    return config


def completing_steps(
    config: Config, unresolved: Json, folders: Sequence[Path], cwd: Path
) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield the steps that check a valid config further and read its files into it, each with its group.

    They must be taken in this order, but one that fails does not hinder the next.
    """
    yield "index", partial(_check_index_params, config, unresolved)
    for group, key in (("cluster", "password_env"), ("cluster", "api_key_env"), ("embedding", "api_key_env")):
        yield group, partial(read_secret, f"{group}.{key}", getattr(getattr(config, group), key))
    yield "rerank", partial(_refuse_caching_unnamed_functions, config)
    _make_paths_absolute(config, cwd)
    searches = {config.search.config_key(name): search for name, search in config.search.named().items()}
    for prefix, keys in {"cluster": config.cluster, **searches}.items():
        for key in _CERTIFICATE_KEYS:
            yield prefix.partition(".")[0], partial(_locate_certificate, keys, prefix, key, cwd)
    encoding = config.dataset.encoding
    beside = [Path(config.index.definition).parent] if config.index.definition else []
    yield "index", partial(_inline_definition, config.index, encoding)
    word_list_folders = [*beside, cwd, *(folder / "index" for folder in folders), *folders]
    yield "index", partial(_inline_word_lists, config.index, word_list_folders, encoding)
    yield "judge", partial(_inline_prompt, config.judge, [*(folder / "judge" for folder in folders), *folders, cwd])
    for search in (config.search, *config.search.searches.values()):
        yield "search", partial(_inline_template, search, folders, cwd, encoding)


class KeyFault(NamedTuple):
    path: list[str]
    message: str
    is_of_one_key: bool
    """Whether the key is wrong in itself. Otherwise it is a group that is missing, or whose keys do not agree."""


def key_faults(error: ValidationError, within: Sequence[str] = ()) -> list[KeyFault]:
    """Turn pydantic's error into one line for each mistake.

    Unknown keys come first, since a typo also leaves the intended key unset.
    """
    faults: list[KeyFault] = []
    unions: list[list[str]] = []
    for found in sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden"):
        # Pydantic's location also names the members of a union, such as str or list[str], which are not keys.
        located = [str(part) for part in (*within, *found["loc"])]
        path = [part for part in located if not re.search(r"[\[\]]|^(str|int|float)$", part)]
        if found["type"] == "extra_forbidden":
            faults.append(KeyFault(located, str(unknown_key(located[:-1], located[-1])), True))
            continue
        if any(path[: len(union)] == union for union in unions):
            continue  # A value that fits no member of a union is refused once by each.
        if path != located:
            unions.append(list(takewhile(path.__contains__, located)))
        cause = found.get("ctx", {}).get("error")
        messages = cause.faults if isinstance(cause, SeveralFaults) else [found["msg"].removeprefix("Value error, ")]
        if found["type"] == "literal_error":
            choices = re.findall(r"'(\w+)'", found["ctx"]["expected"])
            messages = [f"'{found['input']}' is not known. {did_you_mean(str(found['input']), choices)}"]
        is_of_a_group = found["type"] in ("value_error", "missing") and keys_under(path) is not None
        for message in messages:
            sentence = message if message.endswith((".", "?")) else f"{message}."
            faults.append(KeyFault(path, f"{'.'.join(path) or 'Config'}: {sentence}", not is_of_a_group))
    return faults


def _check_index_params(config: Config, unresolved: Json) -> None:
    """Refuse an index param that no ${...} reads, since it is probably a typo."""
    read = set(re.findall(r"\$\{(?:index|\.*)\.params\.(\w+)", json.dumps(unresolved, default=str)))
    unread = []
    for name in sorted(config.index.params.keys() - read):
        if config.index.resolved_params.get(name) != config.index.params[name]:
            hint = did_you_mean(name, read) if read else f"Use it as ${{index.params.{name}}}, or remove it."
            unread.append(f"index.params.{name} is read by no setting or mapping. {hint}")
    refuse_all(unread)


def _stages(config: Config) -> list[OneSearch | RewriteConfig | RerankConfig]:
    return [*config.search.named().values(), config.rewrite, config.rerank]


def _refuse_caching_unnamed_functions(config: Config) -> None:
    for stage in _stages(config):
        file, _, function = (stage.function or "").rpartition(":")
        if file == NO_NAME and (stage.cache or (config.search.cache and isinstance(stage, OneSearch))):
            raise InputError(
                f"The results of '{function}' cannot be cached: a function with no name to import it by "
                "cannot be distinguished from another. Leave cache out, or move it to a module."
            )


def judge_config(flags: Mapping[str, Any], dry_run: bool) -> JudgeConfig:
    """Check the judge's flags and ignore others. `function` may be the function itself; a dry run needs no API key."""
    given = {name: _as_in_a_config(flags[name]) for name in JudgeConfig.model_fields if flags.get(name) is not None}
    if flags.get("no_cache"):
        given["cache"] = False
    if dry_run:
        given.pop("api_key_env", None)
    if given.keys().isdisjoint(["url", "model", "function"]):
        raise InputError(
            "No judge is chosen, so nothing was sent. Give --url and --model for a chat endpoint, "
            "--model minilm for a local cross-encoder, or --function."
        )
    refuse_secret("judge", given)
    try:
        config = JudgeConfig.model_validate(given)
    except ValidationError as error:
        raise InputError(key_faults(error, ["judge"])[0].message) from None
    _inline_prompt(config, [Path.cwd(), Path("conf/judge")])
    return config


def _as_in_a_config(value: Any) -> Any:
    if callable(value):
        return name_of(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


_PATH_KEYS = {
    "index": ("definition",),
    "dataset": ("path", "corpus", "table", "queries", "model_qrels", "root", "questions"),
    "gates": ("baseline",),
}
_CERTIFICATE_KEYS = ("ca_certs", "client_cert", "client_key")
FILE_KEYS = {*chain(*_PATH_KEYS.values()), *_CERTIFICATE_KEYS, "qrels", "template", "prompt", "function"}
"""In any group, a key of one of these names may name a file."""


def _make_paths_absolute(config: Config, cwd: Path) -> None:
    """Make the config's paths absolute, since its jobs and its saved copy may run from another folder."""

    def absolute(path: str) -> str:
        return str(cwd / Path(path).expanduser())

    for name, keys in _PATH_KEYS.items():
        group = getattr(config, name)
        for key in keys:
            value = getattr(group, key)
            if isinstance(value, str):
                setattr(group, key, absolute(value))
            elif value is not None:
                setattr(group, key, [absolute(path) for path in value])

    if isinstance(config.gates.accept, str) and Path(absolute(config.gates.accept)).is_file():
        config.gates.accept = absolute(config.gates.accept)
    # A name that is not on disk is an ir_datasets id, or a model on the hub.
    config.dataset.qrels = [absolute(path) if Path(absolute(path)).is_file() else path for path in config.dataset.qrels]
    models: list[ModelConfig | JudgeConfig] = [config.embedding, config.rerank]
    if config.judge.thresholds:  # Only then is its model a local one of the user's choice.
        models.append(config.judge)
    for group in models:
        if group.model and Path(absolute(group.model)).is_dir():
            group.model = absolute(group.model)

    for group in (*_stages(config), config.judge):
        file, _, name = (group.function or "").rpartition(":")
        if file.endswith(".py"):
            group.function = f"{absolute(file)}:{name}"


def _locate_certificate(group: Group, prefix: str, key: str, cwd: Path) -> None:
    if getattr(group, key) is not None:
        path = cwd / Path(getattr(group, key)).expanduser()
        if not path.exists():
            raise InputError(f"{prefix}.{key}: there is no file {path}. Check the path.")
        setattr(group, key, str(path))


def _first_file(name: str, folders: Sequence[Path]) -> Path | None:
    paths = (folder / Path(name).expanduser() for folder in folders)
    return next(filter(Path.is_file, paths), None)


def template_file(name: object, folders: Sequence[Path], cwd: Path) -> Path | None:
    """Return the file that a template names, or None if there is none or the template is written inline."""
    if not isinstance(name, str) or "{" in name:
        return None
    return _first_file(name, [*(folder / "search" for folder in folders), *folders, cwd])


def _inline_template(search: OneSearch, folders: Sequence[Path], cwd: Path, encoding: str | None) -> None:
    """Replace the name of a template's file with its text."""
    path = template_file(search.template, folders, cwd)
    file = TextFile(path, encoding) if path else None
    if file:
        search.template = "".join(file.lines())
    elif isinstance(search.template, str) and "{" not in search.template:
        raise InputError(
            f"search.template: there is no file '{search.template}', here or in conf/search. Check the path."
        )
    if isinstance(search.template, str) and search.kind == "engine":
        search.template = _search_body(search.template, file.name if file else "search.template")


_HARMLESS_URL_PARAMS = {
    "pretty", "human", "error_trace", "filter_path", "explain", "size", "track_total_hits", "_source",
}  # fmt: skip


def _search_body(text: str, source: str) -> str:
    """Return the template without the request line that a console paste starts with. A job searches its own index."""
    request = pasted_request(text)
    if request is None:
        return text
    path, _, parameters = request.target.partition("?")
    if not path.rstrip("/").endswith("_search"):
        fix = "Save its source as a .mustache file" if path.endswith("/template") else "Give a request to _search"
        raise InputError(f"{source} is a request to {some_of([path])}. {fix}.")
    others = sorted({name for name, _ in parse_qsl(parameters, keep_blank_values=True)} - _HARMLESS_URL_PARAMS)
    if others:
        raise InputError(
            f"{source}: its first line sets {some_of(others)}, which would be lost. Move it into the body."
        )
    return request.body


def _inline_prompt(judge: JudgeConfig, folders: Sequence[Path]) -> None:
    """Replace the name of a prompt's file with its text. A config that a job has saved holds the text already."""
    prompt = judge.prompt
    if prompt is None or "{{" in prompt:
        return
    path = _first_file(prompt, folders)
    if path is None:
        raise InputError(f"judge.prompt: there is no file '{prompt}', here or in conf/judge. Check the path.")
    text = "".join(TextFile(path).lines()).replace("\r\n", "\n")
    if "{{" not in text:
        raise InputError(f"judge.prompt: {path} has no variable. Put {{{{ query }}}} and {{{{ document }}}} in it.")
    judge.prompt = text


_DEFINITION_PARTS = {"settings", "mappings", "aliases"}


def _inline_definition(index: IndexConfig, encoding: str | None) -> None:
    """Merge the config's settings and mappings over those of index.definition.

    The file's aliases belong to the production index, and are left out.
    """
    if index.definition is None:
        return
    if "analyzer" in index.params and "dynamic_templates" in index.mappings:
        raise InputError(
            "index.definition would be overwritten by the built-in mappings of the chosen index option. "
            "Choose index=custom."
        )
    file = open_input(index.definition, encoding)
    body = read_definition(file)
    settings = flat_settings(body.get("settings", {}))
    is_from_live_index = any(name in settings for name in ("uuid", "provided_name", "creation_date"))
    if is_from_live_index:
        settings = portable_settings(settings) | {name: settings[name] for name in PIPELINES if name in settings}
    index.settings = settings | flat_settings(index.settings)
    index.mappings = _merged(portable_mappings(body.get("mappings", {})), index.mappings)
    index.definition, index.resolved_definition = None, index.definition


def read_definition(file: TextFile) -> Json:
    """Return the file's settings and mappings. A reply to GET index has them under the index's name."""
    values = [value for _, value in read_values(file)]
    body = values[0] if len(values) == 1 and isinstance(values[0], dict) else {}
    if body and body.keys().isdisjoint(_DEFINITION_PARTS) and all(_is_definition(value) for value in body.values()):
        if len(body) > 1:
            raise file.error(None, f"it describes {len(body)} indexes ({some_of(body, 3)}). Keep one.")
        [body] = body.values()
    elif stray := sorted(body.keys() - _DEFINITION_PARTS):
        raise file.error(None, f"an index has settings and mappings, but no {some_of(stray, 3)}. Move or remove that.")
    if not _is_definition(body):
        raise file.error(None, "it is no index definition. Give a JSON object with settings or mappings.")
    return body


def _is_definition(body: object) -> bool:
    parts = [body[part] for part in ("settings", "mappings") if part in body] if isinstance(body, dict) else []
    return bool(parts) and all(isinstance(part, dict) for part in parts)


def _merged(under: Json, over: Json) -> Json:
    both = (key for key in over if isinstance(over[key], dict) and isinstance(under.get(key), dict))
    return under | over | {key: _merged(under[key], over[key]) for key in both}


_INLINE_KEYS = {
    **{f"{key}_path": key for key in ("synonyms", "stopwords", "keywords", "mappings", "rules", "protected_words")},
    **{f"{key}_path": key for key in ("word_list", "articles", "type_table", "common_words", "keep_words")},
    "user_dictionary": "user_dictionary_rules",
}


def _inline_word_lists(index: IndexConfig, folders: Sequence[Path], encoding: str | None) -> None:
    """Copy local word lists into the index's settings, and so into its fingerprint.

    A path that names no local file is left for the cluster to find.
    """
    settings = flat_settings(index.settings)
    for name, value in list(settings.items()):
        component, _, key = name.rpartition(".")
        if not (name.startswith("analysis.") and key in _INLINE_KEYS and isinstance(value, str)):
            continue
        path = _first_file(value, folders)
        if path is None:
            continue
        inline_name = f"{component}.{_INLINE_KEYS[key]}"
        if inline_name in settings:
            raise InputError(f"index.settings has both {name} and {inline_name}. Keep one.")
        lines = map(str.strip, TextFile(path, encoding).lines())
        settings[inline_name] = [line for line in lines if line and not line.startswith("#")]
        del settings[name]
        index.settings = settings  # Settings with no local word list keep their nesting.
