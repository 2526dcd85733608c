"""Seeded synthetic inputs."""

import json
import re
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

VOCABULARY = 200_000
QUERIES = 2000
_COMMONEST = ["the", "of", "and", "to", "a", "in", "is", "for", "that", "or", "it", "on", "are", "as", "with", "by"]


def run(folder: Path, ids: str, queries: str, hits: str) -> None:
    """Like a BM25 run on MS MARCO: one relevant document a query, often near the top, sometimes not found."""
    generator, depth = np.random.default_rng(0), int(hits)
    with (folder / "run.trec").open("wb") as run_file, (folder / "qrels.txt").open("wb") as qrels_file:
        for first in range(0, int(queries), 500):
            count = min(500, int(queries) - first)
            endings = generator.permuted(np.tile(np.arange(depth), (count, 1)), axis=1)
            docs = pl.Series((generator.integers(0, 8800, (count, depth)) * depth + endings).ravel()).cast(pl.String)
            frame = pl.DataFrame(
                {
                    "qid": np.repeat(np.arange(first, first + count) * 151 + 7, depth),
                    "iteration": "Q0",
                    "doc": docs if ids == "short" else "msmarco_passage_" + docs.str.zfill(9),
                    "rank": np.tile(np.arange(1, depth + 1), count),
                    "score": -np.sort(-generator.gamma(9, 1.2, (count, depth)), axis=1).ravel(),
                    "tag": "bm25",
                }
            )
            frame.write_csv(run_file, separator=" ", include_header=False, float_precision=4 if ids == "short" else 16)
            places = (depth ** generator.random(count)).astype(int) - 1 + np.arange(count) * depth
            missed = pl.Series(np.where(generator.random(count) < 0.15, "x", ""))
            qrels = frame[places].select("qid", pl.lit(0), pl.col("doc") + missed, label=pl.lit(1))
            qrels.write_csv(qrels_file, separator=" ", include_header=False)


def pools(folder: Path, queries: str, depth: str) -> None:
    """Labels and two runs, each of `depth` lines a query. Any two of them share about a fifth of their documents."""
    generator, size = np.random.default_rng(0), int(depth)
    with ExitStack() as stack:
        qrels, *runs = (stack.enter_context((folder / name).open("wb")) for name in ("qrels.txt", "a.trec", "b.trec"))
        for qids in np.array_split(np.arange(int(queries)), 20):
            firsts = generator.integers(0, 8_000_000, (len(qids), 1))
            for file in (qrels, *runs):
                drawn = generator.permuted(np.tile(np.arange(5 * size), (len(qids), 1)), axis=1)[:, :size]
                columns = {"qid": np.repeat(qids, size), "iteration": "Q0", "doc": (firsts + 7 * drawn).ravel()}
                if file is qrels:
                    columns |= {"iteration": "0", "label": generator.choice(4, drawn.size, p=[0.7, 0.15, 0.1, 0.05])}
                else:
                    scores = -np.sort(-generator.gamma(9, 1.2, drawn.shape), axis=1).ravel()
                    columns |= {"rank": np.tile(np.arange(1, size + 1), len(qids)), "score": scores, "tag": "run"}
                pl.DataFrame(columns).write_csv(file, separator=" ", include_header=False, float_precision=6)


