"""A job up to the end of its searches. It is scored apart, since a judge may first add to its labels."""

from dataclasses import dataclass, replace

from ranktrial.analysis.findings import ShownFields
from ranktrial.analysis.run_source import RunSource
from ranktrial.core.job_facts import JobFacts
from ranktrial.core.run import Run
from ranktrial.core.scores import Scores
from ranktrial.experiment.job_inputs import JobInputs
from ranktrial.retrieval.readable import Documents
from ranktrial.retrieval.searcher import Retrieved


@dataclass(frozen=True)
class SearchedJob:
    name: str
    inputs: JobInputs
    retrieved: Retrieved
    facts: JobFacts
    titles: dict[str, str]
    documents: Documents
    """Of its first hits and its baseline's, where it keeps them."""
    rerankers: list[str]
    early_warnings: list[str]
    late_warnings: list[str]
    """The dataset's own warnings are listed after the early ones and before these."""
    fields: ShownFields

    def portable(self) -> "SearchedJob":
        """Return it without what cannot be pickled, none of which is needed to finish it."""
        return replace(
            self, inputs=replace(self.inputs, functions={}, dataset=replace(self.inputs.dataset, corpus=None))
        )

    def with_warnings(self, scores: Scores) -> Scores:
        warnings = [*self.early_warnings, *self.inputs.dataset.warnings, *self.late_warnings]
        return replace(scores, depth=self.inputs.config.depth).warned(warnings)


def first_hits(inputs: JobInputs, run: Run) -> list[Run]:
    """Return the hits to judge: the job's own and, for a judge, its baseline's on the same queries."""
    config, depth = inputs.config, inputs.config.judge.depth
    if config.gates.baseline is None or not config.judge.is_chosen:
        return [run.cut(depth)]
    baseline, asked = RunSource(config.gates.baseline, encoding=config.dataset.encoding), set(run.qids)
    blocks = baseline.map(lambda block: block.hits(depth))
    theirs = {qid: hits for block in blocks for qid, hits in block.items() if qid in asked}
    return [run.cut(depth), Run.from_hits(theirs)]
