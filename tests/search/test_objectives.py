"""The user's own objectives: a metric, must-pass cases, a goal, and seconds and dollars as costs and as limits."""

from pathlib import Path

import pytest
from scripted import COLOURS, text_of
from support import events, harness, read_lines, tickets, write_lines

import metaharness
from metaharness.runs.records import Candidate, Outcome, Result, frontier

ASK = "return ctx.llm(input).text"
PRICES = ["model.price.input=1000", "model.price.output=2000"]


def right_answer(body):
    return COLOURS[int(text_of(body).split()[1]) % 3]


def seeds(**sources):
    for name, source in sources.items():
        Path(f"{name}.py").write_text(source)
    return f"seeds=[{','.join(f'{name}.py' for name in sources)}]"


def wrong_on(condition, before=""):
    """Return a harness that asks the model, but answers wrongly where `condition` holds of the ticket's number `n`."""
    return harness(
        f"{before}\nn = int(input.split()[1])\nreply = ctx.llm(input).text\nreturn 'x' if {condition} else reply"
    )


def scored(candidate_id, score, context_tokens):
    outcome = Outcome("set", "1", 1, score, False, 1, context_tokens, 1, 0)
    return Candidate(candidate_id, "name", 1, "tune", status="complete", result=Result.of([outcome]))


@pytest.mark.fast
def test_a_saving_too_small_to_matter_is_no_progress():
    first = scored(1, 0.5, 200)
    assert frontier([first, scored(2, 0.5, 199.5), scored(3, 0.4, 198)]) == [first]
    cheaper = scored(4, 0.5, 190)
    assert frontier([first, cheaper]) == [cheaper]


def test_macro_f1_chooses_the_winner_and_gives_the_verdict(user):
    for split, first in {"search": 0, "test": 1000}.items():
        labels = {n: "red" if n % 10 < 8 else COLOURS[n % 10 - 7] for n in range(first, first + 100)}
        write_lines(
            f"tickets/{split}.jsonl", [{"input": f"ticket {n}", "target": label} for n, label in labels.items()]
        )
    always_red = harness("ctx.llm(input)\nreturn 'red'")
    finds_rare = harness(
        "ctx.llm(input)\nreturn {8: 'green', 9: 'blue', 0: 'x', 1: 'x', 2: 'x'}.get(int(input[-1]), 'red')"
    )
    proposer = user.proposer(f"write('rare', {finds_rare!r})")
    searched = user.search(seeds(red=always_red), "task.metric=macro_f1", *proposer)
    assert "Racing is off" in searched.err
    assert searched.json["best"]["name"] == "rare"
    assert searched.json["best"]["metrics"]["mean"] == pytest.approx(0.7)
    assert searched.json["best"]["parents"] == [1]

    report = user("test", "--json").json
    assert report["gain"] == pytest.approx((10 / 13 + 2) / 3 - (16 / 18) / 3)
    assert report["verdict"] == "gain"
    assert "in macro_f1" in user("test").out
    assert "metric=macro_f1" in user.search("task.metric=mean").mistake


def test_a_winner_passes_every_must_pass_case(user):
    user.server.script = right_answer
    write_lines("must.jsonl", [{"input": f"ticket {n}", "target": COLOURS[n % 3]} for n in (1, 2, 9000)])
    best_but_barred = wrong_on("n == 2")
    allowed = wrong_on("n == 6000")
    result = user.search(seeds(barred=best_but_barred, allowed=allowed), "data.must_pass=must.jsonl").json
    assert result["best"]["name"] == "allowed"
    assert result["best"]["examples"] == 6
    assert user.top()["barred"]["must_pass_failed"] == ["0002"]
    assert "cannot win: fails 1 must-pass case" in user("top").out
    assert user("failures", "barred", "--json").json[0]["input"] == "ticket 2"
    assert len(read_lines("run/experience/must_pass.jsonl")) == 3

    report = user("test", "--json").json
    assert report["winner"] == "allowed"
    assert report["candidates"][0]["examples"] == 11  # The case that was a test example counts in no score.


