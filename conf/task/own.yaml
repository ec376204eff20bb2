# @package _global_
# A class of your own. docs/extending.md has an example.
task:
  _target_: ???
  protocol: offline
  trials: 1
seeds: [zero_shot, few_shot_4]
