"""Puts figures into words."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # Importing it takes longer than all else that `top` needs.
    from metaharness.models.ledger import Cost


def percent(score: float) -> str:
    return f"{100 * score:.1f}%"


def signed_points(change: float) -> str:
    """Return a change in score in percentage points, as in `+2.5`."""
    return f"{100 * change:+.1f}"


def seconds(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def small_dollars(usd: float | None) -> str:
    """Return what one example costs, which is usually a fraction of a cent, to two significant digits."""
    if not usd:
        return ""
    return f"${usd:.{max(2, 1 - math.floor(math.log10(usd)))}f}"


def one_line(text: object, max_characters: int) -> str:
    line = " ".join(str(text).split())
    if len(line) <= max_characters:
        return line
    return f"{line[: max_characters - 1]}…"


def tokens_and_dollars(cost: "Cost", priced: bool) -> str:
    """`priced` says whether every model has a known price. If not, dollars are left out."""
    if not priced:
        return f"{cost.tokens:,} tokens"
    decimals = 4 if 0 < cost.usd < 1 else 2
    return f"{cost.tokens:,} tokens, ${cost.usd:,.{decimals}f}"


def spending(by_payer: Mapping[str, "Cost"], priced: bool, purpose: str) -> str:
    """Say what was spent on a purpose, such as "the search". If several payers made calls, their shares follow."""
    from metaharness.models.ledger import Cost  # Imported late, so that `top` starts quickly.

    total = sum(by_payer.values(), Cost())
    text = f"Spent: {total.calls:,} calls, {tokens_and_dollars(total, priced)} on {purpose}"
    text += "." if priced else " (no price is known)."
    shares = [f"{payer}: {tokens_and_dollars(cost, priced)}" for payer, cost in by_payer.items() if cost.calls]
    if len(shares) > 1:
        text += f" Of that, {'; '.join(shares)}."
    return text
