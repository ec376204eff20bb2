"""Finds the queue of a ticket."""

from pathlib import Path

from triage import llm
from triage.cleaning import clean
from triage.examples import similar
from triage.queues import ALIASES, QUEUES, UNSORTED

PROMPT = Path(__file__).with_name("prompt.txt").read_text("utf-8")
KEYWORD_PROMPT = Path(__file__).with_name("keyword_prompt.txt").read_text("utf-8")
NAMES = {name: queue for queue in QUEUES for name in [queue, *ALIASES[queue]]}


def route(ticket: str) -> str:
    text = clean(ticket)
    shown = similar(f"{text} {first_guess(text)}")
    examples = "\n\n".join(f"Ticket: {e['text']}\nTopic: {e['queue']}" for e in shown)
    prompt = PROMPT.format(examples=examples, ticket=text)
    return queue_in(llm.choose("Classify bike-share tickets.", prompt, "topic", QUEUES))


def first_guess(text: str) -> str:
    """Ask for a queue without examples, to find those that share no words with the ticket."""
    reply = llm.choose(KEYWORD_PROMPT.strip(), text, "keyword", list(NAMES))
    return next((queue for name, queue in NAMES.items() if f'"{name}"' in reply), "")


def queue_in(reply: str) -> str:
    for queue in QUEUES:
        if queue in reply.lower():
            return queue
    return UNSORTED
