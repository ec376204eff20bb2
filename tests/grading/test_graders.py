"""The graders that `data.grader` names score an answer by a rule, or with a model as the judge."""

import json

import pytest
from data_files import read_splits
from scripted import text_of
from support import events, harness, write_lines

from metaharness.errors import UserError
from metaharness.grading.rules import GRADERS

ANSWER_FROM_INPUT = harness("return input.partition(': ')[2]")


@pytest.mark.fast
@pytest.mark.parametrize(
    ("grader", "answer", "target", "is_correct"),
    [
        ("label", " Common  Cold.", "common cold", True),
        ("label", "not common cold", "common cold", False),
        ("charges", "[罪名]乙；甲<eoa>", "甲;乙", True),
        ("charges", "甲;乙", "甲、乙", False),
        ("charges", "甲", "甲;乙", False),
        ("reactants", "CO.CCN", "CCN.CO", True),
        ("reactants", "C1CCCCC1", "c1ccccc1", False),
        ("reactants_any_case", "C1CCCCC1", "c1ccccc1", True),
        ("exact", "Paris ", "Paris", True),
        ("exact", "paris", "Paris", False),
        ("label_set", "b; A", "['a', 'b']", True),
        ("label_set", "a", "a;b", False),
        ("numeric", "From 3 it rose to $1,250.00.", "2500/2", True),
        ("numeric", "-5", "5", False),
        ("numeric", "1/0", "0", False),
        ("json", 'Here: {"B": 2.0, "a": "X "}', '{"a": "x", "b": 2}', True),
        ("json", '{"zip": 7}', '{"zip": "007"}', False),
    ],
)
def test_a_rule_reads_the_same_value_from_a_correct_answer_and_its_target(grader, answer, target, is_correct):
    read = GRADERS[grader]
    assert (read(answer) == read(target)) == is_correct


@pytest.mark.parametrize(
    ("grader", "cases"),
    [
        ("exact", [("Paris ", "Paris", 1), ("paris", "Paris", 0)]),
        ("label_set", [("b; A", "a;b", 1), ("a", "a;b", 0), ("b;a", "['a', 'b']", 1)]),
        ("numeric", [("It is $1,250.00.", "1250", 1), ("3/4", ".75", 1), ("-5", "5", 0), ("none", "0", 0)]),
        ("math", [(r"So \boxed{\frac{2}{\sqrt2}}", r"\sqrt{2}", 1), (r"\boxed{3}", "4", 0)]),
        ("json", [('```json {"B": 2.0, "a": "X ", "c": 1}```', '{"a": "x", "b": 2}', 1), ("{", '{"a": 1}', 0)]),
        ("json", [('{"zip": 7, "city": "Graz"}', '{"zip": "007", "city": "Graz"}', 0.5)]),
    ],
)
def test_an_evaluation_uses_the_grader_that_is_named(user, grader, cases):
    """Each case is an answer, its target and the score that it should get."""
    rows = [{"input": f"{index}: {answer}", "target": target} for index, (answer, target, _) in enumerate(cases)]
    write_lines("tickets/search.jsonl", rows)
    result = user.eval(ANSWER_FROM_INPUT, f"data.grader={grader}").json
    for number, (answer, _, score) in enumerate(cases, 1):
        assert events(result, "result", example=f"{number:04}")[0]["score"] == score, answer


def test_targets_that_a_grader_cannot_read_are_named(user):
    assert "cannot read 27 target(s), such as 'red'" in user.search("data.grader=numeric").mistake


@pytest.mark.fast
@pytest.mark.parametrize(
    ("grader", "target", "message"), [("numeric", "3,5", "a point"), ("label_set", "a, b", "with ;")]
)
def test_a_target_that_would_be_misread_is_refused(grader, target, message):
    content = "input;target\n" + "".join(f"{number};{target}\n" for number in range(9))
    with pytest.raises(UserError, match=message):
        read_splits(content, "a.csv", f"data.grader={grader}")


def test_a_judge_needs_a_model(user):
    assert "task.judge" in user.search("data.grader=judge").mistake


def test_a_judge_grades_by_the_rubric_at_its_own_cost(user):
    user.server.script = lambda body: "Verdict: correct" if "ticket 6000" in text_of(body) else "Verdict: incorrect"
    judge = [setting.replace("model", "task.judge", 1) for setting in user.model]
    result = user.eval(harness("return 'crimson'"), "data.grader=judge", "task.rubric=Shades count, too.", *judge).json
    assert result["score"] == pytest.approx(1 / 6)
    assert result["calls"] == 0
    assert all("Shades count, too." in json.dumps(body) for body in user.server.requests)
