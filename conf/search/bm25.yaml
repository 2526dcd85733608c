kind: engine

params:
  title_boost: 1
  tie_breaker: 0.5

template:
  query:
    multi_match:
      query: "{{ question }}"
      type: best_fields
      fields: ["title^{{ params.title_boost }}", text]
      tie_breaker: "{{ params.tie_breaker }}"

depth: null # by default, 100 or the largest cutoff
