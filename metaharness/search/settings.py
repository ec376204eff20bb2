"""The settings of a search. This module is quick to import, so that a mistyped setting is refused at once."""

from dataclasses import dataclass, fields
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from metaharness.evaluation.limits import Limits
from metaharness.models.base import Strict, Text
from metaharness.runs.views import View

# How GEPA and OpenEvolve are run: as in the paper's comparison, or as their own documentation advises.
RivalSetup = Literal["paper", "recommended"]


class Budget(Strict):
    """The `budget.*` settings, which conf/budget/default.yaml explains."""

    iterations: NonNegativeInt
    candidates: PositiveInt
    proposers: PositiveInt = 1
    examples: PositiveInt | None = None
    patience: PositiveInt | None = None
    probe_calls: NonNegativeInt = 0
    usd: NonNegativeFloat | Literal["auto", "estimate"] | None
    tokens: NonNegativeInt | None
    hours: PositiveFloat | None
    example_seconds: PositiveFloat
    example_calls: PositiveInt
    example_tokens: PositiveInt | None = None
    example_actions: PositiveInt
    learn_seconds: PositiveFloat
    learn_calls: PositiveInt
    memory_mb: PositiveInt

    @property
    def limits(self) -> Limits:
        return Limits(**{field.name: getattr(self, field.name) for field in fields(Limits)})


class HardSetSettings(Strict):
    """The `hard.*` settings, which ask for a search set that is rich in examples that the baseline gets wrong."""

    share: float | None = Field(gt=0, le=1)
    size: PositiveInt | None
    baseline: Text | None


class WarmStartSettings(Strict):
    """The `experience.*` settings: earlier runs and the user's notes, which are in the experience from the start."""

    runs: list[Text]
    notes: list[Text]


@dataclass(frozen=True, kw_only=True)
class SearchPlan:
    """What a `Search` is to do."""

    iterations: int  # It is finished when its run has this many, counting those of earlier commands.
    candidates: int  # The most that one iteration may add.
    view: View = "full"
    racing: bool = False
    ladder: bool = False  # Whether a new leader is checked on the select split, if there is one.
    proposers: int = 1  # How many are at work at once.
    examples: int | None = None  # The most search examples that its proposed candidates are scored on, in all.
    patience: int | None = None
    probe_calls: int = 0
    hours: float | None = None
    tuned_afterwards: bool = False  # Whether `tune` has turns after the proposer, which is then told so.
    rival: bool = False  # Whether a rival optimiser proposes. It gets no skill and no copy of the experience.
    rival_setup: RivalSetup = "paper"
    smoke: bool = False  # Whether this is a smoke test.
