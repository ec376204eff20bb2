"""Finds the harnesses that come with a task."""

import re
from pathlib import Path

from metaharness import source
from metaharness.errors import UserError

_CLASSIFICATION = Path(__file__).with_name("classification")


def shipped(task_folder: Path, name: str, *patterns: str) -> str:
    """Return the source of a seed or a reference in a task's folder.

    `patterns` are other names that the task accepts, such as `few_shot_N`. They appear only in the error message.
    """
    files = {}
    for kind in ("seeds", "references"):
        for path in sorted((task_folder / kind).glob("*.py")):
            files[path.stem] = path
    if name not in files:
        raise UserError(f"There is no seed {name!r}: give a .py file, or one of {', '.join([*files, *patterns])}.")
    return files[name].read_text("utf-8")


def general_seed(name: str) -> str:
    """Return the source of one of the classification seeds, which suit any task of inputs and targets."""
    few_shot = re.fullmatch(r"few_shot_([1-9][0-9]*)", name)
    if few_shot is None:
        return shipped(_CLASSIFICATION, name, "few_shot_N")
    shots = int(few_shot[1])
    hypothesis = f"The paper's few-shot baseline: the same {shots} random examples before every input."
    return source.rewrite(shipped(_CLASSIFICATION, "few_shot"), {"SHOTS": shots}, hypothesis)
