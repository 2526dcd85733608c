# Use it with: ranktrial index=mine
# Any change here gives a new index; an unchanged one is reused.
defaults:
  - standard # the built-in settings and mappings, which the rest of this file adds to
  - _self_

params:
  analyzer: mine

settings:
  analysis:
    filter:
      my_synonyms: { type: synonym, synonyms: ["backpack, rucksack", "torch, flashlight"] }
    analyzer:
      mine:
        tokenizer: standard
        filter: [lowercase, my_synonyms, stop, porter_stem]
