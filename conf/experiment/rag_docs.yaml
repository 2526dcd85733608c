# @package _global_
# Questions about a project's documentation.
defaults:
  - override /dataset: spans
  - override /index: code
  - override /search: docs
  - override /chunking: structure

dataset:
  include:
    ["*.md", "*.mdx", "*.markdown", "*.rst", "*.adoc", "*.txt",
     "*.pdf", "*.docx", "*.docm", "*.dotx", "*.pptx", "*.pptm", "*.ppsx", "*.potx",
     # These are not read, and are here so that a warning names them.
     "*.doc", "*.odt", "*.rtf", "*.pages", "*.ppt", "*.pps", "*.odp", "*.xls", "*.xlsx", "*.xlsm", "*.ods", "*.epub"]
chunking:
  default_size: 2000
