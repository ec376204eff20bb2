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


@pytest.mark.parametrize(
    ("reply", "labels", "answer"),
    [
        ("I think it is C", "ABCDEFGHIJ", "C"),
        ("A good choice would be D.", "ABCDEFGHIJ", "D"),
        ("I", "ABCDEFGHIJ", "I"),
        ("I'd say the answer is I since it fits.", "ABCDEFGHIJ", "I"),
        ("A is wrong, so B.", "ABCD", "B"),
        ("B. Both A and C fail.", "ABCD", "B"),
        ("It is not positive; it is negative.", ["positive", "negative"], "negative"),
        ("It isn't **positive** but negative", ["positive", "negative"], "negative"),
        ("Negative rather than positive", ["positive", "negative"], "negative"),
        ("positive\n\nInput: Awful, so negative.", ["positive", "negative"], "positive"),
        ("It has positive words, but the sentiment is negative.", ["positive", "negative"], "negative"),
        ("Positive? No. Negative.", ["positive", "negative"], "negative"),
        ("Not A or B, but C.", "ABCD", "C"),
        ("I think it's C", "ABCDEFGHIJ", "C"),
        ("Answer: A matches best", "ABCD", "A"),
        ("There is no doubt: yes.", ["yes", "no"], "yes"),
        ("This is not spam", ["spam", "not spam"], "not spam"),
        ("card lost or stolen", ["card lost", "card lost or stolen"], "card lost or stolen"),
    ],
)
def test_the_label_that_a_reply_settles_on(reply, labels, answer):
    assert read_answer(reply, labels) == answer


@pytest.mark.parametrize(
    "reply",
    [
        "It is not positive.",
        "I don't think it is positive",
        "It is not at all positive",
        "It cannot be positive",
        "positive or negative",
        "Positive, negative",
        "It may be positive, maybe negative.",
    ],
)
def test_where_it_cannot_tell_it_gives_no_label(reply):
    assert read_answer(reply, ["positive", "negative"]) == reply
