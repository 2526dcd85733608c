"""Why a document ranks where it does, as the sections of a report."""

from collections.abc import Iterator

from ranktrial.core.job_facts import ExplainedDocument, Explanation, FieldTokens, Reason, ScorePart
from ranktrial.errors import counted, shorten
from ranktrial.reports.blocks import Block, Bullets, Cell, Column, Paragraph, Section, Table

_MOST_PARTS = 25
_PARTS_IN_BRIEF = 3
_MOST_TOKENS = 16


def explanation_title(explanation: Explanation) -> str:
    named = "" if explanation.qid == explanation.query else f" '{explanation.qid}'"
    return f"Query{named}: {explanation.query}"


def explanation_outline(explanation: Explanation) -> list[Section]:
    sections = _in_detail(explanation, *explanation.documents) if explanation.in_detail else _in_brief(explanation)
    reasons = [pair for document in explanation.documents for pair in _reasons(document).items()]
    notes = [*explanation.notes, *(_prefixed(name, note) for name, reason in reasons for note in reason.notes)]
    sections.append(("Notes", [Bullets(list(dict.fromkeys(notes)))] if notes else []))
    return [Section(title, blocks, brief=True) for title, blocks in sections if blocks]


def _reasons(document: ExplainedDocument) -> dict[str, Reason]:
    """Return each search's reason for a document's score, named by its job and search where there are several."""
    reasons = {}
    for job, standing in document.jobs.items():
        for search, reason in standing.searches.items():
            name_parts = [job] if len(document.jobs) > 1 else []
            if search != "search":
                name_parts.append(search)
            reasons[" ".join(name_parts)] = reason
    return reasons


def _prefixed(name: str, text: str) -> str:
    return f"{name}: {text}" if name else text


def _document_name(document: ExplainedDocument, width: int = 80) -> str:
    return f"{document.id} ({shorten(document.title, width)})" if document.title else document.id


def _in_detail(explanation: Explanation, document: ExplainedDocument) -> list[tuple[str, list[Block]]]:
    label = "unjudged" if document.label is None else f"labelled {document.label:g}"
    standings = [
        _prefixed(
            job if len(document.jobs) > 1 else "", _rank_text(standing.rank, standing.score, explanation.hits[job])
        )
        for job, standing in document.jobs.items()
    ]
    reasons = _reasons(document)
    failures = [_prefixed(name, text) for name, reason in reasons.items() for text in reason.failures]
    standings += [
        _prefixed(
            name, f"Of its {reason.passages} passages, this is the {'first' if reason.score is None else 'best'}."
        )
        for name, reason in reasons.items()
        if reason.passages > 1
    ]
    tokens = list(_token_lines(reasons))
    scored = {name: reason for name, reason in reasons.items() if reason.parts}
    return [
        (f"Document {_document_name(document)}, {label}", [Bullets(standings)]),
        ("Why it does not match", [Bullets(failures)] if failures else []),
        ("What its score is made of", [_parts_table(scored)] if scored else []),
        ("Tokens", [Bullets(tokens)] if tokens else []),
    ]


def _rank_text(rank: int | None, score: float | None, hits: int) -> str:
    if rank is None:
        return f"Not among its {counted(hits, 'hit')}."
    if score is None:
        return f"Rank {rank} of {hits:,}."
    return f"Rank {rank} of {hits:,}, with a score of {score:.4g}."


def _parts_table(reasons: dict[str, Reason]) -> Table:
    """Return a row for each part of the score, with what it adds in each search and its term statistics."""
    by_name = {name: {part.name: part for part in reason.parts} for name, reason in reasons.items()}
    names = list(dict.fromkeys(part for parts in by_name.values() for part in parts))
    groups = {name: [name] for name in names[:_MOST_PARTS]}
    if len(names) > _MOST_PARTS:
        groups[f"{len(names) - _MOST_PARTS} more"] = names[_MOST_PARTS:]
    groups["total"] = names
    rows = []
    for title, group in groups.items():
        row = [Cell(title)]
        for name, parts in by_name.items():
            scores = [parts[part].score for part in group if part in parts]
            if scores:
                row += [Cell(f"{sum(scores):.3f}"), Cell(_share(sum(scores), reasons[name]))]
            else:
                row += [Cell(), Cell()]
        rows.append(row + _statistics([parts[title] for parts in by_name.values() if title in parts]))
    titles = [title for name in reasons for title in (name or "score", "share")]
    statistics = ["term freq", "doc freq", "field length"]
    return Table([Column("field: term", is_text=True), *map(Column, [*titles, *statistics])], rows)


