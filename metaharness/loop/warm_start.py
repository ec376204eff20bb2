"""What experience holds from the start: the training examples, earlier runs and the user's notes."""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from metaharness.data.dataset import Dataset
from metaharness.data.splits import normalise
from metaharness.errors import UserError
from metaharness.models.base import Strict, Text
from metaharness.runs import folder
from metaharness.runs.run import Run
from metaharness.runs.trace import read_trace
from metaharness.storage import digest, json_line, write_atomically

_SHOWN = Path("private", "shown.json")  # Hashes of the texts that a run's experience may hold.


class WarmStart(Strict):
    runs: list[Text]
    notes: list[Text]

    def check(self, datasets: Sequence[Dataset]) -> None:
        kept_back = _marks(datasets, "select", "test") - _marks(datasets, "train", "search")
        for path in map(folder.find_run, self.runs):
            if shared := kept_back.intersection([*json.loads((path / _SHOWN).read_bytes()), *_retrieved(path)]):
                raise UserError(
                    f"The examples that {path} searched on, learned or retrieved overlap this run's test set, "
                    f"in {len(shared)} texts: remove it from experience.runs, or use its data and seed."
                )
        for path in map(Path, self.notes):
            if not path.exists():
                raise UserError(f"{path} does not exist: correct experience.notes.")
            if any(map(folder.is_run, [*path.resolve().parents, *(file.parent for file in path.rglob("run.json"))])):
                raise UserError(f"{path} holds a run, or is part of one: name the run in experience.runs.")

    def file(self, run: Run) -> None:
        """What an earlier run had from still earlier ones stays behind, since it has not been checked."""
        for path in map(folder.find_run, self.runs):
            place = run.experience.path / "earlier" / f"{path.resolve().name}-{digest(str(path.resolve()))[:4]}"
            skipped = shutil.ignore_patterns("earlier")
            shutil.copytree(path / "experience", place, ignore=skipped, dirs_exist_ok=True)
        for path in map(Path, self.notes):
            place = run.experience.path / "notes" / path.name
            while place.is_file() and path.is_file() and place.read_bytes() != path.read_bytes():
                place = place.with_stem(f"{place.stem}-new")
            if path.is_dir():
                shutil.copytree(path, place, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
            else:
                write_atomically(place, path.read_bytes())


def file_training(run: Run, datasets: Sequence[Dataset]) -> None:
    for dataset in datasets:
        if lines := [json_line({"input": item.input, "target": item.target}) for item in dataset.items("train")]:
            write_atomically(run.experience.path / "train" / f"{dataset.name}.jsonl", b"".join(lines))


def record_shown(run: Run, datasets: Sequence[Dataset]) -> None:
    write_atomically(run.path / _SHOWN, json_line(sorted(_marks(datasets, "train", "search"))))


def _retrieved(run: Path) -> Iterator[str]:
    for file in run.glob("experience/candidates/*/traces/*/*.jsonl"):
        if ".part0" not in file.name and b'"event": "retrieval"' in file.read_bytes():
            hits = (hit for event in read_trace(file) for hit in event.get("hits", ()))
            yield from (_mark(hit["problem"]) for hit in hits if "problem" in hit)


def _mark(text: str) -> str:
    return digest(normalise(text))[:16]


def _marks(datasets: Iterable[Dataset], *splits: str) -> set[str]:
    return {_mark(item.input) for each in datasets for split in splits for item in each.items(split)}
