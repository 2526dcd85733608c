"""Several people rate one sheet: their shares, their copies merged, and their agreement."""

import shlex
from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest
from support.commands import ranktrial, read_json, refusal, write, write_lines
from support.rated_world import OLD, PAIR, POOL, TEXTS, noise, rate, read_sheet, save_sheet, truth, write_qrels

from ranktrial import audit, compare
from ranktrial.comparison.raters import share_of

pytestmark = [pytest.mark.usefixtures("world"), pytest.mark.filterwarnings("ignore::ranktrial.RanktrialWarning")]
SHARES = ["audit-rater-1.csv", "audit-rater-2.csv"]


def harsher(qid, doc):
    return max(0, truth(qid, doc) - (noise("harsh", qid, doc) < 0.4))


def audited(*sheets, **options):
    return compare("old.trec", "new.trec", audit=list(sheets), **options).to_dict()


def commands_in(text):
    return [shlex.split(line)[1:] for line in text.splitlines() if line.startswith("  ranktrial ")]


def kappa(both):
    same = fmean(first == second for first, second in both)
    firsts, seconds = (Counter(side) for side in zip(*both, strict=True))
    by_chance = sum(firsts[grade] * seconds[grade] for grade in firsts) / len(both) ** 2
    return (same - by_chance) / (1 - by_chance)


@pytest.mark.parametrize("raters", [2, 3, 5, 7])
def test_every_row_is_dealt_and_a_fifth_go_to_two(raters):
    rows = 5 * raters * (raters - 1) * 2
    shares = [set(share_of(rater, raters, rows)) for rater in range(raters)]
    assert Counter(sum(row in share for share in shares) for row in range(rows)) == {1: rows * 0.8, 2: rows * 0.2}
    assert len(set(map(len, shares))) == 1
    assert all(one & other for one in shares for other in shares)


def test_the_dealing_never_changes_since_stored_sheets_rest_on_it():
    assert share_of(1, 3, 22) == [0, 1, 4, 7, 10, 13, 16, 17, 19]


def test_two_raters_sheets_give_one_verdict_and_no_rating_is_lost():
    *labelling, comparing = commands_in(ranktrial("audit", *PAIR, *TEXTS, "--raters", 2, "--output", "audit.csv").err)
    assert labelling == [["label", name] for name in SHARES]
    first, second = rate(SHARES[0]), rate(SHARES[1], grade=harsher)
    save_sheet([row | {"skipped": ""} for row in reversed(second)], SHARES[1], "utf-16", delimiter="\t")
    out = ranktrial(*comparing, "--output-dir", "out").out
    result = read_json("out/comparison.json")
    given = [{row["key"]: row["rating"] for row in rows} for rows in (first, second)]
    both = [(given[0][key], given[1][key]) for key in given[0] if key in given[1]]
    assert result["audit"]["n_labels"] == result["audit"]["n_rows"] == len(given[0] | given[1])
    assert result["raters"] == pytest.approx(
        {"n_pairs": len(both), "same": fmean(a == b for a, b in both), "kappa": kappa(both)}
    )
    assert "Audited: candidate is better" in out
    assert f"of {len(both)} pairs, kappa {kappa(both):.2f}" in out
    assert audited(*SHARES, SHARES[0])["raters"] == result["raters"]


@pytest.mark.parametrize("measure", ["dcg@10", "precision@5"])
def test_copies_of_a_whole_sheet_give_the_mean_of_the_raters_results(measure):
    audit("old.trec", "new.trec", measures=measure, budget=10_000, output="a.csv")
    write("b.csv", Path("a.csv").read_bytes())
    rate("a.csv"), rate("b.csv", grade=harsher)
    alone = [audited(name)["audit"]["delta"] for name in ("a.csv", "b.csv")]
    assert alone[0] != pytest.approx(alone[1])
    assert audited("a.csv", "b.csv")["audit"]["delta"] == pytest.approx(fmean(alone))


def test_copies_that_each_hold_a_part_are_the_whole_sheet():
    audit("old.trec", "new.trec", output="whole.csv")
    for name, wanted in (("a.csv", lambda row: int(row["row"]) < 70), ("b.csv", lambda row: int(row["row"]) >= 70)):
        write(name, Path("whole.csv").read_bytes())
        rate(name, wanted)
    rate("whole.csv")
    ranktrial("compare", *PAIR, "--audit", "a.csv", "--audit", "b.csv", "--output-dir", "out")
    assert read_json("out/comparison.json")["audit"] == audited("whole.csv")["audit"]


