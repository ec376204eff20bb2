"""Grades final answers by rule. Algebra runs in confined worker processes, each comparison with a deadline."""

import asyncio
import json
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from metaharness.data.dataset import READER_VERSION
from metaharness.errors import Outage
from metaharness.grading import math_answers, numbers
from metaharness.grading.grade import Grade
from metaharness.sandbox.base import Policy, Sandbox

_CPU_SECONDS = 5  # For one comparison.
# A worker that ends by one of these signals ran out of time or memory on an answer. That is no fault of the machine.
_TOO_COSTLY_EXIT_CODES = {128 + number for number in (signal.SIGVTALRM, signal.SIGSEGV, signal.SIGABRT)}


def can_compare(target: str, reader_version: int = READER_VERSION) -> bool:
    """Return whether answers can be graded against this target without a judge."""
    gold = math_answers.tidy(target)
    if reader_version > 1 and len(gold) <= math_answers.MAX_ANSWER_CHARACTERS and numbers.value_of(gold) is not None:
        return True
    if math_answers.needs_judge(gold):
        return False
    if math_answers.is_plain_number(gold) or math_answers.word(gold):
        return True
    from metaharness.grading import algebra

    return bool(algebra.parse(gold))


class MathGrader:
    """Grades solutions by their final answers. It starts workers as it needs them, and keeps them until `close`."""

    def __init__(self, sandbox: Sandbox, hidden: Sequence[Path]) -> None:
        self._sandbox = sandbox
        self._policy = Policy(hidden=hidden, memory_mb=2048, env={"PYTHONHASHSEED": "0"})
        self._worker_slots = asyncio.Semaphore(min(8, os.cpu_count() or 1))
        self._idle_workers: list[asyncio.subprocess.Process] = []

    async def grade(self, target: str, solution: str) -> Grade:
        final_answer = math_answers.final_answer(solution)[: math_answers.MAX_ANSWER_CHARACTERS + 1]
        gold = math_answers.tidy(target)
        answer = math_answers.tidy(final_answer)
        if not answer:
            return Grade(0, "no final answer was found")
        equal = math_answers.equal_without_algebra(gold, answer)
        if equal is None:
            equal = await self._equal_by_algebra(
                numbers.without_inner_spaces(gold), numbers.without_inner_spaces(answer)
            )
        if equal is None:
            return Grade(0, f"the final answer is too costly to compare: {final_answer}")
        return Grade(float(equal), f"final answer: {final_answer}")

    async def grade_against_any(self, targets: Sequence[str], solution: str) -> Grade:
        grades = [await self.grade(target, solution) for target in targets]
        return max(grades, key=lambda grade: grade.score)

    async def close(self) -> None:
        await asyncio.gather(*(_stop_worker(worker) for worker in self._idle_workers))

    async def _equal_by_algebra(self, gold: str, answer: str) -> bool | None:
        """Ask a worker whether two answers are equal. Return None if it runs out of time or memory."""
        async with self._worker_slots:
            worker = self._idle_workers.pop() if self._idle_workers else await self._start_worker()
            assert worker.stdin and worker.stdout
            try:
                worker.stdin.write(json.dumps([gold, answer]).encode() + b"\n")
                verdict = await worker.stdout.readline()
                if verdict:
                    self._idle_workers.append(worker)
                    return verdict == b"true\n"
                exit_code = await worker.wait()
            finally:
                if worker not in self._idle_workers:
                    await _stop_worker(worker)
        if exit_code not in _TOO_COSTLY_EXIT_CODES:
            raise Outage(f"The math grader ended with code {exit_code}. Check the machine's memory.")
        return None

    async def _start_worker(self) -> asyncio.subprocess.Process:
        # The program is passed as text, because the sandbox cannot read this package.
        program = Path(__file__).with_name("algebra.py").read_text("utf-8")
        command = self._sandbox.command(["python", "-W", "ignore", "-c", program, str(_CPU_SECONDS)], self._policy)
        worker = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
        assert worker.stdout
        try:
            if await worker.stdout.readline() != b"ready\n":
                raise Outage("The math grader cannot start in the sandbox: install the [math] extra there.")
        except BaseException:
            await _stop_worker(worker)
            raise
        return worker


async def _stop_worker(worker: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        worker.terminate()
    await worker.communicate()
