"""The JSON that other tools export. Each holds the queries' text as well as the labels."""

from collections.abc import Callable, Mapping
from typing import Any

from ranktrial.formats.labels.collector import LabelCollector
from ranktrial.formats.labels.nested_labels import is_llama_index, read_llama_index
from ranktrial.formats.labels.quepid_exports import is_quepid_book, is_quepid_case, read_quepid_book, read_quepid_case
from ranktrial.formats.labels.rank_eval import is_rank_eval, read_rank_eval
from ranktrial.formats.labels.rre import is_rre, read_rre
from ranktrial.formats.labels.workbench_judgments import is_judgment_list, read_judgment_list
from ranktrial.formats.text.inputs import FormatTable

_EXPORTS = FormatTable[Mapping[str, Any], Callable[[Mapping[str, Any], LabelCollector], None] | None](
    [
        (is_judgment_list, read_judgment_list),
        (is_quepid_book, read_quepid_book),
        (is_quepid_case, read_quepid_case),
        (is_rank_eval, read_rank_eval),
        (is_llama_index, read_llama_index),
        (is_rre, read_rre),
    ],
    otherwise=None,
)


def is_export(value: Mapping[str, Any]) -> bool:
    return _EXPORTS.reader_for(value) is not None


def read_export(export: Mapping[str, Any], collector: LabelCollector) -> None:
    """Add the queries and labels of a judgment tool's export to the collector."""
    if read := _EXPORTS.reader_for(export):
        read(export, collector)
