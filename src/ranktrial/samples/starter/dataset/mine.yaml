# Fill in the paths, then: ranktrial check dataset=mine
kind: files
corpus: data/corpus.jsonl # an id, title, text and any other fields; not read with index=existing
queries: data/queries.tsv # null if the judgments hold the queries' text, as a Quepid export does
qrels: data/qrels.txt # null if there are none yet
