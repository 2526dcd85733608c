"""A small shop with one query for each cause, and the reading of a diagnosis."""

import json
from collections import Counter

from support.commands import ranktrial, read_json, read_lines
from support.planted_faults import KINDS, NO_FAULT

PRODUCTS = {
    "splitter": {"title": "Cable splitter"},
    "splitter-2": {"title": "Log splitter"},
    "knife": {"title": "Putty knife"},
    "door": {"title": "Bi-Fold closet door"},
    "drill": {"title": "Cordless drill", "brand": "Makita"},
    "heater": {"title": "Patio heater", "in_stock": False},
    "sofa": {"title": "Leather sofa"},
    "sofa-2": {"title": "Brown leather sofa"},
    "sofa-3": {"title": "Corner sofa"},
    "cover": {"title": "Couch cover"},
    "hook": {"title": "Ladder hook"},
    "ladder": {"title": "Tall aluminium step ladder"},
    "holder": {"title": "Hose holder"},
    "hose": {"title": "Long green garden hose"},
    "rake": {"title": "Rake"},
}
DOCS = {doc: {"in_stock": True, **fields} for doc, fields in PRODUCTS.items()}
QUERIES = {
    "spelling": "cable spliter",
    "word_form": "putty knives",
    "joined_or_split": "bifold door",
    "unsearched_field": "makita drill",
    "filtered": "patio heater",
    "not_indexed": "shovel",
    "other_words": "leather couch",
    "outranked": "ladder",
    "unjudged": "hose",
    "perfect": "rake",
}
LABELS = {
    "spelling": {"splitter": 1},
    "word_form": {"knife": 1},
    "joined_or_split": {"door": 1},
    "unsearched_field": {"drill": 1},
    "filtered": {"heater": 1},
    "not_indexed": {"shovel": 1},
    "other_words": {"sofa": 1, "sofa-2": 1},
    "outranked": {"ladder": 1, "hook": 0},
    "unjudged": {"hose": 1},
    "perfect": {"rake": 1},
}
CAUSES = {qid: None if qid == "perfect" else qid for qid in QUERIES}


def diagnosed(*arguments, folder="job"):
    """Returns diagnosis.json with its causes by name, and the rows of per_query.jsonl by query."""
    ranktrial("diagnose", folder, *arguments, "--output-dir", "why")
    summary = read_json("why/diagnosis.json")
    summary["causes"] = {one["cause"]: one for one in summary["causes"]}
    return summary, {row["qid"]: row for row in read_lines("why/per_query.jsonl")}


def causes_of(rows):
    return {qid: row["cause"] for qid, row in rows.items()}


def with_pasted(template, clause, paste):
    """Does with a remedy what its text says."""
    assert json.dumps(clause) in json.dumps(template)
    return json.loads(json.dumps(template).replace(json.dumps(clause), paste))


def assert_planted_faults_are_found(rows, faults):
    """A fault that costs its query nothing has no cause to find."""
    losing = Counter(faults[qid][0] for qid, row in rows.items() if row["lost"] and faults[qid][0] != NO_FAULT)
    right = Counter(row["cause"] for qid, row in rows.items() if row["cause"] == faults[qid][0])
    planted = Counter(kind for kind, _ in faults.values() if kind != NO_FAULT)
    assert all(losing[kind] >= 0.75 * count for kind, count in planted.items()), losing
    assert all(right[kind] >= 0.75 * count for kind, count in losing.items()), (right, losing)
    assert right.total() >= 0.9 * losing.total()
    sound = [miss["cause"] for qid, row in rows.items() if faults[qid][0] == NO_FAULT for miss in row["misses"]]
    assert not set(sound) & set(KINDS)
