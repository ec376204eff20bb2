"""Grades final answers by rule. Algebra runs in confined worker processes, each comparison with a deadline."""

import asyncio
import json
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from metaharness.errors import Outage
from metaharness.grading import math_answers
from metaharness.grading.grade import Grade
from metaharness.sandbox.base import Policy, Sandbox

_CPU_SECONDS = 5
_OVERWHELMED = {128 + each for each in (signal.SIGVTALRM, signal.SIGSEGV, signal.SIGABRT)}


def can_compare(target: str) -> bool:
    gold = math_answers.tidy(target)
    if math_answers.is_beyond_rules(gold):
        return False
    if math_answers.plain_number(gold) is not None or math_answers.word(gold):
        return True
    from metaharness.grading import algebra

    return bool(algebra.read(gold))


class MathGrader:
    def __init__(self, sandbox: Sandbox, hidden: Sequence[Path]) -> None:
        self._sandbox, self._policy = sandbox, Policy(hidden=hidden, memory_mb=2048, env={"PYTHONHASHSEED": "0"})
        self._slots = asyncio.Semaphore(min(8, os.cpu_count() or 1))
        self._idle: list[asyncio.subprocess.Process] = []

    async def grade(self, target: str, solution: str) -> Grade:
        taken = math_answers.final_answer(solution)[: math_answers.LONGEST + 1]
        gold, answer = math_answers.tidy(target), math_answers.tidy(taken)
        if not answer:
            return Grade(0, "no final answer was found")
        if (equal := math_answers.settled(gold, answer)) is None and (
            equal := await self._compare(gold, answer)
        ) is None:
            return Grade(0, f"the final answer is too costly to compare: {taken}")
        return Grade(float(equal), f"final answer: {taken}")

    async def close(self) -> None:
        await asyncio.gather(*map(_end, self._idle))

    async def _compare(self, gold: str, answer: str) -> bool | None:
        async with self._slots:
            worker = self._idle.pop() if self._idle else await self._start()
            assert worker.stdin and worker.stdout
            try:
                worker.stdin.write(json.dumps([gold, answer]).encode() + b"\n")
                if verdict := await worker.stdout.readline():
                    self._idle.append(worker)
                    return verdict == b"true\n"
                code = await worker.wait()
            finally:
                if worker not in self._idle:
                    await _end(worker)
        if code not in _OVERWHELMED:
            raise Outage(f"The math grader ended with code {code}. Check the machine's memory.")
        return None

    async def _start(self) -> asyncio.subprocess.Process:
        program, pipe = Path(__file__).with_name("algebra.py").read_text("utf-8"), asyncio.subprocess.PIPE
        command = self._sandbox.command(["python", "-W", "ignore", "-c", program, str(_CPU_SECONDS)], self._policy)
        worker = await asyncio.create_subprocess_exec(
            *command, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.DEVNULL, start_new_session=True
        )
        assert worker.stdout
        try:
            if await worker.stdout.readline() != b"ready\n":
                raise Outage("The math grader cannot start in the sandbox: install the [math] extra there.")
        except BaseException:
            await _end(worker)
            raise
        return worker


async def _end(worker: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        worker.terminate()
    await worker.communicate()
