"""The `Task` protocol, and what passes between a task and the evaluator."""

from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from metaharness.data.dataset import Dataset, Item
from metaharness.data.splits import comparable
from metaharness.errors import UserError
from metaharness.faults import retry_grader
from metaharness.grading.grade import Grade
from metaharness.grading.metrics import Metric
from metaharness.grading.rules import is_same_value
from metaharness.harness.values import as_json_text
from metaharness.models.base import Model, Usage
from metaharness.models.embeddings import Embeddings
from metaharness.models.gateway import Gateway
from metaharness.reporter import Reporter
from metaharness.sandbox.base import Sandbox
from metaharness.tasks.shipped import general_seed

# A name with this prefix is one of Harbor's own agents, which can be tested beside harnesses but is not one.
HARBOR_PREFIX = "harbor:"

# Answers one call of a harness, such as a search of the corpus, with JSON. It raises `Rejected` for a bad call.
Service = Callable[[dict[str, Any]], Awaitable[Any]]

# Adds an event to a trace, as in `record("shell", command="ls")`.
RecordEvent = Callable[..., None]


@dataclass(frozen=True)
class ModelUse:
    """What one attempt at an example asked of the frozen model."""

    calls: int
    context_tokens: int
    completion_tokens: int
    truncated: int = 0  # Replies that `max_tokens` cut off.


@dataclass
class TrialCost:
    """The seconds and dollars of one trial, as they would be with no cache and no queue."""

    seconds: float = 0
    usd: float = 0
    entries: int = 0

    def add(self, seconds: float, usd: float = 0, *, began_at: float | None = None) -> None:
        """`began_at` is what `seconds` was when a step began. With it, steps that ran side by side count once."""
        self.seconds = max(self.seconds, (self.seconds if began_at is None else began_at) + seconds)
        self.usd += usd
        self.entries += 1


class EpisodeEnded(Exception):
    """A service raises this when the episode's time is over. The harness is stopped, and the episode is graded."""


@dataclass(frozen=True)
class Episode:
    """The surroundings of one attempt at one example: its grader, and services such as a container's shell."""

    grade: Callable[[Any], Awaitable[Grade]]
    services: Mapping[str, Service] = field(default_factory=dict)
    agent: Callable[[], Awaitable[ModelUse]] | None = None  # Runs one of Harbor's agents in place of the harness.


# Opens an episode from an example's folder.
EpisodeOpener = Callable[[Path, RecordEvent], AbstractAsyncContextManager[Episode]]

# Sends an opener, which must pickle, and a copy of an example's folder to another machine, and calls it there.
RemoteOpener = Callable[[EpisodeOpener, Path, RecordEvent], AbstractAsyncContextManager[Episode]]


@dataclass(frozen=True)
class Attempt:
    """What a task knows of the work that it serves: one attempt at an example, or one harness's learning."""

    seed: int  # The same for every harness, and in every rerun.
    record: RecordEvent
    gateway: Gateway
    listeners: list[Callable[[str, dict[str, Any]], None]] = field(default_factory=list)  # Called on each event.
    attachment: Path | None = None  # Where a file may be kept beside the traces. The task adds a suffix.
    harbor_agent: str = ""  # The agent that runs in place of the harness, as in "harbor:terminus-2".
    open_remotely: RemoteOpener | None = None  # Set if the harness runs on another machine.
    wait: bool = True  # Whether a service may take minutes to get ready. If not, it raises `NotReady`.
    source: str = ""  # The harness's code.
    max_calls: int | None = None  # The episode ends after this many model calls, and is graded as it stands.
    item: Item | None = None  # The example. It is None while a harness learns.
    cost: TrialCost = field(default_factory=TrialCost)  # A service that adds nothing to it is timed as a whole.


@dataclass(frozen=True)
class Resources:
    """What a task may use while it is open."""

    problems: Mapping[str, str]  # Every search, selection and test input, sampled or not, by DATASET/SPLIT/ID.
    gateway: Gateway  # To the frozen model. `with_model` gives one to a model of the task's own.
    embeddings: Embeddings
    sandbox: Sandbox
    hidden: Sequence[Path]  # Paths that no sandbox may read.
    private: Path  # A folder that no proposer reads.
    reporter: Reporter
    datasets: Sequence[Dataset] = ()  # The data sets that are about to be evaluated.


