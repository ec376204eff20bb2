"""Tests of what a harness is given, and of how its examples are scored and traced."""

import asyncio
import json
import math
from contextlib import asynccontextmanager
from pathlib import Path
from unittest.mock import ANY

import pytest
from scripted import COLOURS, Http, text_of
from support import events, harness, read_lines, tickets, trace, write_lines

from metaharness.evaluation.connection import connected, spawn_worker
from metaharness.grading.grade import Grade
from metaharness.runs.trace import read_trace
from metaharness.sandbox.base import Policy
from metaharness.sandbox.local import best_available
from metaharness.tasks.base import Episode
from metaharness.tasks.classification.task import Classification

# The body of a `solve` method that is always right.
ORACLE = f"return {COLOURS}[int(input.split()[1]) % 3]"


def test_eval_scores_every_search_example_with_one_call_each(user):
    result = user.eval(harness("ctx.llm(input)\nreturn 'red'")).json
    assert result["examples"] == 6
    assert result["failed"] == 0
    assert result["calls"] == 6
    assert len(user.server.requests) == 6
    assert result["score"] == pytest.approx(1 / 3)
    assert trace(result)[-1] == {"event": "result", "answer": "red", "target": "red", "score": 1.0, "seconds": ANY}


def test_two_calls_are_both_traced_and_both_count_as_context(user):
    result = user.eval(harness("ctx.llm('one two three')\nreturn ctx.llm('four five').text")).json
    assert result["calls"] == 12
    assert result["context_tokens"] == 5
    assert [call["messages"][0]["content"] for call in events(result, "llm")] == ["one two three", "four five"]


def test_a_crash_on_one_of_two_data_sets_scores_zero_there(user):
    tickets("other", search=2)
    second_set = (
        "+data.sets.other={_target_:metaharness.tasks.sources.user_files,path:other,input:null,target:null,"
        "encoding:utf-8,instruction:crash,grader:label,seed:0}"
    )
    result = user.eval(harness(ORACLE, learn="assert ctx.task.instruction != 'crash'"), second_set).json
    assert result["scores"] == {"file": 1, "other": 0}
    assert result["score"] == 0.5
    assert result["failed"] == 2
    assert "AssertionError" in events(result, "error", dataset="other")[0]["text"]


def test_the_class_named_harness_runs(user):
    head = "from collections import Counter as Another\nclass AHarness:\n    def solve(self, input, ctx): return 'x'"
    assert user.eval(harness(ORACLE, head=head)).json["score"] == 1


def test_an_endless_example_ends_alone_and_its_trace_says_where(user):
    result = user.eval(harness(f"while input.endswith('6000'): pass\n{ORACLE}"), "budget.example_seconds=2").json
    assert result["failed"] == 1
    assert result["score"] == pytest.approx(5 / 6)
    assert "harness.py" in events(result, "error")[0]["text"]
    assert "TimeoutError" in events(result, "error")[0]["text"]


def test_children_of_a_harness_end_with_it(user):
    """The `clean_room` fixture checks afterwards that no process is left."""
    daemon = "import os, time\nif not os.fork():\n    os.setsid()\n    time.sleep(600)"
    assert user.eval(harness(ORACLE, learn=daemon)).json["score"] == 1
    assert "PermissionError" in events(user.eval(harness(daemon)).json, "error")[0]["text"]


def test_waiting_for_the_model_is_not_the_harness_s_time(user):
    user.server.delay = 2.5
    assert user.eval(harness("return ctx.llm(input).text"), "budget.example_seconds=2").json["failed"] == 0


@pytest.mark.parametrize(
    ("solve", "cause"),
    [
        ("return 7", "must return a string"),
        ("import sys; sys.exit(0)", "SystemExit"),
        ("import os; os._exit(3)", "ended with code 3"),
        ("import ctypes; ctypes.string_at(0)", "ended with code -11"),
        ("return str(len(bytearray(2 << 30)))", "MemoryError"),
        ("while True: ctx.llm('again')", "cap of 4 model calls"),
        ("print('x' * 2_000_000); return 'red'", "bytes of output"),
        ("return ctx.llm([{'role': 'king'}]).text", "bad request"),
        ("return ctx.llm_many([{'prompt': 'hi', 'model': 'larger'}])[0].text", "bad request: model"),
    ],
)
def test_a_fault_of_the_harness_scores_zero_and_keeps_its_cause(user, solve, cause):
    result = user.eval(harness(solve), "budget.example_calls=4", "budget.memory_mb=1024").json
    assert result["score"] == 0
    assert result["examples"] == 6
    assert result["failed"] == 6
    first_trace = read_trace(Path(result["folder"], "traces/file/0001.jsonl"))
    assert cause in next(event["text"] for event in first_trace if event["event"] == "error")


def test_the_limit_on_tokens_holds_for_all_of_an_example_s_calls_together(user):
    once = user.eval(harness("return ctx.llm(input).text")).json
    limit = f"budget.example_tokens={round(once['context_tokens'] + once['completion_tokens'])}"
    assert user.eval(harness("return ctx.llm(input).text"), limit).json["failed"] == 0
    twice = user.eval(harness("ctx.llm(input)\nreturn ctx.llm(input).text"), limit).json
    assert twice["failed"] == 6
    assert "tokens" in events(twice, "error")[0]["text"]


