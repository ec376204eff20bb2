# @package _global_
defaults:
  - override /model: gpt-oss-120b
  - override /proposer: claude-code
  - override /data: classification/paper

task:
  protocol: online
racing: false
data:
  exact_splits: true
budget:
  iterations: 20
  candidates: 2
  usd: estimate
