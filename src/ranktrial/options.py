"""The options that several commands share, each declared once with its help text.

A command takes the groups that it uses, and each key becomes a Python keyword and a flag. A config key of the same name
sets the same option. None means not chosen, so that a job's folder can supply the value that the job used.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Annotated, Any, TypedDict, get_type_hints


@dataclass(frozen=True)
class Flag:
    """An annotation that tells how a parameter appears on the command line, where its name and type do not."""

    help: str = ""
    """A command's own parameters have theirs in its docstring."""
    metavar: str | None = None
    _: KW_ONLY
    default: Any = None
    """The default of a shared option, which has no signature to hold one. A list flag with no words gives it too."""
    name: str | None = None
    """The flag, where it differs from the parameter's name."""
    positional: bool = False
    """The value needs no flag before it."""
    repeats: bool = False
    """The flag takes one value each time, and gives a list. Any other list flag takes all the words that follow it."""
    parse: Callable[[list[list[str]]], Any] | None = None
    """Make the value from the words, which come as one list for each time that the flag was given."""
    python_only: bool = False


def flag_of(annotation: Any) -> Flag:
    """Return the Flag in an annotation, or else a plain one."""
    return next((item for item in getattr(annotation, "__metadata__", ()) if isinstance(item, Flag)), Flag())


@cache
def declared(group: type) -> dict[str, Any]:
    """Return the annotation of each option in a group, by its name."""
    return get_type_hints(group, include_extras=True)


_Path = str | os.PathLike[str]
_Words = Sequence[str] | str | None


class EncodingOption(TypedDict, total=False):
    encoding: Annotated[str | None, Flag("The encoding of files that are not UTF-8, such as cp1250.", "NAME")]


class OrderOption(TypedDict, total=False):
    order: Annotated[
        str | None,
        Flag(
            "The column of a run file that orders its hits (default: score). float32 compares the scores as "
            "trec_eval 9 does, so that the nearly equal tie.",
            "score|rank|float32",
        ),
    ]


class ConflictsOption(TypedDict, total=False):
    conflicts: Annotated[str | None, Flag("What to do with labels that disagree (default: error).", "error|last|mean")]


class FileOptions(EncodingOption, total=False):
    """How any table is read."""

    columns: Annotated[
        Mapping[str, str | Sequence[str]] | _Words,
        Flag("The column or JMESPath that is the qid, query, doc, label, score, rank, count and so on.", "ROLE=NAME"),
    ]


class ReadingOptions(FileOptions, ConflictsOption, total=False):
    """How label files are read."""

    label_map: Annotated[
        Mapping[str, float] | _Words, Flag("Grades for labels that are words, such as Exact=2.", "WORD=GRADE")
    ]
    scale: Annotated[
        Sequence[float] | None, Flag("The ratings' scale, such as 1 5. LOW becomes the grade 0.", "LOW HIGH")
    ]
    query_param: Annotated[str | None, Flag("The param of a _rank_eval or RRE file that holds the query's text.")]


class CorpusOption(TypedDict, total=False):
    corpus: Annotated[
        Sequence[_Path] | _Path | None,
        Flag("The documents: for titles and texts, or to locate quotes in. May be repeated.", "PATH", repeats=True),
    ]


class LabelOptions(ReadingOptions, CorpusOption, total=False):
    """Where further labels, the queries and the documents come from."""

    add_qrels: Annotated[Any, Flag("Labels to add to a job folder's own. May be repeated.", "FILE|ID", repeats=True)]
    model_qrels: Annotated[Any, Flag("Labels to add that a model gave. May be repeated.", "FILE", repeats=True)]
    no_qrels: Annotated[bool, Flag("Use no labels, so that every hit is unjudged.", default=False)]
    query_file: Annotated[_Path | None, Flag("The queries' text and other fields.", "FILE")]
    query_field: Annotated[str | None, Flag("Its field that holds the text (default: text, query or title).")]
    queries: Annotated[Any, Flag("The queries, in place of a file: a dict by id, or texts.", python_only=True)]


class TruthOptions(TypedDict, total=False):
    """A run that stands for the labels."""

    truth: Annotated[
        Any,
        Flag("A run, such as an exact search, whose top hits are the labels. Recall is the primary measure.", "RUN"),
    ]
    truth_depth: Annotated[int | None, Flag("How many of its hits are true (default: 10).", "K")]


class RelevanceOptions(TypedDict, total=False):
    """What a label is worth."""

    min_relevance: Annotated[
        float | None, Flag("The lowest grade that is relevant (default: any above 0, but 2 for a judge or a sheet).")
    ]
    gain: Annotated[str | None, Flag("A label's gain in nDCG (default: linear).", "linear|binary|exponential")]


class ScoringOptions(RelevanceOptions, OrderOption, total=False):
    """How a run of documents is scored."""

    ks_mrr: Annotated[Sequence[int] | None, Flag("Cutoffs of mrr, in place of --measures (default: 10).", "K")]
    ks_ndcg: Annotated[Sequence[int] | None, Flag("Cutoffs of ndcg, in place of --measures (default: 10).", "K")]
    ks_recall: Annotated[
        Sequence[int] | None, Flag("Cutoffs of recall, in place of --measures (default: 100 1000).", "K")
    ]
    queries: Annotated[
        Any,
        Flag(
            "Which queries count: 'run' (the default) is those of the run that have something relevant; 'judged' adds "
            "those with nothing relevant, as trec_eval does; 'all' also those that the run lacks, as trec_eval -c "
            "does. In Python it may also be the queries themselves.",
            "run|judged|all",
        ),
    ]


