"""The queries worth a look: those that got worse, changed most, or found nothing."""

from collections.abc import Iterator

from ranktrial.analysis.findings import Findings
from ranktrial.errors import counted
from ranktrial.reports.behaviour_tables import changed_table, empty_table, worst_table
from ranktrial.reports.blocks import Paragraph, Section


def query_lists(findings: Findings, on_page: bool) -> Iterator[Section]:
    """Yield a section for each list of queries. The terminal shows only the one that matters most."""
    behaviour, comparison, pair = findings.behaviour, findings.comparison, findings.pair
    name = pair[1] if pair else next(iter(findings.runs))
    traffic = behaviour.traffic
    most = 50 if on_page else 10

    def note(queries: int, order: str) -> Paragraph:
        shown = f"{most} of " if queries > most else ""
        whose = f", with {name}" if len(findings.runs) > 2 else ""
        return Paragraph(f"{shown}{counted(queries, 'query', 'queries')}{order}{whose}.")

    if comparison and (worsened := comparison.worsened(name)):
        table = worst_table(findings, comparison, worsened[:most])
        yield Section("Got worse", [note(len(worsened), ", the largest drop first"), table], brief=True, key="worst")
    if pair and (changed := behaviour.most_changed(name)):
        order = f", sorted by change multiplied by {traffic.field}" if traffic else ""
        table = changed_table(findings, *pair, changed[:most])
        yield Section("Most changed", [note(len(changed), order), table], brief=not findings.is_labelled, key="changed")
    if empty := behaviour.without_results(name):
        order = f", sorted by {traffic.field}" if traffic else ""
        if pair:
            before = behaviour.runs[pair[0]].tops
            empty.sort(key=lambda qid: not before.get(qid))
            order = f", the newly empty first{order}"
        table = empty_table(findings, empty[:most])
        brief = not findings.is_labelled and not pair
        yield Section("No results", [note(len(empty), order), table], brief=brief, key="empty")
