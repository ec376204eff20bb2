"""A user's program, written against this release. It uses the newer public names, and must keep working unchanged.

python program.py BASE_URL
"""

import sys

from metaharness import Score, Task, TaskContext, load, search, test

SEED = '''"""Count the words on the example's own counter, and ask the model."""

from metaharness.harness import as_text, read_json


class Harness:
    def solve(self, input, ctx):
        reply = ctx.llm(as_text(input), response_format={"type": "object"}, logprobs=True)
        return {"count": ctx.tools.add(len(input["words"])), "said": read_json(reply.text)}
'''


class Counter:
    def __init__(self, example):
        self.count = example.notes.get("start", 0)

    def add(self, amount):
        """Add to the count, and return it."""
        self.count += amount
        return self.count


def grade(answer, example, ctx):
    assert isinstance(ctx, TaskContext)
    is_right = answer["count"] == example.target["count"] == ctx.environment.count
    return Score(is_right, ctx.llm("Say hello.").text, metrics={"events": len(ctx.trace)})


def share_with_a_count(targets, answers):
    return sum("count" in answer for answer in answers) / len(targets)


examples = [{"input": {"words": ["a"] * size}, "target": {"count": size + 1}, "start": 1} for size in range(13)]
task = Task(examples[1:], grade, environment=Counter, metric=share_with_a_count, must_pass=examples[:1])
settings = {"budget.iterations": 0, "cost": "seconds", "goal": "Count well.", "winner.max_seconds": 60}
settings |= {"task.grader_concurrency": 2, "task.grader_seconds": 60, "task.tool_concurrency": 2, "task.tool_seconds": 60}
for model in ("model", "task.judge"):
    settings |= {model: "openai", f"{model}.name": "scripted", f"{model}.base_url": sys.argv[1]}

run = search(task, [SEED], run="counts", settings=settings, progress=False)
assert run.best.score == 1
assert run.best.metrics == {"mean": 1, "events": 2}
assert 0 < run.best.seconds <= run.best.seconds_p95
assert run.best.usd is None
assert test(run, progress=False).winner == "seed_1"
with load(run.export("winner"), environment=Counter) as harness:
    assert harness.solve({"words": ["a", "b"]})["count"] == 2
print("Every public name works.")
