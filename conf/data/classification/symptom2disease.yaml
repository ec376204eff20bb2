# @package data
# gretelai/symptom_to_diagnosis, as split by the MCE authors.
sets:
  symptom2disease:
    _target_: metaharness.data.sources.published
    folder: stanford-iris-lab/meta-harness/95175f70c758dd1145b395edfe8b67e6f9d80fbd/reference_examples/text_classification/data/symptom_diagnosis
    files:
      train: {name: train.jsonl, sha256: b41e494b40bf971a1eadd79ed4dda527640916abe0a2dc94e047e13ef293ee4c}
      search: {name: val.jsonl, sha256: f6ad74bea9fb59f4a3abf930668042c33fbb7519bc9e2568a9758c2a0b1277e8}
      test: {name: test.jsonl, sha256: 6a6b224665715f40d42a46eed82498698d39fa7689241eaae2cc2276e444671d}
    instruction: Diagnose the patient from their description of their symptoms. Reply with the label and nothing else.
    grader: label
