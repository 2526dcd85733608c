"""Runs measured against a truth: the top hits of another run, which is usually an exact vector search."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from ranktrial.analysis.findings import AgainstTruth, Approximation, Findings, config_values
from ranktrial.analysis.inputs import RunSource, default_name
from ranktrial.analysis.options import TRUTH_DEPTH
from ranktrial.comparison.matched import common_qids
from ranktrial.comparison.statistics import paired_test
from ranktrial.core.records import Json
from ranktrial.core.scores import Conventions, Scores, mean_of
from ranktrial.errors import InputError, counted
from ranktrial.scoring.measures import Measure, per_query_values
from ranktrial.store.job_folder import JobFolder

_SEARCH_PARAM = r"search\.(searches\.[^.]+\.)?params\."
_K = re.compile(rf"{_SEARCH_PARAM}k")
_NO_EFFECT_ON_EXACT_SEARCH = re.compile(
    rf"{_SEARCH_PARAM}(exact|k|num_candidates)|search\.depth|cache|metrics\..*|embedding\.similarity|index\.params\..*"
    r"|index\.mappings\.properties\.(passages\.properties\.)?vector\..*"
    r"|index\.settings\.(index\.)?(knn.*|number_of_(shards|replicas))"
)
"""The similarity is compared apart from these, since it has several spellings."""


def is_exact(job: JobFolder) -> bool:
    return bool(job.record.facts.search.exact)


def truth_depth_of(job: JobFolder) -> int:
    """Return how many of an exact job's hits are taken as true."""
    limits = map(int, _limits_in(config_values(job.config_yaml())).values())
    return min(TRUTH_DEPTH, job.record.facts.search.depth, *limits)


def exact_twins(jobs: Mapping[str, JobFolder]) -> dict[str, str]:
    """Return, for each job that has one, the first exact job that differs from it only in how it approximates.

    Another model, chunking or filter has other nearest neighbours, and so is no truth for it.
    """
    kinds = {name: _kind_of(job) for name, job in jobs.items() if job.record.facts.search.exact is not None}
    exact = [name for name in kinds if is_exact(jobs[name])]
    twins = {}
    for name, (settings, limits) in kinds.items():
        alike = [other for other in exact if kinds[other] in ((settings, limits), (settings, {}))]
        if alike and settings:
            twins[name] = alike[0]
    in_use = {truth for name, truth in twins.items() if name not in exact}
    return {name: truth for name, truth in twins.items() if truth in in_use}


def _kind_of(job: JobFolder) -> tuple[Json, Json]:
    """Return the settings that decide a job's nearest neighbours, and those that limit how many it keeps."""
    values = config_values(job.config_yaml())
    settings = {key: value for key, value in values.items() if not _NO_EFFECT_ON_EXACT_SEARCH.fullmatch(key)}
    search, limits = job.record.facts.search, _limits_in(values)
    # A fusion or a reranker may lift a deep hit to the top, so there the depth changes the first hits too.
    if job.record.rerankers or any(key.startswith("search.searches.") for key in values):
        settings |= limits | {"depth": search.depth}
    return settings and settings | {"similarity": search.similarity}, limits


def _limits_in(values: Json) -> Json:
    return {key: value for key, value in values.items() if _K.fullmatch(key)}


def name_of_truth(truth: RunSource, runs: Mapping[str, RunSource], taken: Collection[str]) -> str:
    """Return the name of the run that is the truth, or else one that no run has."""
    for name, run in runs.items():
        if run.given is truth.given or (
            run.name and truth.name and Path(run.name).resolve() == Path(truth.name).resolve()
        ):
            return name
    name = default_name(truth.name) if truth.name else "the truth"
    return f"{name} (the truth)" if name in taken else name


def refuse_short_truth(findings: Findings, depth: int) -> None:
    """Refuse a truth that was cut before its depth, as opposed to one that ran out of documents."""
    longest = max(map(len, findings.labels.qrels.values()))
    runs_are_longer = any(hits.returned > longest for run in findings.scores.values() for hits in run.lists.values())
    qrels = findings.labels.qrels
    has_more = len(findings.labels.judged_ids()) > longest and all(len(hits) == longest for hits in qrels.values())
    if longest < depth and (runs_are_longer or has_more):
        raise InputError(
            f"--truth has at most {counted(longest, 'hit')} for a query, so its top {depth} are not known. "
            f"Give a deeper run, or --truth-depth {longest}."
        )


def approximation_of(
    truths: Mapping[str, str], by_truth: Mapping[str, Scores], depth: int, by_labels: Mapping[str, Scores]
) -> Approximation:
    """Gather each run's figures. `truths` names each run's truth, which `by_labels` scores too unless it is empty."""
    recall, runs = Measure("recall", depth), {}
    measure = next((name for scores in by_labels.values() for name in scores.values), None)
    for name, truth in truths.items():
        lists = [by_truth[name].lists[qid] for qid in by_truth[name].qids]
        found = mean_of(per_query_values(lists, [recall], Conventions())[str(recall)])
        runs[name] = AgainstTruth(truth, found)
        if measure:
            qids = common_qids([by_labels[name], by_labels[truth]])
            own, true = (by_labels[run].on(qids).values[measure] for run in (name, truth))
            runs[name] = AgainstTruth(truth, found, mean_of(own), paired_test(own - true))
    return Approximation(depth, measure, runs)
