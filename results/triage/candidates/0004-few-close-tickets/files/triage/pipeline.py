"""Finds the queue of a ticket."""

from pathlib import Path

from triage import llm
from triage.cleaning import clean
from triage.examples import similar
from triage.queues import QUEUES, UNSORTED

PROMPT = Path(__file__).with_name("prompt.txt").read_text("utf-8")
SCHEMA = {
    "type": "object",
    "properties": {"topic": {"type": "string", "enum": QUEUES}},
    "required": ["topic"],
    "additionalProperties": False,
}


def route(ticket: str) -> str:
    text = clean(ticket)
    examples = "\n\n".join(f"Ticket: {e['text']}\nTopic: {e['queue']}" for e in similar(text))
    messages = [
        {"role": "system", "content": "Classify bike-share tickets."},
        {"role": "user", "content": PROMPT.format(examples=examples, ticket=text)},
    ]
    return queue_in(llm.complete(messages, SCHEMA))


def queue_in(reply: str) -> str:
    for queue in QUEUES:
        if queue in reply.lower():
            return queue
    return UNSORTED
