"""The public docs questions, rewritten as quotes."""

import pytest
from support.commands import ranktrial, read_json
from support.handbook import write_table
from support.quoted import as_retyped, docs_questions_as_quotes

import ranktrial as api

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")]


def test_recall_rises_with_the_size_of_the_chunks(shared):
    rows = docs_questions_as_quotes(shared, "vllm")
    retyped = write_table("q.csv", [{"question": row["question"], "quote": as_retyped(row["quote"])} for row in rows])
    data = ["experiment=rag_docs", "dataset.root=vllm", f"dataset.questions={retyped}"]
    ranktrial("-m", *data, "chunking.size=500,1000,2000", "output_dir=sweep")
    matrix = read_json("sweep/matrix.json")
    small, medium, large = (run["metrics"]["recall@5"] for run in matrix["runs"].values())
    assert small < medium < large
    placed = read_json("sweep/0/questions.json")["rag_questions"]
    right = [
        row["file"]
        in [place["file_path"] for source in entry["sources"] for place in (source, *source.get("also_at", ()))]
        for row, entry in zip(rows, placed, strict=True)
    ]
    assert sum(right) >= 98
    by_overlap = [api.evaluate(f"sweep/{number}", match="iou").metrics["recall@5"] for number in (0, 2)]
    assert by_overlap[0] > by_overlap[1]