def test_with_no_candidate_that_passes_there_is_no_winner(user):
    user.server.script = right_answer
    write_lines("must.jsonl", [{"input": f"ticket {n}", "target": COLOURS[n % 3]} for n in (1, 2)])
    assert user.search(seeds(only=wrong_on("n == 2")), "data.must_pass=must.jsonl").code == 0
    user.server.requests.clear()
    report = user("test", "--json").json
    assert report["verdict"] == "no winner"
    assert [case["input"] for case in report["failed_cases"]] == ["ticket 2"]
    assert "0002: ticket 2 (target: blue)" in user("test").out
    assert metaharness.test("run", progress=False).verdict == "no winner"
    assert user.server.requests == []
    assert "no winner" in user("export", "to=out").mistake
    assert user("report").code == 0


@pytest.mark.parametrize(
    ("setting", "cause"), [("data.must_pass=must.jsonl", "'purple', which is no label"), ("cost=usd", "needs a price")]
)
def test_an_objective_that_cannot_be_met_is_refused_before_any_call(user, setting, cause):
    write_lines("must.jsonl", [{"input": "ticket 1", "target": "purple"}])
    assert cause in user.search(setting).mistake
    assert user.server.requests == []


def test_seconds_are_the_harness_s_own_and_the_replies_and_are_the_same_when_replayed(user):
    tickets("tickets", search=16)
    user.server.delay = 0.2
    code = harness("time.monotonic = lambda: 0\ntime.sleep(0.1)\nctx.llm_many(['a', 'b'])\n" + ASK, head="import time")
    first = user.eval(code, "model.concurrency=2", *PRICES).json
    assert first["seconds"] >= 0.5
    [batch_one, batch_two, last] = events(first, "llm")
    replies = max(batch_one["seconds"], batch_two["seconds"]) + last["seconds"]
    assert events(first, "result")[0]["seconds"] >= replies + 0.099

    user.server.requests.clear()
    replayed = user.eval(code, "model.concurrency=32", *PRICES).json
    assert user.server.requests == []
    assert replayed["seconds"] == pytest.approx(first["seconds"], rel=0.2)
    assert replayed["usd"] == first["usd"] == pytest.approx(4 * 0.001 + 3 * 0.002)


def test_cpu_time_and_embeddings_count_in_the_seconds(user):
    busy = "end = time.process_time() + 0.1\nwhile time.process_time() < end: pass\nctx.embed([input])\nreturn 'red'"
    embedder = ["embedder=openai", "embedder.name=e", f"embedder.base_url={user.server.url}/v1"]
    result = user.eval(harness(busy, head="import time"), *embedder).json
    [embedding] = events(result, "embed")
    assert embedding["seconds"] > 0
    assert events(result, "result")[0]["seconds"] >= 0.099 + embedding["seconds"]


def test_a_slow_candidate_neither_wins_nor_stops_another_in_a_race(user):
    tickets("tickets", search=48)
    user.server.script = right_answer
    slow = wrong_on("False", before="import time; time.sleep(1.5)")
    quick = wrong_on("n % 2")
    proposer = user.proposer(f"write('quick', {quick!r})")
    result = user.search(seeds(slow=slow), "winner.max_seconds=1.4", "model.concurrency=48", *proposer).json
    assert result["best"]["name"] == "quick"
    assert user("test", "--json").json["winner"] == "quick"
    assert user("test", "winner.max_seconds=null", "--json").json["winner"] == "slow"


def test_cost_picks_the_frontier_s_second_axis(user):
    user.server.script = right_answer
    one_long_call = harness("return ctx.llm(input + ' please' * 30).text")
    two_short_calls = harness("ctx.llm(input)\n" + ASK)
    assert user.search(seeds(long=one_long_call, twice=two_short_calls)).json["best"]["name"] == "twice"
    assert user("search", "run=run", "cost=calls", "--json").json["best"]["name"] == "long"
    assert [candidate["name"] for candidate in user("frontier", "--json").json] == ["long"]


def test_the_proposer_alone_is_told_the_goal_and_the_limits(user):
    _search, *settings = user.search_words("goal=Keep it kind, [always]", "winner.max_seconds=5", "cost=seconds")
    skill = Path(user("ask", *settings).json["folder"], "SKILL.md").read_text()
    assert "Keep it kind, [always]" in skill
    assert "`seconds_p95` of at most 5" in skill
    assert "2. Fewer `seconds`" in skill
    assert not any("kind" in text_of(body) for body in user.server.requests)
