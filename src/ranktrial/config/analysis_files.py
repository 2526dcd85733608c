"""Word lists, such as synonyms, that an index's settings name by path."""

from collections.abc import Sequence
from pathlib import Path

from ranktrial.backends.elastic.indexing.definition import flat_settings
from ranktrial.config.schema import IndexConfig
from ranktrial.config.template_files import first_file
from ranktrial.errors import InputError
from ranktrial.formats.text.text_file import TextFile

_INLINE_KEYS = {
    **{f"{key}_path": key for key in ("synonyms", "stopwords", "keywords", "mappings", "rules", "protected_words")},
    **{f"{key}_path": key for key in ("word_list", "articles", "type_table", "common_words", "keep_words")},
    "user_dictionary": "user_dictionary_rules",
}


def inline_word_lists(index: IndexConfig, folders: Sequence[Path], encoding: str | None) -> list[str]:
    """Copy local word lists into the index's settings, and so into its fingerprint, and return any warnings.

    A path that names no local file is left for the cluster to find.
    """
    settings = flat_settings(index.settings)
    warnings: list[str] = []
    for name, value in list(settings.items()):
        component, _, key = name.rpartition(".")
        if not (name.startswith("analysis.") and key in _INLINE_KEYS and isinstance(value, str)):
            continue
        path = first_file(value, folders)
        if path is None:
            continue
        inline_name = f"{component}.{_INLINE_KEYS[key]}"
        if inline_name in settings:
            raise InputError(f"index.settings has both {name} and {inline_name}. Keep one.")
        file = TextFile(path, encoding)
        lines = map(str.strip, file.lines())
        settings[inline_name] = [line for line in lines if line and not line.startswith("#")]
        del settings[name]
        index.settings = settings  # Settings with no local word list keep their nesting.
        warnings += file.warnings
    return warnings
