# Solr's edismax. Give search.url=http://HOST:8983/solr/COLLECTION/select.
kind: solr
url: ???

params:
  qf: title text
  pf: null # null leaves it to the request handler
  mm: null
  tie: null
  fq: null
  bq: null
  boost: null

template:
  q: "{{ question }}"
  defType: edismax
  qf: "{{ params.qf }}"
  pf: "{{ params.pf }}"
  mm: "{{ params.mm }}"
  tie: "{{ params.tie }}"
  fq: "{{ params.fq }}"
  bq: "{{ params.bq }}"
  boost: "{{ params.boost }}"
  rows: "{{ depth }}"
  start: "{{ offset }}"
  fl: "*,score"
  wt: json
  expandMacros: false # or Solr would fill in what looks like a variable in a question

hits: response.docs
id: id
score: score
