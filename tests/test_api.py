"""A task that is defined in Python, with its own grader and tools, can be searched, tested and exported."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from scripted import COLOURS
from support import harness, read_lines

import metaharness
from metaharness import Score, Task

EXAMPLES = [(f"ticket {number}", COLOURS[number % 3]) for number in range(30)]
# It calls the tool without its argument, and then with it.
USES_A_TOOL = harness(
    """
    try:
        ctx.tools.hint()
    except ToolError:
        return ctx.llm(ctx.tools.hint(int(input.split()[1]))).text
    """,
    head="from metaharness.harness import ToolError",
)


@pytest.fixture
def settings(user):
    return dict(setting.split("=", 1) for setting in user.model) | {"budget.iterations": 0}


def test_a_task_in_python_runs_where_a_loop_is_already_running(user, settings):
    def hint(number: int) -> str:
        """Return a hint for a ticket."""
        return f"ticket {number} " * 9

    def grade(answer, example):
        return Score(answer == example.target, f"wanted {example.target}")

    task = Task(EXAMPLES, grade, tools=[hint])
    seeds = [USES_A_TOOL, "zero_shot"]

    async def notebook():
        run = metaharness.search(task, seeds, settings=settings)
        return run, metaharness.test(run)

    run, report = asyncio.run(notebook())
    assert run.best.name == "seed_1"
    assert run.best.source == USES_A_TOOL
    assert report.score == 1
    assert report.verdict == "no clear gain"

    trace = read_lines(next(run.path.glob("experience/candidates/0001*/traces/own/0*")))
    failed_call, good_call = (event for event in trace if event["event"] == "tool")
    assert "TypeError" in failed_call["error"]
    assert "ticket" in good_call["result"]
    assert "wanted" in trace[-1]["feedback"]

    assert metaharness.search(task, seeds, settings=settings).path == run.path
    assert "defined in Python" in user("test").mistake

    with pytest.raises(metaharness.UserError, match="needs the tools hint"):
        metaharness.load(run.export("shipped"))
    with metaharness.load("shipped", tools=task.tools) as shipped, ThreadPoolExecutor(3) as threads:
        assert list(threads.map(shipped.solve, ["ticket 30", "ticket 31", "ticket 32"])) == COLOURS


def test_a_faulty_grader_is_reported_and_never_scores(user, settings):
    def reads_a_missing_field(answer, example):
        return example.label

    def gives_nan_for_a_wrong_answer(answer, example):
        return True if answer == example.target else float("nan")

    with pytest.raises(metaharness.UserError, match=r"fails on a target, .*: AttributeError"):
        metaharness.search(Task(EXAMPLES, reads_a_missing_field), settings=settings)
    assert user.server.requests == []

    task = Task(EXAMPLES, gives_nan_for_a_wrong_answer)
    [candidate] = metaharness.search(task, ["zero_shot"], run="run", settings=settings).candidates
    wrong_answers = round(6 * (1 - candidate.score))
    assert wrong_answers > 0
    assert user.top()["zero_shot"]["failed"] == wrong_answers


def test_a_grader_gets_its_notes_and_cannot_end_the_process(user, settings):
    def grade(answer, example):
        if answer != example.target:
            sys.exit(example.notes["why"])
        return True

    task = Task([{"input": text, "target": target, "why": "wrong"} for text, target in EXAMPLES], grade)
    run = metaharness.search(task, "zero_shot", run="run", settings=settings | {"model.extra": {"user": "me"}})
    assert "SystemExit('wrong')" in user("failures", run.best.id, "--json").json[0]["error"]
    assert user.server.requests[0]["user"] == "me"
