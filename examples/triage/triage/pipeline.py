"""Finds the queue of a ticket."""

from pathlib import Path

from triage import llm
from triage.cleaning import clean
from triage.queues import QUEUES, UNSORTED

PROMPT = Path(__file__).with_name("prompt.txt").read_text("utf-8")


def route(ticket: str) -> str:
    reply = llm.complete(PROMPT.format(queues=", ".join(QUEUES)), clean(ticket))
    return queue_in(reply)


def queue_in(reply: str) -> str:
    for queue in QUEUES:
        if queue in reply.lower():
            return queue
    return UNSORTED
