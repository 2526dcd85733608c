"""From a job to the files that production takes, which are checked by searching with them."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from ranktrial.advice.mustache import FROM, SIZE, TEXT, StoredTemplate, stored_template
from ranktrial.advice.variants import opened_engine
from ranktrial.analysis.findings import config_tree
from ranktrial.analysis.sweep import by_row_name
from ranktrial.backends.elastic.cluster import Cluster, path_of
from ranktrial.backends.elastic.fields import USUAL_FIELDS, fields_named
from ranktrial.backends.elastic.indexing.definition import (
    as_tree,
    definition_of,
    flat_settings,
    portable_mappings,
    with_room_for,
)
from ranktrial.backends.elastic.indexing.differences import differences, pipeline_differences
from ranktrial.backends.elastic.indexing.plan import INDEX_PREFIX
from ranktrial.backends.elastic.templates import TemplateSearch, names_in
from ranktrial.comparison.gates import GateResult
from ranktrial.config.checking import read_definition
from ranktrial.config.composer import Composer, PlannedJob
from ranktrial.config.hydra_sweep import varied_job
from ranktrial.config.schema import read_saved_config
from ranktrial.core.job_facts import Improvement, Shipment, script_body
from ranktrial.core.records import Json, Query
from ranktrial.core.warnings import quietly
from ranktrial.errors import EngineError, InputError, counted, some_of
from ranktrial.formats.inputs import open_input
from ranktrial.job.backends import ElasticBackend, open_backend
from ranktrial.job.inputs import read_inputs
from ranktrial.job.running import search_job
from ranktrial.retrieval.templates import Template
from ranktrial.runtime.cached_work import Journal
from ranktrial.runtime.files import shortened
from ranktrial.runtime.work import Progress
from ranktrial.store import file_names as names
from ranktrial.store.job_folder import JobFolder, SweepFolder, held_out_twin, is_sweep, refuse_held_out
from ranktrial.store.schemas import StoredMeans, StoredVerdict, read_stored

_NO_REPLICAS = ("number_of_replicas", "0")
_NOT_SHIPPED: Json = {"judge": {}, "gates": {}, "embedding": {}, "show_fields": [], "cache": False}


def ship_job(path: Path, against: Path | None, is_checked: bool, progress: Progress) -> Shipment:
    job, evidence, improvement = _chosen_job(path)
    _refuse_what_is_not_the_engines(job)
    production = None if against is None else read_definition(open_input(against, None))
    composer = Composer(None, str(job.path / names.CONFIG_FILE))
    saved = read_saved_config(job.path / names.CONFIG_FILE)
    has_stored = bool(config_tree(job.config_yaml())["search"].get("stored"))
    local: Json = {} if saved.index.existing else {"cluster": {}, "index.name": None}
    # Only the job's own cluster can render a template that is stored there.
    own, _ = varied_job(composer, [], {}, _NOT_SHIPPED | ({} if has_stored else local))
    with _unbuilt_engine(own, progress) as engine:
        template, searched = _template_of(job, own, engine)
        index, unused = _index_of(own, engine)
    built = (index or {}).get("mappings", {})
    if is_checked:
        changes = _NOT_SHIPPED | local | {"search": _search_by(template, own)}
        changes |= _index_keys(index) if index and local else {}
        built = _check(job, varied_job(composer, [], {}, changes)[0], index, template, progress) or built
    found = differences(index, built, production, searched, unused) if index and production else None
    pipeline = own.config.index.pipeline
    if found is not None and production and pipeline:
        found += pipeline_differences(pipeline, production)
    failed = [f"It failed the gate {gate.gate}: {gate.detail}." for gate in _gates_of(job) if not gate.passed]
    return Shipment(
        job=shortened(job.path),
        index=index,
        pipeline=pipeline,
        template=template.source,
        parameters=template.fields,
        searched=searched,
        differences=found,
        against=None if against is None else against.name,
        live_index=saved.index.name if saved.index.existing else None,
        chunking=own.config.chunking.model_dump(exclude={"default_size"})
        if own.config.chunking.method != "none"
        else None,
        evidence=[*evidence, *failed],
        improvement=improvement,
        n_checked=len(job.queries) if is_checked else None,
    )


def _chosen_job(path: Path) -> tuple[JobFolder, list[str], Improvement | None]:
    """Return the job or the sweep's winner, the sentences that speak for it, and any clauses of `improve`."""
    twin = held_out_twin(path)
    folder = twin.parent if twin else path
    if not is_sweep(folder):
        job = JobFolder(path)
        refuse_held_out(job)
        return job, _evidence_of(job), None
    sweep = SweepFolder(folder)
    if not (folder / names.MATRIX_FILE).is_file():
        raise InputError(f"{folder} has no one winner. Name one of its jobs, such as {folder / '0'}.")
    selection = read_stored(folder / names.MATRIX_FILE, StoredVerdict).selection
    if selection is None:
        [job] = sweep.finished.values()
        return job, _evidence_of(job), None
    if selection.best is None and not twin:
        example = folder / (names.IMPROVED_FOLDER if sweep.improvement else "0")
        raise InputError(
            f"{folder} has no winner, since its verdict is {selection.verdict}. Settle that as its report says, with "
            f"--output-dir {folder}; or name one of its jobs, such as {example}."
        )
    if sweep.improvement is None:
        rows = by_row_name(sweep.record.jobs)
        if selection.best not in rows:
            raise InputError(f"{folder / names.MATRIX_FILE} is not about the whole sweep. Name one of its jobs.")
        return sweep.finished[rows[selection.best].folder], [selection.sentence], None
    if twin or selection.verdict == "better":
        method = "Those queries had no part in choosing the clauses and weights by which they were searched."
        return JobFolder(folder / names.IMPROVED_FOLDER), [selection.sentence, method], sweep.improvement
    return JobFolder(folder / names.PRESENT_FOLDER), ["This is the present search.", selection.sentence], None


