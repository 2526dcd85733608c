"""The queries worth a look: those that got worst, changed most, or found nothing."""

from collections.abc import Sized

from ranktrial.analysis.findings import Findings
from ranktrial.errors import counted
from ranktrial.reports.behaviour_tables import changed_table, empty_table, worst_table
from ranktrial.reports.blocks import Listing

WORST, CHANGED, EMPTY = "worst", "changed", "empty"


def query_lists(findings: Findings, most: int) -> list[Listing]:
    behaviour, comparison, pair = findings.behaviour, findings.comparison, findings.pair
    name = pair[1] if pair else next(iter(findings.runs))
    whose = f", with {name}" if len(findings.runs) > 2 else ""
    traffic = behaviour.traffic

    def note(queries: Sized, order: str) -> str:
        shown = f"{most} of " if len(queries) > most else ""
        return f"{shown}{counted(len(queries), 'query', 'queries')}{order}{whose}"

    lists = []
    if comparison and (fallen := comparison.worsened(name)):
        table = worst_table(findings, comparison, fallen[:most])
        lists.append(Listing(WORST, "Got worse", note(fallen, ", by the size of the drop"), table))
    if pair and (changed := behaviour.most_changed(name)):
        order = f", by change times {traffic.field}" if traffic else ""
        table = changed_table(findings, *pair, changed[:most])
        lists.append(Listing(CHANGED, "Most changed", note(changed, order), table))
    if empty := behaviour.without_results(name):
        before = behaviour.runs[pair[0]].tops if pair else {}
        empty.sort(key=lambda qid: not before.get(qid))
        order = (", the newly empty first" if pair else "") + (f", by {traffic.field}" if traffic else "")
        lists.append(Listing(EMPTY, "No results", note(empty, order), empty_table(findings, empty[:most])))
    return lists
