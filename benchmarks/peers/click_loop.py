"""SDBN as one would write it by hand: every search in a dict. Prints the sum of the labels."""

import csv
import json
import sys
from collections import Counter, defaultdict


def events(shape, file):
    if shape == "table":
        for row in csv.DictReader(file):
            yield row["query_id"], row["user_query"], row["doc_id"], int(row["position"]), row["clicked"] == "true"
        return
    for row in map(json.loads, file):
        about = row["event_attributes"]
        doc, rank = about["object"]["object_id"], about["position"]["ordinal"]
        yield row["query_id"], row["user_query"], doc, rank, row["action_name"] == "click"


searches, seen, clicks = defaultdict(dict), Counter(), Counter()
with open(sys.argv[2]) as log:  # noqa: PTH123
    for search, query, doc, rank, clicked in events(sys.argv[1], log):
        hits = searches[search, query]
        hits[doc] = rank, clicked or hits.get(doc, (0, False))[1]
for (_, query), hits in searches.items():
    last = max((rank for rank, clicked in hits.values() if clicked), default=0)
    for doc, (rank, clicked) in hits.items():
        if rank <= last:
            seen[query, doc] += 1
            clicks[query, doc] += clicked
print(sum(clicks[pair] / views for pair, views in seen.items()))
