# Overlapping pairs of Chinese, Japanese and Korean characters. Other words are lower-cased, less English stop words.
defaults:
  - standard
  - _self_

params:
  analyzer: cjk
