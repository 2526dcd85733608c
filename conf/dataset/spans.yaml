# @package _global_
# Questions whose answers are labelled by quotes, file names or character offsets in a folder of files.
defaults:
  - override /chunking: fixed
  - override /metrics: rag
  - override /search: docs

dataset:
  kind: spans
  root: null # with neither root nor questions, the bundled example is used
  questions: null
  include: ["*"]
  exclude: [] # hidden files, credentials and what a .gitignore lists are always skipped
