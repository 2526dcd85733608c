# @package _global_
# Questions about a project's documentation.
defaults:
  - override /dataset: spans
  - override /index: code
  - override /search: docs
  - override /chunking: structure

dataset:
  include:
    ["*.md", "*.mdx", "*.markdown", "*.rst", "*.adoc", "*.txt", "*.pdf", "*.PDF", "*.docx", "*.DOCX", "*.pptx", "*.PPTX"]
chunking:
  size: 2000
