"""Tests of the paper's classification harnesses: what reaches their prompts, and what they remember."""

import re
from itertools import count
from pathlib import Path

import pytest
from scripted import COLOURS, Say, text_of
from support import tickets

from metaharness.runs.experience import failures_in


def prompts_of(user, name, *overrides):
    """Evaluate a shipped harness, and return the text of each prompt that it sent."""
    assert user("eval", name, *user.data, *user.model, *overrides, "--json").json["failed"] == 0
    return [text_of(body) for body in user.server.requests]


def answers_in(text):
    """Return the answers of the examples that a prompt shows."""
    return re.findall(r"Answer: (\w+)", text)


@pytest.mark.parametrize("protocol", ["offline", "online"])
def test_ace_edits_its_playbook_and_counts_what_helped(user, protocol):
    edits = iter(["ADD: Thirds are red\nADD: Beware of blue", "ADD: thirds are RED\nUPDATE [2]: Trust in blue"])

    def script(body):
        if "You curate" in text_of(body):
            return next(edits, "Nothing.")
        if "Reflect:" in text_of(body):
            return "Helpful: [1]\nHarmful: [7]"
        return "Used: [1]\nAnswer: red"

    user.server.script = script
    prompts = prompts_of(user, "ace", f"task.protocol={protocol}")
    helped = 5 if protocol == "offline" else 8  # The examples after the first edits.
    playbook = f"[1] helpful={helped} harmful=0 :: Thirds are red\n[2] helpful=0 harmful=0 :: Trust in blue\n\n"
    assert f"Playbook:\n{playbook}" in prompts[-1]
    assert sum("Attempt: Used: [1]" in text and "Correct answer:" in text for text in prompts) == 9


def test_ace_asks_nothing_about_an_empty_playbook_and_its_curator_sees_each_case(user):
    user.server.script = lambda body: "red"
    prompts = prompts_of(user, "ace")
    assert not any("Used:" in text or "Helpful:" in text for text in prompts)
    first_curation = next(text for text in prompts if "You curate" in text)
    assert len(re.findall(r"Input: ticket \d+\nCorrect answer: \w+\nLesson: red", first_curation)) == 4


def test_ace_leaves_the_items_that_it_used_out_of_its_answer(user):
    user.server.script = lambda body: "grey\nUsed: [1] [4]"
    folder = user("eval", "ace", *user.data, *user.model, "data.grader=exact", "--json").json["folder"]
    assert {miss["answer"] for miss in failures_in(Path(folder))} == {"grey"}


def test_ace_drops_the_half_of_a_rule_that_was_cut_off(user):
    cut_off = Say("ADD: Thirds are red\nADD: Half of a", finish="length")
    user.server.script = lambda body: cut_off if "You curate" in text_of(body) else "red"
    assert ":: Thirds are red\n\n" in prompts_of(user, "ace")[-1]


def test_mce_drops_the_half_line_of_notes_that_were_cut_off(user):
    def script(body):
        if text_of(body).startswith("Follow"):
            return Say("- Lore\n- Half of a", finish="length")
        return "red" if "Lore" in text_of(body) else "grey"

    user.server.script = script
    tickets("tickets", train=40)
    assert "Notes:\n- Lore\n\nInput:" in prompts_of(user, "mce")[-1]


def test_mce_crosses_scored_skills_and_keeps_the_context_that_validates(user):
    skills = count(1)

    def script(body):
        text = text_of(body)
        if "Write a new skill" in text:
            return f"Method {next(skills)}"
        method = re.match(r"Follow this skill:\nMethod (\d)", text)
        if method:
            return f"Lore {method[1]}"
        if "Lore 2" not in text:  # Only the context that the second skill writes leads to right answers.
            return "grey"
        number = int(re.findall(r"ticket (\d+)", text)[-1])
        return COLOURS[number % 3]

    user.server.script = script
    tickets("tickets", train=20)
    prompts = prompts_of(user, "mce")
    crossing = [text for text in prompts if "Write a new skill" in text]
    assert "validation 1.00):\nMethod 2" in crossing[-1]
    assert "validation 0.00):\nMethod 4" in crossing[-1]
    assert all("Correct: " in text for text in prompts if text.startswith("Follow"))
    assert "Lore 2" in prompts[-1]
    assert "Method" not in prompts[-1]


@pytest.mark.parametrize(("train", "examples_in_draft", "verification_count"), [(3, 3, 0), (30, 5, 1)])
def test_draft_verification_shows_support_and_challenge(user, train, examples_in_draft, verification_count):
    tickets("tickets", train=train, search=1)
    user.server.script = lambda body: "green"
    draft, *verifications = prompts_of(user, "draft_verification")
    assert draft.count("Answer: ") == examples_in_draft
    assert len(verifications) == verification_count
    for verification in verifications:
        support, challenge = verification.split("with other answers")
        assert answers_in(support) == ["green"] * 5
        assert len(answers_in(challenge)) == 5
        assert "green" not in answers_in(challenge)


def test_label_primed_covers_each_label_and_contrasts_pairs(user):
    tickets("tickets", train=30, search=1)
    [prompt] = prompts_of(user, "label_primed")
    coverage, contrasts = prompt.split("whose labels differ")
    assert "Known labels: blue, green, red" in prompt
    assert sorted(answers_in(coverage)) == ["blue", "green", "red"]
    labels = answers_in(contrasts)
    pairs = list(zip(labels[::2], labels[1::2], strict=True))
    assert len(pairs) == 6
    for first, second in pairs:
        assert first != second
