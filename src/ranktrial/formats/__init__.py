"""Readers and writers of the files that hold runs, labels, queries and corpora."""
