"""Runs a candidate for `check`, without calling the frozen model."""

import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from metaharness.errors import Rejected, UserError
from metaharness.estimation.placeholders import on_placeholders
from metaharness.evaluation import dry_run
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import open_evaluation
from metaharness.evaluation.session import open_session
from metaharness.harness import as_text
from metaharness.models.base import Completion, Request
from metaharness.models.gateway import Gateway
from metaharness.runs.experience import failures_in
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.trace import read_trace, trace_path

_NO_RECORDING = "this call has no recorded reply"
_PROMPT_CHARACTERS = 200


async def find_fault(evaluator: Evaluator, files: HarnessFiles) -> str | None:
    """Do what `dry_run.find_fault` does, on placeholder replies."""
    if evaluator.task.rehearsal_calls:  # An example would need a container, so the harness is only loaded.
        async with open_session(on_placeholders(evaluator), files, evaluator.datasets[0], train=[]) as session:
            return str(session.learning_failure) if session.learning_failure else None
    return await dry_run.find_fault(on_placeholders(evaluator), files)


class _RecordedReplies(Gateway):
    """A reply's key names its split and its example, so a search example can never get a selection or test reply."""

    async def complete(self, request: Request, key: str) -> Completion:
        stored = self.replay(request, key)
        if stored is None:
            raise Rejected(_NO_RECORDING)
        return stored


async def replay(evaluator: Evaluator, files: HarnessFiles) -> dict[str, Any]:
    """Grade a candidate on the search examples for all of whose calls the run has a reply."""
    if evaluator.task.rehearsal_calls:
        raise UserError("This task's examples need containers, so they cannot be replayed: leave out --replay.")
    gateway = _recorded_replies(evaluator.gateway)
    evaluator = replace(evaluator, gateway=gateway, trials=1, metric=None)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        async with open_evaluation(evaluator, files, "search", folder, lambda done: None) as evaluation:
            outcomes = await evaluation.score(evaluator.examples("search"))
        unrecorded = _unrecorded_prompts(evaluator, folder)
        graded = [
            outcome
            for outcome in outcomes
            if f"{outcome.dataset}/{outcome.example}" not in unrecorded and f"{outcome.dataset}/learn" not in unrecorded
        ]
        graded_keys = {outcome.key for outcome in graded}
        missed = [miss for miss in failures_in(folder) if (miss["dataset"], miss["example"]) in graded_keys]
    shown = ("dataset", "example", "score", "answer", "target", "feedback", "error")
    return {
        "examples": len(outcomes),
        "graded": len(graded),
        "score": fmean(outcome.score for outcome in graded) if graded else None,
        "missed": [{name: miss[name] for name in shown} for miss in missed],
        "unrecorded": [{"example": example, "prompt_ends": prompt} for example, prompt in unrecorded.items()],
    }


def _recorded_replies(real: Gateway) -> Gateway:
    gateway = real.as_stand_in(_RecordedReplies)
    for name, other in real.other_models.items():
        gateway.other_models[name] = other.as_stand_in(_RecordedReplies)
    return gateway


def _unrecorded_prompts(evaluator: Evaluator, folder: Path) -> dict[str, str]:
    """Return the end of each trace's first prompt that had no recording, by DATASET/EXAMPLE or DATASET/learn."""
    learning = [(dataset.name, "learn") for dataset in evaluator.datasets]
    prompts = {}
    for dataset, example in [*learning, *evaluator.examples("search")]:
        for event in read_trace(trace_path(folder, dataset, example)):
            if event["event"] == "llm" and event.get("refused") == _NO_RECORDING:
                prompts[f"{dataset}/{example}"] = as_text(event["messages"])[-_PROMPT_CHARACTERS:]
                break
    return prompts