def _evidence_of(job: JobFolder) -> list[str]:
    compared = job.path / names.BASELINE_FOLDER / names.COMPARISON_FILE
    selection = read_stored(compared, StoredVerdict).selection if compared.is_file() else None
    means = read_stored(job.path / names.METRICS_FILE, StoredMeans).metrics
    figures = ", ".join(f"{measure} {mean:.4f}" for measure, mean in means.items() if mean is not None)
    queries = counted(len(job.queries), "query", "queries")
    return [
        f"The job asked {queries}, and scored {figures}." if figures else f"The job asked {queries}, with no labels.",
        selection.sentence if selection else "It was compared with no other search, so no gain is shown.",
    ]


def _gates_of(job: JobFolder) -> list[GateResult]:
    twin = held_out_twin(job.path)
    return (JobFolder(twin) if twin else job).record.gates


def _refuse_what_is_not_the_engines(job: JobFolder) -> None:
    saved, tree = read_saved_config(job.path / names.CONFIG_FILE), config_tree(job.config_yaml())
    index, rerank = job.record.facts.index, tree["rerank"]
    reranker = next((f"rerank.{key}" for key in ("function", "url", "model") if rerank.get(key)), None)
    beyond = {
        "searches outside the engine (search.function or search.url)": len(saved.on_engine) < len(saved.searches),
        "rewrites the query in Python (rewrite.function)": (tree.get("rewrite") or {}).get("function"),
        "needs each query's embedding, for its vector search": job.record.facts.search.dense,
        "fuses several searches (search.searches)": len(saved.searches) > 1,
        f"has a reranker ({reranker})": reranker,
        "folds passages into their documents (chunking, or a corpus with passages)": (
            index and index.passages and not job.record.spans
        ),
    }
    if steps := [step for step, applies in beyond.items() if applies]:
        raise InputError(
            f"{job.path} {', and '.join(steps)}. An index and a stored template cannot do that. "
            "Ship a job without it, and keep that step in your application."
        )


@contextmanager
def _unbuilt_engine(job: PlannedJob, progress: Progress) -> Iterator[ElasticBackend]:
    with (
        quietly(),
        Journal(progress, enabled=False) as journal,
        open_backend(read_inputs(job), progress, journal) as backend,
    ):
        assert backend.engine is not None
        yield backend.engine


def _template_of(job: JobFolder, own: PlannedJob, engine: ElasticBackend) -> tuple[StoredTemplate, list[str]]:
    """Return the stored template, and the fields of the index that it names."""
    [search] = engine.searches.values()
    [sent] = job.details.requests.get(job.queries[0].id, {"": {}}).values()
    if search.is_default and sent:  # The job may have fitted its fields to the index.
        fields = sent["query"]["multi_match"]["fields"]
        search = (
            search if fields[0].startswith("title^") else replace(search, fields=[f.partition("^")[0] for f in fields])
        )

    if search.mustache:
        search = _with_optional_parameters(search, search.mustache.visible_source(engine.cluster.client))

    def render(query: Query) -> Json:
        return search.body(engine.cluster.client, query, engine.target, own.config.depth)

    template = stored_template(render, search.template.text, job.queries, search.place)
    return template, list(dict.fromkeys(name for query in job.queries for name in fields_named(render(query))))


