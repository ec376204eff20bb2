"""Writes an export, and reads its manifest, `export.json`."""

import json
import shlex
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from metaharness.config.experiment import Experiment
from metaharness.data.dataset import Dataset
from metaharness.errors import UserError
from metaharness.export.card import card, held_out_figures
from metaharness.export.learning import Recording
from metaharness.runs.folder import check_free
from metaharness.runs.history import History
from metaharness.runs.records import Candidate
from metaharness.storage import digest, json_line
from metaharness.tasks.custom.task import Custom
from metaharness.tasks.terminal.task import Terminal

FORMAT = 2
_HARBOR_AGENT = """from pathlib import Path

from metaharness.export.harbor import ExportedAgent


class Agent(ExportedAgent):
    folder = Path(__file__).parent
"""


@dataclass(frozen=True)
class InputShape:
    """What the inputs of an export's search were like, so that `predict` reads a file in the same way."""

    is_json: bool = False
    keys: Sequence[str] = ()  # Those that all of them have, if they are dicts.
    has_nested_values: bool = False  # Whether any value of those dicts is a list or a dict itself.

    @classmethod
    def of(cls, dataset: Dataset) -> "InputShape":
        inputs = [item.input_value for item in dataset.items("search")]
        if not inputs or not all(isinstance(input, dict) for input in inputs):
            return cls(dataset.has_json_inputs)
        keys = [key for key in inputs[0] if all(key in input for input in inputs)]
        has_nested_values = any(isinstance(value, list | dict) for input in inputs for value in input.values())
        return cls(is_json=True, keys=keys, has_nested_values=has_nested_values)


def read_manifest(folder: Path) -> dict[str, Any]:
    """Return an export's `export.json`, or raise `UserError` if there is none or it is of a later format."""
    try:
        manifest: dict[str, Any] = json.loads((folder / "export.json").read_bytes())
        is_newer = manifest["format"] > FORMAT
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"{folder} is not an export: give a folder that `metaharness export` wrote.") from error
    if is_newer:
        raise UserError(
            f"{folder} was written by a newer metaharness (format {manifest['format']}): upgrade to open it."
        )
    return manifest


def write_export(
    run: History, candidate: Candidate, experiment: Experiment, recordings: Mapping[str, Recording], folder: Path
) -> str:
    """Write a candidate, and its learning on each data set, to a new folder. Return the lines that use the export."""
    check_free(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    manifest = {
        "format": FORMAT,
        "candidate": candidate.to_json(),
        "test": held_out_figures(run, candidate),
        "settings": _portable_settings(experiment),
        "datasets": [
            {"name": dataset.name, "instruction": dataset.instruction, "labels": dataset.labels}
            for dataset in experiment.data.sampled
        ],
        "tools": experiment.task.identity.get("tools", []),
        "inputs": {dataset.name: asdict(InputShape.of(dataset)) for dataset in experiment.data.sampled},
    }
    card_text = card(run, candidate, experiment.model.settings.name, _usage(experiment, "."))

    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:  # So that no half-written export is ever seen.
        draft = Path(scratch, "export")
        run.files[candidate.id].write_to(draft)
        manifest["images"] = _copy_training_images(experiment.data.sampled, draft / "images")
        (draft / "export.json").write_bytes(json_line(manifest, indent=1))
        (draft / "learning.json").write_bytes(json_line(recordings))
        (draft / "README.md").write_text(card_text, "utf-8")
        if isinstance(experiment.task, Terminal):
            (draft / "exported_agent.py").write_text(_HARBOR_AGENT, "utf-8")
        draft.replace(folder)
    return _usage(experiment, str(folder))


def _copy_training_images(datasets: Sequence[Dataset], folder: Path) -> dict[str, dict[str, str]]:
    """Return the name of each copy, by data set and by the path that a training input has."""
    names: dict[str, dict[str, str]] = {}
    for dataset in datasets:
        for path, file in dataset.training_images.items():
            name = digest(dataset.name, path)[:16] + file.suffix
            folder.mkdir(exist_ok=True)
            shutil.copyfile(file, folder / name)
            names.setdefault(dataset.name, {})[path] = name
    return names


def _portable_settings(experiment: Experiment) -> dict[str, Any]:
    """Return the run's settings, without those that belong to the search or to this machine."""
    values = experiment.values_to_store()
    task = {name: None if name in ("judge", "path") else value for name, value in values["task"].items()}
    return values | {
        "run": None,
        "seeds": [],
        "goal": None,
        "proposer": {},
        "data": {"sets": {}, "sample": None},
        "experience": {"runs": [], "notes": []},
        "executor": {"_kind_": "executor.local"},
        "sandbox": {"_kind_": "sandbox.auto"},
        "budget": values["budget"] | {"usd": "auto", "tokens": None, "hours": None},
        "task": task,
    }


def _usage(experiment: Experiment, folder: str) -> str:
    if isinstance(experiment.task, Terminal):
        return f"PYTHONPATH={shlex.quote(folder)} harbor run -d terminal-bench@2.0 -a exported_agent:Agent"
    python_arguments = repr(folder)
    command = f"metaharness predict {shlex.quote(folder)} FILE"
    datasets = experiment.data.sampled
    if len(datasets) > 1:
        python_arguments += f", dataset={datasets[0].name!r}"
        command += f" dataset={datasets[0].name}"
    if experiment.task.identity.get("tools"):
        python_arguments += ", tools=task.tools"
        if isinstance(experiment.task, Custom) and experiment.task.defined.environment:
            python_arguments += ", environment=task.environment"
        command += " task.path=task.py"
    return f"metaharness.load({python_arguments}).solve(input)\n{command}"
