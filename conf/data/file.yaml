path: ??? # One file or a hub id, which is split for you, or a folder of train.*, search.* and test.*.
input: null # Column names, if not `input` and `target`.
target: null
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
    sheet: ${data.sheet}
    subset: ${data.subset}
    reader_version: ${reader_version}
