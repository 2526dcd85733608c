"""Search templates and judges' prompts, read into the config from the files that it names."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import parse_qsl

from ranktrial.config.search_schema import OneSearch
from ranktrial.errors import InputError, some_of
from ranktrial.formats.text.console import pasted_request
from ranktrial.formats.text.text_file import TextFile

_HARMLESS_URL_PARAMS = {
    "pretty",
    "human",
    "error_trace",
    "filter_path",
    "explain",
    "size",
    "track_total_hits",
    "_source",
}


def first_file(name: str, folders: Sequence[Path]) -> Path | None:
    """Return the file of this name in the first folder that has one."""
    paths = (folder / Path(name).expanduser() for folder in folders)
    return next(filter(Path.is_file, paths), None)


def template_file(name: object, folders: Sequence[Path], cwd: Path) -> Path | None:
    """Return the file that a template names, or None if there is none or the template is written inline."""
    if not isinstance(name, str) or "{" in name:
        return None
    return first_file(name, [*(folder / "search" for folder in folders), *folders, cwd])


def inline_template(search: OneSearch, folders: Sequence[Path], cwd: Path, encoding: str | None) -> list[str]:
    """Replace the name of a template's file with its text, and return any warnings from reading it."""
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
    return file.warnings if file else []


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


def prompt_text(prompt: str | None, folders: Sequence[Path]) -> str | None:
    """Return a judge's prompt, which the config gives as a file's name or, once a job has saved it, as text."""
    if prompt is None or "{{" in prompt:
        return prompt
    path = first_file(prompt, folders)
    if path is None:
        raise InputError(f"judge.prompt: there is no file '{prompt}', here or in conf/judge. Check the path.")
    text = "".join(TextFile(path).lines()).replace("\r\n", "\n")
    if "{{" not in text:
        raise InputError(f"judge.prompt: {path} has no variable. Put {{{{ query }}}} and {{{{ document }}}} in it.")
    return text
