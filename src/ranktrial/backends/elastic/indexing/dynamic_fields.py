"""The mapping of a corpus's undeclared fields in one step, before any document is indexed."""

from contextlib import suppress

from ranktrial.backends.elastic.client import Client, TooMuchAtOnce
from ranktrial.backends.elastic.cluster import path_of
from ranktrial.backends.elastic.index_state import IndexState, write_alias
from ranktrial.backends.elastic.indexing.plan import IndexPlan
from ranktrial.backends.elastic.indexing.survey import encode
from ranktrial.core.json_values import as_list, entries
from ranktrial.core.records import Json

WORTH_A_PASS = 100
"""The fewest unmapped fields for which mapping ahead is worth reading the corpus once more."""
_NEVER_STORED = b'{"index":{"_id":"fields","if_seq_no":0,"if_primary_term":%d}}\n' % 2**62


def has_many_dynamic_fields(plan: IndexPlan) -> bool:
    return len(_unmapped(plan, plan.definition.mappings)) >= WORTH_A_PASS


def map_dynamic_fields(client: Client, plan: IndexPlan, index: IndexState) -> None:
    """Have the engine map the corpus's undeclared fields in one step, before any document is indexed.

    The engine rewrites the whole mapping for each document that brings a new field, which takes minutes for a shop with
    thousands of attributes. So it is first sent one made-up document with the first value of each such field, on a
    condition that never holds. It maps the fields by its own rules, then finds the condition false and stores nothing.
    Whatever this leaves unmapped is mapped as the documents come.

    Nothing is done if a field's first value may come from a pipeline or from another field.
    """
    copied_to = {name for key, value in entries(index.mappings) if key == "copy_to" for name in as_list(value)}
    has_pipeline = plan.pipeline or index.settings.keys() & {"default_pipeline", "final_pipeline"}
    if has_pipeline or not copied_to <= index.mappings["properties"].keys():
        return
    document = encode(_first_values(plan, _unmapped(plan, index.mappings)))
    path = f"{path_of(write_alias(index.name))}/_bulk?require_alias=true"
    with suppress(TooMuchAtOnce):
        client.request("POST", path, _NEVER_STORED + document + b"\n", divisible=True)


def _unmapped(plan: IndexPlan, mappings: Json) -> set[str]:
    """Return the corpus's unmapped fields. Dotted names are left out, since other documents may nest them."""
    if str(mappings.get("dynamic", True)).lower() != "true":
        return set()
    return {name for name in plan.survey.fields if name not in mappings["properties"] and "." not in name}


def _first_values(plan: IndexPlan, names: set[str]) -> Json:
    """Return the first value of each field. Objects are left out, since any document may add to their fields."""
    values: Json = {}
    for unit in plan.corpus_units.units(plan.survey):
        if len(values) == len(names):
            break
        for name, value in unit.source.items():
            if name in names and value not in (None, []):
                values.setdefault(name, value)
    return {name: value for name, value in values.items() if not any(entries(value))}
