# index=english, with the vectors in an HNSW graph. The same options work on Elasticsearch and OpenSearch.
defaults:
  - english
  - _self_

params:
  type: hnsw # int8_hnsw quantises; Elasticsearch also has int4_hnsw and bbq_hnsw
  m: 16
  ef_construction: 100

mappings:
  properties:
    vector:
      index_options:
        type: ${index.params.type}
        m: ${index.params.m}
        ef_construction: ${index.params.ef_construction}
