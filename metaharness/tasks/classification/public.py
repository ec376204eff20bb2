"""The paper's nine unseen data sets, each cut to a seeded, stratified sample. They are `_target_`s in `conf/data`."""

import csv
import html
import json
import re
from collections.abc import Iterable, Mapping, Sequence

from metaharness.data import hub, splits
from metaharness.data.dataset import Dataset, Item
from metaharness.data.download import download

Rows = Iterable[tuple[str, str]]

_SIZES = {"train": 200, "search": 100, "select": 100}
_TEST = 300


def _dataset(train: Rows, test: Rows | None, instruction: str, seed: int) -> Dataset:
    """With no test rows of its own, a set gives some of its training rows."""

    def drawn(rows: Rows, without: Iterable[Item] = ()) -> list[Item]:
        distinct = {splits.normalise(text): (text.strip(), label) for text, label in rows if text.strip()}
        for item in without:
            distinct.pop(splits.normalise(item.input), None)
        return splits.stratified([Item(f"{at:05}", *row) for at, row in enumerate(distinct.values(), 1)], seed)

    train = list(train)
    parts = {"test": drawn(train if test is None else test)[:_TEST]}
    rest = drawn(train, parts["test"])
    share = min(1, len(rest) / sum(_SIZES.values()))
    for name, size in _SIZES.items():
        parts[name], rest = rest[: round(size * share)], rest[round(size * share) :]
    ordered = {name: parts[name] for name in (*_SIZES, "test") if parts[name]}
    return Dataset("", ordered, f"{instruction} Reply with the label and nothing else.", grader="label")


def from_files(layout: str, folder: str, files: Mapping[str, str], instruction: str, seed: int) -> Dataset:
    """`files` has a checksum for each name: the training file first, then any for testing, then any list of labels."""
    encoding = "latin-1" if layout == "phrasebank" else "utf-8"
    texts = [download(f"{folder}/{name}", sha256).read_text(encoding) for name, sha256 in files.items()]
    names = texts.pop().splitlines() if layout in ("goemotions", "ag_news") else []
    train, test = [*(_rows(layout, text.removesuffix("\n").split("\n"), names) for text in texts), None][:2]
    return _dataset(train or (), test, instruction, seed)


def _rows(layout: str, lines: list[str], names: Sequence[str]) -> Rows:
    table = csv.reader((f"{line}\n" for line in lines), delimiter="\t" if layout == "goemotions" else ",")
    match layout:
        case "banking77":
            return [(text, label) for text, label in list(table)[1:]]
        case "goemotions":  # Only the comments that have one label.
            return [(text, names[int(labels)]) for text, labels, _ in table if labels.isdigit()]
        case "ag_news":
            return [(_mended(f"{title}. {body}"), names[int(label) - 1]) for label, title, body in table]
        case "phrasebank":
            return [line.strip().rpartition("@")[::2] for line in lines]
    records = map(json.loads, lines)
    return [(row.get("text") or row["question"], row.get("label") or row["target"]) for row in records]


def _mended(text: str) -> str:
    """AG News has lost the `&` of its entities, and has backslashes for line breaks."""
    return " ".join(html.unescape(re.sub(r" ?(#\d+;|quot;)", r"&\1", text)).replace("\\", " ").split())


def from_hub(
    id: str, config: str | None, text: Mapping[str, str], label: str, names: Sequence[str], instruction: str, seed: int
) -> Dataset:
    """`text` has a heading for each column. Numbered labels are named by the set's own features, or else `names`."""

    def rows(split: str) -> Rows:
        with hub.stream(id, split, config) as stream:
            known = getattr((stream.features or {}).get(label), "names", None) or names
            return [
                (
                    "\n".join(f"{heading}{row[column] or ''}" for column, heading in text.items()),
                    known[row[label]] if isinstance(row[label], int) else row[label],
                )
                for row in stream
                if row[label] not in (None, -1, "-")
            ]

    return _dataset(rows("train"), rows("test"), instruction, seed)
