# @package _global_
# The paper's other model is model=claude-haiku-4-5.
defaults:
  - override /model: claude-opus-4-6
  - override /proposer: claude-code
  - override /data: terminal/terminal_bench_2

seeds: [terminus, kira]
task:
  trials: 2
  clock: leaderboard
  concurrency: 16
data:
  held_out: false
racing: false
budget:
  iterations: 10
  candidates: 1
  usd: estimate
test:
  trials: 5
  also: [snapshot, "harbor:terminus-2"]
