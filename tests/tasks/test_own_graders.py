"""A user's grader and tools: their context, their state for each example, their concurrency and their deadlines."""

import asyncio
import re
import shutil
import threading
from pathlib import Path

import pytest
from scripted import Server, text_of
from support import events, harness, read_lines

import metaharness
from metaharness import Score, Task

EXAMPLES = [(f"ticket {number}", "red") for number in range(8)]
ASK = harness("return ctx.llm(input).text")


@pytest.fixture
def judge():
    judge = Server(lambda body: "It lacks a greeting.\n**Score: 7/10**")
    judge.settings = {"task.judge": "openai", "task.judge.name": "judge", "task.judge.base_url": f"{judge.url}/v1"}
    yield judge
    judge.close()


def search(server, task, seed=ASK, settings=None):
    model = {"model": "openai", "model.name": "scripted", "model.base_url": f"{server.url}/v1", "budget.iterations": 0}
    return metaharness.search(task, [seed], run="run", settings=model | (settings or {}), progress=False)


def traces():
    return [read_lines(path) for path in sorted(Path("run/experience").glob("candidates/*/traces/own/0*.jsonl"))]


def task_of(grade=None, **options):
    return Task(grade=grade, search=EXAMPLES, test=[("ticket 9", "red")], **options)


def test_named_figures_are_averaged(server):
    task = task_of(lambda answer, example: Score(1, metrics={"number": int(example.input[-1])}))
    assert search(server, task).best.metrics == {"number": 3.5}


def test_structured_examples_need_no_target_and_keep_their_own_hidden_fields(server):
    examples = [{"input": {"ask": ["same"]}, "hidden": number} for number in range(4)]
    task = Task(search=examples, test=examples, grade=lambda answer, example: answer == [example.notes["hidden"]])
    assert search(server, task, harness("ctx.llm(input['ask'][0])\nreturn [2]")).best.score == 0.25


@pytest.mark.parametrize("is_async", [False, True])
def test_graders_run_at_once_by_a_setting(server, is_async):
    plain_barrier = threading.Barrier(4, timeout=20)
    async_barrier = asyncio.Barrier(4)

    def plain(answer, example):
        return answer == example.target == "red" or plain_barrier.wait() >= 0

    async def concurrent(answer, example):
        return answer == example.target == "red" or await asyncio.wait_for(async_barrier.wait(), 20) >= 0

    server.script = lambda body: "blue"
    task = task_of(concurrent if is_async else plain)
    assert search(server, task, settings={"task.grader_concurrency": 4}).best.score == 1


def test_by_default_the_grader_and_the_tools_share_one_thread(server):
    threads = set()

    def note_thread(*arguments):
        threads.add(threading.get_ident())
        return 1

    search(
        server,
        task_of(note_thread, tools=[note_thread]),
        harness("ctx.tools.note_thread()\nreturn ctx.llm(input).text"),
    )
    assert len(threads) == 1


def test_a_grader_or_a_tool_that_hangs_fails_only_its_example(server):
    released = threading.Event()

    def hang_on(text, number):
        return not text.endswith(number) or released.wait(60)

    task = task_of(lambda answer, example: hang_on(example.input, "3"), tools=[hang_on])
    seed = harness("ctx.tools.hang_on(input, '5')\nreturn ctx.llm(input).text")
    try:
        run = search(server, task, seed, {"task.grader_seconds": 1, "task.tool_seconds": 1})
    finally:
        released.set()
    assert run.best.score == 6 / 8
    assert "still running after 1 seconds" in traces()[3][-2]["text"]
    assert "ToolError" in traces()[5][-2]["text"]


def plain_judging(answer, example, ctx):
    return ctx.judge("Be polite.", answer, question=example.input)


async def async_judging(answer, example, ctx):
    reply = await ctx.llm(f"Rate {answer} for {example.input}.")
    return Score(int(re.search(r"\d", reply.text).group()) / 10, reply.text)


@pytest.mark.parametrize("grade", [plain_judging, async_judging])
def test_a_grader_s_judge_is_traced_metered_and_cached(server, judge, grade):
    server.script = lambda body: "blue"
    run = search(server, task_of(grade), settings=judge.settings)
    assert run.best.score == pytest.approx(0.7)
    assert "It lacks a greeting" in traces()[0][-1]["feedback"]
    assert traces()[0][-2]["event"] == "judge"
    assert metaharness.test(run, progress=False).details["spent_by"]["judge"]["calls"] >= 1
    calls = len(judge.requests)
    search(server, task_of(grade), harness("return ctx.llm(input + '!').text"), judge.settings)
    assert len(judge.requests) == calls


def test_a_cap_holds_even_if_the_grader_catches_everything(server, judge):
    def grade(answer, example, ctx):
        try:
            return bool(ctx.llm(f"{example.input} {answer} " * 100, max_tokens=10).text)
        except Exception:
            return 0

    run = search(server, task_of(grade), settings=judge.settings | {"budget.tokens": 2500, "model.max_tokens": 5})
    assert run.stopped_at == "budget.tokens=2500"
    assert run.candidates[0].status == "stopped"


def test_a_grader_that_asks_a_judge_needs_one_before_any_call(server):
    with pytest.raises(metaharness.UserError, match=r"add task\.judge="):
        search(server, task_of(plain_judging))
    assert server.requests == []


class Counter:
    def __init__(self, example):
        self.count = example.notes["start"]

    def add(self, amount: int) -> int:
        """Add to the count."""
        self.count += amount
        return self.count


