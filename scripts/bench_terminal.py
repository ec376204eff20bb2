"""Times a trial through metaharness and through plain Harbor. Both run one command in a starter task.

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
from harbor.models.trial.config import AgentConfig, EnvironmentConfig, TaskConfig, TrialConfig
from harbor.trial.trial import Trial

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from scripted import Server

from metaharness.config.evaluator import open_evaluator
from metaharness.config.experiment import Experiment
from metaharness.config.loading import new_config
from metaharness.config.overrides import Overrides
from metaharness.data.dataset import Item
from metaharness.evaluation.session import Session, open_session
from metaharness.reporter import SilentReporter
from metaharness.runs.harness_files import HarnessFiles
from metaharness.tasks.terminal.data import STARTER

DEFAULT_TRIALS = 8
COMMAND = "echo hello > /app/hello.txt"
HARNESS = f"class Harness:\n    def solve(self, input, ctx):\n        return ctx.shell.run({COMMAND!r}).output\n"


class PlainAgent(NopAgent):
    """A Harbor agent that does what `HARNESS` does."""

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        await environment.exec(COMMAND)


async def time_harbor(environment: EnvironmentConfig, folder: Path) -> float:
    """Return the seconds that one trial takes in plain Harbor."""
    task = TaskConfig(path=STARTER / "greeting")
    agent = AgentConfig(import_path="__main__:PlainAgent")
    start = time.perf_counter()
    trial = await Trial.create(TrialConfig(task=task, trials_dir=folder, agent=agent, environment=environment))
    result = await trial.run()
    seconds = time.perf_counter() - start
    assert result.verifier_result.rewards["reward"] == 1
    return seconds


async def time_metaharness(session: Session, item: Item, trial_number: int) -> float:
    """Return the seconds that one trial takes through metaharness."""
    start = time.perf_counter()
    trial = await session.solve("search", item, trial_number)
    seconds = time.perf_counter() - start
    assert trial.outcome.score == 1
    return seconds


async def compare(trials: int, folder: Path) -> None:
    """Run trials in the two ways by turns, and print their median times."""
    model_settings = ["model=openai", "model.name=unused", f"model.base_url={Server().url}/v1"]
    overrides = Overrides.parse(["task=terminal", "data.names=[greeting]", *model_settings])
    experiment = Experiment.build(new_config(overrides))
    [dataset] = experiment.data.sampled
    item = dataset.items("search")[0]
    # Plain Harbor gets this environment too, since it spares a trial the wait for its container to end.
    environment = experiment.task.checked_environment()

    harbor_times = []
    own_times = []
    async with (
        open_evaluator(experiment, folder, "eval", SilentReporter()) as evaluator,
        open_session(evaluator, HarnessFiles(HARNESS), dataset, train=[], folder=folder) as session,
    ):
        for trial_number in range(trials):
            harbor_times.append(await time_harbor(environment, folder))
            own_times.append(await time_metaharness(session, item, trial_number))

    harbor_median = median(harbor_times)
    own_median = median(own_times)
    print(f"median seconds a trial: Harbor {harbor_median:.2f}, ours {own_median:.2f}")
    print(f"overhead {own_median - harbor_median:+.2f} s, ratio {own_median / harbor_median:.2f}")


def main() -> None:
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_TRIALS
    with tempfile.TemporaryDirectory() as cache:
        os.environ["METAHARNESS_CACHE"] = cache
        asyncio.run(compare(trials, Path(cache, "run")))


if __name__ == "__main__":
    main()
