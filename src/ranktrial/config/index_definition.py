"""The file that index.definition names: a create-index body, or the reply to GET index."""

from ranktrial.backends.elastic.indexing.definition import flat_settings
from ranktrial.backends.elastic.portable_definition import PIPELINES, portable_mappings, portable_settings
from ranktrial.config.schema import IndexConfig
from ranktrial.core.records import Json
from ranktrial.errors import InputError, some_of
from ranktrial.formats.text.inputs import open_input
from ranktrial.formats.text.json_files import read_values
from ranktrial.formats.text.text_file import TextFile

_DEFINITION_PARTS = {"settings", "mappings", "aliases"}


def inline_definition(index: IndexConfig, encoding: str | None) -> list[str]:
    """Merge the config's settings and mappings over those of index.definition, and return any warnings.

    The file's aliases belong to the production index, and are left out.
    """
    if index.definition is None:
        return []
    if "analyzer" in index.params and "dynamic_templates" in index.mappings:
        raise InputError(
            "index.definition would be overwritten by the built-in mappings of the chosen index option. "
            "Choose index=custom."
        )
    file = open_input(index.definition, encoding)
    body = _read_definition(file)
    settings = flat_settings(body.get("settings", {}))
    is_from_live_index = any(name in settings for name in ("uuid", "provided_name", "creation_date"))
    if is_from_live_index:
        settings = portable_settings(settings) | {name: settings[name] for name in PIPELINES if name in settings}
    index.settings = settings | flat_settings(index.settings)
    index.mappings = _merged(portable_mappings(body.get("mappings", {})), index.mappings)
    index.definition, index.resolved_definition = None, index.definition
    return file.warnings


def _read_definition(file: TextFile) -> Json:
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
    return {part: body[part] for part in ("settings", "mappings") if part in body}


def _is_definition(body: object) -> bool:
    parts = [body[part] for part in ("settings", "mappings") if part in body] if isinstance(body, dict) else []
    return bool(parts) and all(isinstance(part, dict) for part in parts)


def _merged(under: Json, over: Json) -> Json:
    both = (key for key in over if isinstance(over[key], dict) and isinstance(under.get(key), dict))
    return under | over | {key: _merged(under[key], over[key]) for key in both}
