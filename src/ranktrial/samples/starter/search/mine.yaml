# Use it with: ranktrial search=mine
# Compare:     ranktrial -m search=bm25,mine
# Sweep:       ranktrial -m search=mine search.params.phrase_boost=0,1,3
params:
  title_boost: 1
  phrase_boost: 1

# A whole search body. It sees question, vector, params and query; quote a value that starts with {{.
template:
  query:
    bool:
      must:
        multi_match:
          query: "{{ question }}"
          type: most_fields
          fields: ["title^{{ params.title_boost }}", text]
      should:
        match_phrase:
          title: { query: "{{ question }}", slop: 2, boost: "{{ params.phrase_boost }}" }
