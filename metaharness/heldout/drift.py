"""Checks whether the model behind an address still gives the replies that were stored from it."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from metaharness.concurrency import run_concurrently
from metaharness.data.images import names_image_files
from metaharness.errors import Rejected
from metaharness.models.base import Request
from metaharness.models.gateway import Gateway
from metaharness.runs.experience import read_outcomes
from metaharness.runs.trace import REDACTION_MARK, read_trace, trace_path
from metaharness.storage import digest

MAX_CALLS = 20

# A request, and the text of the reply that it had.
StoredCall = tuple[Request, str]


@dataclass(frozen=True)
class Drift:
    checked: int
    differing: int


def can_drift(gateway: Gateway) -> bool:
    """A model that runs in this process is fixed by its name."""
    return gateway.provider.vendor != ""


async def check(calls: Sequence[StoredCall], gateway: Gateway) -> Drift:
    """Make some stored calls again, and count those whose reply is not the same."""

    async def differs(request: Request, stored_text: str) -> bool:
        try:
            completion = await gateway.caller.call(request, "drift check", secrets.randbits(32))
        except Rejected:
            return True
        return completion.reply.text.split() != stored_text.split()

    results = await run_concurrently(differs(*call) for call in calls[:MAX_CALLS])
    return Drift(checked=len(results), differing=sum(results))


def stored_calls(folders: Sequence[Path], gateway: Gateway, *, only_at_temperature_0: bool) -> list[StoredCall]:
    """Return a sample of the calls in some evaluations' traces, drawn in turn from each."""
    samples = [_sample_of(folder, gateway, only_at_temperature_0) for folder in folders]
    in_turn = [call for calls in zip_longest(*samples) for call in calls if call]
    return in_turn[:MAX_CALLS]


def _sample_of(folder: Path, gateway: Gateway, only_at_temperature_0: bool) -> list[StoredCall]:
    """Only the first call of a trial is taken, since a trace stores that one whole."""
    calls = []
    for outcome in sorted(read_outcomes(folder), key=lambda outcome: digest(outcome.key, outcome.trial)):
        trace = read_trace(trace_path(folder, outcome.dataset, outcome.example, outcome.trial))
        event = next((event for event in trace if event["event"] == "llm"), {})
        if not event.get("reply", {}).get("text") or (only_at_temperature_0 and event["temperature"] != 0):
            continue
        if names_image_files(event["messages"]):  # The trace has only their paths.
            continue
        if "model" in event or REDACTION_MARK in str(event):  # It went to another model, or is not as it was sent.
            continue
        arguments = {name: event[name] for name in Request.model_fields if event.get(name) is not None}
        calls.append((gateway.request(arguments), event["reply"]["text"]))
        if len(calls) == MAX_CALLS:
            break
    return calls
