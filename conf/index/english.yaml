# English stemming and stop words.
defaults:
  - standard
  - _self_

params:
  analyzer: english
