import pytest

from ranktrial import InputError
from ranktrial.retrieval.templates import Template

QUESTIONS = ['27" screen', "C:\\temp", "{{ 1+1 }}", "${x}", "123", "a\nb"]


def context(question="red", **params):
    return {"question": question, "vector": [0.5], "params": params, "query": {"id": "q"}}


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize(
    "source",
    [
        {"a": "{{ question }}", "b": "[{{ question }}]"},
        '{"a": "{{question}}", "b": "[{{ question }}]"}',
        '{% if true %}{"a": {{ question | tojson }}, "b": "[{{ question }}]"}{% endif %}',
        '{% macro m(q) %}"a": {{ q }}{% endmacro %}{ {{ m(question) }}, "b": "[{{ question }}]"}',
    ],
)
def test_a_question_stays_one_string(source, question):
    assert Template(source, "t").render(context(question)) == {"a": question, "b": f"[{question}]"}


def test_a_lone_expression_keeps_its_type():
    template = Template(
        {"{{ params.key }}": "{{ params.values }}", "n": "{{ params.get('n', 1) * 2 }}", "v": "{{vector}}"}, "t"
    )
    assert template.render(context(key="k", values=[1, 2])) == {"k": [1, 2], "n": 2, "v": [0.5]}
    assert template.params == {"key", "values", "n"}


@pytest.mark.parametrize(
    "source", [{"a": "{{ params.bost }}"}, {"a": "{{ [params.bost] }}"}, '{"a": {{ params.bost }}}']
)
def test_a_typo_is_never_null(source):
    with pytest.raises(InputError, match="Did you mean 'boost'"):
        Template(source, "t").render(context(boost=1))
