# @package _global_
# A class of your own. docs/extending.md has an example.
task:
  _target_: ???
  protocol: offline
  trials: 1
  metric: mean # The score of a split. Or macro_f1, micro_f1 or balanced_accuracy.
seeds: [zero_shot, few_shot_4]