def _with_optional_parameters(search: TemplateSearch, source: str | None) -> TemplateSearch:
    """Have a Mustache template take from the query the parameters that the job left unset, so that they are kept."""
    if source is None:
        raise InputError(f"{search.place}: the login may not read it. Run the job with its source as search.template.")
    given = json.loads(search.template.text)
    unset = {name: _from_the_query(name) for name in names_in(source) - {*given, SIZE, FROM} if name.isidentifier()}
    return replace(search, template=Template(given | unset, search.place))


def _from_the_query(name: str) -> str:
    return f"{{{{ query.get('{name}') }}}}"


def _index_of(own: PlannedJob, engine: ElasticBackend) -> tuple[Json | None, list[str]]:
    """Return the create-index body, unless the login may not see a live one, and its fields that no document has."""
    if engine.plan is None:
        indexes = engine.cluster.describe(engine.target.name, needed=False)
        body, original = (definition_of(indexes[-1]), indexes[-1].mappings) if indexes else (None, {})
        unused = []
    else:
        mappings, planned = deepcopy(own.config.index.mappings), engine.plan.definition.mappings["properties"]
        if "passages" in planned:
            mappings.setdefault("properties", {}).setdefault("passages", {}).setdefault("type", "nested")
        file = Path(own.config.index.resolved_definition or "")
        original = read_definition(open_input(file, None)).get("mappings", {}) if file.is_file() else {}
        roomy = with_room_for(engine.plan.survey.fields, own.config.index.settings, mappings)
        body = {"settings": roomy, "mappings": mappings}
        unused = [name for name in USUAL_FIELDS if name not in (engine.plan.expected_fields() or USUAL_FIELDS)]
    if body:
        # A trial index goes without these, and production must not.
        body["mappings"] |= {key: original[key] for key in ("dynamic", "_routing") if key in original}
        settings = flat_settings(body["settings"])
        # No replica is right for a trial, and for no production cluster.
        body["settings"] = as_tree({key: value for key, value in settings.items() if (key, str(value)) != _NO_REPLICAS})
    return body, unused


def _index_keys(index: Json) -> Json:
    """Return the keys of a config that builds the shipped index."""
    return {
        "index.settings": index["settings"] | {"number_of_replicas": 0},
        "index.mappings": portable_mappings(index["mappings"]),
    }


def _search_by(template: StoredTemplate, own: PlannedJob) -> Json:
    """Return the config of a search by the shipped template."""
    search = own.config.search
    params: Json = {name: _from_the_query(name) for name in template.fields}
    params |= {SIZE: search.depth} if search.depth and not template.has_size else {}
    keys = {"kind": "engine", "syntax": "mustache", "question_param": TEXT, "template": template.source}
    return keys | {"params": params, "depth": search.depth, "verbatim": search.verbatim}


def _check(
    job: JobFolder, shipped: PlannedJob, index: Json | None, template: StoredTemplate, progress: Progress
) -> Json | None:
    """Search with the shipped files, raise unless every ranking is the job's, and return the built index's mappings."""
    progress.note("Searching with the files, to check them.")
    with quietly(), opened_engine(shipped, progress) as engine:
        if engine.plan and index:
            _load_as_they_are(engine.cluster, index, template)
        with Journal(progress, enabled=False) as journal:
            searched = search_job(shipped, progress, journal, open_backend)
        built = engine.cluster.describe(engine.target.name)[0].mappings if engine.plan else None
    theirs, ours = job.whole_run().ranked_ids(None), searched.retrieved.run.ranked_ids(None)
    differing = [qid for qid, hits in theirs.items() if qid not in ours or hits.as_list() != ours[qid].as_list()]
    if not differing:
        return built
    then, now = job.record.facts.provenance, searched.facts.provenance
    cause = "Was its config.yaml edited, or the index changed, since it ran?"
    if (then.fingerprints.corpus_file, then.fingerprints.dataset) != (
        now.fingerprints.corpus_file,
        now.fingerprints.dataset,
    ):
        cause = "Its corpus or its queries have changed since it ran, so run it again."
    elif then.engine != now.engine:
        cause = "It ran on another engine, which may score otherwise; --no-check leaves out this check."
    raise EngineError(
        f"With the files, {counted(len(differing), 'query', 'queries')} ({some_of(differing, 3)}) would get other hits "
        f"than in {job.path}, so nothing was written. {cause}"
    )


def _load_as_they_are(local: Cluster, index: Json, template: StoredTemplate) -> None:
    """Have the local engine accept both bodies with nothing added, under a name that nothing else has."""
    name = path_of(f"{INDEX_PREFIX}shipped-{secrets.token_hex(8)}")
    for path, body in ((name, index), (f"/_scripts{name}", script_body(template.source))):
        local.client.call("PUT", path, body, doing="load the shipped files")
        local.client.call("DELETE", path, doing="remove what it loaded")
