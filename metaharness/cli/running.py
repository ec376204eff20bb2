"""Runs an operation with a display of its progress."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine, Sequence
from contextlib import redirect_stdout
from typing import Any, TypeVar

from metaharness.report.progress import Progress
from metaharness.reporter import Reporter
from metaharness.runs.status import command_for

T = TypeVar("T")


def with_progress(
    operation: Callable[[Reporter], Coroutine[Any, Any, T]], resume_with: str = "", settings: Sequence[str] = ()
) -> T:
    """Return the operation's result. SIGTERM stops it as Ctrl-C does.

    `resume_with` is the name of the command that resumes the operation, and `settings` are what that has to
    repeat. An error then names that command.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts a background job with SIGINT ignored.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    # Libraries may print, and standard output must hold nothing but the command's own result.
    with Progress() as progress, redirect_stdout(sys.stderr):
        try:
            return asyncio.run(operation(progress))
        except BaseException as error:
            if progress.run and resume_with:
                command = command_for(resume_with, progress.run, settings)
                error.add_note(f"What was finished is kept. To resume: {command}")
            raise
