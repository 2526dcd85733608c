"""`ranktrial explain`."""

from argparse import Namespace

from ranktrial.cli.terminal import TerminalProgress, say, show, warn
from ranktrial.experiment.explain import explain_query
from ranktrial.reports.blocks import Section
from ranktrial.reports.explanation_outline import explanation_outline, explanation_title


def explain(flags: Namespace) -> int:
    explanation = explain_query(flags.job, flags.query, flags.doc, flags.baseline, TerminalProgress())
    show([Section(explanation_title(explanation), [], brief=True), *explanation_outline(explanation)])
    warn(explanation.warnings)
    if flags.doc is None:
        say("For all of one document's terms and tokens, add its id to the command.")
    return 0
