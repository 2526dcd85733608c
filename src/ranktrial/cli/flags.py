"""The commands and their flags. Imports nothing heavy, so that --help is instant."""

import argparse
import re
from typing import Any, NoReturn

from ranktrial.errors import InputError, did_you_mean

ALIASES = {"evaluate_student_search_results": "evaluate-spans", "evaluate_student_answers": "evaluate-answers"}
COMMANDS = {
    "init": "write a small commented conf/ folder here",
    "check": "validate config, data, template and connection; write nothing",
    "export": "read a live index into a corpus and an index definition",
    "explain": "tell why a hit scores as it does, or why a document was missed",
    "queries": "draw a query set from a search log, in proportion to traffic",
    "clicks": "turn a click log into labels",
    "evaluate": "score one run file or job folder",
    "compare": "compare a candidate run with a baseline",
    "matrix": "compare several runs, or a sweep's folder",
    "table": "set systems against datasets, with significance marks, as for a paper",
    "history": "chart jobs in the order that they ran, and catch a slow decline",
    "fuse": "merge runs by RRF or a weighted sum",
    "pool": "list the unjudged hits most worth judging",
    "judge": "have a model label the unjudged hits of stored runs",
    "audit": "draw the pairs that people should rate to settle a comparison",
    "label": "rate a sheet in the browser",
    "questions": "have a model write RAG questions from a folder, each with its quote",
    "evaluate-spans": "score RAG results against quotes or character spans",
    "evaluate-answers": "score generated answers by their words, or by their meaning with a model",
    "engine": "status, start, stop or clean the local engine",
}


TAKE_OVERRIDES = ("check", "export")
REPORTING = ("evaluate", "compare", "matrix", "history", "evaluate-spans", "evaluate-answers")


class Parser(argparse.ArgumentParser):
    """Errors are one line, and flags may be spelt with underscores."""

    def __init__(self, command: str, **settings: Any) -> None:
        settings.setdefault("description", COMMANDS.get(command, "")[:1].upper() + COMMANDS.get(command, "")[1:] + ".")
        super().__init__(f"ranktrial {command}".strip(), allow_abbrev=False, **settings)

    def read(self, arguments: list[str]) -> argparse.Namespace:
        spelt = _with_dashes(arguments)
        flags = list(self._option_string_actions)
        for word in spelt:
            if (flag := word.partition("=")[0]).startswith("--") and flag not in flags:
                raise InputError(f"{self.prog} has no flag {flag}. {did_you_mean(flag, flags)}")
        named = [word.partition("=")[0] for word in spelt]
        for flag, action in self._option_string_actions.items():
            if flag.endswith(("-run", "-file")) and named.count(flag) > 1 and type(action) is argparse._StoreAction:
                raise InputError(f"{self.prog} takes {flag} once. For several runs, use 'ranktrial matrix'.")
        if sum(word == "-" or word.endswith("=-") for word in _without_output(spelt)) > 1:
            raise InputError("Standard input is named twice, and holds one file. Give the other by its path.")
        return self.parse_intermixed_args(spelt)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[:1].upper()}{message[1:]}. See '{self.prog} --help'.")


def _without_output(words: list[str]) -> list[str]:
    return [word for before, word in zip(["", *words], words, strict=False) if "--output" not in (before, word[:8])]


def _with_dashes(arguments: list[str]) -> list[str]:
    return [re.sub(r"^--[\w-]+", lambda flag: flag[0].replace("_", "-"), word) for word in arguments]


def output_and_inputs(arguments: list[str]) -> tuple[str | None, list[str]]:
    """--output-dir, and all else that may be a path. It must work on a command whose other flags are wrong."""
    parser = Parser("", add_help=False)
    parser.add_argument("--output-dir", nargs="?")
    known, others = parser.parse_known_args(_with_dashes(arguments))
    after_names = (word[at + 1 :] for word in others for at, char in enumerate(word) if char == "=")
    return known.output_dir, [*others, *after_names]


def parser_for(command: str) -> Parser:
    parser = Parser(command)
    _FLAGS[command](parser)
    if command not in ("engine", "explain", "init"):
        parser.add_argument("--encoding", metavar="NAME", help="of the files that are not UTF-8, such as cp1250")
    return parser


def _output(parser: Parser) -> None:
    parser.add_argument("--output-dir", metavar="DIR", help="where the report goes (outputs/<date>/<time>)")
    _format(parser)


