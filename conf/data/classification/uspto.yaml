# @package data
# USPTO-50k retrosynthesis, as split by the MCE authors.
sets:
  uspto:
    _target_: metaharness.data.sources.published
    folder: stanford-iris-lab/meta-harness/95175f70c758dd1145b395edfe8b67e6f9d80fbd/reference_examples/text_classification/data/uspto
    files:
      train: {name: train.jsonl, sha256: 5049890cd908a5bbed4f635a2a68c51a8756d50fc09e7648ad4ebc36a295f6d6}
      search: {name: val.jsonl, sha256: 824579221c59d1e71895620f539a05f978d8832e067a7956562612eebcdef2ed}
      test: {name: test.jsonl, sha256: e2730f05f215363687ec0c6a1f75ce808ed697749b181becdae62cd7991c67e4}
    instruction: >-
      Given a product and the type of reaction, predict the reactants.
      Reply with their SMILES, joined by dots, and nothing else.
    grader: reactants # The paper's released scorer ignores case: that is reactants_any_case.
