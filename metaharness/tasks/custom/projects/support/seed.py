"""Get the order's number and state first, and then let the model choose what to do."""

import re
from typing import Literal

from metaharness.harness import Context, read_answer

# `tune` tries other values for constants that are declared like these.
ASK_MODEL_FOR: Literal["the action", "the wish"] = "the action"  # With the wish, code applies the shop's rules.
USE_CHOICES: bool = True

WISHES = ["cancel", "refund", "change address"]
STATUS_NEEDED = {"cancel": "packing", "refund": "delivered", "change address": "packing"}


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        reply = ctx.tools.ask_customer("What is your order number?")
        order = re.findall(r"\d+", reply)[0]
        status = ctx.tools.look_up(order)["status"]
        action = choose_action(input, status, ctx)
        if action == "cancel":
            ctx.tools.cancel(order)
        elif action == "refund":
            ctx.tools.refund(order)
        elif action == "change address":
            reply = ctx.tools.ask_customer("What is the new address?")
            ctx.tools.change_address(order, reply.rpartition(" to ")[2])
        else:
            return f"I am sorry, that is not possible for an order that is {status}."
        return "That is done."


def choose_action(message: str, status: str, ctx: Context) -> str:
    if ASK_MODEL_FOR == "the wish":
        wish = ask_model(f"Customer: {message}\n\nWhat does the customer want?", WISHES, ctx)
        return wish if STATUS_NEEDED.get(wish) == status else "decline"
    question = f"{ctx.task.instruction}\n\nCustomer: {message}\nThe order is {status}.\n\nWhat do you do?"
    return ask_model(question, [*WISHES, "decline"], ctx)


def ask_model(question: str, options: list[str], ctx: Context) -> str:
    prompt = f"{question} Reply with one of: {', '.join(options)}."
    reply = ctx.llm(prompt, max_tokens=16, choices=options if USE_CHOICES else None)
    return read_answer(reply.text, options)
