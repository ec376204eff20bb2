"""Tests of `TextIndex`, with which a harness finds the texts that are most like a query."""

import pytest

from metaharness.harness import TextIndex

pytestmark = pytest.mark.fast


@pytest.mark.parametrize("method", ["tfidf", "bm25"])
def test_retrieval_works_on_chinese_and_smiles(method):
    assert TextIndex(["被告人醉酒驾驶机动车", "被告人入户盗窃财物"], method).search("某日入户盗窃手机", 1) == [1]
    assert TextIndex(["CCOC(=O)CCN", "Brc1ccc(F)cc1Cl"], method).search("Nc1ccc(F)cc1Br", 1) == [1]
