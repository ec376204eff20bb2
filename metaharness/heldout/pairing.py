"""Measures the winner and the baseline together, so that a model that changes cannot pass for a gain."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from metaharness.concurrency import run_concurrently
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import open_evaluation
from metaharness.heldout import drift
from metaharness.heldout.drift import Drift
from metaharness.heldout.stored_results import StoredResults
from metaharness.models.base import Completion, Request
from metaharness.reporter import Reporter
from metaharness.runs.experience import read_outcomes
from metaharness.runs.harness_files import HarnessFiles


class _BorrowedRepliesDiffer(Exception):
    """Replies that came from other runs are not what the model says now."""


@dataclass(frozen=True)
class Pair:
    """The winner and the baseline. If they are the same harness, there is only one."""

    files_by_folder: dict[Path, HarnessFiles]
    stored: StoredResults
    reporter: Reporter

    async def review_stored_results(self, evaluator: Evaluator, *, was_last_tested: bool) -> Drift | None:
        """Set an earlier test's results aside, unless they are sound beside what is about to be measured.

        They are sound if that test measured these same two together, or if a fresh sample gives the same replies.
        Return what the sample showed, if one was drawn and the results were kept.
        """
        folders = self._folders_with_results()
        has_same_limits = not self.stored.have_other_limits(evaluator)
        were_together = was_last_tested and self._are_in_step(evaluator) and has_same_limits

        found = None
        if drift.can_drift(evaluator.gateway):
            calls = drift.stored_calls(folders, evaluator.gateway, only_at_temperature_0=were_together)
            model_was_called = any(outcome.calls for folder in folders for outcome in read_outcomes(folder))
            if calls:
                found = await drift.check(calls, evaluator.gateway)
            elif model_was_called and not were_together:
                self.reporter.note("No stored reply can be checked against the model, so the test measures afresh.")
                self.stored.start_afresh()
        if found and found.differing and not were_together:
            self._start_afresh(found)
            found = None
        self.stored.keep_only_under_same_limits(evaluator)
        self.stored.forget_provider_failures()
        return found

    async def measure(self, evaluator: Evaluator, *, model_is_checked: bool) -> None:
        """Score both on the test split. Unless the model has been checked, so are any replies from other runs."""
        gateway = evaluator.gateway
        if drift.can_drift(gateway) and not model_is_checked:
            gateway.borrowed_replies = []
        try:
            await self._measure_in_step(replace(evaluator, salt=self.stored.salt))
        except _BorrowedRepliesDiffer as difference:
            self._start_afresh(difference.args[0])
            await self._measure_in_step(replace(evaluator, salt=self.stored.salt))
        finally:
            gateway.borrowed_replies = None

    async def _measure_in_step(self, evaluator: Evaluator) -> None:
        """Take both through one example after another, so that an interruption leaves them equally far."""
        trials_done = dict.fromkeys(self.files_by_folder, 0)

        def advance(folder: Path, done: int) -> None:
            trials_done[folder] = done
            self.reporter.advance(sum(trials_done.values()))

        async with AsyncExitStack() as stack:
            openings = [
                open_evaluation(evaluator, files, "test", folder, partial(advance, folder))
                for folder, files in self.files_by_folder.items()
            ]
            evaluations = [await stack.enter_async_context(opening) for opening in openings]
            queue = iter(evaluator.examples("test"))

            async def work_through_queue() -> None:
                for example in queue:
                    await run_concurrently(evaluation.score([example]) for evaluation in evaluations)
                    await _check_borrowed_replies(evaluator, at_least=drift.MAX_CALLS)

            await run_concurrently(work_through_queue() for _ in range(evaluator.workers.slots.size))
            await _check_borrowed_replies(evaluator, at_least=1)

    def _folders_with_results(self) -> list[Path]:
        """Return the folders of these two or, if those are empty, the folders of the harnesses tested before."""
        own_folders = list(self.files_by_folder)
        if any(read_outcomes(folder) for folder in own_folders):
            return own_folders
        return sorted(file.parent for file in own_folders[0].parent.glob("*/scores.jsonl"))

    def _are_in_step(self, evaluator: Evaluator) -> bool:
        """Return whether the two have results for the same examples, but for those that were in progress."""
        done = [{outcome.key for outcome in read_outcomes(folder)} for folder in self.files_by_folder]
        uneven = done[0] ^ done[-1]
        return not uneven or (all(done) and len(uneven) <= evaluator.workers.slots.size)

    def _start_afresh(self, found: Drift) -> None:
        self.reporter.note(
            f"{found.differing} of {found.checked} stored replies differ from what the model says now, because it "
            "samples or has changed. So the test measures everything afresh."
        )
        self.stored.start_afresh()


async def _check_borrowed_replies(evaluator: Evaluator, *, at_least: int) -> None:
    gateway = evaluator.gateway
    borrowed: Sequence[tuple[Request, Completion]] = gateway.borrowed_replies or []
    if len(borrowed) < at_least:
        return
    gateway.borrowed_replies = None  # One check is enough.
    found = await drift.check([(request, completion.reply.text) for request, completion in borrowed], gateway)
    if found.differing:
        raise _BorrowedRepliesDiffer(found)
