"""The commands that take overrides: an experiment or a sweep, its dry run, and the export of its index."""

import argparse
import shlex
import sys
from pathlib import Path

from ranktrial.analysis.next_commands import nearby
from ranktrial.cli.flags import COMMANDS, Parser
from ranktrial.cli.outcomes import show_findings, show_sweep, status_of
from ranktrial.cli.terminal import TerminalProgress, say, show, warn
from ranktrial.config.composer import Composer
from ranktrial.config.hydra_sweep import Sweep
from ranktrial.config.schema import keys_under
from ranktrial.config.trees import as_yaml, literal
from ranktrial.errors import counted, printable
from ranktrial.experiment.checkup import check_job
from ranktrial.experiment.earlier_run import planning
from ranktrial.experiment.export import export_index
from ranktrial.experiment.finished_job import FinishedJob
from ranktrial.experiment.job import run_job
from ranktrial.experiment.sweep import FinishedSweep, run_sweep
from ranktrial.reports.outline import outline
from ranktrial.runtime.atomic_files import json_text
from ranktrial.runtime.second_process import SecondProcess
from ranktrial.store.file_names import BASELINE_FOLDER, WINNER

_EXAMPLES = """\
Did this change make search better? With no command: index, retrieve, score and report.

examples:
  ranktrial                                   the bundled sample on a local engine
  ranktrial -m index=standard,english         sweep and compare
  ranktrial check search=http 'search.url=http://localhost:8000/search?q={{question}}'
  ranktrial dataset=scifact search.params.title_boost=2
  ranktrial cluster=elasticsearch cluster.url=https://localhost:9200 \\
            index=existing index.name=products dataset=files dataset.qrels=quepid.csv"""


def _overview() -> str:
    composer = Composer()
    groups = {name: options for name in [*(keys_under([]) or ()), "experiment"] if (options := composer.options(name))}
    return "\n".join(
        [
            "commands (each has --help):",
            *(f"  {name:<18}{text}" for name, text in COMMANDS.items()),
            "\nconfig groups (./conf adds to them; --cfg job shows every key):",
            *(f"  {name:<18}{', '.join(options)}" for name, options in groups.items()),
            "\nexit status: 0 done, 1 a gate failed, 2 bad input, 3 the engine or a job failed",
        ]
    )


def _read_flags(command: str, arguments: list[str]) -> argparse.Namespace:
    if command:
        parser = Parser(command)
    else:
        epilog = _overview() if {"-h", "--help"} & set(arguments) else None
        parser = Parser("", description=_EXAMPLES, epilog=epilog, formatter_class=argparse.RawDescriptionHelpFormatter)
        parser.add_argument("-m", "--multirun", action="store_true", help="sweep comma-separated values, and compare")
        parser.add_argument("-c", "--cfg", choices=["job"], help="print the composed config and stop")
        parser.add_argument("--resolve", action="store_true", help=argparse.SUPPRESS)
        parser.add_argument("--version", action="store_true", help="print the version and stop")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="a group's option, or one key's value")
    parser.add_argument("-cd", "--config-dir", "-cp", "--config-path", metavar="DIR", help="another conf folder")
    parser.add_argument(
        "-cn", "--config-name", "--config", metavar="FILE", help="another root config, such as a job's config.yaml"
    )
    parser.add_argument("--debug", action="store_true", help="show tracebacks")
    return parser.read(arguments)


def run(arguments: list[str], debug: bool, helper: SecondProcess | None) -> int:
    flags = _read_flags("", arguments)
    if flags.cfg:
        job = Composer(flags.config_dir, flags.config_name).job(flags.overrides)
        print(as_yaml(literal(job.config.model_dump())), end="")
        return 0
    with planning(flags.overrides, flags.config_dir, flags.config_name) as composer:
        sweeps = flags.multirun or composer.wants_sweep(flags.overrides)
        planned = Sweep(composer, flags.overrides) if sweeps else composer.job(flags.overrides)
    if isinstance(planned, Sweep):
        return _show_sweep(run_sweep(planned, TerminalProgress(), debug, helper=helper))
    return _show_job(run_job(planned, TerminalProgress()))


def _show_sweep(sweep: FinishedSweep) -> int:
    show_sweep(sweep.findings, Path(nearby(sweep.folder)))
    for winner in sweep.winners:
        lead = "The best config" if winner.is_proven else "The highest mean, though no proven gain"
        lead += " (provisional)" if winner.is_provisional else ""
        say(f"{lead}: ranktrial --config-dir {nearby(winner.conf_folder)} experiment={WINNER}")
    return status_of(sweep.findings.gates, failed=bool(sweep.findings.failures))


def _show_job(job: FinishedJob) -> int:
    if job.against_baseline is None:
        show_findings(job.findings, job.folder)
    else:
        show(outline(job.findings)[:1])
        show_findings(job.against_baseline, job.folder / BASELINE_FOLDER)
    return status_of(job.findings.gates)


def check(arguments: list[str]) -> int:
    flags = _read_flags("check", arguments)
    job = Composer(flags.config_dir, flags.config_name).job(flags.overrides)
    checkup = check_job(job, TerminalProgress())
    print(printable("\n".join(checkup.facts)))
    for caption, request in checkup.shown.items():
        print(f"\n{printable(caption)}:\n{json_text(request)}", end="")
    warn(checkup.warnings)
    if checkup.error:
        sys.stdout.flush()
        raise checkup.error
    return 0


def export(arguments: list[str]) -> int:
    flags = _read_flags("export", arguments)
    done = export_index(Composer(flags.config_dir, flags.config_name), flags.overrides, TerminalProgress())
    print(
        printable(
            f"Wrote {counted(done.documents, 'document')} to {done.corpus}, and their index to {done.definition}."
        )
    )
    warn(done.warnings)
    files = shlex.join([f"dataset.corpus={done.corpus}", f"index.definition={done.definition}"])
    say(f"To search a copy on the local engine, run with your labels and template: dataset=files {files}")
    return 0
