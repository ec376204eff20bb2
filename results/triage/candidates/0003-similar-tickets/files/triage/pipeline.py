"""Finds the queue of a ticket."""

import json
from pathlib import Path

from triage import llm
from triage.cleaning import clean
from triage.examples import similar
from triage.queues import DESCRIPTIONS, QUEUES, UNSORTED

PROMPT = Path(__file__).with_name("prompt.txt").read_text("utf-8")
GUIDE = "\n".join(f"- {queue}: {description}" for queue, description in DESCRIPTIONS.items())
SCHEMA = {
    "type": "object",
    "properties": {"topic": {"type": "string", "enum": QUEUES}},
    "required": ["topic"],
    "additionalProperties": False,
}


def route(ticket: str) -> str:
    text = clean(ticket)
    messages = [{"role": "system", "content": PROMPT.format(queues=GUIDE)}]
    for example in similar(text):
        messages.append({"role": "user", "content": example["text"]})
        messages.append({"role": "assistant", "content": json.dumps({"topic": example["queue"]})})
    messages.append({"role": "user", "content": text})
    return queue_in(llm.complete(messages, SCHEMA))


def queue_in(reply: str) -> str:
    for queue in QUEUES:
        if queue in reply.lower():
            return queue
    return UNSORTED