def test_each_example_has_an_environment_of_its_own_which_the_grader_sees(server):
    def grade(answer, example, ctx):
        tool_calls = [event for event in ctx.trace if event["event"] == "tool"]
        return len(tool_calls) == 2 and ctx.environment.count == answer == example.notes["start"] + 3

    task = Task([{"input": "Hello", "start": 10 * number} for number in range(20)], grade, environment=Counter)
    run = search(server, task, harness("ctx.llm(input)\nctx.tools.add(1)\nreturn ctx.tools.add(amount=2)"))
    assert run.best.score == 1
    verdict = metaharness.test(run, progress=False)
    assert verdict.details["distinct_inputs"] == 6  # The same opening, with other hidden fields, is another example.
    assert verdict.details["overlap"] == {}


def test_a_run_warns_if_its_grader_or_a_helper_has_changed(user):
    source = (
        "import metaharness\ndef is_right(answer):\n    return answer == 'red'\n"
        "task = metaharness.Task([f'ticket {n}' for n in range(9)], lambda answer, example: is_right(answer))\n"
    )
    Path("task.py").write_text(source)
    user.data = ["task=custom"]
    assert user.search().code == 0
    assert "has changed" not in user.search().err
    Path("task.py").write_text(source.replace("'red'", "'green'"))
    assert "the code of the grader has changed" in user.search().err
    assert "the code of the grader has changed" in user("test").err


def test_a_judge_that_ignores_the_instruction_is_held_to_a_schema(server, judge):
    judge.script = lambda body: '{"reasons": "Too curt.", "score": 4}' if "response_format" in body else "Not bad."
    assert search(server, task_of(plain_judging), settings=judge.settings).best.score == pytest.approx(0.4)


def test_the_built_in_judge_gives_partial_credit_and_its_reasons(user, judge):
    settings = [f"{key}={value}" for key, value in judge.settings.items()]
    result = user.eval(ASK, *settings, "task.partial_credit=true", "task.rubric=Half for tone.").json
    assert result["score"] == pytest.approx(0.7)
    assert events(result, "result")[0]["feedback"] == "the judge's verdict: 7 of 10. Its reasons: It lacks a greeting"
    assert "Half for tone." in text_of(judge.requests[0])


@pytest.mark.parametrize(("reply", "score"), [("Fair.\nScore (0-10): 8", 0.8), ("Score (out of 5): 4", 0.8)])
def test_a_score_may_name_its_scale(server, judge, reply, score):
    judge.script = lambda body: reply
    assert search(server, task_of(plain_judging), settings=judge.settings).best.score == pytest.approx(score)


def test_the_wait_for_the_judge_counts_towards_no_deadline(server, judge):
    judge.delay = 0.3
    server.script = lambda body: "blue"
    settings = {"task.grader_seconds": 1, "task.grader_concurrency": 8, "task.judge.concurrency": 1}
    assert search(server, task_of(plain_judging), settings=judge.settings | settings).best.score == pytest.approx(0.7)


class Customer:
    def __init__(self, example, ctx):
        self.ctx = ctx

    def ask(self, question: str) -> str:
        return self.ctx.llm(question).text


def test_a_model_that_plays_the_customer_takes_its_first_time_when_replayed_and_serves_an_export(server, judge):
    judge.delay = 0.5
    task = task_of(lambda answer, example: 1, environment=Customer)
    seeds = [harness(f"ctx.llm(input + '{mark}')\nreturn ctx.tools.ask('Which order?')") for mark in "?!"]
    search(server, task, seeds[0], judge.settings)
    shutil.rmtree("run")
    judge.requests.clear()
    run = search(server, task, seeds[1], judge.settings)
    assert len(judge.requests) == 0
    assert run.best.seconds >= 0.5
    with metaharness.load(run.export("winner"), environment=Customer, settings=judge.settings) as winner:
        assert "greeting" in winner.solve("ticket 1")


def test_without_targets_a_grader_and_a_metric_may_expect_a_shape(server):
    examples = [f"ticket {number}" for number in range(8)]
    task = Task(
        search=examples,
        grade=lambda answer, example: answer["count"] == 1,
        metric=lambda answers: answers[0]["count"],
    )
    assert search(server, task, harness("ctx.llm(input)\nreturn {'count': 1}")).best.score == 1


def test_without_targets_a_grader_that_always_fails_stops_the_search_before_any_call(server):
    with pytest.raises(metaharness.UserError, match="on an answer of any type: KeyError"):
        search(server, Task(search=["a", "b"], grade=lambda answer, example: example.notes["missing"]))
    assert server.requests == []


def test_a_target_of_another_shape_is_named_before_any_call(server):
    examples = [*((f"ticket {number}", {"amount": number}) for number in range(7)), ("ticket 8", {"sum": 8})]
    with pytest.raises(metaharness.UserError, match=r"sum.*KeyError"):
        search(server, Task(search=examples, grade=lambda answer, example: answer == example.target["amount"]))
    assert server.requests == []


def test_the_user_s_instruction_joins_the_system_message_of_a_conversation(server):
    turns = [[{"role": "system", "content": "Name it."}, {"role": "user", "content": text}] for text in "ab"]
    search(server, Task(search=[(messages, "red") for messages in turns], instruction="One word."), "zero_shot")
    assert server.requests[0]["messages"][0]["content"] == "Name it.\n\nOne word."
