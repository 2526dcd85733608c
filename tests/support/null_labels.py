"""A dataset in which no order of the hits is better than another, except by chance."""

import random
import string


def null_dataset(seed, queries=60, hits=20):
    """Returns documents, queries and labels. Every match of a query is rated, at random."""
    rng = random.Random(seed)

    def word():
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(6, 9)))

    filler = [word() for _ in range(200)]
    docs, texts, labels = {}, {}, {}
    for number in range(queries):
        qid, words = f"q{number}", [word(), word()]
        texts[qid], labels[qid] = " ".join(words), {}
        for hit in range(hits):
            title = [*words, *rng.choices([*filler, *words * 20], k=rng.randint(1, 8))]
            rng.shuffle(title)
            text = " ".join(rng.choices([*filler, *words * 10], k=rng.randint(5, 30)))
            docs[f"{qid}-{hit}"] = {"title": " ".join(title), "text": text, "price": rng.randint(1, 500)}
            labels[qid][f"{qid}-{hit}"] = rng.choice([0, 0, 0, 1, 2, 3])
    return docs, texts, labels
