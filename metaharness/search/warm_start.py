"""Puts into a run's experience what is there from the start: training examples, earlier runs and the user's notes."""

import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from metaharness.data.dataset import MUST_PASS, Dataset, Item
from metaharness.data.splits import normalise
from metaharness.errors import UserError
from metaharness.runs import folder
from metaharness.runs.history import History
from metaharness.runs.trace import is_continuation, read_trace
from metaharness.search.settings import WarmStartSettings
from metaharness.storage import digest, json_line, write_atomically

_SHOWN_FILE = Path("private", "shown.json")  # Hashes of the inputs that a run's experience may hold.


def check(settings: WarmStartSettings, datasets: Sequence[Dataset]) -> None:
    """Raise `UserError` if an earlier run or a note is missing, or could show a proposer this run's test examples."""
    held_out = _input_hashes(datasets, "select", "test") - _input_hashes(datasets, "train", "search")
    for name in settings.runs:
        path = folder.find_run(name)
        shown_there = {*json.loads((path / _SHOWN_FILE).read_bytes()), *_retrieved_hashes(path)}
        overlap = held_out & shown_there
        if overlap:
            raise UserError(
                f"The examples that {path} searched on, learned or retrieved overlap this run's test set, "
                f"in {len(overlap)} texts: remove it from experience.runs, or use its data and seed."
            )
    for name in settings.notes:
        path = Path(name)
        if not path.exists():
            raise UserError(f"{path} does not exist: correct experience.notes.")
        is_inside_a_run = any(folder.is_run(parent) for parent in path.resolve().parents)
        holds_a_run = any(folder.is_run(header.parent) for header in path.rglob("run.json"))
        if is_inside_a_run or holds_a_run:
            raise UserError(f"{path} holds a run, or is part of one: name the run in experience.runs.")


def record_shown_inputs(run: History, datasets: Sequence[Dataset]) -> None:
    """Store hashes of what this run's proposers may see, for the `check` of a later run that starts from this one."""
    write_atomically(run.path / _SHOWN_FILE, json_line(sorted(_input_hashes(datasets, "train", "search", MUST_PASS))))


def add_training_examples(run: History, datasets: Sequence[Dataset]) -> None:
    for dataset in datasets:
        cases = [json_line({"id": case.id, **_as_shown(case)}) for case in dataset.items(MUST_PASS)]
        if cases:
            write_atomically(run.experience.path / f"{MUST_PASS}.jsonl", b"".join(cases))
        lines = [json_line(_as_shown(item)) for item in dataset.items("train")]
        if lines:
            write_atomically(run.experience.path / "train" / f"{dataset.name}.jsonl", b"".join(lines))


def _as_shown(item: Item) -> dict[str, object]:
    return {"input": item.input_value, "target": item.target_value}


def add_earlier_runs(run: History, names: Sequence[str]) -> None:
    """Copy each run's experience, without its own `earlier/` folder, which has not been checked for leaks."""
    for name in names:
        path = folder.find_run(name).resolve()
        destination = run.experience.path / "earlier" / f"{path.name}-{digest(str(path))[:4]}"
        shutil.copytree(path / "experience", destination, ignore=shutil.ignore_patterns("earlier"), dirs_exist_ok=True)


def add_notes(run: History, names: Sequence[str]) -> None:
    """Copy the user's files and folders. A file never replaces another of the same name."""
    for name in names:
        path = Path(name)
        destination = run.experience.path / "notes" / path.name
        if path.is_dir():
            shutil.copytree(path, destination, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
            continue
        content = path.read_bytes()
        while destination.is_file() and destination.read_bytes() != content:
            destination = destination.with_stem(f"{destination.stem}-new")
        write_atomically(destination, content)


def _retrieved_hashes(run_path: Path) -> Iterator[str]:
    """Yield a hash of each problem of the corpus that a trace of that run shows."""
    for file in run_path.glob("experience/candidates/*/traces/*/*.jsonl"):
        if is_continuation(file) or b'"event": "retrieval"' not in file.read_bytes():
            continue
        for event in read_trace(file):
            for hit in event.get("hits", ()):
                if "problem" in hit:
                    yield _hash_of(hit["problem"])


def _input_hashes(datasets: Sequence[Dataset], *splits: str) -> set[str]:
    return {_hash_of(item.whole_input) for dataset in datasets for split in splits for item in dataset.items(split)}


def _hash_of(text: str) -> str:
    return digest(normalise(text))[:16]
