"""Tells the user an estimate before any money is spent, and derives the cap of `budget.usd=estimate` from it."""

import json
import math
from pathlib import Path
from typing import Any

from metaharness.estimation.estimate import Estimate
from metaharness.models.meter import Meter
from metaharness.reporter import Reporter
from metaharness.storage import digest, json_line, write_atomically

MARGIN = 2  # A derived cap is this many times the estimate.


def cap_by_estimate(estimate: Estimate, plan: Any, meter: Meter, folder: Path, reporter: Reporter) -> None:
    """Set the meter's dollar cap from an estimate.

    `plan` is any JSON that describes the work that was asked for. The cap is stored in `folder`, and stays for as long
    as the plan does, so that running the same command again never raises it.
    """
    file = folder / "private" / "caps.json"
    caps_by_phase = json.loads(file.read_bytes()) if file.exists() else {}
    if caps_by_phase.get(meter.phase, {}).get("plan") != digest(plan):
        usd = max(1, math.ceil(meter.spent.usd + MARGIN * estimate.total.usd))
        caps_by_phase[meter.phase] = {"plan": digest(plan), "usd": usd}
        write_atomically(file, json_line(caps_by_phase))
    meter.max_usd = float(caps_by_phase[meter.phase]["usd"])
    reporter.note(f"Spending is capped at ${meter.max_usd:,.0f}, about {MARGIN} times the first estimate (budget.usd).")


def announce(estimate: Estimate, basis: str, meter: Meter, reporter: Reporter) -> None:
    """Tell the user what the work will cost, unless it is free. `basis` says what the estimate rests on."""
    if not estimate.total.usd:
        return
    note = f"Estimate: {estimate.describe(meter.spent)}, {basis}."
    if meter.max_usd is None:
        note += " There is no dollar cap."
    elif meter.spent.usd + estimate.total.usd > meter.max_usd:
        note += f" It stops at ${meter.max_usd:g}."
    reporter.note(note)
