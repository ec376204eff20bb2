"""Seeded, stratified splits and samples, which do not depend on the order of a file's rows."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from metaharness.data.dataset import SPLITS, Dataset, Item
from metaharness.storage import digest, seed_from


class Share(NamedTuple):
    """How much of a single file one split gets, counted in distinct texts."""

    fraction: float
    limit: int


Shares = Mapping[str, Share]

# `train` gets the rest.
SHARES = {
    "search": Share(fraction=0.2, limit=200),
    "select": Share(fraction=0.12, limit=300),
    "test": Share(fraction=0.3, limit=1000),
}
_MIN_SELECT_SIZE = 30  # A smaller selection split would choose the winner by chance, so none is made.
_INVISIBLE = re.compile(
    r"""
      [\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]
    # The two joiners mean something inside an emoji or a Persian word, but not next to a Latin letter or at an end.
    | (?<![^\x00-\u024f]) [\u200c\u200d]+ | [\u200c\u200d]+ (?![^\x00-\u024f])
    """,
    re.VERBOSE,
)


def normalise(text: str) -> str:
    """Return a form of the text that ignores case, spacing, Unicode form and a final full stop.

    The splits of every stored run follow from this, so it must not change.
    """
    words = unicodedata.normalize("NFC", text.casefold()).split()
    return " ".join(words).removesuffix(".").rstrip()


def without_invisible(text: str) -> str:
    """Remove the characters that have no width, which come with text that is pasted from a web page."""
    return text if text.isascii() else _INVISIBLE.sub("", text)


def comparable(text: str) -> str:
    """Return a form of the text that is the same for all that read alike."""
    return normalise(without_invisible(text))


def stratified(items: Sequence[Item], seed: int) -> list[Item]:
    """Shuffle examples so that every stretch of them holds each target in about its overall proportion."""
    shuffled = sorted(items, key=lambda item: digest(seed, normalise(item.whole_input), normalise(item.target)))
    by_target = defaultdict(list)
    for item in shuffled:
        by_target[normalise(item.target)].append(item)
    # The examples of each target are spread evenly between 0 and 1, from a random offset.
    positions = {}
    for target, members in by_target.items():
        offset = seed_from(seed, target) / 2**32
        for rank, item in enumerate(members):
            positions[item] = (rank + offset) / len(members)
    return sorted(items, key=lambda item: positions[item])


def split(items: Sequence[Item], seed: int, shares: Shares = SHARES) -> dict[str, list[Item]]:
    """Divide examples into splits. Examples with the same input stay in one split."""
    copies_by_input = defaultdict(list)
    for item in stratified(items, seed):
        copies_by_input[normalise(item.whole_input)].append(item)
    distinct = stratified([copies[0] for copies in copies_by_input.values()], seed)

    sizes = {}
    for name, share in shares.items():
        size = min(share.limit, max(1, round(share.fraction * len(distinct))))
        if name != "select" or size >= _MIN_SELECT_SIZE:
            sizes[name] = size
    sizes["train"] = len(distinct)  # It comes last, so it takes whatever is left.

    splits: dict[str, list[Item]] = {}
    start = 0
    for name, size in sizes.items():
        splits[name] = []
        for item in distinct[start : start + size]:
            splits[name] += copies_by_input[normalise(item.whole_input)]
        start += size
    return splits


def sample(dataset: Dataset, sizes: dict[str, int], seed: int) -> Dataset:
    """Cut each split that `sizes` names down to a stratified sample of that size, if it is larger."""
    samples = {}
    for name, size in sizes.items():
        items = stratified(dataset.items(name), seed)[:size]
        if len(items) < len(dataset.items(name)):
            samples[name] = items
    if not samples:
        return dataset
    counts = " and ".join(f"{len(items)} of {len(dataset.items(name))} {name}" for name, items in samples.items())
    note = f"Using a stratified sample: {counts} examples. data.sample=null uses them all."
    return replace(dataset, splits={**dataset.splits, **samples}, notes=[*dataset.notes, note])


def without_leaks(dataset: Dataset) -> Dataset:
    """Remove the training examples whose input is also in another split."""
    other_inputs = _inputs(dataset, "search") | _inputs(dataset, "select") | _inputs(dataset, "test")
    train = [item for item in dataset.items("train") if normalise(item.whole_input) not in other_inputs]
    removed = len(dataset.items("train")) - len(train)
    if not removed:
        return dataset
    note = f"Removed {removed} training example(s) whose text is in another split; data.exact_splits=true keeps them."
    return replace(dataset, splits={**dataset.splits, "train": train}, notes=[*dataset.notes, note])


def overlaps(dataset: Dataset) -> list[str]:
    """Return a warning for each pair of splits that have inputs in common."""
    inputs = {name: _inputs(dataset, name) for name in SPLITS}
    warnings = []
    for earlier, later in combinations(SPLITS, 2):
        shared = inputs[earlier] & inputs[later]
        if shared:
            warnings.append(f"Warning: {len(shared)} of {len(inputs[later])} {later} texts are also in {earlier}.")
    return warnings


def _inputs(dataset: Dataset, split_name: str) -> set[str]:
    return {normalise(item.whole_input) for item in dataset.items(split_name)}
