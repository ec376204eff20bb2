"""Keeps the stored results of a split for only as long as the conditions that made them hold."""

import json
import secrets
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

from metaharness.evaluation.evaluator import Evaluator
from metaharness.runs import folder
from metaharness.runs.experience import read_outcomes
from metaharness.runs.history import History
from metaharness.storage import json_line, write_atomically


@dataclass(frozen=True)
class StoredResults:
    """The folder `private/NAME` of a run, and the conditions under which the results in it were measured."""

    run: History
    name: str

    @property
    def salt(self) -> str:
        """What sets the present samples apart from earlier ones in the cache. At first it is empty."""
        return str(self._read_conditions().get("salt", ""))

    def have_other_limits(self, evaluator: Evaluator) -> bool:
        stored_limits = self._read_conditions().get("limits")
        if stored_limits is None and folder.is_run(self.run.path):  # The first release did not store them.
            stored_limits = folder.read_header(self.run.path)["config"]["budget"]
        return any((stored_limits or {}).get(name, value) != value for name, value in _limits_of(evaluator).items())

    def keep_only_under_same_limits(self, evaluator: Evaluator) -> None:
        """Set the results aside if other limits made them. The replies stay, so to work them out again costs little."""
        if self.have_other_limits(evaluator):
            self._set_aside()
        self._update_conditions(limits=_limits_of(evaluator))

    def forget_provider_failures(self) -> None:
        """Remove the outcomes on which the provider failed, since it may have recovered."""
        for scores_file in (self.run.private / self.name).rglob("scores.jsonl"):
            outcomes = read_outcomes(scores_file.parent)
            sound = [outcome for outcome in outcomes if not outcome.provider_failed]
            if len(sound) < len(outcomes):
                write_atomically(scores_file, b"".join(json_line(vars(outcome)) for outcome in sound))

    def start_afresh(self) -> None:
        """Set the results aside, and see to it that no reply of theirs is used again."""
        self._set_aside()
        self._update_conditions(salt=secrets.token_hex(8))

    @property
    def _conditions_file(self) -> Path:
        return self.run.private / f"{self.name}-conditions.json"

    def _read_conditions(self) -> dict[str, Any]:
        return dict(json.loads(self._conditions_file.read_bytes())) if self._conditions_file.exists() else {}

    def _update_conditions(self, **changes: Any) -> None:
        write_atomically(self._conditions_file, json_line(self._read_conditions() | changes))

    def _set_aside(self) -> None:
        results = self.run.private / self.name
        if not results.exists():
            return
        destinations = (self.run.private / "outdated" / f"{self.name}-{number}" for number in count(1))
        destination = next(path for path in destinations if not path.exists())
        destination.parent.mkdir(exist_ok=True)
        results.rename(destination)


def _limits_of(evaluator: Evaluator) -> dict[str, Any]:
    return asdict(evaluator.limits) | {"window": evaluator.gateway.window}
