"""Finds the queue of a ticket."""

from pathlib import Path

from triage import llm
from triage.cleaning import clean
from triage.queues import ALIASES, QUEUES, UNSORTED

PROMPT = Path(__file__).with_name("prompt.txt").read_text("utf-8")
# The model often starts with "bike". If no name did, the schema would turn that "b" into "battery fault".
NAMES = {start + name: queue for queue in QUEUES for name in [queue, *ALIASES[queue]] for start in ["", "bike "]}
SCHEMA = {
    "type": "object",
    "properties": {"keyword": {"type": "string", "enum": list(NAMES)}},
    "required": ["keyword"],
    "additionalProperties": False,
}


def route(ticket: str) -> str:
    messages = [{"role": "system", "content": PROMPT.strip()}, {"role": "user", "content": clean(ticket)}]
    return queue_in(llm.complete(messages, SCHEMA))


def queue_in(reply: str) -> str:
    for name, queue in NAMES.items():
        if f'"{name}"' in reply or queue in reply.lower():
            return queue
    return UNSORTED
