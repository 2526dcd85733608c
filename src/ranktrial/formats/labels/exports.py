"""The JSON that other tools export. Each holds the queries' text as well as the labels."""

from collections.abc import Callable, Mapping
from typing import Any

from ranktrial.formats.labels import nested_labels, quepid_exports, rank_eval, rre, workbench_judgments
from ranktrial.formats.labels.collector import LabelCollector

Reader = Callable[[Mapping[str, Any], LabelCollector], None]
_SHAPES: list[tuple[Callable[[Mapping[str, Any]], bool], Reader]] = [
    (workbench_judgments.is_judgment_list, workbench_judgments.read_judgment_list),
    (quepid_exports.is_book, quepid_exports.read_book),
    (quepid_exports.is_case, quepid_exports.read_case),
    (rank_eval.is_rank_eval, rank_eval.read_rank_eval),
    (nested_labels.is_llama_index, nested_labels.read_llama_index),
    (rre.is_rre, rre.read_rre),
]


def reader_of(value: Mapping[str, Any]) -> Reader | None:
    return next((read for fits, read in _SHAPES if fits(value)), None)
