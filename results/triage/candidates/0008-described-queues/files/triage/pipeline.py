"""Finds the queue of a ticket."""

from pathlib import Path

from triage import llm
from triage.cleaning import clean
from triage.examples import likely_queues
from triage.queues import ALIASES, DESCRIPTIONS, QUEUES, UNSORTED

PROMPT = Path(__file__).with_name("prompt.txt").read_text("utf-8")
KEYWORD_PROMPT = Path(__file__).with_name("keyword_prompt.txt").read_text("utf-8")
# The model often starts with "bike". If no name did, the schema would turn that "b" into "battery fault".
NAMES = {start + name: queue for queue in QUEUES for name in [queue, *ALIASES[queue]] for start in ["", "bike "]}


def route(ticket: str) -> str:
    text = clean(ticket)
    shown = likely_queues(f"{text} {first_guess(text)}")
    topics = "\n".join(f"{queue} ({DESCRIPTIONS[queue]})" for queue in shown)
    prompt = PROMPT.format(topics=topics, ticket=text)
    return queue_in(llm.choose("Classify bike-share tickets.", prompt, "topic", QUEUES))


def first_guess(text: str) -> str:
    """Ask for a queue without hints, to find one that shares no words with the ticket."""
    reply = llm.choose(KEYWORD_PROMPT.strip(), text, "keyword", list(NAMES))
    return next((queue for name, queue in NAMES.items() if f'"{name}"' in reply), "")


def queue_in(reply: str) -> str:
    for queue in QUEUES:
        if queue in reply.lower():
            return queue
    return UNSORTED
