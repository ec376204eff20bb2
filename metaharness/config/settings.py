"""The settings, checked and typed. conf/config.yaml has their defaults, and says what each means."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from metaharness.apps.settings import ORIGINAL, AppSettings
from metaharness.errors import UserError
from metaharness.heldout.settings import HeldOutSettings, WinnerSettings
from metaharness.models.base import Strict, Text
from metaharness.runs.objective import Objective
from metaharness.runs.records import CostAxis
from metaharness.runs.views import View
from metaharness.search.settings import Budget, HardSetSettings, RivalSetup, WarmStartSettings

OWN_OPTIMISER = "meta-harness"

Rival = Literal["best_of_n", "puct", "gepa", "openevolve"]
Split = Literal["train", "search", "select", "test"]
# A `_target_`, which names a class or a function, and the arguments to call it with. `objects.build` does that.
Recipe = dict[str, Any]


class TaskSettings(BaseModel, extra="allow"):
    protocol: Literal["offline", "online"]
    trials: PositiveInt
    metric: Literal["mean", "macro_f1", "micro_f1", "balanced_accuracy"] = "mean"

    @property
    def recipe(self) -> Recipe:
        """The other `task.*` settings, which belong to the task's own class."""
        return self.model_extra or {}


class DataSettings(BaseModel, extra="allow"):
    sets: dict[str, Recipe]
    sample: dict[Split, PositiveInt] | None
    exact_splits: bool = False
    path: Path | None = None
    must_pass: Path | None = None


class StudySettings(Strict):
    seeds: list[int] | None
    rivals: list[Rival]


class UnseenSettings(Strict):
    data: list[Text]
    examples: PositiveInt | None


class SmokeSettings(Strict):
    usd: PositiveFloat = 5
    sample: dict[Split, PositiveInt] = Field(default_factory=dict)
    running: bool = False


class Settings(Strict):
    run: Text | None
    seed: int
    seeds: list[Text]
    app: AppSettings
    isolation: Literal["fork", "worker"]
    reader_version: Literal[1, 2]
    budget: Budget
    task: TaskSettings
    data: DataSettings
    model: Recipe
    proposer: Recipe
    sandbox: Recipe
    embedder: Recipe
    executor: Recipe
    test: HeldOutSettings
    view: View
    racing: bool
    ladder: bool
    cost: CostAxis
    goal: str | None
    hard: HardSetSettings
    winner: WinnerSettings
    then_tune: NonNegativeInt
    optimiser: Literal["meta-harness", Rival]
    rival_setup: RivalSetup
    experience: WarmStartSettings
    study: StudySettings
    ood: UnseenSettings
    corpus: Recipe | None = None
    smoke: SmokeSettings = SmokeSettings()

    @property
    def seed_names(self) -> list[str]:
        return [ORIGINAL] if self.app.path else self.seeds

    @property
    def objective(self) -> Objective:
        return Objective(self.cost, self.winner.max_context, self.winner.max_usd, self.winner.max_seconds)


@contextmanager
def errors_named_by_setting(parent_key: str) -> Iterator[None]:
    """Turn pydantic's complaint about a value into a `UserError` that names the setting, as the user would type it."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        names = [str(part) for part in first["loc"] if str(part).isidentifier()]
        key = ".".join([parent_key, *names]).strip(".")
        if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            raise UserError(f"There is no setting {key}: remove it.") from error
        if first["type"] == "missing":
            raise UserError(f"{key} must have a value: set it, if need be to null.") from error
        problem = first["msg"].removeprefix("Value error, ")
        message = f"{key}={first['input']} is not valid: {problem[0].lower()}{problem[1:]}."
        if isinstance(first["input"], str) and "," in first["input"]:
            message += " To sweep over several values, add -m."
        raise UserError(message) from error