def _format(parser: Parser) -> None:
    forms = ("table", "json", "tsv", "trec", "markdown", "latex")
    parser.add_argument("--format", choices=forms, default="table", help="what goes to standard output (table)")
    parser.add_argument("--per-query", action="store_true", help="print each query's figures too")


def _require(add: Any) -> None:
    examples = "such as 'ndcg@10>=0.5', 'zero_results<=0.05' or 'each mrr@10>=1 where must_win=yes'"
    add("--require", nargs="+", action="extend", default=[], metavar="GATE", help=examples)


def _order(add: Any) -> None:
    add("--order", metavar="score|rank", help="which column of a run file orders it (score)")


def _labels(add: Any, default: str) -> None:
    add(
        "--qrels",
        action="append",
        metavar="FILE|ID",
        help=f"judgments: a file or an ir_datasets id; repeat to merge ({default})",
    )
    add(
        "--add-qrels",
        action="append",
        metavar="FILE|ID",
        help="judgments to add to a job folder's own; may be repeated",
    )
    add("--model-qrels", action="append", metavar="FILE", help="judgments to add that a model gave; may be repeated")
    add("--query-file", metavar="FILE", help="the queries' text and other fields")
    add("--query-field", metavar="FIELD", help="which field of the query file is the text (text, query or title)")
    _label_rules(add)


def _label_rules(add: Any) -> None:
    add("--conflicts", metavar="error|last|mean", help="what to do with labels that disagree (error)")
    add("--label-map", nargs="+", action="extend", metavar="WORD=GRADE", help="for labels that are words: Exact=2")
    add("--query-param", metavar="NAME", help="which param of a _rank_eval or RRE file is the query's text")


def _gains(add: Any) -> None:
    add("--min-relevance", type=float, metavar="X", help="the lowest label that is relevant (any above 0)")
    add("--gain", metavar="linear|binary|exponential", help="a label's gain in nDCG (linear)")


def _overlap(add: Any) -> None:
    add("--min-overlap", type=float, metavar="X", help="spans match above this intersection over union (0.05)")
    add("--match", metavar="iou|contains", help="what finds a true span (contains for quotes, iou for offsets)")


def _tokenizer(add: Any) -> None:
    add("--tokenizer", metavar="NAME", help="for a budget such as recall@1000tokens (openai-community/gpt2)")


def _chat(parser: Parser, title: str = "for generated answers: the model that judges them") -> None:
    add = parser.add_argument_group(title).add_argument
    add("--url", help="an OpenAI-compatible chat endpoint, up to and including /v1")
    add("--model", metavar="NAME", help="the endpoint's model")
    add("--api-key-env", metavar="NAME", help="the environment variable that holds the endpoint's key")
    add("--max-requests", type=int, metavar="N", help="the most to send; cached ones are free (all)")
    add("--concurrency", type=int, metavar="N", help="requests at once (4)")
    add("--no-cache", action="store_true", help="neither reuse replies nor keep them")


def _measures(add: Any) -> None:
    examples = "such as ndcg@10 'P(rel=2)@10', or official; the first is the primary one"
    add("--measures", nargs="+", action="extend", metavar="M", help=examples)


def _conventions(add: Any) -> None:
    _gains(add)
    _order(add)
    counted = (
        "'judged' adds those with nothing relevant, as trec_eval does; 'all' those that the run lacks, as -c (run)"
    )
    add("--queries", metavar="run|judged|all", help=counted)


def _scoring(parser: Parser) -> None:
    _output(parser)
    add = parser.add_argument_group("labels and texts").add_argument
    _labels(add, "a job folder's own, else msmarco-passage/dev/small")
    add("--no-qrels", action="store_true", help="use no labels, and tell only of empty results and overlap")
    add(
        "--corpus",
        action="append",
        metavar="PATH",
        help="documents, for titles; for RAG, the folder that quotes are placed in",
    )
    add("--segment-by", nargs="+", metavar="FIELD", help="query fields to break results down by (any with few values)")
    add("--weight-field", metavar="FIELD", help="the query field that holds traffic (weight or traffic)")
    add = parser.add_argument_group("scoring").add_argument
    _measures(add)
    for name, default in (("mrr", "10"), ("ndcg", "10"), ("recall", "100 1000")):
        add(f"--ks-{name}", nargs="+", type=int, metavar="K", help=f"cutoffs of {name}, without --measures ({default})")
    _conventions(add)
    _overlap(add)
    _tokenizer(add)
    _require(add)
    add("--weighted", action="store_true", help="the gates weigh queries by their traffic")


