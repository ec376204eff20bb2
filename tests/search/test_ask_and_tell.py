"""`Search` and the loop, with a model and workers that live in memory."""

import asyncio
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from in_memory import EchoModel, ScriptedProposer, harness_with, open_search

from metaharness.errors import Outage
from metaharness.heldout import selection
from metaharness.heldout.settings import WinnerSettings
from metaharness.heldout.testing import HeldOutPlan, HeldOutTest
from metaharness.reporter import SilentReporter
from metaharness.runs.history import History
from metaharness.runs.objective import Objective
from metaharness.search.budget import expected_iterations_left
from metaharness.search.loop import optimise

pytestmark = pytest.mark.fast

BETTER = harness_with(right_of_ten=7, padding=9)
BEST = harness_with(right_of_ten=10, padding=20)
CHEAP = harness_with(right_of_ten=2)
HOPELESS = harness_with(right_of_ten=0, padding=30)
CRASHES = "class Harness:\n    def solve(self, input, ctx):\n        return 1 / 0\n"


def run_loop(*proposers, **options):
    with open_search(**options) as search:
        return asyncio.run(search.within_budget(partial(optimise, search, proposers)))


def statuses(outcome):
    return {candidate.name: candidate.status for candidate in outcome.candidates}


def test_the_proposer_sees_every_earlier_candidate():
    proposer = ScriptedProposer({"better": BETTER, "cheap": CHEAP}, {"best": BEST})
    run_loop(proposer, iterations=2)
    assert proposer.seen == [["seed"], ["seed", "better", "cheap"]]


def test_the_frontier_trades_score_against_context():
    run_loop(ScriptedProposer({"better": BETTER, "cheap": CHEAP}, {"hopeless": HOPELESS}), iterations=2)
    frontier = {member.name: member.result.score for member in History(Path("run")).frontier}
    assert frontier == {"better": 0.7, "seed": 0.5, "cheap": 0.2}


def test_ask_prepares_a_folder_and_only_tell_records_the_iteration():
    async def one_iteration(search):
        await search.evaluate_seeds()
        workspace = await search.ask("by-hand")
        assert {path.name for path in workspace.folder.iterdir()} == {"SKILL.md", "experience", "outbox", "scratch"}
        (workspace.outbox / "better.py").write_text(BETTER)
        assert (await search.validate(workspace))["better.py"].accepted
        assert History(Path("run")).iterations == {}

        [candidate] = await search.tell(workspace)
        assert candidate.result.score == 0.7
        assert candidate.origin == "by-hand"
        assert search.finished
        assert not workspace.folder.exists()

    with open_search() as search:
        asyncio.run(one_iteration(search))


def test_another_process_can_tell_what_was_asked_for():
    async def ask(search):
        await search.evaluate_seeds()
        return await search.ask("by-hand", Path("turn").absolute())

    with open_search() as search:
        workspace = asyncio.run(ask(search))
    (workspace.outbox / "better.py").write_text(BETTER)
    with open_search() as search:
        [candidate] = asyncio.run(search.tell(search.reopen("by-hand", search.run.open_asks[0])))
    assert candidate.status == "complete"
    assert Path("turn/outbox/better.py").exists()


def test_refused_candidates_are_recorded_and_cost_nothing():
    model = EchoModel()
    files = {"copy": "# The same code.\n" + harness_with(right_of_ten=5, padding=5), "crash": CRASHES, "typo": "def ("}
    outcome = run_loop(ScriptedProposer(files), model=model)
    assert statuses(outcome) == {"seed": "complete", "copy": "duplicate", "crash": "invalid", "typo": "invalid"}
    assert outcome.empty_iterations == [1]
    assert model.calls == 20


def test_files_beyond_the_number_asked_for_are_not_evaluated():
    outcome = run_loop(ScriptedProposer({"a": BETTER, "b": BEST}), candidates=1)
    assert statuses(outcome) == {"seed": "complete", "a": "complete", "b": "invalid"}


def test_an_agent_gets_one_turn_to_repair():
    agent = ScriptedProposer({"a": CRASHES, "b": CRASHES + "X = 1"}, {"a": BETTER}, is_agent=True)
    outcome = run_loop(agent)
    [errors] = agent.errors
    assert "ZeroDivisionError" in errors
    assert statuses(outcome) == {"seed": "complete", "a": "complete", "b": "invalid"}


def test_proposers_take_turns():
    first = ScriptedProposer({"a": BETTER}, {"c": BEST}, name="first")
    outcome = run_loop(first, ScriptedProposer({"b": CHEAP}, name="second"), iterations=3)
    assert [candidate.origin for candidate in outcome.candidates] == ["file", "first", "second", "first"]


def test_an_interrupted_iteration_starts_again_and_nothing_is_paid_twice():
    model = EchoModel()
    with pytest.raises(Outage):
        run_loop(ScriptedProposer({"better": BETTER}, Outage("down")), iterations=2, model=model)
    outcome = run_loop(ScriptedProposer({"best": BEST}), iterations=2, model=model)
    assert statuses(outcome) == {"seed": "complete", "better": "complete", "best": "complete"}
    assert model.calls == 3 * 20


def test_a_cap_stops_a_candidate_and_a_larger_one_finishes_it():
    outcome = run_loop(ScriptedProposer({"best": BEST}), max_tokens=500)
    assert outcome.cap == "budget.tokens=500"
    assert outcome.spent.tokens <= 500
    assert statuses(outcome)["best"] == "stopped"
    assert statuses(run_loop(ScriptedProposer()))["best"] == "complete"


def test_racing_stops_a_hopeless_candidate_and_spares_a_cheap_one():
    outcome = run_loop(ScriptedProposer({"hopeless": HOPELESS, "cheap": CHEAP}), racing=True, search_size=60)
    assert statuses(outcome) == {"seed": "complete", "cheap": "complete", "hopeless": "partial"}


@pytest.mark.parametrize(("max_context", "winner", "verdict"), [(None, "best", "gain"), (8, "seed", "no clear gain")])
def test_the_winner_is_chosen_within_its_limits_and_then_tested(max_context, winner, verdict):
    async def search_and_test(search):
        await optimise(search, [ScriptedProposer({"best": BEST, "cheap": CHEAP})])
        settings = WinnerSettings(finalists=3, max_context=max_context, max_usd=None, max_seconds=None, margin=None)
        evaluator = replace(search.evaluator, objective=Objective(max_context=max_context))
        chosen = await selection.select(search.run, evaluator, settings, SilentReporter())
        return await HeldOutTest(search.run, search.evaluator, HeldOutPlan(), SilentReporter()).carry_out(chosen)

    with open_search() as search:
        result = asyncio.run(search_and_test(search))
    assert result.winner.name == winner
    assert result.verdict == verdict


@pytest.mark.parametrize(
    ("examples", "at_first", "after_one_candidate"),
    [(None, 60, 59), (200, 5, 8), (50, 1, 0), (10_000, 60, 59)],
)
def test_the_iterations_expected_allow_for_the_budget_of_examples(examples, at_first, after_one_candidate):
    with open_search(iterations=60, examples=examples) as search:
        assert expected_iterations_left(search.run, search.plan, search_size=20) == at_first
    run_loop(ScriptedProposer({"better": BETTER}), iterations=1)
    with open_search(iterations=60, examples=examples) as search:
        assert expected_iterations_left(search.run, search.plan, search_size=20) == after_one_candidate
