"""The `tune` proposer needs no model. It tries other values for the constants that a harness declares."""

import json
from pathlib import Path

from support import harness, tickets


def test_tune_writes_real_harnesses_and_finds_more_shots_help(user):
    tickets("tickets", train=40, search=20)
    search = user.search("budget.iterations=4", "racing=false")
    assert "not the paper's proposer" in search.err
    candidates = user.top()
    assert [candidate["status"] for candidate in candidates.values()] == ["complete"] * 10

    best = search.json["best"]
    assert best["score"] > candidates["few_shot_2"]["score"]
    code = user("show", best["id"], "--json").json["source"]
    assert user.eval(code).json["score"] == best["score"]


def test_tune_explores_any_declared_constant_and_says_when_none_is_left(user):
    head = """
        from typing import Annotated
        from metaharness.harness import Range
        TIMES: Annotated[int, Range(1, 3)] = 1
    """
    Path("mine.py").write_text(harness("return ctx.llm(f'{input} ' * TIMES).text", head=head))
    assert user.search("seeds=[mine.py]", "budget.iterations=2").json["barren_iterations"] == [2]
    assert sorted(candidate["context_tokens"] for candidate in user.top().values()) == [2, 4, 6]
    second_iteration = json.loads(Path("run/experience/iterations/02/iteration.json").read_text())
    assert "no more untried values" in second_iteration["problem"]


def test_tune_with_nothing_to_tune_is_refused_before_spending(user):
    assert "constant to tune" in user.search("seeds=[zero_shot]", "budget.iterations=1").mistake
    assert user.server.requests == []