def _comparing(parser: Parser) -> None:
    _scoring(parser)
    kinds = "save the charts too (svg; unasked, with --format markdown or latex)"
    parser.add_argument("--charts", nargs="*", choices=("svg", "pdf", "png"), help=kinds)
    add = parser.add_argument_group("comparing").add_argument
    add("--test", metavar="t|randomisation", help="the paired test (a job folder's own, else t)")
    add("--max-drop", type=float, metavar="X", help="a gate: the primary measure may worsen by at most this")
    add("--max-query-drop", type=float, metavar="X", help="a gate: it may worsen by at most this on any one query")
    add("--k-rank", type=int, default=10, metavar="K", help="depth of the movement buckets (10)")
    add("--k-recall", type=int, default=100, metavar="K", help="depth of per-query recall (100)")


def _audited(parser: Parser) -> None:
    parser.add_argument(
        "--audit", metavar="SHEET", help="a rated sheet from 'ranktrial audit', which gives the verdict"
    )


def _evaluate(parser: Parser) -> None:
    parser.add_argument("--run", required=True, help="a run file or a job folder")
    parser.add_argument("--run-name", default="run", metavar="NAME", help="its name in the report (run)")
    parser.add_argument("--html", action="store_true", help="write report.html too")
    _scoring(parser)
    _chat(parser)


def _compare(parser: Parser) -> None:
    for role in ("baseline", "candidate"):
        parser.add_argument(f"--{role}-run", required=True, metavar="RUN", help="a run file or a job folder")
        parser.add_argument(f"--{role}-name", default=role, metavar="NAME", help=f"its name in the report ({role})")
    _audited(parser)
    _comparing(parser)
    _chat(parser)


def _matrix(parser: Parser) -> None:
    parser.add_argument("sweep", nargs="?", metavar="SWEEP", help="a sweep's folder, in place of --run")
    parser.add_argument(
        "--run",
        nargs="+",
        action="extend",
        default=[],
        metavar="[NAME=]PATH",
        help="two or more; by default named by file",
    )
    parser.add_argument("--baseline-name", metavar="NAME", help="the run that the others are compared with (the first)")
    _audited(parser)
    _comparing(parser)
    _chat(parser)


def _table(parser: Parser) -> None:
    add = parser.add_argument
    add("sweeps", nargs="*", metavar="SWEEP", help="sweeps' folders")
    of_one = "a dataset, its judgments and its runs, which are matched by name; may be repeated"
    add("--dataset", nargs="+", action="append", default=[], metavar=("NAME QRELS", "[NAME=]RUN"), help=of_one)
    add("--baseline-name", metavar="NAME", help="the run that the others are tested against (the first)")
    add("--test", metavar="t|randomisation", help="the paired test (t)")
    _format(parser)
    _measures(add)
    _conventions(add)
    _label_rules(add)


def _history(parser: Parser) -> None:
    parser.add_argument("folders", nargs="+", metavar="FOLDER", help="job folders, or a folder that holds them")
    _comparing(parser)


def _queries(parser: Parser) -> None:
    add = parser.add_argument
    add("logs", nargs="+", metavar="LOG", help="a query on each line, a table of queries and counts, or UBI records")
    add("--size", type=int, default=500, metavar="N", help="how many queries to draw (500)")
    add("--seed", type=int, default=0, metavar="N", help="the same seed and log give the same set (0)")
    add("--output", metavar="FILE", help="the query set, as JSON Lines or a .csv (standard output)")


def _clicks(parser: Parser) -> None:
    add = parser.add_argument
    add("logs", nargs="+", metavar="LOG", help="UBI records, or a table of impressions or of counts")
    add("--model", metavar="sdbn|coec", help="the click model (sdbn; coec for counts by position)")
    add("--prior-grade", type=float, metavar="X", help="the label of a pair with no evidence (the log's rate; coec: 1)")
    add("--prior-weight", type=float, metavar="X", help="in times seen (10); for coec, in expected clicks (2)")
    add("--min-views", type=int, default=1, metavar="N", help="leave out pairs that were seen less often (1)")
    add("--click-actions", nargs="+", metavar="NAME", help="the events that count as a click (click and the like)")
    add("--output", metavar="FILE", help="the labels, as JSON Lines (standard output)")


