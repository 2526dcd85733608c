"""A config's independent faults are reported together, and a list of names in a message is short."""

import pytest
from support.commands import ranktrial, refusal, write

from ranktrial.errors import did_you_mean, some_of

BAD = "# @package _global_\nsearch: {dpeth: 5}\ncluster: {password: hunter2}\ndataset: {corpus: [1, {a: b}]}\n"
FIELDS = [f"supplier_attribute_{number}" for number in range(79)] + ["Product_Colour_Name"]


@pytest.mark.parametrize(
    ("words", "causes"),
    [
        (
            "index=englsh search.dpeth=5 rerank.top_n=x metrics.measures=[ndgc@10,mrrr] metrics.gain=foo "
            "dataset.queries=q.csv",
            ["search.dpeth", "englsh", "rerank.top_n", "ndgc@10", "mrrr", "gain 'foo'", "q.csv: no such file"],
        ),
        ("check experiment=bad", ["cluster.password", "search.dpeth", "dataset.corpus"]),
        ("dataset=files dataset.corpus=c.csv dataset.queries=q.csv search.params.zz=1", ["c.csv", "q.csv", "zz"]),
        ("search.depth=5 metrics.measures=ndcg@10 rerank.tpo_n=3", ["tpo_n", "past search.depth"]),
        ("search=http search.ulr=x cache=maybe", ["search.ulr", "cache"]),
        ("-m index=english,standrd,cdoe search.depth=10,20 metrics.gain=foo", ["gain 'foo'", "standrd", "cdoe"]),
        ("-m search.depth=0,-1 metrics.gain=foo,bar", ["search.depth", "'foo'", "'bar'"]),
    ],
)
def test_each_independent_fault_is_told_once(words, causes):
    write("conf/experiment/bad.yaml", BAD)
    told = ranktrial(*words.split(), status=2).err.partition("error: ")[2]
    heading, *faults = told.splitlines()
    assert (heading, "hunter2" in told) == (f"The config has {len(causes)} faults.", False)
    assert all(cause in fault for cause, fault in zip(causes, faults, strict=True)), faults


def test_a_fault_with_consequences_is_still_a_single_one():
    assert (
        refusal("dataset=spnas", "chunking.size=500") == "error: dataset has no option 'spnas'. Did you mean 'spans'?\n"
    )


def test_only_the_nearest_of_many_fields_are_named():
    hint = did_you_mean("colour", FIELDS)
    assert (hint.startswith("The nearest of 80 are 'Product_Colour_Name', "), len(hint) < 120) == (True, True)
    assert did_you_mean("colour", ["title", "text"]) == "Choose from: text, title."
    assert some_of(FIELDS, 20).endswith("'supplier_attribute_4' and 75 more")
