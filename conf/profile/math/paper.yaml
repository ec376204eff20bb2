# @package _global_
defaults:
  - override /model: gpt-oss-20b
  - override /model@task.judge: claude-sonnet-4-6
  - override /embedder: served
  - override /proposer: claude-code
  - override /data: math/paper

model:
  temperature: 1 # So that the three samples of the test differ. The paper does not give its own.
racing: false
budget:
  iterations: 40
  candidates: 3
  usd: estimate
test:
  models: [gpt-5.4-nano, gpt-5.4-mini, gemini-3.1-flash-lite, gemini-3-flash]
  trials: 3
  also: [four_routes]
