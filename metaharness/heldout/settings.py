"""The settings of the held-out test. This module is quick to import, so that a mistyped setting is refused at once."""

from typing import Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from metaharness.models.base import Strict, Text


class WinnerSettings(Strict):
    """The `winner.*` settings, which conf/config.yaml explains."""

    finalists: PositiveInt
    max_context: NonNegativeFloat | None
    max_usd: NonNegativeFloat | None
    max_seconds: NonNegativeFloat | None
    margin: float | None = Field(ge=0, lt=1)


class HeldOutSettings(Strict):
    """The `test.*` settings, which conf/config.yaml explains."""

    models: list[Text | dict[str, Any]]
    trials: PositiveInt | None
    also: list[Text]
    against: Text | None
    votes: NonNegativeInt
    winner_only: bool = False
    fresh: bool = False