def pair(folder: Path, queries: str, depth: str) -> None:
    """Two runs, the second a shuffle of the first, with each query's text and ten labels among its first 30 hits."""
    generator, size = np.random.default_rng(0), int(depth)
    with ExitStack() as stack:
        names = ("qrels.txt", "a.trec", "b.trec", "queries.tsv")
        qrels, *runs, texts = (stack.enter_context((folder / name).open("wb")) for name in names)
        for qids in np.array_split(np.arange(int(queries)), 20):
            docs = generator.integers(0, 8_800_000 // size, (len(qids), size)) * size + np.arange(size)
            for file, noise in zip(runs, (0, 5), strict=True):
                order = np.argsort(np.arange(size) + generator.normal(0, noise, docs.shape), axis=1)
                hits = {"qid": np.repeat(qids, size), "q": "Q0", "doc": np.take_along_axis(docs, order, 1).ravel()}
                scores = -np.sort(-generator.gamma(9, 1.2, docs.shape), axis=1).ravel()
                frame = pl.DataFrame(hits | {"rank": np.tile(np.arange(1, size + 1), len(qids)), "s": scores, "t": "t"})
                frame.write_csv(file, separator=" ", include_header=False, float_precision=6)
            labels = {
                "qid": np.repeat(qids, 10),
                "i": 0,
                "doc": generator.permuted(docs[:, :30], axis=1)[:, :10].ravel(),
            }
            frame = pl.DataFrame(labels | {"label": generator.integers(0, 4, 10 * len(qids))})
            frame.write_csv(qrels, separator=" ", include_header=False)
            texts.write("".join(f"{qid}\twhat is the answer to question {qid}\n" for qid in qids).encode())


def _vocabulary(generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Words, and their cumulated odds."""
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    made_up = ("".join(generator.choice(syllables, generator.integers(2, 5))) for _ in range(VOCABULARY))
    words = np.array([*_COMMONEST, *made_up], object)
    odds = np.cumsum(1 / np.arange(1, len(words) + 1))
    return words, odds


def corpus(folder: Path, size: str) -> None:
    """Passages of about 56 words by Zipf's law, as in MS MARCO. A query is three to seven words of one."""
    generator = np.random.default_rng(0)
    words, odds = _vocabulary(generator)
    every = int(size) // QUERIES
    with (
        (folder / "corpus.jsonl").open("w") as corpus_file,
        (folder / "queries.jsonl").open("w") as queries_file,
        (folder / "qrels.txt").open("w") as qrels_file,
    ):
        for number in range(int(size)):
            drawn = words[np.searchsorted(odds, generator.random(generator.integers(30, 91)) * odds[-1])]
            passage = {"_id": str(number), "title": " ".join(drawn[:4]), "text": " ".join(drawn[4:])}
            print(json.dumps(passage), file=corpus_file)
            if number % every == 0:
                question = " ".join(generator.choice(drawn, generator.integers(3, 8), replace=False))
                print(json.dumps({"_id": f"q{number}", "text": question}), file=queries_file)
                print(f"q{number} 0 {number} 1", file=qrels_file)


def quotes(folder: Path, count: str) -> None:
    """Files of 900 words, and a quote of 10 to 30 words from each. Its result is a window around the true place."""
    generator = np.random.default_rng(0)
    words, odds = _vocabulary(generator)
    (folder / "files").mkdir(exist_ok=True)
    rows, results = [], []
    for number in range(int(count)):
        drawn = list(words[np.searchsorted(odds, generator.random(930) * odds[-1])])
        text = "".join(word + (".\n" if place % 15 == 14 else " ") for place, word in enumerate(drawn[:900]))
        (folder / "files" / f"{number}.md").write_text(text)
        first, length = generator.integers(0, 870), generator.integers(10, 31)
        quote = "".join(re.findall(r"\S+\s", text)[first : first + length]).strip()
        start = text.index(quote)
        window = {"first_character_index": max(0, start - 50), "last_character_index": start + len(quote) + 50}
        results.append({"question_id": number, "retrieved_sources": [{"file_path": f"{number}.md", **window}]})
        if number % 20 == 0:
            quote = " ".join(drawn[900 : 900 + length])  # It stands nowhere.
        elif number % 20 < 5:
            quote = "".join(char for place, char in enumerate(quote) if place % 25 != 12)
        elif number % 20 < 10:
            quote = f"\u201c{' '.join(quote.split()).capitalize()}\u201d"
        rows.append({"id": number, "question": f"Question {number}", "quote": quote})
    pl.DataFrame(rows).write_ndjson(folder / "quotes.jsonl")
    (folder / "results.json").write_text(json.dumps({"search_results": results}))


def clicks(folder: Path, shape: str, events: str) -> None:
    """Searches of ten hits, with Zipf's law over a query for every 20 of them. A thousand are under way at once."""
    generator, written, first = np.random.default_rng(0), 0, 0
    odds = np.cumsum(1 / np.arange(1, int(events) // 200 + 1))
    with (folder / "log").open("wb") as file:
        while written < int(events):
            queries = np.repeat(np.searchsorted(odds, generator.random(1000) * odds[-1]), 10)
            ranks = np.tile(np.arange(1, 11), 1000)
            rows = pl.DataFrame({"search": np.repeat(np.arange(first, first + 1000), 10), "query": queries})
            rows = rows.select(
                query_id=pl.format("{}-{}", pl.col("search").hash(), "search"),
                user_query=pl.format("things of kind {}", "query"),
                doc_id=pl.Series(queries * 7 + ranks * 3 + generator.integers(0, 3, 10_000)).cast(pl.String),
                position=ranks,
                clicked=generator.random(10_000) < 0.4 / ranks,
            ).sample(fraction=1, shuffle=True, seed=first)
            if shape == "table":
                rows.write_csv(file, include_header=not written)
            else:
                rows = _as_ubi(rows).head(int(events) - written)
                rows.write_ndjson(file)
            written, first = written + rows.height, first + 1000


def _as_ubi(rows: pl.DataFrame) -> pl.DataFrame:
    shown, clicked = rows.with_columns(action_name=pl.lit("impression")), rows.filter("clicked")
    return pl.concat([shown, clicked.with_columns(action_name=pl.lit("click"))]).select(
        "action_name",
        "query_id",
        "user_query",
        client_id="query_id",
        timestamp=pl.lit("2025-01-22T14:57:25.099Z"),
        event_attributes=pl.struct(object=pl.struct(object_id="doc_id"), position=pl.struct(ordinal="position")),
    )


if __name__ == "__main__":
    kinds = {"run": run, "pools": pools, "pair": pair, "corpus": corpus, "clicks": clicks, "quotes": quotes}
    kinds[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
