"""What a file is, when it is nothing that was expected."""

import re

from ranktrial.formats.text.markup import first_tags, is_html

_UNEXPECTED_STARTS = {
    r"version https://git-lfs": "a Git LFS pointer, and not the file itself: run git lfs pull",
    r"(?>(?:#|//|```)[^\n]*+\s++)++(?:\{\s*\"|\[\s*[{\[])": "JSON under a comment or a Markdown fence: remove that",
    r"```\w*\s*\n": "text in a Markdown fence: remove that",
    r"curl [^']*+'\s*\{": "a curl command: keep only its body",
    r"[^\n]*\|\s*\n\|? *:?-{3,}:? *\|": "a Markdown table: save it as CSV",
    r"\{\\rtf": "a rich text file: save it as plain text",
    r"(?>#[^\n]*+\s++)*+[\d.]+\s+qid:\d+\s": "RankLib judgments",
}


def what_it_is(start: str) -> str | None:
    """Describe an unexpected kind of file from its start, for an error. Return None if it may be a table."""
    if is_html(start):
        return "an HTML page"
    tags = first_tags(start)
    if len(tags) > 1:
        if {"top", "topic"} & set(tags[:2]):
            return "TREC topics"
        return "TREC documents" if "docno" in tags else f"XML or SGML that starts with <{tags[0]}>"
    return next(
        (what for pattern, what in _UNEXPECTED_STARTS.items() if re.match(pattern, start.lstrip()[:4000])), None
    )