@pytest.mark.parametrize("last_row", [0, 20, 40, 70, 110])
def test_a_rater_who_is_behind_or_absent_leaves_no_gap(last_row):
    audit("old.trec", "new.trec", raters=2, output="audit.csv")
    quick = rate(SHARES[0])
    slow = rate(SHARES[1], lambda row: int(row["row"]) <= last_row)
    rated = {row["row"] for row in (*quick, *slow) if row["rating"] != ""}
    result = audited(*SHARES)
    assert (result["audit"]["n_labels"], result["audit"]["n_skipped"]) == (len(rated), 0)
    assert "went unused" not in str(result["warnings"])
    assert audited(SHARES[0])["audit"]["n_labels"] == len(quick)


def test_what_cannot_be_split_or_joined_is_refused():
    for seed in (1, 2):
        audit("old.trec", "new.trec", seed=seed, output=f"{seed}.csv")
        rate(f"{seed}.csv")
    assert "another audit than 1.csv" in refusal("compare", *PAIR, "--audit", "1.csv", "--audit", "2.csv")
    assert "Name them with --output" in refusal("audit", *PAIR, "--raters", 2)
    assert "from 1 to 100" in refusal("audit", *PAIR, "--raters", 0, "--output", "audit.csv")
    write(SHARES[1], Path("1.csv").read_bytes())
    assert "would be lost" in refusal("audit", *PAIR, "--raters", 2, "--output", "audit.csv")
    assert not Path(SHARES[0]).exists()


@pytest.mark.parametrize("texts", [TEXTS, TEXTS[:2]], ids=["with documents", "bare"])
def test_the_shares_of_a_pool_merge_to_the_raters_mean(texts):
    ranktrial("pool", "--run", "old.trec", "new.trec", *texts, "--raters", 3, "--output", "pool.csv")
    given, flags = {}, []
    for number, grade in enumerate((truth, harsher, truth), 1):
        rows = read_sheet(name := f"pool-rater-{number}.csv")
        for row in rows:
            pair = row["query"][6:-1], row["docid"]
            row["rating"] = grade(*pair)
            given.setdefault(pair, []).append(row["rating"])
        save_sheet(rows, name)
        flags += ["--qrels", name]
    assert given.keys() == POOL
    out = ranktrial("compare", *PAIR, *TEXTS[:2], *flags, "--output-dir", "out").out
    result = read_json("out/comparison.json")
    means = compare("old.trec", "new.trec", write_qrels("means.txt", lambda *pair: fmean(given[pair])))
    assert result["deltas"]["ndcg@10"] == pytest.approx(means.deltas["ndcg@10"])
    assert result["raters"]["n_pairs"] == sum(len(grades) == 2 for grades in given.values())
    assert "Between raters" in out
    assert "disagree" in refusal("compare", *PAIR, *TEXTS[:2], *flags, "--qrels", write_qrels("other.txt", harsher))


def test_a_sheet_keeps_the_lines_of_a_text():
    code = 'def f(a, b):\r\n\tif a:  \r\n\t\treturn "x;y"\r\n\r\n\r\n\r\n# End'
    write_lines("corpus.jsonl", [{"id": f"d{n}", "title": "A\nfile", "text": code} for n in range(25)])
    ranktrial("audit", *PAIR, *TEXTS, "--output", "audit.csv")
    rows = rate()
    assert (rows[0]["title"], rows[0]["text"]) == ("A file", 'def f(a, b):\n    if a:\n        return "x;y"\n\n# End')
    assert audited("audit.csv")["audit"]["n_labels"] == len(rows)
    assert compare("old.trec", "new.trec", "audit.csv").verdict


def test_the_printed_commands_work_a_second_time():
    flags = [*PAIR, *TEXTS, "--model-qrels", write_qrels("gpt.txt")]
    for name in ("audit.csv", "audit-2.csv"):
        drawing, labelling, comparing = commands_in(ranktrial("compare", *flags).out)
        ranktrial(*drawing)
        assert labelling == ["label", name]
        rate(name)
        assert "Audited" in ranktrial(*comparing).out


def test_a_measure_that_no_sample_settles_gets_a_pool_that_does():
    everything = {(qid, f"d{number}") for qid in OLD for number in range(25)}
    flags = [*PAIR, *TEXTS, "--model-qrels", write_qrels("gpt.txt", harsher, everything), "--measures", "mrr@10"]
    assert "cannot settle mrr@10" in refusal("audit", *flags, "--output", "audit.csv")
    out = ranktrial("compare", *flags).out
    assert ("Provisional" in out, "audit" in out) == (True, False)
    pooling, (_, sheet), comparing = commands_in(out)
    ranktrial(*pooling)
    save_sheet([row | {"rating": truth(row["query"][6:-1], row["docid"])} for row in read_sheet(sheet)], sheet)
    assert len(read_sheet(sheet)) == len(POOL)
    settled = ranktrial(*comparing).out
    assert ("Provisional" in settled, commands_in(settled)) == (False, [])
    assert "Provisional" in ranktrial(*comparing, "--measures", "recall@10").out
