"""Each command's flags. Imports nothing heavy, so that a command's --help is instant."""

import argparse
from collections.abc import Callable

from ranktrial.cli import overview
from ranktrial.cli import shared_flags as shared
from ranktrial.cli.commands import COMMANDS, TAKE_OVERRIDES
from ranktrial.cli.parser import Parser
from ranktrial.cli.shared_flags import SEVERAL

_A_RUN = "a run file, such as TREC's, or a job's output folder"


def parser_for(command: str) -> Parser:
    summary, example, _ = COMMANDS[command]
    description = f"{summary[0].upper()}{summary[1:]}. For example:\n\n  ranktrial {command} {example}"
    parser = Parser(command, description=description)
    if command in TAKE_OVERRIDES:
        shared.config(parser.add_argument)
        return parser
    _FLAGS[command](parser)
    if command not in ("engine", "explain", "init"):
        parser.add_argument("--encoding", metavar="NAME", help="for files that are not UTF-8, such as cp1250")
    return parser


def job_parser(wants_help: bool) -> Parser:
    """For a command line that names no command. Its help lists the conf folders' options, which takes a while."""
    epilog = overview.epilog() if wants_help else None
    parser = Parser(usage=overview.USAGE, description=overview.description(), epilog=epilog, add_help=False)
    add = parser.add_argument_group("Options of a job or a sweep").add_argument
    add("-m", "--multirun", action="store_true", help="sweep comma-separated values, and compare the jobs")
    add("-c", "--cfg", choices=["job"], metavar="job", help="print every config key with its value, and stop")
    add("--resolve", action="store_true", help=argparse.SUPPRESS)  # Hydra's flag, for what --cfg does anyway.
    shared.config(add)
    add("--version", action="store_true", help="print the version")
    add("-h", "--help", action="help", help="print this help")
    return parser


def _init(parser: Parser) -> None:
    parser.add_argument("--examples", action="store_true", help="also copy the bundled sample data to examples/")


def _engine(parser: Parser) -> None:
    add = parser.add_argument
    actions = "jobs start it by themselves; status lists its indexes and caches, and clean removes the indexes"
    add("action", choices=("status", "start", "stop", "clean"), help=actions)
    add("--dry-run", action="store_true", help="with clean: only list what would go")
    add("--caches", action="store_true", help="with clean: remove cached results and embeddings too")


def _evaluate(parser: Parser) -> None:
    add = parser.add_argument
    add("--run", required=True, help=_A_RUN)
    add("--run-name", default="run", metavar="NAME", help="its name in the report (default: run)")
    shared.html(add)
    shared.show_fields(add)
    shared.scoring(parser, compares=False)
    shared.chat(parser)


def _compare(parser: Parser) -> None:
    add = parser.add_argument
    for role in ("baseline", "candidate"):
        add(f"--{role}-run", required=True, metavar="RUN", help=_A_RUN)
        add(f"--{role}-name", default=role, metavar="NAME", help=f"its name in the report (default: {role})")
    shared.audit(add)
    shared.show_fields(add)
    shared.scoring(parser, compares=True)
    shared.chat(parser)


def _matrix(parser: Parser) -> None:
    add = parser.add_argument
    add("sweep", nargs="?", metavar="SWEEP", help="a sweep's output folder, in place of --run")
    add("--run", **SEVERAL, default=[], metavar="[NAME=]PATH", help="two or more run files or job folders")
    add("--baseline-name", metavar="NAME", help="the run that the others are compared with (default: the first)")
    shared.audit(add)
    shared.show_fields(add)
    shared.scoring(parser, compares=True)
    shared.chat(parser)


def _fuse(parser: Parser) -> None:
    add = parser.add_argument
    add("--run", **SEVERAL, required=True, help="two or more run files or job folders")
    methods = "reciprocal rank fusion, or a sum of scores that are normalised in either way (default: rrf)"
    add("--method", default="rrf", metavar="rrf|minmax|zscore", help=methods)
    add("--weights", nargs="+", metavar="W", help="a weight for each run (default: equal)")
    add("--rrf-k", type=float, default=60, metavar="K", help="the constant that RRF adds to a rank (default: 60)")
    add("--depth", type=int, metavar="N", help="hits to keep for each query (default: all)")
    add("--run-name", default="fused", metavar="NAME", help="the tag in the run's last column (default: fused)")
    shared.output_file(add, "the TREC run to write")
    shared.order(add)


