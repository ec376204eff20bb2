"""The paper's classification harnesses: what reaches their prompts, and what they keep."""

import re
from itertools import count
from pathlib import Path

import pytest
from scripted import text_of
from support import experiment_of, mirror, tickets, write_lines

from metaharness.harness import TextIndex


def prompts(user, name, *more):
    assert user("eval", name, *user.data, *user.model, *more, "--json").json["failed"] == 0
    return [text_of(body) for body in user.server.requests]


@pytest.mark.parametrize("protocol", ["offline", "online"])
def test_ace_edits_its_playbook_and_counts_what_helped(user, protocol):
    edits = iter(["ADD: Thirds are red\nADD: Beware of blue", "ADD: thirds are RED\nUPDATE [2]: Trust in blue"])

    def script(body):
        if "You curate" in text_of(body):
            return next(edits, "Nothing.")
        return "Helpful: [1]\nHarmful: [7]" if "Reflect:" in text_of(body) else "Used: [1]\nAnswer: red"

    user.server.script = script
    asked = prompts(user, "ace", f"task.protocol={protocol}")
    later = 5 if protocol == "offline" else 8  # The examples after the first edits.
    playbook = f"[1] helpful={later} harmful=0 :: Thirds are red\n[2] helpful=0 harmful=0 :: Trust in blue\n\n"
    assert f"Playbook:\n{playbook}" in asked[-1]
    assert sum("Attempt: Used: [1]" in text and "Correct answer:" in text for text in asked) == 9


def test_mce_crosses_scored_skills_and_keeps_the_context_that_validates(user):
    skills = count(1)

    def script(body):
        text = text_of(body)
        if "Write a new skill" in text:
            return f"Method {next(skills)}"
        if method := re.match(r"Follow this skill:\nMethod (\d)", text):
            return f"Lore {method[1]}"
        return ["red", "green", "blue"][int(re.findall(r"ticket (\d+)", text)[-1]) % 3] if "Lore 2" in text else "grey"

    user.server.script = script
    tickets("tickets", train=20)
    asked = prompts(user, "mce")
    crossing = [text for text in asked if "Write a new skill" in text]
    assert "validation 1.00):\nMethod 2" in crossing[-1]
    assert "validation 0.00):\nMethod 4" in crossing[-1]
    assert all("Correct: " in text for text in asked if text.startswith("Follow"))
    assert ("Lore 2" in asked[-1], "Method" in asked[-1]) == (True, False)


@pytest.mark.parametrize("train", [3, 30])
def test_draft_verification_shows_support_and_challenge(user, train):
    tickets("tickets", train=train, search=1)
    user.server.script = lambda body: "green"
    draft, *check = prompts(user, "draft_verification")
    assert (draft.count("Answer: "), len(check)) == (min(5, train), train > 5)
    for text in check:
        same, other = (re.findall(r"Answer: (\w+)", part) for part in text.split("with other answers"))
        assert (same, len(other), "green" in other) == (["green"] * 5, 5, False)


def test_label_primed_covers_each_label_and_contrasts_pairs(user):
    tickets("tickets", train=30, search=1)
    [text] = prompts(user, "label_primed")
    coverage, pairs = (re.findall(r"Answer: (\w+)", part) for part in text.split("whose labels differ"))
    assert ("Known labels: blue, green, red" in text, sorted(coverage)) == (True, ["blue", "green", "red"])
    assert [a != b for a, b in zip(pairs[::2], pairs[1::2], strict=True)] == [True] * 6


@pytest.mark.parametrize("method", ["tfidf", "bm25"])
def test_retrieval_works_on_chinese_and_smiles(method):
    assert TextIndex(["被告人醉酒驾驶机动车", "被告人入户盗窃财物"], method).search("某日入户盗窃手机", 1) == [1]
    assert TextIndex(["CCOC(=O)CCN", "Brc1ccc(F)cc1Cl"], method).search("Nc1ccc(F)cc1Br", 1) == [1]


@pytest.mark.parametrize(
    ("name", "labels"), [("scicite", 3), ("finer", 12), ("phrasebank", 3), ("banking77", 77), ("ag_news", 4)]
)
def test_a_public_set_has_its_labels_and_no_text_in_two_splits(monkeypatch, name, labels):
    monkeypatch.setenv("METAHARNESS_MIRROR", str(mirror()))
    [dataset] = experiment_of(f"data={name}", "data.sample=null").data.sampled
    texts = [item.input for items in dataset.splits.values() for item in items]
    assert (len(dataset.labels), len(set(texts))) == (labels, len(texts))
    assert len({item.target for item in dataset.items("train")}) > 0.9 * labels


def test_a_set_from_the_hub_is_read_by_its_columns():
    for split in ("train", "test"):
        write_lines(f"reviews/{split}.jsonl", ({"text": f"{split} {n}", "label": n % 5} for n in range(40)))
    settings = ["data=amazon_reviews", f"data.sets.amazon_reviews.id={Path('reviews').absolute()}"]
    [dataset] = experiment_of(*settings).data.sampled
    assert {(item.input, item.target) for item in dataset.items("test")} >= {("test 0", "1"), ("test 9", "5")}
