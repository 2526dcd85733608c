"""A user's program, written against the API of output format 1. It runs beside the fixtures and prints its figures."""

import json
import warnings

import ranktrial
from ranktrial import (
    Compared,
    Document,
    ElasticsearchIrEvaluator,
    Evaluated,
    Fused,
    JobResult,
    Passage,
    QandA,
    RanktrialWarning,
    Result,
    compare,
    evaluate,
    fuse,
    local_engine_url,
    matrix,
    run,
)

QRELS = {"q1": {"a": 2, "b": 1, "x": 0}, "q2": {"c": 1}, "q3": {"a": 1, "d": 3}, "q4": {"b": 1}}
OLD = {"q1": {"b": 2.0, "a": 1.0, "x": 0.5}, "q2": {"x": 2.0, "c": 1.0}, "q3": {"a": 3.0, "e": 1.0}, "q4": {"a": 1.0}}
NEW = {"q1": {"a": 2.0, "b": 1.0}, "q2": {"c": 2.0}, "q3": {"e": 2.0, "d": 1.5, "a": 1.0}, "q4": {"b": 1.0}}
DATA = ["dataset=files", "dataset.corpus=corpus.jsonl", "dataset.queries=queries.jsonl", "dataset.qrels=qrels.json"]


def on_dicts():
    scored = evaluate(OLD, QRELS, ["ndcg@10", "map"], run_name="old", gain="exponential", require="map>=0.9")
    by_cutoffs = evaluate(run=NEW, qrels=QRELS, ks_mrr=[1], ks_ndcg=[2], ks_recall=[3], min_relevance=2, queries="all")
    compared = compare(
        OLD, NEW, QRELS, "mrr", baseline_name="a", candidate_name="b", test="randomisation", k_rank=2, k_recall=2,
        max_drop=0.1, order="score",
    )  # fmt: skip
    fused = fuse([OLD, NEW], "minmax", [1, 3], rrf_k=10, depth=2, order="score", run_name="mine")
    table = matrix({"old": OLD, "new": NEW, "both": fused}, QRELS, measures=["ndcg@10"], baseline_name="new", test="t")
    assert [type(result) for result in (scored, compared, fused, table)] == [Evaluated, Compared, Fused, Compared]
    return {
        "evaluate": [scored.metrics, scored.passed, scored.coverage, scored.per_query.rows(), scored.to_dict()],
        "cutoffs": [by_cutoffs.metrics, list(by_cutoffs.to_pandas().columns)],
        "compare": [compared.deltas, compared.significance, compared.selection, compared.verdict, compared.to_dict()],
        "fuse": [fused.to_dict(), fused.to_polars().rows(), fused.save("fused.trec").read_text()],
        "matrix": [table.metrics, table.deltas, table.to_dict(), sorted(p.name for p in table.save("out").iterdir())],
    }


def on_the_engine():
    from elasticsearch import Elasticsearch

    job = run([*DATA, "index=standard", "output_dir=mine"], config_dir=None)
    compared = compare(job, "job", query_file="queries.jsonl", segment_by="kind", weight_field="traffic")
    evaluator = ElasticsearchIrEvaluator(Elasticsearch(local_engine_url()))
    evaluator.index([Document(id="a", text="red shoes"), Document(id="b", text="red", passages=[Passage(text="hat")])])
    result = evaluator.calculate([QandA(question="red shoes", answers=["b"], negative_answers=["a"])], top_n=2)
    assert (type(job), type(result)) == (JobResult, Result)
    return {
        "job": [job.metrics, job.folder.name, job.to_dict()["provenance"]["fingerprints"]],
        "folders": [compared.deltas, compared.to_dict()["candidate"]["segments"]],
        "evaluator": result.model_dump(),
    }


warnings.simplefilter("ignore", RanktrialWarning)
exported = {name: hasattr(ranktrial, name) for name in ranktrial.__all__}
print(json.dumps({**on_dicts(), **on_the_engine(), "exported": exported}))