def _explain(parser: Parser) -> None:
    add = parser.add_argument
    add("job", metavar="JOB", help="a job's output folder; its index must still exist")
    add("query", metavar="QUERY", help="a query's id or text")
    add("doc", metavar="DOC", nargs="?", help="a document's id (default: the first hits and the missed ones, in brief)")
    add("--baseline", metavar="JOB", help="another job's folder, to show beside it")


def _history(parser: Parser) -> None:
    parser.add_argument("folders", nargs="+", metavar="FOLDER", help="job folders, or a folder that holds them")
    shared.scoring(parser, compares=True)


def _table(parser: Parser) -> None:
    add = parser.add_argument
    add("sweeps", nargs="*", metavar="SWEEP", help="the output folders of sweeps")
    of_one = "a dataset's name, labels and runs; repeat it for each dataset. Runs of one name are one system"
    add("--dataset", nargs="+", action="append", default=[], metavar=("NAME QRELS", "[NAME=]RUN"), help=of_one)
    add("--baseline-name", metavar="NAME", help="the run that the others are tested against (default: the first)")
    add("--test", metavar="t|randomisation", help="the paired significance test (default: t)")
    shared.printed(add)
    shared.measures(add := parser.add_argument_group("scoring").add_argument)
    shared.conventions(add)
    shared.label_rules(add)


def _queries(parser: Parser) -> None:
    add = parser.add_argument
    logs = "a query on each line, a table of queries and counts, or User Behavior Insights (UBI) records"
    add("logs", nargs="+", metavar="LOG", help=logs)
    add("--size", type=int, default=500, metavar="N", help="how many queries to sample (default: 500)")
    shared.seed(add)
    shared.output_file(add, "the query set, as JSON Lines or a .csv")


def _clicks(parser: Parser) -> None:
    add = parser.add_argument
    add("logs", nargs="+", metavar="LOG", help="User Behavior Insights (UBI) records, or a table of views and clicks")
    models = "the click model: a simplified dynamic Bayesian network, or clicks over expected clicks"
    add("--model", metavar="sdbn|coec", help=f"{models} (default: sdbn, but coec for counts by position)")
    grade = "the label of a pair with no evidence (default: the log's click rate for sdbn, 1 for coec)"
    add("--prior-grade", type=float, metavar="X", help=grade)
    weight = "how much evidence that prior is worth (default: 10 views for sdbn, 2 expected clicks for coec)"
    add("--prior-weight", type=float, metavar="X", help=weight)
    add("--min-views", type=int, default=1, metavar="N", help="leave out pairs that were seen less often (default: 1)")
    add("--click-actions", nargs="+", metavar="NAME", help="the events that are clicks (default: click and the like)")
    shared.output_file(add, "the labels, as JSON Lines")


def _judge(parser: Parser) -> None:
    shared.pooled_runs(add := parser.add_argument)
    shared.dry_run(add, "query-document pairs")
    shared.output_file(add, "the labels, as JSON Lines")
    add = parser.add_argument_group("the judge: --url and --model, a local --model, or --function").add_argument
    shared.endpoint(add, model="the endpoint's model; with no --url, minilm or another local cross-encoder")
    add("--prompt", metavar="FILE", help="your own prompt for the endpoint, as a Jinja file")
    add("--thresholds", nargs=3, type=float, metavar="X", help="a cross-encoder's scores where grades 1, 2 and 3 start")
    add("--function", metavar="FILE.py:NAME", help="a function of your own, called as function(question, document)")
    add("--fields", **SEVERAL, metavar="FIELD", help="the document fields that it reads (default: title and text)")
    add("--max-pairs", type=int, metavar="N", help="send at most this many pairs; cached ones do not count")
    shared_pairs = "also grade this many pairs that people labelled, to measure agreement (default: 0)"
    add("--shared-pairs", type=int, metavar="N", help=shared_pairs)
    add("--concurrency", type=int, metavar="N", help="requests at once (default: 4, but 1 for a function)")
    add("--cache", action="store_true", default=None, help="keep and reuse a function's grades, as a model's are")
    add("--no-cache", action="store_true", help="neither reuse grades nor keep them")
    shared.texts_and_labels(parser, may_ignore_labels=True)


def _pool(parser: Parser) -> None:
    shared.pooled_runs(add := parser.add_argument)
    add("--limit", type=int, metavar="N", help="list only this many, those most worth rating (default: all)")
    shared.sheet_columns(add)
    shared.output_file(add, "a CSV sheet or, if named .json, a book for Quepid")
    shared.texts_and_labels(parser, may_ignore_labels=True)


