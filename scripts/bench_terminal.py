"""What a trial costs through metaharness, beside plain Harbor. Both run one command in a starter task.

python scripts/bench_terminal.py [TRIALS]
"""

import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from harbor.agents.nop import NopAgent
from harbor.models.trial.config import AgentConfig, TaskConfig, TrialConfig
from harbor.trial.trial import Trial

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from scripted import Server

from metaharness.config.bench import open_bench
from metaharness.config.compose import compose
from metaharness.config.setup import Setup
from metaharness.evaluation.session import learned
from metaharness.reporter import SilentReporter
from metaharness.tasks.terminal.data import STARTER

COMMAND = "echo hello > /app/hello.txt"
HARNESS = f"class Harness:\n    def solve(self, input, ctx):\n        return ctx.shell.run({COMMAND!r}).output\n"


class Plain(NopAgent):
    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        await environment.exec(COMMAND)


async def main(trials: int, folder: Path) -> None:
    model = ["model=openai", "model.name=unused", f"model.base_url={Server().url}/v1"]
    setup = Setup(compose(["task=terminal", "data.names=[greeting]", *model]))
    [dataset], plain, ours = setup.datasets, [], []
    task, agent = TaskConfig(path=STARTER / "greeting"), AgentConfig(import_path="__main__:Plain")
    alike = {"environment": setup.task.checked_environment()}  # Ours spares the wait for a container to end.
    async with (
        open_bench(setup, folder, "eval", SilentReporter()) as bench,
        learned(bench, HARNESS, dataset, [], folder) as one,
    ):
        for trial in range(trials):
            start = time.perf_counter()
            result = await (await Trial.create(TrialConfig(task=task, trials_dir=folder, agent=agent, **alike))).run()
            plain.append((middle := time.perf_counter()) - start)
            attempt = await one.solve("search", dataset.items("search")[0], trial)
            ours.append(time.perf_counter() - middle)
            assert attempt.outcome.score == result.verifier_result.rewards["reward"] == 1
    print(f"median seconds a trial: Harbor {median(plain):.2f}, ours {median(ours):.2f}")
    print(f"overhead {median(ours) - median(plain):+.2f} s, ratio {median(ours) / median(plain):.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["METAHARNESS_CACHE"]:
        asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 8, Path(os.environ["METAHARNESS_CACHE"], "run")))
