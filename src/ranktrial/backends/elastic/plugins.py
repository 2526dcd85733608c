"""The analysis plugins, known by the names of what they provide, for saying which one an engine lacks."""

import re

_PROVIDED = {
    "analysis-kuromoji": "kuromoji(_(tokenizer|baseform|part_of_speech|readingform|stemmer|number|iteration_mark"
    "|completion))?|ja_stop|(hiragana|katakana)_uppercase",
    "analysis-nori": "nori(_(tokenizer|part_of_speech|readingform|number))?",
    "analysis-icu": "icu_(analyzer|tokenizer|normalizer|folding|transform|collation(_keyword)?)",
    "analysis-smartcn": "smartcn(_(tokenizer|stop))?",
    "analysis-sudachi": "sudachi(_(tokenizer|baseform|part_of_speech|readingform|normalizedform|split|ja_stop))?",
    "analysis-ik": "ik_(smart|max_word)",
    "analysis-pinyin": "pinyin",
    "analysis-phonetic": "phonetic",
    "analysis-stempel": "polish(_(stem|stop))?",
    "analysis-ukrainian": "ukrainian",
}
_NOT_FOR_CJK = ("analysis-phonetic", "analysis-stempel", "analysis-ukrainian")
_UNKNOWN_NAME = re.compile(
    r"(?:under name|Unknown \w+ type) \[(\w+)\]|\[(\w+)\] (?:has not been configured|not found|declared on field)"
)


def plugin_advice(reason: str) -> str | None:
    """Return what to do if an engine's error comes from a plugin that it lacks, or else None."""
    names = [one or other for one, other in _UNKNOWN_NAME.findall(reason)]
    for plugin, provided in _PROVIDED.items():
        for name in names:
            if re.fullmatch(provided, name):
                built_in = "a built-in analyzer" if plugin in _NOT_FOR_CJK else "the analyzer cjk, as index=cjk does"
                return (
                    f"'{name}' needs the plugin {plugin}, which this engine lacks. Use {built_in}; or install the "
                    "plugin on every node of your own cluster, since the local engine takes none of these."
                )
    return None
