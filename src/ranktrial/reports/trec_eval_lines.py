"""Figures as trec_eval prints them: under its names, in its order, and to four decimal places."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ranktrial.core.scores import Conventions, Scores
from ranktrial.formats.text.cells import escape_id
from ranktrial.scoring.measures import Measure, parse_measure

_TREC_EVAL_ORDER = (
    "num_q", "num_ret", "num_rel", "num_rel_ret", "map", "gm_map", "Rprec", "bpref", "recip_rank", "iprec_at_recall",
    "P", "recall", "ndcg", "ndcg_cut", "map_cut", "success", "set_P", "set_recall", "set_F", "rbp",
)  # fmt: skip


def trec_eval_lines(run_id: str, scores: Scores, per_query: bool) -> Iterator[str]:
    """Yield the lines that trec_eval would print for a run: each query's if asked, and then the means."""
    means = scores.means()
    named = {key: _trec_eval_name(parse_measure(key), scores.conventions) for key in means}
    keys = sorted(means, key=lambda key: (named[key].position, named[key].cutoff))
    if per_query:
        columns = scores.columns()
        for qid, row in sorted((qid, row) for row, qid in enumerate(scores.qids)):
            for key in keys:
                if key in columns and not math.isnan(value := columns[key][row]):
                    text = f"{value:.0f}" if key in scores.totals else f"{value:6.4f}"
                    yield _trec_eval_line(named[key].name, escape_id(qid), text)
    yield _trec_eval_line("runid", "all", escape_id(run_id))
    for key in keys:
        mean = means[key]
        if mean is not None:
            yield _trec_eval_line(named[key].name, "all", str(mean) if isinstance(mean, int) else f"{mean:6.4f}")


class _TrecEvalName(NamedTuple):
    name: str
    position: int = len(_TREC_EVAL_ORDER)
    cutoff: float = 0


def _trec_eval_name(measure: Measure, conventions: Conventions) -> _TrecEvalName:
    """Return a measure's name and position in trec_eval. One that trec_eval lacks keeps its name, and comes last."""
    definition = measure.definition
    if definition.trec_eval == "iprec_at_recall" and measure.meaning == Measure(measure.name, p=measure.p):
        position = _TREC_EVAL_ORDER.index("iprec_at_recall")
        return _TrecEvalName(f"iprec_at_recall_{measure.p:.2f}", position, measure.p or 0)
    if definition.graded and definition.trec_eval and conventions.gain != "linear" and not measure.spelling:
        return _TrecEvalName(str(measure._replace(gain=conventions.gain)))
    family = definition.trec_eval_cut if measure.k else definition.trec_eval
    if family is None or measure.spelling or conventions.labels != "documents":
        return _TrecEvalName(str(measure).replace(" ", ""))
    position = _TREC_EVAL_ORDER.index(family) if family in _TREC_EVAL_ORDER else len(_TREC_EVAL_ORDER)
    return _TrecEvalName(f"{family}_{measure.k}" if measure.k else family, position, measure.k or 0)


def _trec_eval_line(name: str, qid: str, value: str) -> str:
    return f"{name:<22}\t{qid}\t{value}\n"
