"""The rival optimisers, and the paper's comparisons."""

import csv
import re
import sys
from itertools import count
from pathlib import Path
from xml.etree import ElementTree

import pytest
from scripted import Say, text_of
from support import harness, mirror, tickets

from metaharness.rivals.puct import choose


def repeating(times):
    return harness("return ctx.llm(f'{input} ' * TIMES).text", head=f"TIMES = {times}")


@pytest.fixture
def study(user, mind):
    """Settings under which each proposal repeats its input twice more than the last, and so scores higher."""
    times = count(3, 2)

    def script(body):
        if body.get("tools"):
            code = repeating(9)
            return (
                "Done." if len(body["messages"]) > 2 else Say("", [("write", {"path": "outbox/a.py", "content": code})])
            )
        if "SEARCH" in text_of(body):
            [*_, line] = re.findall(r"TIMES = \d+$", text_of(body), re.MULTILINE)
            return f"<<<<<<< SEARCH\n{line}\n=======\nTIMES = {next(times)}\n>>>>>>> REPLACE"
        return f"Here:\n```python\n{repeating(next(times))}```"

    mind.script = script
    tickets("tickets", search=9)
    Path("seed.py").write_text(repeating(1))
    return ["seeds=[seed.py]", "proposer=agent", *mind.openai, "budget.iterations=3", "budget.candidates=1"]


def parents(mind):
    return [int(re.findall(r"TIMES = (\d+)", text_of(body))[-1]) for body in mind.requests]


def test_best_of_n_sees_only_the_seed(user, mind, study):
    assert user.search(*study, "optimiser=best_of_n").json["iterations"] == 3
    assert parents(mind) == [1, 1, 1]
    assert [("ticket 6" in text_of(body), body["temperature"]) for body in mind.requests] == [(False, 1)] * 3


def test_puct_builds_on_an_earlier_proposal(user, mind, study):
    assert user.search(*study, "optimiser=puct").code == 0
    assert parents(mind)[:2] == [1, 3]
    assert not any("ticket 6" in text_of(body) for body in mind.requests)


def test_the_puct_rule():
    assert choose({1: 0.2, 2: 0.5}, []) == 2
    assert choose({1: 0.45, 2: 0.5, 3: 0.1}, [(2, 3)]) == 1  # A state is worth its best child.
    assert choose({1: 0.49, 2: 0.5, 3: 0.0}, [(2, 9)] * 3) == 1  # One that is much tried gives way.
    family = {1: 0.1, 2: 0.9, 3: 0.8, 4: 0.79, 5: 0.0, 6: 0.0}
    assert choose(family, [(1, 2), (1, 3), (1, 4), (2, 5), (3, 6)]) == 1  # The third child is not kept.


def test_gepa_reflects_on_a_few_examples_and_resumes(user, mind, study):
    assert user.search(*study, "optimiser=gepa", "budget.iterations=1").json["iterations"] == 1
    assert user.search(*study, "optimiser=gepa").json["iterations"] == len(mind.requests) == 3
    for body in mind.requests:
        assert (len(re.findall(r"ticket 6\d+", text_of(body))), "The target is" in text_of(body)) == (3, True)
    assert parents(mind)[-1] > 1


def test_openevolve_edits_programs_that_it_knows_by_their_scores(user, mind, study):
    done = user.search(*study, "optimiser=openevolve").json
    assert (done["iterations"], done["best"]["origin"]) == (3, "openevolve")
    for text in map(text_of, mind.requests):
        assert ("combined_score" in text, "The harness contract" in text, "ticket 6" in text) == (True, True, False)
    assert user.search(*study, "optimiser=openevolve", "budget.iterations=4").json["iterations"] == 4


@pytest.mark.parametrize("rival", ["gepa", "openevolve"])
def test_a_rival_stops_at_the_cap(user, study, rival):
    done = user.search(*study, f"optimiser={rival}", "model.max_tokens=9", "budget.tokens=4000").json
    assert (done["stopped_at"], done["iterations"]) == ("budget.tokens=4000", 0)


def test_compare_gives_each_optimiser_the_same_evaluations(user, study):
    done = user("compare", *user.search_words(*study, "budget.iterations=1")[1:]).json
    table = {row["name"]: row for row in done["table"]}
    assert list(table) == ["meta-harness", "best_of_n", "puct", "gepa", "openevolve"]
    assert {row["evaluations"] for row in table.values()} == {1}
    assert (table["meta-harness"]["held_out"], table["best_of_n"]["we_matched_it_after"]) == (1, 1)
    assert table["best_of_n"]["best"] == user.top("run/best_of_n-seed0")["best_of_n-1"]["score"] < 1
    assert set(table) < set(ElementTree.parse("run/best-so-far.svg").getroot().itertext())


def test_the_ablation_runs_each_view_over_seeds(user):
    program = f"write('new', {repeating(9)!r} if list(pathlib.Path().rglob('traces')) else {repeating(1)!r})"
    words = user.search_words(*user.proposer(program), "seeds=[zero_shot]", "study.seeds=[0,1]")[1:-1]
    assert re.search(r"full +2 +2 +100.0% +100.0% +2", user("ablation", *words).out)
    table = list(csv.DictReader(Path("run/table.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["name"], row["above_zero_shot"]) for row in table] == [
        ("scores", "0"),
        ("summaries", "0"),
        ("full", "2"),
    ]


def test_unseen_sets_have_their_own_training_and_a_missing_one_is_shown(user, monkeypatch):
    monkeypatch.setenv("METAHARNESS_MIRROR", str(mirror()))
    assert user.search("seeds=[few_shot_2,nearest_neighbour]").code == 0
    user.server.requests.clear()
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "datasets", None)
        done = user("test-ood", "ood.examples=8", "--json").json
    assert set(done["missing"]) == {"amazon_reviews", "scitail", "tweeteval_hate"}
    assert (len(user.server.requests), any("red" in text_of(body).split() for body in user.server.requests)) == (
        48,
        False,
    )
    control = done["harnesses"][1]
    scores = [control[name] for name in ("scicite", "finer", "phrasebank", "goemotions", "banking77", "ag_news")]
    assert (control["scitail"], control["mean of 6 of 9"]) == ("missing", pytest.approx(sum(scores) / 6))
    assert sum(scores) > 1