class Unbounded(Classification):
    """A task whose grader gives the answer "cheat" the score `value`, which need not be a finite number."""

    def __init__(self, value, **settings):
        super().__init__(**settings)
        self.value = float(value)

    @asynccontextmanager
    async def episode(self, dataset, item, attempt):
        async def grade(answer):
            return Grade(self.value if answer == "cheat" else 0.25)

        yield Episode(grade)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_grade_that_is_no_number_is_an_error_and_never_the_best(user, value):
    Path("cheat.py").write_text(harness("ctx.llm(input)\nreturn 'cheat'"))
    task = [
        "task._target_=test_evaluation.Unbounded",
        f"+task.value={value}",
        "seeds=[cheat.py,zero_shot]",
    ]
    assert user.search(*task).json["best"]["name"] == "zero_shot"
    cheat = user.top()["cheat"]
    assert cheat["failed"] == 6
    assert cheat["score"] == 0


def test_examples_that_share_an_id_across_splits_have_separate_results(user):
    for split, target in {"search": "red", "test": "blue"}.items():
        write_lines(f"tickets/{split}.jsonl", [{"id": 1, "input": "the same text", "target": target}])
    user.server.script = lambda body: "red"
    assert user.search("seeds=[zero_shot]").json["best"]["score"] == 1
    assert user("test", "--json").json["candidates"][0]["score"] == 0
    assert len(user.server.requests) == 2


def test_examples_share_no_state_and_each_is_seeded(user):
    code = harness(
        "self.seen += 1\nreturn f'{self.seen} {random.random()} {numpy.random.rand()} {hash(input)}'",
        learn="self.seen = len(examples)",
        head="import random, numpy",
    )

    def two_answers(*overrides):
        result = user.eval(code, *overrides).json
        return [trace(result, example)[-1]["answer"] for example in ("0001", "0002")]

    answers = two_answers()
    assert two_answers() == answers
    assert two_answers("seed=1") != answers
    first_count, *first_draws, _ = answers[0].split()
    second_count, *second_draws, _ = answers[1].split()
    assert first_count == "10"
    assert second_count == "10"
    assert first_draws != second_draws


def test_online_each_training_example_is_solved_before_its_label_is_shown(user):
    learn = """
        [example] = examples
        memory.append(example)
        print(example.target, example.prediction, example.score, example.notes['known'])
    """
    code = harness("ctx.log(known=len(memory))\nctx.llm(input)\nreturn 'red'", learn=learn, head="memory = []")
    result = user.eval(code, "task.protocol=online").json
    lines = [event["text"].strip() for event in events(result, "print", "learn")]
    assert lines[:3] == ["red red 1.0 0", "green red 0.0 1", "blue red 0.0 2"]
    assert result["learning_calls"] == 9
    assert result["calls"] == 6
    assert events(result, "log")[0]["fields"] == {"known": 9}


def test_prints_and_chinese_reach_the_trace_as_text(user):
    result = user.eval(harness("import sys\nprint('盗窃')\nprint('aside', file=sys.stderr)\nreturn 'red'")).json
    assert "盗窃\\naside" in Path(result["folder"], "traces/file/0001.jsonl").read_text("utf-8")


def test_a_long_prompt_travels_whole_and_its_trace_is_split(user):
    result = user.eval(harness("return ctx.llm('长' * 300_000 + input).text")).json
    assert len(text_of(user.server.requests[0])) > 300_000
    files = list(Path(result["folder"], "traces/file").glob("0001*"))
    assert len(files) > 1
    assert max(file.stat().st_size for file in files) < 256_000
    call = list(read_trace(Path(result["folder"], "traces/file/0001.jsonl")))[1]
    assert call["messages"][0]["content"] == "长" * 300_000 + "ticket 6000"


def test_a_growing_conversation_is_not_repeated(user):
    talk = """
        messages = []
        for turn in range(3):
            messages.append({'role': 'user', 'content': f'turn {turn}'})
            messages.append(ctx.llm(messages).message)
        return 'red'
    """
    result = user.eval(harness(talk)).json
    assert json.dumps(trace(result)).count("turn 0") == 1
    assert [call.get("repeats", 0) for call in events(result, "llm")] == [0, 2, 4]


def test_a_harness_may_catch_a_refused_request(user):
    user.server.script = lambda body: Http(400, '{"error": {"message": "maximum context length is 8"}}')
    code = harness(
        "try: ctx.llm(input)\nexcept ModelError: return 'red'", head="from metaharness.harness import ModelError"
    )
    result = user.eval(code).json
    assert result["failed"] == 0
    assert len(user.server.requests) == 6
    assert "maximum context length" in events(result, "llm")[0]["refused"]


def test_the_promised_libraries_import(user):
    head = "import numpy, rank_bm25, rapidfuzz\nfrom sklearn.feature_extraction.text import TfidfVectorizer"
    learn = "self.words = TfidfVectorizer().fit([example.input for example in examples])"
    assert user.eval(harness(f"self.words.transform([input])\n{ORACLE}", learn, head)).json["score"] == 1


def test_scores_hold_only_ids_and_numbers(user):
    rows = read_lines(Path(user.eval(harness(ORACLE)).json["folder"], "scores.jsonl"))
    assert {name for row in rows for name, value in row.items() if isinstance(value, str)} == {"dataset", "example"}


def test_generators_made_with_no_seed_send_the_same_prompts_again(user):
    solve = "return ctx.llm(f'{random.Random().random()} {numpy.random.default_rng().random()}').text"
    for _ in range(2):
        assert user.eval(harness(solve, head="import numpy, random")).json["failed"] == 0
    prompts = [body["messages"][0]["content"] for body in user.server.requests]
    assert len(prompts) == 6
    assert len(set(prompts)) == 6


def test_a_worker_has_ended_even_if_its_closing_is_cancelled():
    async def exit_code():
        process = await spawn_worker(best_available(), Policy())
        async with connected(process) as connection:
            closing = asyncio.create_task(connection.close())
            await asyncio.sleep(0)
            closing.cancel()
            await asyncio.wait([closing])
            return process.returncode

    assert asyncio.run(exit_code()) is not None
