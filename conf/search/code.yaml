# For chunks of source code, with index=code. A module's path often names what is asked for.
defaults:
  - docs
  - _self_

params:
  path_boost: 1
