# @package data
# LawBench charge prediction, as split by the MCE authors.
sets:
  lawbench:
    _target_: metaharness.data.sources.published
    folder: stanford-iris-lab/meta-harness/95175f70c758dd1145b395edfe8b67e6f9d80fbd/reference_examples/text_classification/data/crime_prediction
    files:
      train: {name: train.jsonl, sha256: 36ead48b5e88e02f6bf5944d1c00c561f6592e5573f9ecf05c23affc111c386c}
      search: {name: val.jsonl, sha256: c5d900d64a7be5359579e4c2fc0b499f18ebbe9a96fee1ff43879d511bc992ea}
      test: {name: test.jsonl, sha256: a08a9aba4da6814fc0efdfc713814a2562f4ce1d174981d8d5823a126b99f6dc}
    instruction: 阅读案件事实，判断被告人所犯的罪名。只写罪名，不带末尾的“罪”字；多个罪名之间用分号隔开。
    grader: charges
    target_prefix: "罪名:"