class MatchOptions(TypedDict, total=False):
    """When a chunk matches a true span."""

    match: Annotated[
        str | None,
        Flag(
            "Whether a chunk must overlap a true span, or hold all of it (default: contains for quotes, iou for "
            "offsets).",
            "iou|contains",
        ),
    ]
    min_overlap: Annotated[float | None, Flag("With iou, the intersection over union to exceed (default: 0.05).")]


class SpanOptions(MatchOptions, total=False):
    """How a run is scored where the labels are quotes or spans."""

    tokenizer: Annotated[
        str | None,
        Flag("Counts the tokens of a measure such as recall@1000tokens (default: openai-community/gpt2).", "NAME"),
    ]


class SegmentOptions(TypedDict, total=False):
    """How queries are grouped and weighed."""

    segment_by: Annotated[
        _Words, Flag("Query fields to break the scores down by (default: any with few values).", "FIELD")
    ]
    weight_field: Annotated[str | None, Flag("The query field that holds traffic (default: weight or traffic).")]


class SignificanceOption(TypedDict, total=False):
    test: Annotated[
        str | None,
        Flag(
            "The paired significance test (default: a job folder's own, else t, but exact where few queries changed).",
            "t|randomisation",
        ),
    ]


class ComparingOptions(SignificanceOption, total=False):
    """How runs are compared."""

    k_rank: Annotated[
        int, Flag("A query is promoted, demoted or lost by its first relevant hit in the top K.", "K", default=10)
    ]
    k_recall: Annotated[int, Flag("The cutoff of each query's recall.", "K", default=100)]


class PairsOptions(TypedDict, total=False):
    """Which pairs of runs are tested."""

    against: Annotated[
        str | None,
        Flag("With all, test every pair, and mark each figure with the letters of the runs it beats.", "baseline|all"),
    ]
    correction: Annotated[
        str | None,
        Flag("For testing every pair: Holm's (the default), or the randomised Tukey HSD test.", "holm|tukey"),
    ]


class DigitsOption(TypedDict, total=False):
    digits: Annotated[int | None, Flag("How many decimals the tables give a run's mean (default: 4).", "N")]


class AuditOption(TypedDict, total=False):
    audit: Annotated[
        Sequence[_Path] | _Path | None,
        Flag("Take the verdict from this rated sheet of 'ranktrial audit', or from several raters' copies.", "SHEET"),
    ]


class RequireOption(TypedDict, total=False):
    require: Annotated[
        _Words,
        Flag(
            "Fail unless these hold, such as 'ndcg@10>=0.5', 'zero_results<=0.05' or "
            "'each mrr@10>=1 where must_win=yes'.",
            "GATE",
        ),
    ]


class GateOptions(RequireOption, total=False):
    """The gates on one run."""

    weighted: Annotated[
        bool,
        Flag("Weigh queries by their traffic in the gates, and in a verdict that traffic contradicts.", default=False),
    ]


class DropGateOptions(GateOptions, total=False):
    """The gates on a run that has a baseline."""

    max_drop: Annotated[float | None, Flag("Fail if the primary measure worsens by more than this.")]
    max_query_drop: Annotated[float | None, Flag("Fail if it worsens by more than this on any one query.")]
    accept: Annotated[
        Sequence[str] | _Path | None,
        Flag("Queries whose loss is accepted: their ids or texts, or a file that has one on each line.", "QUERY"),
    ]


class EndpointOptions(TypedDict, total=False):
    """Which chat model is asked."""

    url: Annotated[str | None, Flag("An OpenAI-compatible chat endpoint, up to and including /v1.")]
    model: Annotated[str | None, Flag("The endpoint's model.", "NAME")]
    api_key_env: Annotated[str | None, Flag("The environment variable that holds the endpoint's key.", "NAME")]
    concurrency: Annotated[int | None, Flag("Requests at once (default: 4, but 1 for a function).")]
    timeout: Annotated[float | None, Flag("How long to wait for one reply (default: 120).", "SECONDS")]
    no_cache: Annotated[bool, Flag("Neither reuse replies nor keep them.", default=False)]


class ChatOptions(EndpointOptions, total=False):
    """The chat model that writes questions or judges answers."""

    max_requests: Annotated[int | None, Flag("Send at most this many requests. Cached ones do not count.")]


class JobSettings(RelevanceOptions, SpanOptions, SignificanceOption, SegmentOptions, ConflictsOption):
    """The options that a job stores, so that its folder is later read as it was run. Older jobs lack some."""

    measures: list[str]


HELP_SECTIONS: dict[str, tuple[type, ...]] = {
    "Labels, queries and documents": (LabelOptions, TruthOptions, SegmentOptions),
    "Scoring": (ScoringOptions, DigitsOption),
    "Comparing": (ComparingOptions, PairsOptions, AuditOption),
    "Gates, which end with status 1 if they fail": (DropGateOptions,),
    "For RAG, where labels are quotes or spans": (SpanOptions,),
    "The model": (ChatOptions,),
}
"""The heading under which --help lists each group."""
