# The dot product of term weights, for a corpus whose `vector` is {term: weight}, as from SPLADE or uniCOIL.
kind: engine

template: |
  {"query": {"bool": {"minimum_should_match": 1, "should": [
    {% for term, weight in terms.items() %}
    {"rank_feature": {"field": "vector_terms.{{ term }}", "boost": {{ weight }}, "linear": {} } }{% if not loop.last %},{% endif %}
    {% endfor %}
  ]}}}

depth: null # by default, 100 or the largest cutoff
