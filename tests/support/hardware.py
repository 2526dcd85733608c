"""The bundled hardware shop, as documents, queries and labels."""

import csv

from ranktrial.datasets.dataset import SAMPLES

TABLE = ["dataset=files", f"dataset.table={SAMPLES / 'hardware/ratings.csv'}"]


def hardware():
    """Every fourth product is out of stock, whatever its ratings."""
    docs, queries, labels = {}, {}, {}
    with (SAMPLES / "hardware/ratings.csv").open() as file:
        for row in csv.DictReader(file):
            doc, qid = row["product_id"], row["query"].replace(" ", "_")
            fields = {name: row[name] for name in ("title", "brand", "category")}
            docs[doc] = fields | {"units_sold": int(row["units_sold"]), "in_stock": int(doc[1:]) % 4 != 0}
            queries[qid] = row["query"]
            labels.setdefault(qid, {})[doc] = int(row["rating"])
    return docs, queries, labels
