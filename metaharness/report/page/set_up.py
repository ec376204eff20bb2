"""Describes what a run was made with: its task, its model, its data and its proposer."""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Any

from metaharness.runs import data_summary
from metaharness.runs.data_summary import DataSummary
from metaharness.runs.experience import read_outcomes
from metaharness.runs.history import History
from metaharness.runs.journal import read_lines

Header = Mapping[str, Any]  # The content of `run.json`.


def describe(run: History, header: Header) -> dict[str, Any]:
    config = header["config"]
    app = config.get("app") or {}
    data_path = config["data"].get("path")
    proposers = dict.fromkeys(iteration.turn.proposer for iteration in run.iterations.values())
    return {
        "task": _kind_of_task(header),
        "model": header["binding"]["model"]["name"],
        "data_file": PurePath(str(data_path)).name if data_path else None,
        "application": PurePath(app["path"]).name if app.get("path") else None,
        "entry": app.get("entry") or app.get("command"),
        "proposers": list(proposers),
        "proposer_model": (config["proposer"].get("model") or {}).get("name") if set(proposers) - {"ask"} else None,
        "goal": config.get("goal"),
        "trials": config["task"].get("trials", 1),
    }


def datasets_of(run: History, header: Header) -> list[DataSummary]:
    """Return the run's own summary of its data. If it has none, work out as much as its other files show."""
    return data_summary.read(run.path) or [_recovered_summary(run, header, name) for name in header["binding"]["data"]]


def _kind_of_task(header: Header) -> str:
    """Return a word such as "math". It ends both the stored kind and the path of the class."""
    task = header["config"]["task"]
    _, _, last_word = (task.get("_kind_") or task["_target_"]).rpartition(".")
    return str(last_word).lower()


def _recovered_summary(run: History, header: Header, name: str) -> DataSummary:
    """A split that nothing was scored on has no known size."""
    train = read_lines(run.experience.path / "train" / f"{name}.jsonl")
    complete = [candidate for candidate in run.candidates.values() if candidate.result]
    folders: dict[str, list[Path]] = {
        "search": [run.experience.folder(candidate) for candidate in complete[:1]],
        "select": [run.private / "select" / candidate.label for candidate in complete],
        "test": [run.private / "test" / candidate.label for candidate in complete],
    }
    sizes = {"train": len(train)}
    for split, of_split in folders.items():
        outcomes = [outcome for folder in of_split for outcome in read_outcomes(folder)]
        sizes[split] = len({outcome.example for outcome in outcomes if outcome.dataset == name})

    targets = sorted({str(example["target"]) for example in train})
    has_labels = _kind_of_task(header) == "classification" and 2 * len(targets) <= len(train)
    return DataSummary(name, {split: size for split, size in sizes.items() if size}, targets if has_labels else [])