def _share(score: float, reason: Reason) -> str:
    """Write a score as a share of the positive parts alone, so that a penalty pushes no share past 100%."""
    gained = sum(part.score for part in reason.parts if part.score > 0)
    return f"{score / gained:.0%}" if gained else ""


def _statistics(parts: list[ScorePart]) -> list[Cell]:
    """Return a part's term statistics. Where the searches differ, each one's is given, in the order of the columns."""
    columns = ([getattr(part, name) for part in parts] for name in ("frequency", "documents", "field_length"))
    return [
        Cell(" / ".join(dict.fromkeys(f"{value:,.10g}" for value in values if value is not None))) for values in columns
    ]


def _token_lines(reasons: dict[str, Reason]) -> Iterator[str]:
    """Yield a line on each field's tokens. A line that all the searches share is given only once."""
    lines = {name: list(map(_token_line, reason.tokens)) for name, reason in reasons.items()}
    shared = [line for line in next(iter(lines.values()), []) if all(line in others for others in lines.values())]
    yield from shared
    yield from (_prefixed(name, line) for name, own in lines.items() for line in own if line not in shared)


def _token_line(tokens: FieldTokens) -> str:
    line = f"In {tokens.field}, the query is {_token_list(tokens.query)}"
    missing = f" Missing: {_token_list(tokens.missing)}." if tokens.missing else ""
    if tokens.document is None:
        return f"{line}.{missing}"
    # Terms that start like a query token come first, since they show where stemming caused a mismatch.
    near = [term for term in tokens.document if any(term[:4] == token[:4] for token in tokens.query)]
    shown = tokens.document if len(tokens.document) <= _MOST_TOKENS else [*dict.fromkeys([*near, *tokens.document])]
    return f"{line}; the document has {_token_list(shown)}.{missing}"


def _token_list(tokens: list[str]) -> str:
    more = f" and {len(tokens) - _MOST_TOKENS:,} more" if len(tokens) > _MOST_TOKENS else ""
    return f"[{', '.join(shorten(token, 40) for token in tokens[:_MOST_TOKENS])}]{more}"


def _in_brief(explanation: Explanation) -> list[tuple[str, list[Block]]]:
    if not explanation.documents:
        return [("", [Paragraph("The query has no hits, and nothing relevant. Name a document to see why it fails.")])]
    ranks = [Column("rank" if job == "job" else f"{job} rank") for job in explanation.hits]
    rows = [
        [
            Cell(_document_name(document, 50)),
            Cell("" if document.label is None else f"{document.label:g}"),
            *(Cell(str(standing.rank or "none")) for standing in document.jobs.values()),
        ]
        for document in explanation.documents
    ]
    ids_by_reason: dict[tuple[str, str], list[str]] = {}
    for document in explanation.documents:
        for name, reason in _reasons(document).items():
            search = f" ({name})" if name else ""
            ids_by_reason.setdefault((search, _reason_in_brief(reason)), []).append(document.id)
    lines = [f"{', '.join(docs)}{search}: {line}" for (search, line), docs in ids_by_reason.items() if line]
    tokens = [
        _prefixed(name, f"In {analysed.field}, the query is {_token_list(analysed.query)}.")
        for name, reason in _reasons(explanation.documents[0]).items()
        for analysed in reason.tokens
    ]
    return [
        (
            "The first hits, then relevant documents that they miss",
            [Table([Column("document", is_text=True), Column("label"), *ranks], rows)],
        ),
        ("Why", [Bullets(lines)] if lines else []),
        ("Tokens", [Bullets(tokens)] if tokens else []),
    ]


def _reason_in_brief(reason: Reason) -> str:
    if reason.failures or reason.score is None:
        return " ".join(reason.failures[:_PARTS_IN_BRIEF])
    parts = [f"{part.name} {_share(part.score, reason)}".strip() for part in reason.parts[:_PARTS_IN_BRIEF]]
    return f"{reason.score:.3f}" + (f" from {'; '.join(parts)}" if parts else "")
