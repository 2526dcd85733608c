# For chunks of source code, with index=code. Paths there are long, so each of their words counts less.
defaults:
  - docs
  - _self_

params:
  path_boost: 0.5
