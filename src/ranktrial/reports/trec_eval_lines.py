"""Figures as trec_eval prints them: under its names, in its order, and to four places."""

import math
from collections.abc import Iterator

from ranktrial.core.scores import Conventions, Scores
from ranktrial.formats.text.cells import escape_id
from ranktrial.scoring.measures import Measure
from ranktrial.scoring.spellings import parse_measure

_WHOLE_LIST = {"rprec": "Rprec", "mrr": "recip_rank", "precision": "set_P", "recall": "set_recall", "f1": "set_F"}
_AT_A_CUTOFF = {"precision": "P", "recall": "recall", "ndcg": "ndcg_cut", "map": "map_cut", "success": "success"}
_ORDER = (
    "num_q", "num_ret", "num_rel", "num_rel_ret", "map", "gm_map", "Rprec", "bpref", "recip_rank", "iprec_at_recall",
    "P", "recall", "ndcg", "ndcg_cut", "map_cut", "success", "set_P", "set_recall", "set_F", "rbp",
)  # fmt: skip


def trec_eval_lines(run_id: str, scores: Scores, per_query: bool) -> Iterator[str]:
    means = scores.means()
    named = {key: _named(parse_measure(key), scores.conventions) for key in means}
    keys = sorted(means, key=lambda key: named[key][:2])
    columns = scores.columns()
    for qid, row in sorted((qid, row) for row, qid in enumerate(scores.qids)) if per_query else ():
        for key in filter(columns.__contains__, keys):
            if not math.isnan(value := columns[key][row]):
                yield _line(named[key][2], escape_id(qid), f"{value:.0f}" if key in scores.totals else f"{value:6.4f}")
    yield _line("runid", "all", escape_id(run_id))
    for key in keys:
        if (mean := means[key]) is not None:
            yield _line(named[key][2], "all", str(mean) if isinstance(mean, int) else f"{mean:6.4f}")


def _named(measure: Measure, conventions: Conventions) -> tuple[int, float, str]:
    """Its place, and its name. One that trec_eval lacks keeps its own, and comes last."""
    if measure.meaning == Measure("iprec", p=measure.p):
        return _ORDER.index("iprec_at_recall"), measure.p or 0, f"iprec_at_recall_{measure.p:.2f}"
    if measure.name in ("ndcg", "rbp") and conventions.gain != "linear" and not measure.spelling:
        return len(_ORDER), 0, str(measure._replace(gain=conventions.gain))
    family = _AT_A_CUTOFF.get(measure.name) if measure.k else _WHOLE_LIST.get(measure.name, measure.name)
    if family not in _ORDER or measure.spelling or conventions.labels != "documents":
        return len(_ORDER), 0, str(measure).replace(" ", "")
    return _ORDER.index(family), measure.k or 0, f"{family}_{measure.k}" if measure.k else family


def _line(name: str, qid: str, value: str) -> str:
    return f"{name:<22}\t{qid}\t{value}\n"
