# @package _global_
# A recipe is a short diff over the defaults. Use it with: ranktrial experiment=mine
defaults:
  - override /index: mine
  - override /search: mine

search:
  params:
    phrase_boost: 2
gates:
  require: ["ndcg@10>=0.6"] # exit status 1 below this
