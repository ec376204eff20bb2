"""Tries a harness on two examples, so that one that cannot work is refused before much is spent on it."""

from collections.abc import Sequence
from dataclasses import replace

from metaharness.concurrency import run_concurrently
from metaharness.data.dataset import Item
from metaharness.errors import NotReady
from metaharness.evaluation.connection import NodeLost
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.limits import LimitExceeded, TimeLimitExceeded
from metaharness.evaluation.session import Session, open_session
from metaharness.runs.harness_files import HarnessFiles

_EXAMPLES = 2
_CHEAP_LEARNING_CALLS = 8
_FEW_TRAINING_EXAMPLES = 4


async def find_fault(evaluator: Evaluator, files: HarnessFiles) -> str | None:
    """Return the harness's error if it fails on each of the first search examples, and otherwise None."""
    examples = evaluator.datasets[0].items("search")[:_EXAMPLES]
    while True:
        try:
            if evaluator.task.rehearsal_calls:
                return await _try_first_calls(evaluator, files, examples, evaluator.task.rehearsal_calls)
            return await _try_whole_examples(evaluator, files, examples)
        except NodeLost:
            continue
        except NotReady:
            return None  # It got as far as a service that takes minutes to get ready, which is not worth waiting for.


async def _try_whole_examples(evaluator: Evaluator, files: HarnessFiles, examples: Sequence[Item]) -> str | None:
    """The harness learns from the whole training split if that is cheap, and otherwise from a few examples.

    The whole split is better: the real evaluation then replays these calls, and a harness that needs many training
    examples is not refused for the lack of them.
    """
    dataset = evaluator.datasets[0]
    train = dataset.items("train")
    if evaluator.protocol == "offline":
        limits = evaluator.limits
        cheap_limits = replace(limits, learn_calls=_CHEAP_LEARNING_CALLS, learn_seconds=limits.example_seconds)
        async with open_session(replace(evaluator, limits=cheap_limits), files, dataset, train) as session:
            if not isinstance(session.learning_failure, LimitExceeded):
                return await _error_if_all_fail(session, examples)
    async with open_session(evaluator, files, dataset, train[:_FEW_TRAINING_EXAMPLES]) as session:
        return await _error_if_all_fail(session, examples)


async def _error_if_all_fail(session: Session, examples: Sequence[Item]) -> str | None:
    trials = await run_concurrently(session.solve("search", item, wait_for_services=False) for item in examples)
    if all(trial.failure for trial in trials):
        return str(trials[0].failure)
    return None


async def _try_first_calls(
    evaluator: Evaluator, files: HarnessFiles, examples: Sequence[Item], max_calls: int
) -> str | None:
    """Where a whole example is costly, a harness passes if it is still at work after its first few model calls."""
    limited = replace(evaluator, limits=replace(evaluator.limits, example_calls=max_calls))
    failure = None
    async with open_session(limited, files, evaluator.datasets[0], train=[]) as session:
        for item in examples:
            failure = (await session.solve("search", item)).failure
            used_all_its_calls = isinstance(failure, LimitExceeded) and not isinstance(failure, TimeLimitExceeded)
            if failure is None or used_all_its_calls:
                return None
    return str(failure)