def _audit(parser: Parser) -> None:
    add = parser.add_argument
    add("sweep", nargs="?", metavar="SWEEP", help="a sweep's output folder, to audit its winner against its baseline")
    for role in ("baseline", "candidate"):
        add(f"--{role}-run", metavar="RUN", help=_A_RUN)
    add("--run", **SEVERAL, default=[], metavar="[NAME=]PATH", help="several runs, in place of those two")
    add("--baseline-name", metavar="NAME", help="the baseline of a sweep or of several runs (default: the first)")
    add("--budget", type=int, default=200, metavar="N", help="about how many hits people are to rate (default: 200)")
    shared.seed(add)
    shared.sheet_columns(add)
    shared.output_file(add, "the CSV sheet")
    add = parser.add_argument_group("scoring").add_argument
    add("--measures", **SEVERAL, metavar="M", help="what to settle: precision@K, or ndcg@K, which is audited as dcg@K")
    shared.gains(add)
    shared.order(add)
    shared.texts_and_labels(parser, may_ignore_labels=False)


def _label(parser: Parser) -> None:
    add = parser.add_argument
    add("sheet", metavar="SHEET", help="a CSV sheet from pool or audit; the ratings are saved into it")
    add("--port", type=int, default=0, metavar="N", help="the page's port on 127.0.0.1 (default: any free one)")
    add("--no-browser", action="store_true", help="only print the page's address")
    add("--fields", **SEVERAL, metavar="COLUMN", help="the columns to show (default: the --fields of pool or audit)")
    add("--picture", metavar="COLUMN", help="the column that holds the URL of a picture (default: picture)")


def _questions(parser: Parser) -> None:
    add = parser.add_argument
    add("--corpus", required=True, metavar="PATH", help="a folder of files, or a corpus file")
    add("--count", type=int, default=100, metavar="N", help="how many questions to write (default: 100)")
    shared.seed(add)
    add("--include", **SEVERAL, default=[], metavar="GLOB", help="the files to ask about (default: all)")
    add("--exclude", **SEVERAL, default=[], metavar="GLOB", help="files to skip, beside hidden ones and credentials")
    shared.dry_run(add)
    shared.output_file(add, "the questions with their answers and quotes, as JSON Lines, .json or .csv")
    shared.chat(parser, "the model that writes them")


def _evaluate_spans(parser: Parser) -> None:
    add = parser.add_argument
    add("results", metavar="RESULTS", help="your chunks: JSON with search_results, or rows with retrieved_contexts")
    add("dataset", metavar="DATASET", help="the truth: JSON with rag_questions, or rows of a question and a quote")
    add("--k", type=int, default=10, help="refuse a question with more chunks than this (default: 10)")
    longest = "refuse a chunk with more characters than this (default: 2000)"
    add("--max-context-length", type=int, default=2000, metavar="N", help=longest)
    add("--threshold", type=float, metavar="X", help="the Recall@5 needed to pass; wins over --criteria (default: 0.5)")
    add("--criteria", choices=("code", "docs"), help="a ready threshold: 0.5 for code, 0.8 for docs")
    add("--measures", **SEVERAL, metavar="M", help="such as recall@5 recall@4000chars; the first is the primary one")
    shared.tokenizer(add)
    shared.rag_results(add)


def _evaluate_answers(parser: Parser) -> None:
    add = parser.add_argument
    add("answers", metavar="ANSWERS", help="your answers: JSON with search_results, or rows that each have an answer")
    add("dataset", metavar="DATASET", nargs="?", help="the questions and reference answers, unless ANSWERS has them")
    add("--measures", **SEVERAL, metavar="M", help="such as correctness (default: all that the files allow)")
    shared.dry_run(add)
    shared.rag_results(add)
    shared.chat(parser, "the model that judges correctness and faithfulness")


_FLAGS: dict[str, Callable[[Parser], None]] = {
    "init": _init,
    "engine": _engine,
    "evaluate": _evaluate,
    "compare": _compare,
    "matrix": _matrix,
    "fuse": _fuse,
    "explain": _explain,
    "history": _history,
    "table": _table,
    "queries": _queries,
    "clicks": _clicks,
    "judge": _judge,
    "pool": _pool,
    "audit": _audit,
    "label": _label,
    "questions": _questions,
    "evaluate-spans": _evaluate_spans,
    "evaluate-answers": _evaluate_answers,
}
