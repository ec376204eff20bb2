# @package _global_
defaults:
  - override /corpus: data

data:
  path: ??? # One file, which is split for you, or a folder of search.*, test.* and corpus.*.
  input: null # Column names, if not `problem` and `answer`.
  target: null
  encoding: utf-8
  instruction: ""
  sample: null
  sets:
    file:
      _target_: metaharness.tasks.math.data.user_files
      path: ${data.path}
      input: ${data.input}
      target: ${data.target}
      encoding: ${data.encoding}
      instruction: ${data.instruction}
      seed: ${seed}
      reader_version: ${reader_version}
