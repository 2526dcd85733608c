import pytest
from support.commands import write
from support.readers import queries_of, texts_of

from ranktrial import InputError

TIPSTER = """<top>
<head> Tipster Topic Description
<num> Number: 051
<dom> Domain: Economics
<title> Topic: Pots:
 R&D < 3
<desc> Description:
Find pots.
<narr> Narrative: All pots.
</top>
"""


@pytest.mark.parametrize(
    "content",
    [
        TIPSTER,
        "<topics><top lang='en'><num>51</num><title>Pots: R&amp;D &lt; 3</title><desc>Find pots.</desc></top></topics>",
        "<top><num> Number: MB051 </num><query> Pots: R&D < 3 </query><desc>Find pots.</top>",
        '<?xml version="1.0" encoding="ISO-8859-1"?>\n<!DOCTYPE t [<!ELEMENT t (topic)*>]><t><!-- c -->'
        '<topic number="51">'
        '<query><![CDATA[Pots: R&D < 3]]></query><description>Find pots.</description><subtopic number="1">x</subtopic>'
        "</topic></t>",
        "<topics><topic><number>51</number><title>Pots: R&amp;D &lt; 3</title><description>Find pots.</description>"
        "</topic></topics>",
    ],
)
def test_shapes(content):
    assert texts_of(content) == {"51": "Pots: R&D < 3"}
    assert texts_of(content, query_field="desc") == texts_of(content, query_field="description") == {"51": "Find pots."}


def test_a_topic_that_is_only_text():
    assert texts_of("<DOC>\n<DOCNO> 1 </DOCNO>\n\n Which\npots?\n</DOC>\n") == {"1": "Which pots?"}
    assert texts_of('<topics task="x"><topic number="1">Which pots?</topic></topics>') == {"1": "Which pots?"}


def test_the_other_parts_are_fields():
    assert queries_of(TIPSTER)[0].fields["narrative"] == "All pots."


def test_any_field_of_rows_can_be_the_text():
    rows = '{"id": 1, "title": "pot"}\n'
    assert texts_of(rows, query_field="title") == texts_of("id,Title\n1,pot\n", query_field="title") == {"1": "pot"}
    with pytest.raises(InputError, match="--columns query=NAME"):
        texts_of(rows)


def test_ids_in_angle_brackets_are_no_markup():
    assert texts_of("<a>\t<b> tag\n<c>\tx\n") == {"<a>": "<b> tag", "<c>": "x"}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (TIPSTER + TIPSTER[:80], "line 11: the topic has no </top>"),
        ("<top><title>x</top>", "no number"),
        ('<topics>\n<topic number="1">x</topics>', "line 2: broken XML"),
        ('<!DOCTYPE t [<!ENTITY e SYSTEM "secret">]><t><topic number="1">&e;</topic></t>', "XML entity"),
        ('<t><topic number="1">' + "<a>" * 150 + "</a>" * 150 + "</topic></t>", "100 levels"),
        ('<t><topic number="1">' + "<a>" * 50_000, "broken XML"),
    ],
    ids=range(6),
)
def test_faults(content, expected):
    write("secret", "hidden")
    with pytest.raises(InputError, match=expected):
        texts_of(content)


def test_no_other_part_passes_for_the_text():
    assert texts_of('<t><topic number="1">Has <b>fever</b> now</topic></t>') == {"1": "Has fever now"}
    assert texts_of("<top><num>1<title>pot<description>long</top>") == {"1": "pot"}
    for content in ("<top><num>1</num><url>a</url></top>", TIPSTER + "<top><num>2<title><desc>long</top>"):
        with pytest.raises(InputError, match="query"):
            texts_of(content)


def test_numbered_lines():
    assert texts_of("1:after school\n2:10 pots\n3:tax\n") == {"1": "after school", "2": "10 pots", "3": "tax"}
    assert list(texts_of("10:30\n11:45 train\n")) == ["10:30", "11:45 train"]
