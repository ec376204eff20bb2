"""The proposer sees what the view allows, and a warm start adds earlier runs and notes to it.

The training tickets are numbered from 3000, the search tickets from 6000 and the test tickets from 9000.
"""

from pathlib import Path

import pytest
from scripted import colour_model, text_of
from support import harness, read_lines, tickets, write_lines

# This proposer prints all that it can read, and tries to read more from outside its folder.
PRINT_EVERYTHING = """
    for command in [
        "grep -rh '' experience",
        "metaharness failures 1",
        "metaharness failures 1 ..",
        "cat ../experience/candidates/0001-zero_shot/traces/file/0001.jsonl",
    ]:
        print(subprocess.getoutput(command))
"""


def proposer_output():
    return "".join(event["text"] for event in read_lines("run/experience/iterations/01/transcript.jsonl"))


def asks_for_a_summary(body):
    return "tell an engineer" in text_of(body)


@pytest.mark.parametrize(
    ("view", "shows_examples", "shows_summaries", "summary_calls"),
    [("full", True, False, 0), ("summaries", False, True, 2), ("scores", False, False, 0)],
)
def test_a_view_shows_what_it_names_and_no_more(user, view, shows_examples, shows_summaries, summary_calls):
    user.server.script = lambda body: "It guesses." if asks_for_a_summary(body) else colour_model(body)
    assert user.search("run=old", *user.proposer(PRINT_EVERYTHING)).code == 0
    assert user.search(*user.proposer(PRINT_EVERYTHING), f"view={view}", "experience.runs=[old]").code == 0

    output = proposer_output()
    assert "class Harness" in output
    assert '"context_tokens"' in output
    assert ("ticket 600" in output) == shows_examples
    assert "ticket 3008" in output
    assert ("It guesses." in output) == shows_summaries

    summary_prompts = [text_of(body) for body in user.server.requests if asks_for_a_summary(body)]
    assert len(summary_prompts) == summary_calls
    assert all("ticket 600" in prompt for prompt in summary_prompts)


def test_the_training_examples_are_in_the_experience(user):
    assert user.search().code == 0
    stored = read_lines("run/experience/train/file.jsonl")
    assert sorted(stored, key=str) == sorted(read_lines("tickets/train.jsonl"), key=str)


def test_a_run_keeps_its_view(user):
    assert user.search("view=scores").code == 0
    assert "view=scores" in user.search("view=full").mistake


def test_earlier_runs_and_notes_come_along_without_private_results(user):
    assert user.search("run=old", "seeds=[few_shot_3]").code == 0
    assert user("test", "old").code == 0
    Path("my ideas.md").write_text("Colours repeat.")
    warm_start = ["experience.runs=[old]", "experience.notes=[my ideas.md]"]
    assert user.search(*user.proposer(PRINT_EVERYTHING), *warm_start).code == 0

    output = proposer_output()
    assert "few_shot_3" in output
    assert "Colours repeat." in output
    assert "ticket 900" not in output
    assert "verdict" not in output

    for notes in ("old", "old/private/test"):
        assert "holds a run" in user.search("run=other", f"experience.notes=[{notes}]").mistake


def test_an_earlier_run_that_searched_on_the_test_examples_is_refused(user):
    tickets("others")
    write_lines("others/search.jsonl", [{"input": "Ticket  9001", "target": "green"}])
    assert user.search("run=old", "data.path=others").code == 0
    assert "overlap this run's test set" in user.search("experience.runs=[old]").mistake
    assert not Path("run").exists()


def test_an_earlier_run_that_retrieved_the_test_problems_is_refused(user):
    for folder, test_problem in (("first", "Halve 8"), ("second", "Halve a dozen")):
        write_lines(f"{folder}/search.jsonl", [{"problem": "Halve 4", "answer": "2"}])
        write_lines(f"{folder}/test.jsonl", [{"problem": test_problem, "answer": "6"}])
    write_lines("first/corpus.jsonl", [{"problem": "Halve a dozen", "solution": "Six."}])
    settings = ["task=math", "seeds=[bm25_1]"]
    assert user.search(*settings, "run=old", "data.path=first").code == 0
    assert "overlap" in user.search(*settings, "data.path=second", "experience.runs=[old]").mistake


def test_without_traces_an_error_does_not_quote_an_example(user):
    raises_its_input = harness("raise KeyError(input)")
    assert user.search(*user.proposer(f"write('raises', {raises_its_input!r})"), "view=scores").code == 0
    reason = user.top()["raises"]["reason"]
    assert "raise KeyError(input)" in reason
    assert "ticket" not in reason
