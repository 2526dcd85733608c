"""Whether some labels belong to some runs at all. Labels that do not would give a figure that means nothing."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice

from ranktrial.core.labels import Labels
from ranktrial.core.run import Run
from ranktrial.core.scores import Scores
from ranktrial.errors import InputError, counted, some_of

DEFAULT_QRELS = "msmarco-passage/dev/small"
_MOST_QUERY_IDS = range(1_215, 1_102_401)
"""All but one of the default labels' query ids lie here."""
_PASSAGE_IDS = range(8_841_823)
_HOW_TO_GIVE_LABELS = "Give its own labels as --qrels, or --no-qrels for none."


def refuse_unlike_ms_marco(name: str, sample: Run) -> None:
    """Refuse a run whose ids cannot be MS MARCO's. This needs no labels, which may take minutes to download."""
    docs = sample.cut(1).docs.as_list()
    for kind, ids, known in (("queries", sample.qids, _MOST_QUERY_IDS), ("documents", docs, _PASSAGE_IDS)):
        foreign = [one for one in ids if one != "2" and not (one.isdecimal() and len(one) < 8 and int(one) in known)]
        if 2 * len(foreign) > len(ids):
            raise InputError(
                f"With no --qrels, the labels are MS MARCO's ({DEFAULT_QRELS}), and the {kind} of {name} are not "
                f"({some_of(foreign, 3)}). {_HOW_TO_GIVE_LABELS}"
            )


def is_mostly_labelled(qids: Sequence[str], labels: Labels) -> bool:
    return 2 * sum(qid in labels.qrels for qid in qids) >= len(qids)


def refuse_other_split(name: str, qids: Sequence[str], default: Labels) -> None:
    """Refuse a run that shares only some stray ids with the default labels. A run of all dev queries has them all."""
    shared = sum(qid in default.qrels for qid in qids)
    if 2 * shared < min(len(qids), len(default.qrels)):
        raise InputError(
            f"With no --qrels, the labels are MS MARCO's ({DEFAULT_QRELS}), and they have {shared:,} of the "
            f"{counted(len(qids), 'query', 'queries')} of {name}. {_HOW_TO_GIVE_LABELS}"
        )


_ENOUGH_HITS = 100
"""Fewer hits than this may all be unlabelled by chance."""


def finds_labelled(scores: Scores) -> bool:
    return any(judged.hits for judged in scores.asked.values())


def refuse_unrelated_ids(
    hits: Iterable[Sequence[str]], labels: Labels, in_corpus: Callable[[list[str]], Collection[str]]
) -> None:
    """Refuse many hits of which none is labelled for any query, unless one corpus has ids from both sides.

    `hits` are the ids of all the runs, in any blocks. `in_corpus` returns those of some ids that the corpus has.
    """
    if labels.spans is not None or not labels.qrels:
        return
    labelled, examples, total = labels.judged_ids(), dict[str, None](), 0
    for docs in hits:
        if not labelled.isdisjoint(docs):
            return
        total += len(docs)
        if len(examples) < _ENOUGH_HITS:
            examples |= dict.fromkeys(docs[: 10 * _ENOUGH_HITS])
    if total < _ENOUGH_HITS:
        return
    present = in_corpus([*examples, *labelled])
    if not labelled.isdisjoint(present) and not examples.keys().isdisjoint(present):
        return
    known = dict.fromkeys(doc for grades in islice(labels.qrels.values(), 3) for doc in grades)
    raise InputError(
        f"None of the {total:,} hits has an id that the labels know: the hits are like {some_of(list(examples)[:3])}, "
        f"the labels like {some_of(list(known)[:3])}. Use one kind of id in both. If they are of one kind, show it "
        "with --corpus or dataset.corpus."
    )
