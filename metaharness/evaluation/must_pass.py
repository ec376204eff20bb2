"""Tries a harness on the must-pass cases."""

from dataclasses import replace
from pathlib import Path

from metaharness.data.dataset import MUST_PASS
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import evaluate
from metaharness.runs.experience import read_outcomes
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.records import Result


async def with_must_pass(result: Result, evaluator: Evaluator, files: HarnessFiles, folder: Path) -> Result:
    """Add to a search result the cases that the harness misses in any trial. Their traces go under its `folder`."""
    if not evaluator.examples(MUST_PASS):
        return result
    await evaluate(replace(evaluator, metric=None), files, MUST_PASS, folder / MUST_PASS)
    failed = {outcome.example for outcome in read_outcomes(folder / MUST_PASS) if outcome.score < 1}
    return replace(result, must_pass_failed=sorted(failed))
