"""`read_answer` finds the answer in a reply, without the model's reasoning and formatting."""

import pytest

from metaharness.harness import read_answer

pytestmark = pytest.mark.fast


@pytest.mark.parametrize(
    ("reply", "labels", "answer"),
    [
        ("<think>Not red, I think.</think> Blue", ["red", "blue"], "blue"),
        ("<think>\nhmm\n</think>\nCCO.CC", [], "CCO.CC"),
        ("<think>It may be red", ["red"], ""),
        ("This is a clear case of B", "ABCD", "B"),
        ("b.", "ABCD", "B"),
        ("-1", "01", "-1"),
        ("```\nDear Sir,\n\nwe are sorry.\n```", [], "Dear Sir,\n\nwe are sorry."),
        ("**Answer:** 1.", "01", "1"),
    ],
)
def test_read_answer(reply, labels, answer):
    assert read_answer(reply, labels) == answer
