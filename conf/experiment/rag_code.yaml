# @package _global_
# Questions about source code.
defaults:
  - override /dataset: spans
  - override /index: code
  - override /search: code
  - override /chunking: fixed

dataset:
  include:
    ["*.py", "*.js", "*.jsx", "*.ts", "*.tsx", "*.java", "*.kt", "*.go", "*.rs", "*.c", "*.h", "*.cc", "*.cpp",
     "*.hpp", "*.cu", "*.cs", "*.rb", "*.php", "*.swift", "*.scala", "*.sh", "*.sql"]
chunking:
  default_size: 2000
  overlap: 0
