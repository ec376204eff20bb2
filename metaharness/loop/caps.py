"""Tells the estimate before any money is spent, and sets the cap that `budget.usd=estimate` derives from it."""

import json
import math
from pathlib import Path
from typing import Any

from metaharness.loop.budget import Budget
from metaharness.loop.estimate import Estimate
from metaharness.models.meter import Meter
from metaharness.reporter import Reporter
from metaharness.storage import digest, json_line, write_atomically

MARGIN = 2  # The cap is this many times the estimate.


def announce(
    estimate: Estimate, basis: str, plan: Any, budget: Budget, meter: Meter, folder: Path, reporter: Reporter
) -> None:
    """`plan` is JSON that changes when more work is asked for. `basis` says what the estimate rests on."""
    if budget.usd == "estimate":
        meter.usd = _derived_cap(estimate, digest(plan), meter, folder / "private" / "caps.json")
        reporter.note(f"Spending is capped at ${meter.usd:,.0f}, about {MARGIN} times the first estimate (budget.usd).")
    if not estimate.total.usd:
        return
    limit = ""
    if meter.usd is None:
        limit = " There is no dollar cap."
    elif meter.spent.usd + estimate.total.usd > meter.usd:
        limit = f" It stops at ${meter.usd:g}."
    reporter.note(f"Estimate: {estimate.describe(meter.spent)}, {basis}.{limit}")


def _derived_cap(estimate: Estimate, plan: str, meter: Meter, file: Path) -> float:
    """It is kept for as long as the plan is the same, so that running a command again never raises it."""
    caps = json.loads(file.read_bytes()) if file.exists() else {}
    if caps.get(meter.phase, {}).get("plan") != plan:
        usd = max(1, math.ceil(meter.spent.usd + MARGIN * estimate.total.usd))
        caps[meter.phase] = {"plan": plan, "usd": usd}
        write_atomically(file, json_line(caps))
    return float(caps[meter.phase]["usd"])
