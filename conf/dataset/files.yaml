kind: files
corpus: null # a file or a folder of text files; not needed with index=existing
queries: null # not needed when the judgments hold the queries' text, as Quepid's do
qrels: null # a file, or a list of files to merge; with none, a job tells only what changed