# The names of these two in the first release, which tasks that users have written import.
Occasion = Attempt
Host = Resources


class Task(Protocol):
    """What harnesses are searched for. Subclass it: every member has a default. docs/extending.md has an example."""

    concurrency: int | None = None  # Episodes at once. By default it follows `model.concurrency`.
    # For the estimate of the bill: the tokens of a reply, if they are not about those of a target.
    reply_tokens: int | None = None
    # For the estimate, where no dry run can show them: the calls of one trial, and the tokens of each call.
    typical_trial: tuple[int, Usage] | None = None
    # Where a whole example is costly: the model calls after which validation and the smoke test cut it short.
    rehearsal_calls: int | None = None

    @cached_property  # Unlike a plain property, this lets a subclass assign the value in `__init__`.
    def skill(self) -> str:
        """This task's section of the proposer's SKILL.md."""
        return ""

    @cached_property
    def identity(self) -> dict[str, Any]:
        """The settings of this task that can change a score. A run refuses to resume if they change."""
        return {}

    @property
    def models(self) -> Mapping[str, Model]:
        """The task's own models, such as a judge, by the name of their setting. The host opens them."""
        return {}

    @property
    def metric(self) -> Metric | None:
        """The task's own score of a split, if it is not the mean. The setting `task.metric` wins over it."""
        return None

    @property
    def code(self) -> Mapping[str, str]:
        """The source of each part of the user's that can change a score. A run warns if one has changed."""
        return {}

    def needs_targets(self, grader: str) -> bool:
        """Return whether a file must have a column of targets, given its `data.grader`."""
        return True

    def takes_json_answers(self, dataset: Dataset) -> bool:
        """Return whether `solve` may answer with any JSON value, and not only with a string."""
        return dataset.has_json_inputs or dataset.has_json_targets

    def dataset(self, seed: int) -> Dataset:
        """Return the task's own examples. They are used when the settings name no data."""
        raise UserError("This task has no examples of its own: add data=file data.path=FILE.")

    def prepare(self, dataset: Dataset) -> Dataset:
        """Fill in what the data's source left open, and leave out the examples that cannot be graded."""
        return dataset

    def seed(self, name: str) -> str:
        """Return the source of a shipped harness, or raise a `UserError` that lists those there are."""
        return general_seed(name)

    async def grade(self, answer: str, item: Item) -> Grade:
        """Grade one answer. By default it must equal the target, but for case, spacing and a final full stop."""
        if item.target_is_json:
            return Grade(float(is_same_value(answer, item.target_value)))
        return Grade(
            float(any(comparable(as_json_text(answer)) == comparable(target) for target in item.accepted_answers))
        )

    async def regrade(self, dataset: Dataset, item: Item, answer: str) -> Grade | None:
        """Grade a recorded answer again after a release has mended a shipped grader. None leaves its score as it is."""
        return None

    def ballot(self, dataset: Dataset) -> Callable[[str], Hashable] | None:
        """Return a function that reads what an answer votes for, or None if answers cannot be voted on.

        The function returns an empty value for a reply that holds no answer.
        """
        return None

    def open(self, resources: Resources) -> AbstractAsyncContextManager[None]:
        """Get ready for episodes, or raise `UserError`."""
        return nullcontext()

    def services(self, attempt: Attempt) -> Mapping[str, Service]:
        """Return the services that both `learn` and `solve` may call."""
        return {}

    @asynccontextmanager
    async def episode(self, dataset: Dataset, item: Item, attempt: Attempt) -> AsyncIterator[Episode]:
        """Set up one attempt at one example. A task overrides this if `grade` alone is not enough."""
        patience = attempt.gateway.provider.settings.patience
        yield Episode(lambda answer: retry_grader(partial(self.grade, answer, item), patience))


@runtime_checkable
class HasVerifiers(Protocol):
    """A task whose examples each bring a grader of their own, which may be broken."""

    async def verifier_fault(self, dataset: Dataset, item: Item) -> str:
        """Return what is wrong with this example's verifier, or an empty string. No model is called."""
