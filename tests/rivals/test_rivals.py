"""Each rival optimiser sees only what its method allows, and keeps to the budget.

The search tickets are numbered from 6000. `mind` is the proposer's model.
"""

import re
from pathlib import Path

import pytest
from scripted import text_of
from scripted_optimisers import prepare_improving_search, proposal_of, repeating

from metaharness.rivals.puct import choose


@pytest.fixture
def settings(user, mind):
    return prepare_improving_search(mind)


def parents_shown_to(proposer_model):
    """Return, for each request, the value of `TIMES` in the harness that was to be improved. The seed's is 1."""
    return [int(re.findall(r"TIMES = (\d+)", text_of(body))[-1]) for body in proposer_model.requests]


def test_best_of_n_sees_only_the_seed(user, mind, settings):
    assert user.search(*settings, "optimiser=best_of_n").json["iterations"] == 3
    assert parents_shown_to(mind) == [1, 1, 1]
    for body in mind.requests:
        assert "ticket 6" not in text_of(body)
        assert body["temperature"] == 1


def test_puct_builds_on_an_earlier_proposal(user, mind, settings):
    assert user.search(*settings, "optimiser=puct").code == 0
    assert parents_shown_to(mind)[:2] == [1, 3]
    assert not any("ticket 6" in text_of(body) for body in mind.requests)


@pytest.mark.fast
def test_puct_starts_with_the_best_candidate():
    assert choose(scores={1: 0.2, 2: 0.5}, expansions=[]) == 2


@pytest.mark.fast
def test_puct_values_a_candidate_by_its_best_child():
    assert choose(scores={1: 0.45, 2: 0.5, 3: 0.1}, expansions=[(2, 3)]) == 1


@pytest.mark.fast
def test_puct_turns_from_a_candidate_that_it_has_often_tried():
    assert choose(scores={1: 0.49, 2: 0.5, 3: 0.0}, expansions=[(2, 9)] * 3) == 1


@pytest.mark.fast
def test_puct_does_not_keep_a_third_child():
    scores = {1: 0.1, 2: 0.9, 3: 0.8, 4: 0.79, 5: 0.0, 6: 0.0}
    assert choose(scores, expansions=[(1, 2), (1, 3), (1, 4), (2, 5), (3, 6)]) == 1


def test_gepa_reflects_on_a_few_examples_and_resumes(user, mind, settings):
    assert user.search(*settings, "optimiser=gepa", "budget.iterations=1").json["iterations"] == 1
    assert user.search(*settings, "optimiser=gepa").json["iterations"] == 3
    assert len(mind.requests) == 3
    for prompt in map(text_of, mind.requests):
        assert len(re.findall(r"ticket 6\d+", prompt)) == 3
        assert "The target is" in prompt
    assert parents_shown_to(mind)[-1] > 1


def test_openevolve_edits_programs_that_it_knows_by_their_scores(user, mind, settings):
    result = user.search(*settings, "optimiser=openevolve").json
    assert result["iterations"] == 3
    assert result["best"]["origin"] == "openevolve"
    for prompt in map(text_of, mind.requests):
        assert "combined_score" in prompt
        assert "The harness contract" in prompt
        assert "ticket 6" not in prompt
    assert user.search(*settings, "optimiser=openevolve", "budget.iterations=4").json["iterations"] == 4


@pytest.mark.parametrize("rival", ["gepa", "openevolve"])
def test_a_rival_stops_at_the_cap(user, settings, rival):
    result = user.search(*settings, f"optimiser={rival}", "model.max_tokens=9", "budget.tokens=4000").json
    assert result["stopped_at"] == "budget.tokens=4000"
    assert result["iterations"] == 0


@pytest.mark.parametrize("rival", ["best_of_n", "gepa", "openevolve"])
def test_a_rival_keeps_to_a_budget_of_examples_and_asks_for_nothing_beyond_it(user, mind, settings, rival):
    result = user.search(*settings, f"optimiser={rival}", "budget.examples=20").json
    assert result["examples_evaluated"] == 18
    assert len(mind.requests) == 2


@pytest.mark.parametrize("rival", ["gepa", "openevolve"])
def test_as_recommended_a_rival_sees_calls_and_pays_little_for_a_bad_proposal(user, mind, settings, rival):
    Path("seed.py").write_text(repeating(5))
    proposals = iter([0])  # The first proposal is bad, and every later one is perfect.
    mind.script = lambda body: proposal_of(next(proposals, 9), body)
    result = user.search(*settings, f"optimiser={rival}", "rival_setup=recommended", "budget.iterations=2").json

    assert user.top()[f"{rival}-1"]["reason"] == f"{rival} asked for only 3 of 9 examples"
    assert result["best"]["name"] == f"{rival}-2"
    assert result["best"]["score"] == 1
    assert result["examples_evaluated"] == 3 + 9
    first_prompt = text_of(mind.requests[0])
    assert "Model calls" in first_prompt
    assert re.search(r"(ticket 6\d+ ?){5}", first_prompt)


@pytest.mark.parametrize("rival", ["best_of_n", "gepa"])
def test_code_that_holds_a_fence_may_come_in_a_longer_one(user, mind, settings, rival):
    mind.script = lambda body: f'````python\n{repeating(9)}SHOWN = """\n```\n"""\n````'
    assert user.search(*settings, f"optimiser={rival}", "budget.iterations=1").json["best"]["origin"] == rival
