# nearest() writes whichever vector search this engine has.
kind: engine

params:
  k: null # by default, enough for the depth
  num_candidates: null # by default, twice k; exact scoring has no use for it
  exact: null # true scores every vector, and false searches a graph; by default, as the index and the engine have it

template: "{{ nearest(vector, k=params.k, num_candidates=params.num_candidates, exact=params.exact) }}"