def _fuse(parser: Parser) -> None:
    add = parser.add_argument
    add("--run", nargs="+", action="extend", required=True, help="two or more run files or job folders")
    add(
        "--method",
        default="rrf",
        metavar="rrf|minmax|zscore",
        help="reciprocal ranks, or a sum of normalised scores (rrf)",
    )
    add("--weights", nargs="+", metavar="W", help="one for each run (equal)")
    add("--rrf-k", type=float, default=60, metavar="K", help="RRF's constant (60)")
    add("--depth", type=int, metavar="N", help="hits to keep for each query (all)")
    add("--run-name", default="fused", metavar="NAME", help="the tag column (fused)")
    add("--output", metavar="FILE", help="the TREC run to write (standard output)")
    _order(add)


def _pool(parser: Parser) -> None:
    add = parser.add_argument
    _pooled(add)
    add("--limit", type=int, metavar="N", help="the most pairs to list (all)")
    _shown(add)
    add("--output", metavar="FILE", help="a CSV sheet or, as .json, a book for Quepid (standard output)")


def _pooled(add: Any) -> None:
    add("--run", nargs="+", action="extend", required=True, help="run files, job folders or a sweep's folder")
    _hits_to_read(add)
    add("--no-qrels", action="store_true", help="take every hit as unjudged")
    add("--depth", type=int, default=10, metavar="N", help="how far down each ranking to look (10)")


def _hits_to_read(add: Any) -> None:
    _labels(add, "a job folder's own, else none")
    add("--corpus", action="append", metavar="PATH", help="the documents (those that a job kept or searched)")
    _order(add)


def _shown(add: Any) -> None:
    add("--fields", nargs="+", action="extend", metavar="FIELD", help="fields to show beside the title and text")
    add("--picture", metavar="FIELD", help="the field that holds the address of a picture")


def _judge(parser: Parser) -> None:
    _pooled(add := parser.add_argument)
    add("--dry-run", action="store_true", help="count the pairs and tokens, and send nothing")
    add("--output", metavar="FILE", help="the labels, as JSON Lines (standard output)")
    add = parser.add_argument_group("the judge").add_argument
    add("--url", help="an OpenAI-compatible chat endpoint, up to and including /v1")
    add("--model", metavar="NAME", help="the endpoint's model; with no --url, minilm or another local cross-encoder")
    add("--api-key-env", metavar="NAME", help="the environment variable that holds the endpoint's key")
    add("--prompt", metavar="FILE", help="a Jinja file of your own")
    add("--thresholds", nargs=3, type=float, metavar="X", help="a cross-encoder's scores for the grades 1, 2 and 3")
    add("--function", metavar="FILE.py:NAME", help="a function of your own, called as function(question, document)")
    add("--fields", nargs="+", action="extend", metavar="FIELD", help="what it reads of a document (title and text)")
    add("--max-pairs", type=int, metavar="N", help="the most pairs to send; cached ones are free (all)")
    add("--shared-pairs", type=int, metavar="N", help="also grade so many hits that people labelled, to compare (0)")
    add("--concurrency", type=int, metavar="N", help="requests at once (4; for a function, 1)")
    add("--no-cache", action="store_true", help="neither reuse grades nor keep them")


def _audit(parser: Parser) -> None:
    add = parser.add_argument
    add("sweep", nargs="?", metavar="SWEEP", help="a sweep's folder, to audit its winner against its baseline")
    for role in ("baseline", "candidate"):
        add(f"--{role}-run", metavar="RUN", help="a run file or a job folder")
    add("--run", nargs="+", action="extend", default=[], metavar="[NAME=]PATH", help="several runs, as for matrix")
    add("--baseline-name", metavar="NAME", help="of a sweep or of several runs (the first)")
    _hits_to_read(add)
    add("--measures", nargs="+", action="extend", metavar="M", help="ndcg@K is audited as dcg@K; or precision@K")
    _gains(add)
    add("--budget", type=int, default=200, metavar="N", help="about how many pairs to draw (200)")
    add("--seed", type=int, default=0, metavar="N", help="the same seed and runs give the same sheet (0)")
    _shown(add)
    add("--output", metavar="FILE", help="the CSV sheet (standard output)")


