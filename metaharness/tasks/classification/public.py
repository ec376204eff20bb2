"""The paper's nine unseen data sets, each cut to a seeded, stratified sample. They are `_target_`s in `conf/data`."""

import csv
import html
import json
import re
from collections.abc import Iterable, Mapping, Sequence

from metaharness.data import hub, splits
from metaharness.data.dataset import Dataset, Item
from metaharness.data.download import download

Rows = Iterable[tuple[str, str]]  # Each is a text and its label.

_SIZES_FROM_TRAINING_ROWS = {"train": 200, "search": 100, "select": 100}
_TEST_SIZE = 300


def from_files(layout: str, folder: str, files: Mapping[str, str], instruction: str, seed: int) -> Dataset:
    """Download a data set whose files are in one of the known layouts.

    `files` has a checksum for each file name: the training file first, then any test file, then any list of labels.
    """
    encoding = "latin-1" if layout == "phrasebank" else "utf-8"
    texts = [download(f"{folder}/{name}", sha256).read_text(encoding) for name, sha256 in files.items()]
    label_names = []
    if layout in ("goemotions", "ag_news"):
        label_names = texts.pop().splitlines()
    train_rows = _parse(layout, texts[0], label_names)
    test_rows = _parse(layout, texts[1], label_names) if len(texts) > 1 else None
    return _sample(train_rows, test_rows, instruction, seed)


def from_hub(
    id: str, config: str | None, text: Mapping[str, str], label: str, names: Sequence[str], instruction: str, seed: int
) -> Dataset:
    """Stream a data set from the Hugging Face hub.

    `text` has the columns that make up an input, each with the heading that it gets there. `label` is the column of
    labels. Numbered labels are named by the data set's own features, or else by `names`.
    """

    def read(split: str) -> Rows:
        rows = []
        with hub.stream(id, split, config) as stream:
            label_feature = (stream.features or {}).get(label)
            label_names = getattr(label_feature, "names", None) or names
            for record in stream:
                target = record[label]
                if target in (None, -1, "-"):  # These mark a row that has no label.
                    continue
                input = "\n".join(f"{heading}{record[column] or ''}" for column, heading in text.items())
                rows.append((input, label_names[target] if isinstance(target, int) else target))
        return rows

    return _sample(read("train"), read("test"), instruction, seed)


def _parse(layout: str, text: str, label_names: Sequence[str]) -> Rows:
    """Return the texts and labels in one file. A layout that is not named here is JSON Lines."""
    lines = text.removesuffix("\n").split("\n")
    table = csv.reader((f"{line}\n" for line in lines), delimiter="\t" if layout == "goemotions" else ",")
    rows = []
    match layout:
        case "banking77":
            next(table)  # The header.
            for query, label in table:
                rows.append((query, label))
        case "goemotions":
            for comment, label_numbers, _ in table:
                if label_numbers.isdigit():  # Only the comments that have one label are used.
                    rows.append((comment, label_names[int(label_numbers)]))
        case "ag_news":
            for label_number, title, body in table:
                rows.append((_repair_ag_news(f"{title}. {body}"), label_names[int(label_number) - 1]))
        case "phrasebank":
            for line in lines:
                sentence, _, label = line.strip().rpartition("@")
                rows.append((sentence, label))
        case _:
            for line in lines:
                record = json.loads(line)
                rows.append((record.get("text") or record["question"], record.get("label") or record["target"]))
    return rows


def _repair_ag_news(text: str) -> str:
    """Restore the `&` that AG News has lost from its HTML entities, and drop the backslashes that were line breaks."""
    text = re.sub(r" ?(#\d+;|quot;)", r"&\1", text)
    text = html.unescape(text).replace("\\", " ")
    return " ".join(text.split())


def _sample(train_rows: Rows, test_rows: Rows | None, instruction: str, seed: int) -> Dataset:
    """Draw the four splits. A data set with no test rows of its own gives some of its training rows to the test."""
    train_rows = list(train_rows)
    test = _shuffled_items(train_rows if test_rows is None else test_rows, seed)[:_TEST_SIZE]
    remaining = _shuffled_items(train_rows, seed, excluded=test)
    # If there are too few rows, these splits all shrink in proportion.
    scale = min(1, len(remaining) / sum(_SIZES_FROM_TRAINING_ROWS.values()))
    items_by_split = {}
    for name, full_size in _SIZES_FROM_TRAINING_ROWS.items():
        size = round(full_size * scale)
        items_by_split[name] = remaining[:size]
        remaining = remaining[size:]
    items_by_split["test"] = test
    return Dataset(
        name="",
        splits={name: items for name, items in items_by_split.items() if items},
        instruction=f"{instruction} Reply with the label and nothing else.",
        grader="label",
    )


def _shuffled_items(rows: Rows, seed: int, excluded: Iterable[Item] = ()) -> list[Item]:
    """Return one example for each distinct text that is not excluded, in a stratified order."""
    distinct = {splits.normalise(text): (text.strip(), label) for text, label in rows if text.strip()}
    for item in excluded:
        distinct.pop(splits.normalise(item.input), None)
    items = [Item(f"{number:05}", text, label) for number, (text, label) in enumerate(distinct.values(), 1)]
    return splits.stratified(items, seed)
