path: ??? # One file or a hub id, which is split for you, or a folder of train.*, search.* and test.*.
input: null # Column names, if not `input` and `target`. A list such as [question,documents] gives a dict.
target: null
structured: false # Whether a cell that holds JSON gives that value, in place of its text.
encoding: utf-8
sheet: null # Of a workbook.
subset: null # Of a data set on the hub.
instruction: ""
grader: "" # label, label_set, exact, numeric, math, json or judge.
sample: null
sets:
  file:
    _target_: metaharness.data.sources.user_files
    path: ${data.path}
    input: ${data.input}
    target: ${data.target}
    encoding: ${data.encoding}
    instruction: ${data.instruction}
    grader: ${data.grader}
    seed: ${seed}
    structured: ${data.structured}
    sheet: ${data.sheet}
    subset: ${data.subset}
    reader_version: ${reader_version}
