"""The typed objects that settings describe. Each is built when it is first needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from hydra.utils import get_object
from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from metaharness import source
from metaharness.config import kinds
from metaharness.config.compose import Config, model_settings
from metaharness.data import splits
from metaharness.data.dataset import Dataset
from metaharness.errors import UserError
from metaharness.evaluation.executor import Executor
from metaharness.loop.budget import Budget
from metaharness.loop.hard import Hard
from metaharness.loop.selection import Preference
from metaharness.loop.warm_start import WarmStart
from metaharness.models.base import Provider, Strict, Text
from metaharness.models.embedders import Embedder
from metaharness.models.local import Local
from metaharness.proposers import workspace
from metaharness.proposers.base import Proposer
from metaharness.proposers.tune import Tune
from metaharness.runs.run import Proposal
from metaharness.runs.views import View
from metaharness.sandbox.base import Sandbox
from metaharness.storage import cache_folder, digest
from metaharness.tasks.base import HARBOR_PREFIX, Task
from metaharness.tasks.custom.task import Custom

Rival = Literal["best_of_n", "puct", "gepa", "openevolve"]


class _TaskSettings(BaseModel, extra="allow"):
    protocol: Literal["offline", "online"]
    trials: PositiveInt


class _DataSettings(BaseModel, extra="allow"):
    sets: dict[str, dict[str, Any]]
    sample: dict[Literal["train", "search", "select", "test"], PositiveInt] | None
    exact_splits: bool = False
    path: Path | None = None


class TestSettings(Strict):
    models: list[Text | dict[str, Any]]
    trials: PositiveInt | None
    also: list[Text]
    against: Text | None
    votes: NonNegativeInt


class _Study(Strict):
    seeds: list[int] | None
    rivals: list[Rival]


class _Unseen(Strict):
    data: list[Text]
    examples: PositiveInt | None


class _Smoke(Strict):
    usd: PositiveFloat = 5
    sample: dict[Literal["train", "search", "select", "test"], PositiveInt] = Field(default_factory=dict)
    running: bool = False


class Settings(Strict):
    run: Text | None
    seed: int
    seeds: list[Text]
    budget: Budget
    task: _TaskSettings
    data: _DataSettings
    model: dict[str, Any]
    proposer: dict[str, Any]
    sandbox: dict[str, Any]
    embedder: dict[str, Any]
    executor: dict[str, Any]
    test: TestSettings
    view: View
    racing: bool
    hard: Hard
    winner: Preference
    then_tune: NonNegativeInt
    optimiser: Literal["meta-harness", Rival]
    experience: WarmStart
    study: _Study
    ood: _Unseen
    corpus: dict[str, Any] | None = None
    smoke: _Smoke = _Smoke()


class Setup:
    def __init__(self, config: Config) -> None:
        self.config = config
        with _naming(""):
            self.settings = Settings(**config.settings)

    @cached_property
    def task(self) -> Task:
        if self.settings.corpus and "corpus" not in (self.settings.task.model_extra or {}):
            raise UserError("This task has no corpus: remove corpus=, or add task=math.")
        task: Task = build(self.settings.task.model_extra, "task")
        return task

    @cached_property
    def model(self) -> Provider:
        model: Provider = build(self.settings.model, "model")
        return model

    @cached_property
    def embedder(self) -> Embedder:
        embedder: Embedder = build(self.settings.embedder, "embedder")
        return embedder

    @cached_property
    def test_models(self) -> list[Provider]:
        """Those beside the run's own. They sample as it does, unless their settings say otherwise."""
        models, shared = {}, {"temperature", "cache_prompts"}
        for each in self.settings.test.models:
            given = {"model": each} if isinstance(each, str) else {"model": "openai", **each}
            node = model_settings(str(given.pop("model")), self.model.settings.model_dump(include=shared) | given)
            model: Provider = build(node, "test.models")
            models[digest(model.identity)] = model
        return [model for model in models.values() if model.identity != self.model.identity]

    @cached_property
    def proposer(self) -> Proposer:
        proposer: Proposer = build(self.settings.proposer, "proposer")
        return proposer

    @property
    def proposers(self) -> list[Proposer]:
        """In the order in which they take turns."""
        return [self.proposer, *[Tune(after=self.proposer.name)] * self.settings.then_tune]

    @cached_property
    def sandbox(self) -> Sandbox:
        sandbox: Sandbox = build(self.settings.sandbox, "sandbox")
        return sandbox

    @cached_property
    def executor(self) -> Executor:
        executor: Executor = build(self.settings.executor, "executor")
        return executor

    @cached_property
    def whole_datasets(self) -> list[Dataset]:
        """As their sources give them: not sampled, and with what cannot be graded."""
        if isinstance(self.task, Custom) and not self.settings.data.sets:
            return [replace(self.task.dataset(self.settings.seed), name="own")]
        return [replace(build(node, "data"), name=name) for name, node in self.settings.data.sets.items()]

    @property
    def problems(self) -> dict[str, str]:
        """Every input that is kept for evaluation, by where it is."""
        return {
            f"{dataset.name}/{split}/{item.id}": item.input
            for dataset in self.whole_datasets
            for split in ("search", "select", "test")
            for item in dataset.items(split)
        }

    @cached_property
    def prepared(self) -> list[Dataset]:
        """Ready for use, but not sampled."""
        data = self.settings.data
        datasets = [self.task.prepare(dataset) for dataset in self.whole_datasets]
        for dataset in datasets:
            if not dataset.items("search"):
                raise UserError(f"{data.path or dataset.name} has no search example that can be graded: add some.")
        return datasets if data.exact_splits else [splits.without_leaks(dataset) for dataset in datasets]

    @cached_property
    def datasets(self) -> list[Dataset]:
        data = self.settings.data
        sizes = {str(split): max(1, size // len(self.prepared)) for split, size in (data.sample or {}).items()}
        return [splits.sample(dataset, sizes, self.settings.seed) for dataset in self.prepared]

    @property
    def binding(self) -> dict[str, Any]:
        """What must stay the same for a run's scores to be comparable."""
        model = self.model.settings
        return {
            "data": {dataset.name: dataset.fingerprint() for dataset in self.datasets},
            "model": self.model.identity | {"max_tokens": model.max_tokens, "temperature": model.temperature},
            "task": {
                "protocol": self.settings.task.protocol,
                "trials": self.settings.task.trials,
                **self.task.identity,
            },
            "embedder": self.embedder.identity,
            **self.settings.model_dump(include={"seed", "view", "optimiser", "hard"}),
        }

    @property
    def stored_settings(self) -> dict[str, Any]:
        """As a run or an export keeps them. `precision: auto` is made definite, so that they may change machines."""
        settings = dict(self.config.settings)
        if isinstance(self.model, Local):
            settings["model"] = settings["model"] | {"precision": self.model.precision}
        return dict(kinds.to_stored(settings))

    def hidden(self, run: Path) -> list[Path]:
        """What no sandbox may read, even inside a folder that it otherwise could."""
        paths = [Path.cwd(), Path(".env"), cache_folder(), run, self.settings.data.path]
        paths += [Path(path)] if (path := (self.settings.corpus or {}).get("path")) else []
        return [path.resolve() for path in paths if path]

    def harness(self, name: str) -> Proposal:
        """A shipped harness by its name, or the user's by its path."""
        path = Path(name).expanduser()
        if path.suffix != ".py" and len(path.parts) == 1:
            code = self.task.seed(name)
            if name.startswith(HARBOR_PREFIX):
                return Proposal(name.replace(":", "-"), code, name)
            return Proposal(name, code, "shipped", source.hypothesis(code))
        try:
            with path.open("rb") as file:
                code = source.decode(file.read(source.MAX_BYTES + 1))
            return Proposal(workspace.candidate_name(path), code, "file", source.hypothesis(code))
        except OSError as error:
            raise UserError(f"Cannot read {path} ({error.strerror}): correct the path.") from error
        except source.InvalidSource as error:
            raise UserError(f"{path} is not a harness ({error}): mend it; docs/harness.md has the contract.") from error


def build(node: Any, path: str) -> Any:
    """Call a node's `_target_`. Hydra's `instantiate` would read users' text for interpolations a second time."""
    if not isinstance(node, dict):
        return node
    arguments = {key: build(value, f"{path}.{key}") for key, value in node.items() if key != "_target_"}
    if "_target_" not in node:
        return arguments
    try:
        target = get_object(kinds.current_path(node["_target_"]))
    except ImportError as error:
        raise UserError(f"{path}._target_={node['_target_']} cannot be imported: correct it.") from error
    with _naming(path):
        return target(**arguments)


@contextmanager
def _naming(path: str) -> Iterator[None]:
    """Tell a bad value by its setting's name."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        words = [str(part) for part in first["loc"] if str(part).isidentifier()]
        key, problem = ".".join([path, *words]).strip("."), first["msg"].removeprefix("Value error, ")
        if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            raise UserError(f"There is no setting {key}: remove it.") from error
        raise UserError(f"{key}={first['input']} is not valid: {problem[0].lower()}{problem[1:]}.") from error
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        raise UserError(f"There is no setting {path}.{str(error).split(chr(39))[1]}: remove it.") from error
