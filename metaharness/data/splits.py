"""Seeded, stratified splits and samples, which do not depend on the order of a file's rows."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from metaharness.data.dataset import SPLITS, Dataset, Item
from metaharness.storage import digest, seed_from

Shares = Mapping[str, tuple[float, int]]

# The share of a single file, and the most distinct texts. `train` gets the rest.
SHARES = {"search": (0.2, 200), "select": (0.12, 300), "test": (0.3, 1000)}
_LEAST_SELECT = 30  # Fewer would choose by chance.


def normalise(text: str) -> str:
    """Without regard to case, spacing, Unicode form or a final full stop."""
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split()).removesuffix(".").rstrip()


def stratified(items: Sequence[Item], seed: int) -> list[Item]:
    """Shuffled so that every stretch holds each target in about its overall proportion."""
    by_target = defaultdict(list)
    for item in sorted(items, key=lambda item: digest(seed, normalise(item.input), normalise(item.target))):
        by_target[normalise(item.target)].append(item)
    places = {
        item.id: (rank + seed_from(seed, target) / 2**32) / len(members)
        for target, members in by_target.items()
        for rank, item in enumerate(members)
    }
    return sorted(items, key=lambda item: places[item.id])


def split(items: Sequence[Item], seed: int, shares: Shares = SHARES) -> dict[str, list[Item]]:
    """Equal texts stay in one split."""
    copies = defaultdict(list)
    for item in stratified(items, seed):
        copies[normalise(item.input)].append(item)
    texts = stratified([group[0] for group in copies.values()], seed)
    sizes = {name: min(most, max(1, round(share * len(texts)))) for name, (share, most) in shares.items()}
    sizes = {name: size for name, size in sizes.items() if name != "select" or size >= _LEAST_SELECT}
    splits = {}
    for name, size in (sizes | {"train": len(texts)}).items():
        splits[name] = [item for first in texts[:size] for item in copies[normalise(first.input)]]
        texts = texts[size:]
    return splits


def sample(dataset: Dataset, sizes: dict[str, int], seed: int) -> Dataset:
    cut = {name: stratified(dataset.items(name), seed)[:size] for name, size in sizes.items()}
    cut = {name: items for name, items in cut.items() if len(items) < len(dataset.items(name))}
    if not cut:
        return dataset
    counts = " and ".join(f"{len(items)} of {len(dataset.items(name))} {name}" for name, items in cut.items())
    note = f"Using a stratified sample: {counts} examples. data.sample=null uses them all."
    return replace(dataset, splits={**dataset.splits, **cut}, notes=[*dataset.notes, note])


def without_leaks(dataset: Dataset) -> Dataset:
    """Training loses the texts that another split holds."""
    others = {normalise(item.input) for name in SPLITS[1:] for item in dataset.items(name)}
    train = [item for item in dataset.items("train") if normalise(item.input) not in others]
    if not (lost := len(dataset.items("train")) - len(train)):
        return dataset
    note = f"Removed {lost} training example(s) whose text is in another split; data.exact_splits=true keeps them."
    return replace(dataset, splits={**dataset.splits, "train": train}, notes=[*dataset.notes, note])


def overlaps(dataset: Dataset) -> list[str]:
    """A warning for each split that holds texts of an earlier one."""
    texts = {name: {normalise(item.input) for item in dataset.items(name)} for name in SPLITS}
    return [
        f"Warning: {len(shared)} of {len(texts[later])} {later} texts are also in {earlier}."
        for earlier, later in combinations(SPLITS, 2)
        if (shared := texts[earlier] & texts[later])
    ]
