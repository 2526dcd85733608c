"""A corpus of few words, so that long ties cross every cutoff."""

import random

from support.commands import dataset


def tied_dataset(documents, queries, seed, shuffle=None):
    generator = random.Random(seed)
    words = [f"w{number}" for number in range(60)]
    docs = {f"d{n}": " ".join(generator.choices(words, k=generator.randint(3, 6))) for n in range(documents)}
    docs["d0"] += f" seed{seed}"
    asked = {f"q{n}": " ".join(generator.sample(words, generator.randint(1, 3))) for n in range(queries)}
    qrels = {qid: {f"d{generator.randrange(documents)}": 1} for qid in asked}
    if shuffle is not None:
        docs = dict(random.Random(shuffle).sample(list(docs.items()), len(docs)))
    return dataset(docs, asked, qrels)
