"""Scores a harness with every reply empty, which shows what its code achieves alone. It costs nothing."""

from dataclasses import dataclass, replace
from pathlib import Path

from metaharness.evaluation.answers import Answers
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import evaluate
from metaharness.harness import Reply
from metaharness.heldout.comparing import Comparer
from metaharness.heldout.statistics import Gain
from metaharness.models.base import Completion, Request, Usage
from metaharness.models.gateway import Gateway
from metaharness.reporter import Reporter
from metaharness.runs.harness_files import HarnessFiles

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
    files: HarnessFiles,
    own_answers: Answers,
    comparer: Comparer,
    evaluator: Evaluator,
    folder: Path,
    reporter: Reporter,
) -> WithoutModel | None:
    """Return None for a task whose examples are costly even then, since each starts a container."""
    if evaluator.task.rehearsal_calls:
        return None
    silenced = replace(evaluator, gateway=evaluator.gateway.as_stand_in(_EmptyReplies), trials=1)
    reporter.start("the winner, with every reply empty", silenced.count_trials("test"))
    result = await evaluate(silenced, files, "test", folder, reporter.advance)
    return WithoutModel(result.score, comparer.gain([own_answers], [comparer.answers_in(folder)]))
