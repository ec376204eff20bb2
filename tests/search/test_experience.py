"""The three views, and a warm start."""

from pathlib import Path

import pytest
from scripted import colour_model, text_of
from support import harness, read_lines, tickets, write_lines

LOOK = """
    commands = ["grep -rh '' experience", "metaharness failures 1", "metaharness failures 1 .."]
    for command in [*commands, "cat ../experience/candidates/0001-zero_shot/traces/file/0001.jsonl"]:
        print(subprocess.getoutput(command))
"""


def seen(run="run"):
    return "".join(event["text"] for event in read_lines(f"{run}/experience/iterations/01/transcript.jsonl"))


@pytest.mark.parametrize("view", ["full", "summaries", "scores"])
def test_a_view_shows_what_it_names_and_no_more(user, view):
    user.server.script = lambda body: "It guesses." if "tell an engineer" in text_of(body) else colour_model(body)
    assert user.search("run=old", *user.proposer(LOOK)).code == 0
    assert user.search(*user.proposer(LOOK), f"view={view}", "experience.runs=[old]").code == 0
    assert ("class Harness" in seen(), '"context_tokens"' in seen()) == (True, True)
    assert ("ticket 600" in seen(), "It guesses." in seen()) == (view == "full", view == "summaries")
    assert ("ticket 3008" in seen()) == (view == "full")
    asked = [text_of(body) for body in user.server.requests if "tell an engineer" in text_of(body)]
    assert ["ticket 600" in text for text in asked] == [True, True] * (view == "summaries")


def test_the_training_examples_are_filed_for_prototypes(user):
    assert user.search().code == 0
    filed = read_lines("run/experience/train/file.jsonl")
    assert sorted(filed, key=str) == sorted(read_lines("tickets/train.jsonl"), key=str)


def test_a_run_keeps_its_view(user):
    assert user.search("view=scores").code == 0
    assert "view=scores" in user.search("view=full").mistake


def test_earlier_runs_and_notes_come_along_without_private_results(user):
    assert user.search("run=old", "seeds=[few_shot_3]").code == user("test", "old").code == 0
    Path("my ideas.md").write_text("Colours repeat.")
    assert user.search(*user.proposer(LOOK), "experience.runs=[old]", "experience.notes=[my ideas.md]").code == 0
    assert ("few_shot_3" in seen(), "Colours repeat." in seen()) == (True, True)
    assert ("ticket 900" in seen(), "verdict" in seen()) == (False, False)
    for notes in ("old", "old/private/test"):
        assert "holds a run" in user.search("run=other", f"experience.notes=[{notes}]").mistake


def test_a_run_that_searched_on_our_test_examples_is_refused(user):
    tickets("others")
    write_lines("others/search.jsonl", [{"input": "Ticket  9001", "target": "green"}])
    assert user.search("run=old", "data.path=others").code == 0
    assert "overlap this run's test set" in user.search("experience.runs=[old]").mistake
    assert not Path("run").exists()


def test_a_run_that_retrieved_our_test_problems_is_refused(user):
    for name, tested in (("first", "Halve 8"), ("second", "Halve a dozen")):
        write_lines(f"{name}/search.jsonl", [{"problem": "Halve 4", "answer": "2"}])
        write_lines(f"{name}/test.jsonl", [{"problem": tested, "answer": "6"}])
    write_lines("first/corpus.jsonl", [{"problem": "Halve a dozen", "solution": "Six."}])
    math = ["task=math", "seeds=[bm25_1]"]
    assert user.search(*math, "run=old", "data.path=first").code == 0
    assert "overlap" in user.search(*math, "data.path=second", "experience.runs=[old]").mistake


def test_without_traces_an_error_does_not_quote_an_example(user):
    assert user.search(*user.proposer(f"write('loud', {harness('raise KeyError(input)')!r})"), "view=scores").code == 0
    reason = user.top()["loud"]["reason"]
    assert ("raise KeyError(input)" in reason, "ticket" in reason) == (True, False)
