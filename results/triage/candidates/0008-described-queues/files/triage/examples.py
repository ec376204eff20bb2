"""Finds the queues whose sorted tickets resemble a new one, to describe to the model."""

import json
import math
import re
from collections import Counter
from pathlib import Path

from triage.queues import DESCRIPTIONS

SHOWN = 3  # So that the model always has several queues to compare.
FILLER = set(
    "about and any are been but can could did does for from get got had has have how into its ive just like mine not now "
    "one please that the them then there they this was were what when which why will with would you your".split()
)
LINES = Path(__file__).with_name("examples.jsonl").read_text("utf-8").splitlines()
EXAMPLES = [json.loads(line) for line in LINES]


def fragments(text: str) -> set[str]:
    """Keep the start of each telling word, so that inflections still match."""
    words = re.findall(r"[a-z]+", text.lower().replace("'", ""))
    return {word.removesuffix("s")[:4] for word in words if len(word) > 2 and word not in FILLER}


PROFILES = {queue: Counter(6 * list(fragments(f"{queue} {about}"))) for queue, about in DESCRIPTIONS.items()}
for example in EXAMPLES:
    PROFILES[example["queue"]].update(fragments(example["text"]))
SPREAD = Counter(fragment for profile in PROFILES.values() for fragment in profile)


def closeness(wanted: set[str], known: Counter[str]) -> float:
    """Compare fragments by TF-IDF, counting those that few queues use for more."""
    rarity = {part: math.log((len(PROFILES) + 1) / SPREAD[part]) for part in known}
    weights = {part: math.sqrt(count) * rarity[part] for part, count in known.items()}
    return math.fsum(weights[part] * rarity[part] for part in wanted & known.keys()) / math.hypot(*weights.values())


def likely_queues(text: str) -> list[str]:
    """Return the queues whose words are closest, with the closest first."""
    wanted = fragments(text)
    return sorted(PROFILES, key=lambda queue: closeness(wanted, PROFILES[queue]), reverse=True)[:SHOWN]
