# @package _global_
defaults:
  - /model@task.judge: null
  - _self_

task:
  _target_: metaharness.tasks.custom.task.Custom
  path: task.py # A file that defines `task = metaharness.Task(...)`.
  protocol: offline
  trials: 1
  metric: mean # The score of a split. Or macro_f1, micro_f1 or balanced_accuracy.
  grader_concurrency: null # Calls at once. By default, plain graders and tools take turns on one thread.
  tool_concurrency: null
  grader_seconds: null # The deadline for one call.
  tool_seconds: null
seeds: [zero_shot, few_shot_4]
