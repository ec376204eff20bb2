"""A help desk with a simulated customer. Each example gets a `Desk` of its own, whose public methods are the tools."""

import json
import re
from pathlib import Path
from typing import Any

import metaharness

INSTRUCTION = (
    "You work at a shop's help desk. Ask the customer for the order number, and look the order up. "
    "An order that is packing can be cancelled, or sent to a new address. Only a delivered order can be refunded. "
    "Change nothing if these rules forbid it."
)


class Desk:
    def __init__(self, example: metaharness.Example) -> None:
        self._hidden = example.notes  # What the customer knows, and the harness does not.
        self.order = {"status": self._hidden["status"], "address": self._hidden["address"]}
        self.questions = 0
        self.has_looked_up = False

    def ask_customer(self, question: str) -> str:
        """Put a question to the customer, and return their reply."""
        self.questions += 1
        if re.search("address|where", question, re.IGNORECASE) and self._hidden.get("new_address"):
            return f"Please send it to {self._hidden['new_address']}."
        return f"My order number is {self._hidden['order']}."

    def look_up(self, order: str) -> dict[str, str]:
        """Return an order's status and address."""
        self._check(order)
        self.has_looked_up = True
        return self.order

    def cancel(self, order: str) -> str:
        """Cancel an order. This does not check the rules."""
        return self._change(order, status="cancelled")

    def refund(self, order: str) -> str:
        """Refund an order. This does not check the rules."""
        return self._change(order, status="refunded")

    def change_address(self, order: str, address: str) -> str:
        """Send an order to another address. This does not check the rules."""
        return self._change(order, address=address.strip(" ."))

    def _change(self, order: str, **changes: str) -> str:
        self._check(order)
        self.order |= changes
        return "Done."

    def _check(self, order: str) -> None:
        if str(order) != self._hidden["order"]:
            raise LookupError(f"there is no order {order!r}")


def grade(answer: Any, example: metaharness.Example, ctx: metaharness.TaskContext) -> metaharness.Score:
    """The order must have been looked up, and must end as the example says."""
    desk = ctx.environment
    figures = {"questions": desk.questions, "tool_errors": sum("error" in event for event in ctx.trace)}
    if not desk.has_looked_up:
        return metaharness.Score(0, "The order was never looked up.", figures)
    if desk.order != example.notes["should_end"]:
        return metaharness.Score(0, f"The order is {desk.order}, and should be {example.notes['should_end']}.", figures)
    return metaharness.Score(1, metrics=figures)


lines = (Path(__file__).parent / "examples.jsonl").read_text("utf-8").splitlines()

task = metaharness.Task([json.loads(line) for line in lines], grade, instruction=INSTRUCTION, environment=Desk)
