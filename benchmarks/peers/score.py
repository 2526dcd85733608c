"""Score a run with a peer, the way its own docs show. Prints nDCG@10."""

import sys

tool, qrels_path, run_path = sys.argv[1:]

if tool == "pytrec_eval":
    import pytrec_eval

    with open(qrels_path) as qrels, open(run_path) as run:  # noqa: PTH123
        evaluator = pytrec_eval.RelevanceEvaluator(
            pytrec_eval.parse_qrel(qrels), {"ndcg_cut.10", "recip_rank", "recall.100,1000"}
        )
        per_query = evaluator.evaluate(pytrec_eval.parse_run(run))
    print(sum(values["ndcg_cut_10"] for values in per_query.values()) / len(per_query))
elif tool == "ir_measures":
    import ir_measures
    from ir_measures import RR, R, nDCG

    files = ir_measures.read_trec_qrels(qrels_path), ir_measures.read_trec_run(run_path)
    print(ir_measures.calc_aggregate([nDCG @ 10, RR @ 10, R @ 100, R @ 1000], *files)[nDCG @ 10])
else:
    from ranx import Qrels, Run, evaluate

    files = Qrels.from_file(qrels_path, kind="trec"), Run.from_file(run_path, kind="trec")
    print(evaluate(*files, ["ndcg@10", "mrr@10", "recall@100", "recall@1000"])["ndcg@10"])
