"""The `corpus` command."""

from typing import Any

from metaharness.config.data import evaluation_inputs, read_datasets
from metaharness.config.objects import build_task
from metaharness.config.settings import Settings
from metaharness.reporter import Reporter
from metaharness.tasks.math.task import Math, describe_corpus


async def build_corpus(settings: Settings, reporter: Reporter) -> dict[str, Any]:
    """Build the math task's corpus. Return what is in it, and what is masked because the data has the same problem."""
    task = build_task(settings)
    assert isinstance(task, Math)
    corpus, overlaps = await task.masked_corpus(evaluation_inputs(read_datasets(settings, task)), reporter)
    corpus.close()
    return {
        "folder": str(corpus.folder),
        "size": len(corpus),
        "read": corpus.description["read"],
        "summary": describe_corpus(corpus, overlaps),
        "masked": [vars(overlap) for overlap in overlaps],
    }
