"""An exported harness at work on inputs that have no target. It is confined as it was in the search."""

import asyncio
import json
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from metaharness.config.bench import check_confinement, open_bench
from metaharness.data.dataset import Item
from metaharness.errors import HarnessError, UserError
from metaharness.evaluation.connection import Connection
from metaharness.evaluation.session import Session, worker_on
from metaharness.export import tape
from metaharness.export.folder import read
from metaharness.export.stored import setup_of
from metaharness.export.ungraded import Ungraded
from metaharness.reporter import Reporter
from metaharness.storage import digest
from metaharness.tasks.base import Attempt, Resources, Service, Task
from metaharness.tasks.custom import definition
from metaharness.tasks.custom.task import Custom
from metaharness.tasks.terminal.task import Terminal

Solve = Callable[[str], Awaitable[str]]


class _Services(Ungraded):
    """A task's services, without its grader."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def open(self, resources: Resources) -> Any:
        return self._task.open(resources)

    def services(self, attempt: Attempt) -> Mapping[str, Service]:
        return self._task.services(attempt)


@asynccontextmanager
async def serving(
    folder: Path,
    name: str | None,
    tools: Mapping[str, Callable[..., Any]],
    overrides: Sequence[str],
    reporter: Reporter,
) -> AsyncIterator[tuple[Solve, int]]:
    """Yields what answers an input, and how many inputs it takes at once. `name` picks among several data sets."""
    facts, setup = read(folder), setup_of(folder, overrides)
    if isinstance(setup.task, Terminal):
        raise UserError(f"{folder} is a terminal agent, which needs a container: its README.md has the command.")
    if lacking := sorted(set(facts["tools"]) - tools.keys()):
        raise UserError(f"This harness needs the tools {', '.join(lacking)}: give load tools=, or predict task.path=.")
    if isinstance(setup.task, Custom):
        setup.task.defined = definition.Task(tools=tools)
    chosen = [each for each in setup.datasets if name in (None, each.name)]
    if len(chosen) != 1:
        raise UserError(f"Name what {folder} learned from: set dataset= to one of {[d.name for d in setup.datasets]}.")
    try:
        source, steps = (folder / "harness.py").read_text("utf-8"), json.loads((folder / "learning.json").read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"{folder} is damaged ({error}): export it again.") from error
    setup.task = _Services(setup.task)
    check_confinement(setup, ["file"], reporter)  # The folder's own word on who wrote it is not taken.
    with tempfile.TemporaryDirectory() as scratch:
        async with (
            open_bench(setup, Path(scratch), "serve", reporter) as bench,
            AsyncExitStack() as workers,
        ):

            async def start() -> tuple[Connection, Session]:
                worker = await workers.enter_async_context(worker_on(bench.nodes[0], bench))
                await tape.play(steps[chosen[0].name], source, worker, bench.limits.learn_seconds)
                return worker, Session(bench, chosen[0], worker, bench.nodes[0], None)

            (worker, session), restarting = await start(), asyncio.Lock()

            async def solve(text: str) -> str:
                nonlocal worker, session
                async with bench.turns.take(0):
                    async with restarting:
                        if not await worker.is_alive():  # As when the machine ran out of memory.
                            worker, session = await start()
                    attempt = await session.solve("serve", Item(digest(text), text, ""), 1)
                if attempt.failure:
                    raise HarnessError(str(attempt.failure))
                return attempt.example.prediction or ""

            async with bench.gateway.finishing_calls_in_flight():
                yield solve, bench.turns.size
