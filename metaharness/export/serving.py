"""Runs an exported harness on inputs that have no target. It is confined as it was in the search."""

import asyncio
import json
import shutil
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from metaharness.config.evaluator import open_evaluator
from metaharness.config.loading import Config
from metaharness.data.dataset import Dataset, Item
from metaharness.data.images import with_images_found
from metaharness.errors import HarnessError, UserError
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.session import Session
from metaharness.export import learning
from metaharness.export.folder import InputShape, read_manifest
from metaharness.export.stored import export_experiment
from metaharness.export.ungraded import UngradedTask
from metaharness.models.base import Model
from metaharness.reporter import Reporter
from metaharness.runs.harness_files import HarnessFiles
from metaharness.storage import digest
from metaharness.tasks.base import Attempt, Resources, Service, Task
from metaharness.tasks.custom import definition
from metaharness.tasks.custom.task import Custom
from metaharness.tasks.terminal.task import Terminal


class ExportServer:
    """Answers inputs with a harness that has learned. If its worker dies, as for lack of memory, it starts another."""

    def __init__(
        self,
        evaluator: Evaluator,
        dataset: Dataset,
        files: HarnessFiles,
        recording: learning.Recording,
        shape: InputShape,
    ) -> None:
        self._input_shape = shape
        self.concurrency = evaluator.workers.slots.size  # How many inputs it works on at once.
        self._evaluator = evaluator
        self._dataset = dataset
        self._files = files
        self._recording = recording
        self._started_workers = AsyncExitStack()
        self._restarting = asyncio.Lock()

    async def start_worker(self) -> None:
        evaluator = self._evaluator
        node = evaluator.workers.nodes[0]
        worker = await self._started_workers.enter_async_context(
            evaluator.workers.start(node, evaluator.limits.memory_mb)
        )
        await learning.replay(self._recording, self._files, worker, evaluator.limits.learn_seconds)
        self._worker = worker
        self._session = Session(evaluator, self._dataset, worker, node)

    async def solve(self, input: Any, hidden_fields: Mapping[str, Any] | None = None, folder: Path = Path()) -> Any:
        """Return the harness's answer, or raise `HarnessError`. An image's path may start from `folder`."""
        if not isinstance(input, str) and not self._input_shape.is_json:
            raise TypeError("this harness was searched on text, so solve takes a string, and solve_many a list of them")
        item = Item.of(digest(input), input, None)
        item = with_images_found(replace(item, notes=hidden_fields or {}), [folder, Path()])
        async with self._evaluator.workers.slots.take():
            async with self._restarting:
                if not await self._worker.is_alive():
                    await self.start_worker()
            trial = await self._session.solve("serve", item)
        if trial.failure:
            raise HarnessError(str(trial.failure))
        return trial.example.prediction

    async def aclose(self) -> None:
        await self._started_workers.aclose()


@asynccontextmanager
async def serve_export(
    folder: Path,
    config: Config,
    dataset_name: str | None,
    own_task: definition.Task,
    reporter: Reporter,
    *,
    shares_cache: bool = True,
) -> AsyncIterator[ExportServer]:
    """Start an export. `own_task` supplies its tools.

    `dataset_name` says what it should have learned from, if its search had several data sets.
    """
    experiment = export_experiment(folder, config)
    if isinstance(experiment.task, Terminal):
        raise UserError(f"{folder} is a terminal agent, which needs a container: its README.md has the command.")
    manifest = read_manifest(folder)
    missing_tools = sorted(set(manifest["tools"]) - own_task.all_tools.keys())
    if missing_tools:
        raise UserError(
            f"This harness needs the tools {', '.join(missing_tools)}: "
            "give load tools= or environment=, or predict task.path=."
        )
    if isinstance(experiment.task, Custom):
        experiment.task.defined = own_task
    dataset = _choose_dataset(experiment.data.sampled, dataset_name, folder)
    try:
        files = HarnessFiles.read_from(folder)
        recording = json.loads((folder / "learning.json").read_bytes())[dataset.name]
    except (OSError, ValueError) as error:
        raise UserError(f"{folder} is damaged ({error}): export it again.") from error

    shape = InputShape(**manifest.get("inputs", {}).get(dataset.name, {}))
    images = manifest.get("images", {}).get(dataset.name, {})
    dataset = replace(
        dataset, training_images={path: folder / "images" / Path(name).name for path, name in images.items()}
    )
    experiment = replace(experiment, task=_ServicesOnly(experiment.task))
    experiment.check_may_run(["file"], reporter)  # Anyone could have written the folder, whatever origin it claims.
    # A `TemporaryDirectory` would also be removed when a fork of this process exits.
    scratch = Path(tempfile.mkdtemp())
    try:
        async with (
            open_evaluator(
                experiment, scratch, "serve", reporter, cache=None if shares_cache else scratch
            ) as evaluator,
            aclosing(ExportServer(evaluator, dataset, files, recording, shape)) as server,
        ):
            await server.start_worker()
            async with evaluator.gateway.finishing_calls_in_flight():
                yield server
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _choose_dataset(datasets: Sequence[Dataset], name: str | None, folder: Path) -> Dataset:
    matching = [dataset for dataset in datasets if name in (None, dataset.name)]
    if len(matching) != 1:
        names = [dataset.name for dataset in datasets]
        raise UserError(f"Name what {folder} learned from: set dataset= to one of {names}.")
    return matching[0]


class _ServicesOnly(UngradedTask):
    """Has another task's services, such as its corpus or its tools, but not its grader."""

    def __init__(self, task: Task) -> None:
        self._task = task

    @property
    def models(self) -> Mapping[str, Model]:
        return self._task.models

    def open(self, resources: Resources) -> AbstractAsyncContextManager[None]:
        return self._task.open(resources)

    def services(self, attempt: Attempt) -> Mapping[str, Service]:
        return self._task.services(attempt)
