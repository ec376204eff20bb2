"""A whole search whose model and workers live in the test's own process, so that it takes milliseconds."""

import asyncio
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

from metaharness.data.dataset import Dataset, Item
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.executor import LocalNode
from metaharness.evaluation.limits import HarnessFailure, Limits
from metaharness.evaluation.slots import Slots
from metaharness.evaluation.workers import Workers
from metaharness.harness import Context, Reply, TaskInfo
from metaharness.models.base import Completion, ModelSettings, Usage
from metaharness.models.gateway import Gateway
from metaharness.models.ledger import Ledger
from metaharness.models.meter import Meter
from metaharness.proposers.base import Proposer
from metaharness.reporter import SilentReporter
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.records import Proposal
from metaharness.runs.run import Run
from metaharness.sandbox.local import Unconfined
from metaharness.search.search import Search
from metaharness.search.settings import SearchPlan
from metaharness.tasks.base import Task

LIMITS = Limits(example_seconds=5, example_calls=4, example_actions=4, learn_seconds=5, learn_calls=4, memory_mb=1)


def harness_with(*, right_of_ten, padding=0):
    """Return a harness that gets this many of every ten examples right, and adds `padding` words to its prompt."""
    return (
        "class Harness:\n"
        "    def solve(self, input, ctx):\n"
        f"        reply = ctx.llm('please ' * {padding} + input).text\n"
        f"        return reply if int(input) % 10 < {right_of_ten} else 'wrong'\n"
    )


class EchoModel:
    """Replies with the last word of the prompt. A word is a token."""

    settings = ModelSettings(name="echo", max_tokens=4)
    vendor = ""
    origin = "memory"

    def __init__(self):
        self.identity = {"name": "echo"}
        self.calls = 0

    async def complete(self, request, seed):
        self.calls += 1
        words = request.messages[-1]["content"].split()
        return Completion(Reply(words[-1], "", [], "stop", len(words), 1), Usage(len(words), 1))


class ThreadWorker:
    """Runs a harness on a thread, in place of a process in the sandbox."""

    async def run(self, job, command, **arguments):
        if command == "load":
            self._source = arguments["source"]
            self._task = TaskInfo(**arguments["task"])
            return False  # The harness has no `learn`.
        loop = asyncio.get_running_loop()

        def call_host(service, call_arguments):
            return asyncio.run_coroutine_threadsafe(job.answer(service, call_arguments), loop).result()["value"]

        names = {}
        exec(self._source, names)
        try:
            return await asyncio.to_thread(names["Harness"]().solve, arguments["input"], Context(self._task, call_host))
        except ArithmeticError as error:
            raise HarnessFailure(repr(error)) from error


class ThreadWorkers(Workers):
    @asynccontextmanager
    async def start(self, node, memory_mb):
        yield ThreadWorker()


class ScriptedProposer(Proposer):
    """Each call of `propose` writes the next dict of harnesses, by name, or raises the next exception."""

    def __init__(self, *turns, name="scripted", is_agent=False):
        self.name = name
        self.is_agent = is_agent
        self.seen = []  # For each turn, the names of the candidates in its experience.
        self.errors = []  # For each repair, the text of ERRORS.md.
        self._turns = iter(turns)

    async def propose(self, workspace):
        self.seen.append([candidate.name for candidate in workspace.experience.candidates()])
        if workspace.repair:
            self.errors.append((workspace.folder / "ERRORS.md").read_text())
        turn = next(self._turns)
        if isinstance(turn, Exception):
            raise turn
        for name, code in turn.items():
            (workspace.outbox / f"{name}.py").write_text(code)
        return ""


def numbers(start, count):
    return [Item(f"{number:04}", str(number), str(number)) for number in range(start, start + count)]


@contextmanager
def open_search(*, iterations=1, model=None, search_size=20, max_tokens=None, **plan):
    """Start or resume the search in `run/`. Its one seed scores 50%."""
    run = Run(Path("run"))
    if not run.candidates:
        run.add_candidates(0, [Proposal("seed", HarnessFiles(harness_with(right_of_ten=5, padding=5)), "file")])
    splits = {"search": numbers(0, search_size), "select": numbers(1000, 10), "test": numbers(2000, 40)}
    sandbox = Unconfined()
    with ExitStack() as stack:
        ledger = stack.enter_context(closing(Ledger(run.private / "calls.sqlite")))
        cache = stack.enter_context(closing(Ledger(Path("cache.sqlite"))))
        evaluator = Evaluator(
            task=type("ExactMatch", (Task,), {})(),
            datasets=[Dataset("numbers", splits)],
            gateway=Gateway(model or EchoModel(), Meter(ledger, "search", None, max_tokens), cache),
            embeddings=SimpleNamespace(installed=False),
            workers=ThreadWorkers([LocalNode(sandbox)], Slots(4), sandbox, hidden=[]),
            limits=LIMITS,
            protocol="offline",
            trials=1,
            seed=0,
        )
        search_plan = SearchPlan(**{"iterations": iterations, "candidates": 2, **plan})
        yield stack.enter_context(closing(Search(run, evaluator, search_plan, SilentReporter())))
