"""Queries made from real product titles, each with one known fault or with none."""

import csv
import io
import random
import re
import zipfile
from collections import Counter, defaultdict
from itertools import combinations, islice

KINDS = ("not_indexed", "filtered", "unsearched_field", "word_form", "joined_or_split", "spelling", "other_words")
NO_FAULT = "none"
STRICT = {
    "query": {
        "bool": {
            "must": {"match": {"title": {"query": "{{ question }}", "operator": "and"}}},
            "filter": {"term": {"in_stock": True}},
        }
    }
}
# The english analyzer joins regular plurals to their singulars, and these stay apart.
_IRREGULAR = {
    "knife": "knives",
    "shelf": "shelves",
    "leaf": "leaves",
    "foot": "feet",
    "half": "halves",
    "tooth": "teeth",
}
_OTHER_WORDS = {
    "faucet": "tap", "sofa": "settee", "refrigerator": "icebox", "flashlight": "torch", "wrench": "spanner",
    "rug": "tapis", "trash": "rubbish", "toilet": "loo", "curtain": "drape", "grill": "braai", "bulb": "globe",
    "vacuum": "hoover", "drywall": "gyprock", "cabinet": "cupboard", "stroller": "pram", "lumber": "timber",
}  # fmt: skip


def _depot_rows(shared):
    with zipfile.ZipFile(shared / "depot/train.csv.zip") as archive:
        return list(csv.DictReader(io.StringIO(archive.read(archive.namelist()[0]).decode("latin-1"))))


def depot_titles(shared):
    return {row["product_uid"]: row["product_title"] for row in _depot_rows(shared)}


def depot_ratings(shared, *sizes):
    """Returns every product, and the ratings of random sets of queries that have these sizes and share none."""
    by_query = defaultdict(list)
    for row in _depot_rows(shared):
        query = row["search_term"].strip()
        by_query[query].append({"query": query, "doc_id": row["product_uid"], "rating": float(row["relevance"])})
    drawn = iter(random.Random(0).sample(sorted(by_query), sum(sizes)))
    sets = [[rating for query in islice(drawn, size) for rating in by_query[query]] for size in sizes]
    return [{"id": doc, "title": title} for doc, title in depot_titles(shared).items()], sets


def planted(titles, kinds, each, seed, stems=True):
    """Returns documents, queries, labels, and each query's fault as (kind, the word to blame).

    A query is two of its product's words, beside the one with the fault. Every product that has all three is relevant,
    and gets the same fault, so that nothing else can be to blame.
    """
    rng = random.Random(seed)
    words = {doc: re.findall(r"(?<!\S)[a-z]{3,}(?![^\s,])", title.lower()) for doc, title in titles.items()}
    having = defaultdict(set)
    for doc, title in titles.items():
        for word in re.findall("[a-z]+", title.lower()):
            having[word].add(doc)
    docs = {doc: {"title": title, "in_stock": True} for doc, title in titles.items()}
    queries, labels, faults, used, made = {}, {}, {}, set(), Counter()
    for kind in (*kinds, NO_FAULT):
        for doc in rng.sample(sorted(titles), len(titles)):
            own = [word for word in dict.fromkeys(words[doc]) if word not in ("and", "for", "with", "the", "not")]
            fault = _fault(kind, own, words[doc], having, stems, rng) if len(own) > 3 else None
            if fault is None:
                continue
            right, written = fault
            contexts = list(combinations([word for word in own if word not in right], 2))
            rng.shuffle(contexts)
            with_word = set.intersection(*(having[word] for word in right))
            # For the fault to cost something, the other two words must find many products.
            alike = ((pair, having[pair[0]] & having[pair[1]]) for pair in contexts)
            fitting = ((pair, both & with_word) for pair, both in alike if len(both) >= 15)
            context, relevant = next((one for one in fitting if len(one[1]) <= 3), ((), used))
            if not context or relevant & used:
                continue
            if any(set(written.split()) <= set(words[one]) for one in relevant if written != " ".join(right)):
                continue
            used |= relevant
            qid = f"{kind}-{made[kind]}"
            queries[qid], labels[qid] = " ".join([*context, written]), dict.fromkeys(relevant, 1)
            faults[qid] = kind, written
            for one in relevant:
                _plant(kind, docs, one, right[0])
            made[kind] += 1
            if made[kind] == each:
                break
        assert made[kind] == each, kind
    return docs, queries, labels, faults


def _fault(kind, own, in_order, having, stems, rng):
    """Returns the title's words, and what the query has for them."""
    word = rng.choice(own)
    if kind == "word_form":
        forms = _IRREGULAR if stems else {one: one + "s" for one in own if one[-1] not in "shxy"}
        return next((([one], forms[one]) for one in own if one in forms), None)
    if kind == "other_words":
        return next((([one], _OTHER_WORDS[one]) for one in own if one in _OTHER_WORDS), None)
    if kind == "joined_or_split":
        at = rng.randrange(len(in_order) - 1)
        pair = in_order[at : at + 2]
        if rng.random() < 0.5:
            return (pair, "".join(pair)) if len({*pair} & {*own}) == 2 else None
        cuts = [cut for cut in range(4, len(word) - 3) if having.get(word[:cut]) and having.get(word[cut:])]
        return ([word], f"{word[: cuts[0]]} {word[cuts[0] :]}") if cuts else None
    if kind == "spelling":
        at = rng.randrange(1, len(word) - 1)
        before, letter, after = word[:at], word[at], word[at + 1 :]
        slips = [before + after, before + letter * 2 + after, before + after[0] + letter + after[1:]]
        typo = rng.choice([*slips, before + rng.choice("aeiourstln") + after])
        return ([word], typo) if len(word) > 5 and not having.get(typo) else None
    return [word], word


def _plant(kind, docs, doc, word):
    if kind == "not_indexed":
        del docs[doc]
    elif kind == "filtered":
        docs[doc]["in_stock"] = False
    elif kind == "unsearched_field":
        docs[doc] |= {"title": re.sub(rf"(?i)\b{word}\b", "", docs[doc]["title"]), "features": word.title()}
