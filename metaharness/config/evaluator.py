"""Opens the models, the sandbox, the task and the executor of an experiment, as an `Evaluator`."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

from metaharness.config.application import AppModels, with_application
from metaharness.config.data import evaluation_inputs
from metaharness.config.experiment import Experiment
from metaharness.config.gateway import open_gateway
from metaharness.config.objects import build_executor
from metaharness.config.settings import Settings
from metaharness.data.dataset import Dataset
from metaharness.data.splits import overlaps
from metaharness.errors import UserError
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.slots import Slots
from metaharness.evaluation.workers import Workers
from metaharness.grading import metrics
from metaharness.models import prices
from metaharness.models.base import Model
from metaharness.models.embeddings import Embeddings
from metaharness.reporter import Reporter
from metaharness.storage import cache_folder
from metaharness.tasks.base import Resources

_LABELS_SHOWN = 8


@asynccontextmanager
async def open_evaluator(
    experiment: Experiment,
    folder: Path,
    phase: str,
    reporter: Reporter,
    *,
    other_models: Mapping[str, Model] | None = None,
    replay_only: bool = False,
    cache: Path | None = None,
) -> AsyncIterator[Evaluator]:
    """Yield an evaluator whose spending is recorded in `folder`, under the name `phase`.

    `other_models`, keyed by their setting, are opened too and share the budget. With `replay_only` no language model
    is opened, so only stored replies can be had. `cache` takes the place of the folder that all runs share.
    """
    settings = experiment.settings
    task = experiment.task
    datasets = experiment.data.sampled
    for dataset in datasets:
        if dataset.splits:  # An export has none.
            reporter.note(_describe(dataset, with_warnings=not settings.smoke.running))

    if not replay_only and phase != "serve":
        _check_objective(experiment, reporter)

    app_models = AppModels.build(settings, experiment.model)
    models: dict[str, Model] = {}
    if not replay_only:
        models = {"model": experiment.model, "embedder": experiment.embedder, **task.models, **(other_models or {})}
        models |= app_models.by_setting()
    elif experiment.embedder.vendor == "":  # It runs in this process, at no cost.
        models = {"embedder": experiment.embedder}
    private = folder / "private"
    cache = cache or cache_folder()
    hidden = _hidden_paths(settings, folder)

    async with AsyncExitStack() as stack:
        gateway = await stack.enter_async_context(
            open_gateway(
                experiment.model, models, settings, private=private, phase=phase, reporter=reporter, cache=cache
            )
        )
        gateway.may_call_model = not replay_only
        gateway.needs_seconds = settings.objective.needs_seconds
        embeddings = Embeddings(experiment.embedder, gateway.meter, cache / "vectors.sqlite", reporter)
        stack.enter_context(closing(embeddings))
        await experiment.sandbox.prepare(reporter)
        resources = Resources(
            problems=evaluation_inputs(experiment.data.whole),
            gateway=gateway,
            embeddings=embeddings,
            sandbox=experiment.sandbox,
            hidden=hidden,
            private=private,
            reporter=reporter,
            datasets=[] if replay_only else datasets,
        )
        await stack.enter_async_context(task.open(resources))
        nodes = await stack.enter_async_context(build_executor(settings).open(experiment.sandbox, reporter))
        # There are more examples in progress than calls, so that the model has work while harnesses compute.
        slots = Slots(task.concurrency or experiment.model.settings.concurrency * 5 // 4)
        evaluator = Evaluator(
            task=task,
            datasets=datasets,
            gateway=gateway,
            embeddings=embeddings,
            workers=Workers(nodes, slots, experiment.sandbox, hidden, reuses_forks=settings.isolation == "worker"),
            limits=settings.budget.limits,
            protocol=settings.task.protocol,
            trials=settings.task.trials,
            seed=settings.seed,
            metric=experiment.metric,
            objective=settings.objective,
            goal=settings.goal or "",
            max_episode_calls=task.rehearsal_calls if settings.smoke.running else None,
        )
        if experiment.application:
            experiment.sandbox.check(gateway=True)
            opening = with_application(evaluator, experiment.application, app_models, cache / "vectors.sqlite")
            evaluator = await stack.enter_async_context(opening)
        yield evaluator


def _check_objective(experiment: Experiment, reporter: Reporter) -> None:
    """Raise `UserError` if the metric or the dollars that the settings ask for cannot be worked out."""
    objective = experiment.settings.objective
    if objective.cost == "usd" and prices.tariff(experiment.model) is None:
        raise UserError("cost=usd needs a price: set model.price.input and model.price.output.")
    for dataset in experiment.data.sampled:
        if experiment.metric and dataset.items("search"):
            reporter.note(metrics.check(experiment.metric, dataset))


def _hidden_paths(settings: Settings, run_folder: Path) -> list[Path]:
    """Return what no sandbox may read, even where it lies inside a folder that the sandbox otherwise could."""
    paths = [Path.cwd(), Path(".env"), cache_folder(), run_folder]
    if settings.data.path:
        paths.append(settings.data.path)
    if settings.corpus and settings.corpus.get("path"):
        paths.append(Path(settings.corpus["path"]))
    return [path.resolve() for path in paths]


def _describe(dataset: Dataset, *, with_warnings: bool) -> str:
    description = f"{dataset.name}: " + ", ".join(f"{len(items)} {split}" for split, items in dataset.splits.items())
    if dataset.labels:
        shown = [repr(label) for label in dataset.labels[:_LABELS_SHOWN]]
        if len(dataset.labels) > _LABELS_SHOWN:
            shown.append("...")
        description += f"; {len(dataset.labels)} labels ({', '.join(shown)})"
    sentences = [f"{description}."]
    if with_warnings:
        sentences += [*dataset.notes, *overlaps(dataset)]
    return " ".join(sentences)
