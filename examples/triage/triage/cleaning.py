"""Prepares a ticket's text for the model."""

import re

MAX_CHARACTERS = 2000


def clean(ticket: str) -> str:
    """Remove quoted replies, and hide card numbers and email addresses."""
    own_lines = [line for line in ticket.splitlines() if not line.startswith(">")]
    text = " ".join(" ".join(own_lines).split())
    text = re.sub(r"\b(?:\d ?){15}\d\b", "[card]", text)
    text = re.sub(r"\S+@\S+\.\w+", "[email]", text)
    return text[:MAX_CHARACTERS]
