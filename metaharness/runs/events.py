"""The events of a run's journal, and the JSON in which they are stored.

The names and fields of the stored form belong to the run folder's format, which docs/run-folder.md describes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self, TypeVar

from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.records import Proposal, Result

Record = TypeVar("Record")


@dataclass(frozen=True, kw_only=True)
class ProposerTurn:
    """What is known of the turn in which an iteration's candidates were written. None stands for not known."""

    proposer: str
    confined: bool | None = None  # Whether the proposer worked in the sandbox.
    problem: str = ""  # What went wrong, if anything.
    cost: Mapping[str, Any] | None = None  # The calls, tokens and dollars of the proposer's model.
    files_read: Sequence[str] = ()
    parent: int | None = None  # The candidate that a rival optimiser set out to improve.
    asked_folder: str | None = None  # The `folder` of the `Asked` event that this turn answers.
    seconds: float | None = None  # What the turn took, if others ran beside it.

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class Started:
    """A command began or resumed the search."""

    overrides: Sequence[str] = ()
    sandbox: str = ""
    priced: bool = True  # Whether every model has a known price.
    versions: Mapping[str, str] = field(default_factory=dict)
    grader_version: int = 1
    objective: Mapping[str, Any] = field(default_factory=dict)  # The fields of an `Objective`.
    code: Mapping[str, str] = field(default_factory=dict)  # The source of the user's grader and tools, by name.
    granted: Mapping[str, Sequence[str]] = field(default_factory=dict)  # To an application, by setting.
    iterations: int | None = None  # How many the run is to have when this command ends.


@dataclass(frozen=True)
class Proposed:
    """The candidates of one iteration were validated. They share an event, so a crash never records half of them."""

    iteration: int  # 0 for the seeds.
    proposals: Mapping[int, Proposal]  # By the id that each has as a candidate.
    turn: ProposerTurn | None = None  # The seeds have none.

    def to_json(self) -> dict[str, Any]:
        candidates = [
            {
                "id": candidate_id,
                "name": proposal.name,
                **proposal.files.to_json(),
                "origin": proposal.origin,
                "hypothesis": proposal.hypothesis,
                "status": proposal.status,
                "reason": proposal.reason,
                "flags": list(proposal.flags),
                "parents": list(proposal.parents),
            }
            for candidate_id, proposal in self.proposals.items()
        ]
        account = self.turn.to_json() if self.turn else {}
        return {"iteration": self.iteration, "candidates": candidates, "account": account}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        proposals = {
            candidate["id"]: _from_fields(Proposal, {**candidate, "files": HarnessFiles.from_json(candidate)})
            for candidate in stored["candidates"]
        }
        turn = _from_fields(ProposerTurn, stored["account"]) if stored["account"] else None
        return cls(stored["iteration"], proposals, turn)


@dataclass(frozen=True)
class Evaluated:
    """A candidate was scored on the whole search set."""

    id: int
    result: Result
    usd: float  # What the search had spent by then.


@dataclass(frozen=True)
class RacedOut:
    """Racing stopped a candidate. It has no score, since a mean over some examples cannot be compared with others."""

    id: int
    reason: str
    usd: float  # What the search had spent by then.


@dataclass(frozen=True)
class Stopped:
    """The search reached a cap before these candidates were finished. A resumed search takes them up again."""

    ids: Sequence[int]
    reason: str


@dataclass(frozen=True)
class SetAside:
    """The user has dropped a candidate, so that the run goes on without it."""

    id: int


@dataclass(frozen=True)
class Regraded:
    """From here on, every score of the run is one that this version of the graders gives."""

    grader_version: int


@dataclass(frozen=True)
class Asked:
    """The `ask` command prepared a folder for an iteration."""

    iteration: int
    folder: str
    relative_folder: str = ""  # The same folder, as seen from the run's. It still holds when a project is moved.
    start: int | None = None  # The candidate that was suggested to start from.


@dataclass(frozen=True)
class LeadChecked:
    """A candidate took the lead on the search set, and was scored on the select split too."""

    id: int
    held: bool


@dataclass(frozen=True)
class HeldOutOpened:
    """The held-out test began, with these candidates as its winner and its baseline."""

    winner: int
    baseline: int


Event = Started | Proposed | Evaluated | RacedOut | Stopped | SetAside | Regraded | Asked | LeadChecked | HeldOutOpened

_TYPES_BY_NAME: dict[str, type[Event]] = {
    "started": Started,
    "proposed": Proposed,
    "evaluated": Evaluated,
    "dropped": RacedOut,
    "set_aside": SetAside,
    "regraded": Regraded,
    "stopped": Stopped,
    "asked": Asked,
    "lead_checked": LeadChecked,
    "test": HeldOutOpened,
}
_NAMES_BY_TYPE = {event_type: name for name, event_type in _TYPES_BY_NAME.items()}


def to_line(event: Event, seconds: float) -> dict[str, Any]:
    """Return an event as a line of the journal. `seconds` is the time that the run has taken so far."""
    stored = event.to_json() if isinstance(event, Proposed) else asdict(event)
    return {"event": _NAMES_BY_TYPE[type(event)], "seconds": seconds, **stored}


def from_line(line: Mapping[str, Any]) -> Event | None:
    """Return the event that a line of the journal holds, or None if this release does not know its kind."""
    event_type = _TYPES_BY_NAME.get(line["event"])
    if event_type is None:
        return None
    if event_type is Proposed:
        return Proposed.from_json(line)
    if event_type is Evaluated:
        line = {**line, "result": Result(**line["result"])}
    return _from_fields(event_type, line)


def _from_fields(record_type: type[Record], stored: Mapping[str, Any]) -> Record:
    """Build a dataclass from stored JSON. A field that an earlier release did not store takes its default."""
    names = {field.name for field in fields(record_type)}  # type: ignore[arg-type]
    return record_type(**{name: value for name, value in stored.items() if name in names})
