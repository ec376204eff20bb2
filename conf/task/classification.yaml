# @package _global_
defaults:
  - /model@task.judge: null
  - _self_

task:
  _target_: metaharness.tasks.classification.task.Classification
  protocol: offline # Or online: each training example is solved before its label is shown.
  trials: 1
  metric: mean # The score of a split. Or macro_f1, micro_f1 or balanced_accuracy.
  rubric: null # What task.judge takes for correct.
  partial_credit: false # Whether task.judge gives a score by the rubric, in place of right or wrong.
seeds: [zero_shot, few_shot_4, few_shot_8, few_shot_16, few_shot_32, few_shot_all, ace, mce, nearest_neighbour]
