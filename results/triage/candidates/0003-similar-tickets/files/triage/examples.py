"""Finds sorted tickets that resemble a new one, to show to the model."""

import json
import math
import re
from collections import Counter
from pathlib import Path

from triage.queues import DESCRIPTIONS

SHOWN = 20
LINES = Path(__file__).with_name("examples.jsonl").read_text("utf-8").splitlines()
EXAMPLES = [json.loads(line) for line in LINES]


def fragments(text: str) -> set[str]:
    """Cut words into runs of three and four letters, so that typos and inflections still match."""
    words = [f" {word} " for word in re.findall(r"[a-z]+", text.lower().replace("'", ""))]
    return {word[i : i + n] for word in words for n in (3, 4) for i in range(len(word) - n + 1)}


FRAGMENTS = [fragments(f"{e['text']} {e['queue']} {DESCRIPTIONS[e['queue']]}") for e in EXAMPLES]
COUNTS = Counter(fragment for known in FRAGMENTS for fragment in known)


def weight(parts: set[str]) -> float:
    """Add up fragments, counting the rare ones for more."""
    return math.fsum(math.log(len(EXAMPLES) / COUNTS[part]) ** 2 for part in parts)


def similar(text: str) -> list[dict[str, str]]:
    """Return the closest examples by TF-IDF cosine, with the closest last."""
    wanted = fragments(text)
    scores = [weight(wanted & known) / math.sqrt(weight(known)) for known in FRAGMENTS]
    order = sorted(range(len(EXAMPLES)), key=scores.__getitem__)
    return [EXAMPLES[i] for i in order[-SHOWN:]]