def _label(parser: Parser) -> None:
    add = parser.add_argument
    add("sheet", metavar="SHEET", help="a CSV sheet from audit or pool, which gets the ratings")
    add("--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (any free one)")
    add("--no-browser", action="store_true", help="only print the address")
    add("--fields", nargs="+", action="extend", metavar="COLUMN", help="the columns to show (those that --fields drew)")
    add("--picture", metavar="COLUMN", help="the column that holds the address of a picture (picture)")


def _questions(parser: Parser) -> None:
    add = parser.add_argument
    add("--corpus", required=True, metavar="PATH", help="a folder of files, or a corpus file")
    add("--count", type=int, default=100, metavar="N", help="how many questions to keep (100)")
    add("--seed", type=int, default=0, metavar="N", help="the same seed and corpus give the same passages (0)")
    add("--include", nargs="+", action="extend", default=[], metavar="GLOB", help="the files to ask about (all)")
    add("--exclude", nargs="+", action="extend", default=[], metavar="GLOB", help="beside .git, .env files and keys")
    add("--dry-run", action="store_true", help="count the requests and tokens, and send nothing")
    add("--output", metavar="FILE", help="the questions, as JSON Lines, .json or .csv (standard output)")
    _chat(parser, "the model that writes them")


def _of_rag_results(parser: Parser) -> None:
    add = parser.add_argument
    add("--corpus", action="append", metavar="PATH", help="the folder that quotes, contexts and spans are from")
    add("--html", action="store_true", help="write report.html too")
    _overlap(add)
    _require(add)
    _output(parser)


def _evaluate_spans(parser: Parser) -> None:
    add = parser.add_argument
    add("results", metavar="RESULTS", help="JSON with search_results, or rows with retrieved_contexts")
    add("dataset", metavar="DATASET", help="JSON with rag_questions, or rows of a question and a quote")
    add("--k", type=int, default=10, help="the most sources a question may have (10)")
    add("--max-context-length", type=int, default=2000, metavar="N", help="the longest span allowed (2000)")
    add("--threshold", type=float, metavar="X", help="the Recall@5 needed to pass; wins over --criteria (0.5)")
    add("--criteria", choices=("code", "docs"), help="a threshold of 0.5 or 0.8")
    add("--measures", nargs="+", action="extend", metavar="M", help="such as recall@4000chars; the first is primary")
    _tokenizer(add)
    _of_rag_results(parser)


def _evaluate_answers(parser: Parser) -> None:
    add = parser.add_argument
    add("answers", metavar="ANSWERS", help="JSON with search_results, or rows, each with an answer")
    add(
        "dataset",
        metavar="DATASET",
        nargs="?",
        help="the questions with their reference answers, unless ANSWERS has them",
    )
    add("--measures", nargs="+", action="extend", metavar="M", help="such as correctness (all that the files allow)")
    add("--dry-run", action="store_true", help="count the requests and tokens, and send nothing")
    _of_rag_results(parser)
    _chat(parser, "the model that judges correctness and faithfulness")


def _engine(parser: Parser) -> None:
    parser.add_argument(
        "action", choices=("status", "start", "stop", "clean"), help="clean removes the indexes that ranktrial made"
    )
    parser.add_argument("--dry-run", action="store_true", help="with clean: only list")
    parser.add_argument("--caches", action="store_true", help="with clean: remove cached results and embeddings too")


def _explain(parser: Parser) -> None:
    add = parser.add_argument
    add("job", metavar="JOB", help="a job folder, whose index must still be there")
    add("query", metavar="QUERY", help="a query's id or text")
    add("doc", metavar="DOC", nargs="?", help="a document's id (the first hits and the missed ones, in brief)")
    add("--baseline", metavar="JOB", help="another job, to set beside it")


def _init(parser: Parser) -> None:
    parser.add_argument("--examples", action="store_true", help="also copy the bundled sample data to examples/")


_FLAGS = {
    "evaluate": _evaluate,
    "compare": _compare,
    "matrix": _matrix,
    "table": _table,
    "history": _history,
    "queries": _queries,
    "clicks": _clicks,
    "fuse": _fuse,
    "pool": _pool,
    "judge": _judge,
    "audit": _audit,
    "label": _label,
    "evaluate-spans": _evaluate_spans,
    "evaluate-answers": _evaluate_answers,
    "questions": _questions,
    "engine": _engine,
    "explain": _explain,
    "init": _init,
}
