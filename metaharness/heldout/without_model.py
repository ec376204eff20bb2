"""Scores a harness with every reply empty, which shows what its code achieves alone. It costs nothing."""

from dataclasses import dataclass, replace
from pathlib import Path

from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import evaluate
from metaharness.harness import Reply
from metaharness.heldout.statistics import Gain, Inputs, Scores, gain_between
from metaharness.models.base import Completion, Request, Usage
from metaharness.models.gateway import Gateway
from metaharness.reporter import Reporter
from metaharness.runs.experience import read_outcomes
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.records import example_scores

_AS_GOOD_MARGIN = 0.01  # A score within this of the harness's own counts as doing as well.


@dataclass(frozen=True)
class WithoutModel:
    score: float
    gain: Gain  # What the model's replies add to that.

    @property
    def is_plain_code(self) -> bool:
        return self.score > 0 and self.gain.mean <= _AS_GOOD_MARGIN


class _EmptyReplies(Gateway):
    async def complete(self, request: Request, key: str) -> Completion:
        return Completion(Reply(""), Usage())


async def score_without_model(
    files: HarnessFiles, own_scores: Scores, inputs: Inputs, evaluator: Evaluator, folder: Path, reporter: Reporter
) -> WithoutModel | None:
    """Return None for a task whose examples are costly even then, since each starts a container."""
    if evaluator.task.rehearsal_calls:
        return None
    gateway = evaluator.gateway
    silenced = replace(evaluator, gateway=_EmptyReplies(gateway.provider, gateway.meter, gateway.cache), trials=1)
    reporter.start("the winner, with every reply empty", silenced.count_trials("test"))
    result = await evaluate(silenced, files, "test", folder, reporter.advance)
    return WithoutModel(result.score, gain_between([own_scores], [example_scores(read_outcomes(folder))], inputs))
