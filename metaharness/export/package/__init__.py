"""A harness that runs in your process: call `solve(input)`, or `await asolve(input)`. README.md describes it."""

import asyncio
import copy
import importlib
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from metaharness.harness import Context, ModelError, TaskInfo, answers

from . import state
from .model import Model

__all__ = ["ModelError", "asolve", "solve"]

_FOLDER = Path(__file__).parent
SETTINGS = json.loads((_FOLDER / "settings.json").read_bytes())
answers.reader_version = SETTINGS["reader_version"]

harness = importlib.import_module(".harness", __name__)
_SAVED_STATE = (_FOLDER / "state.pickle").read_bytes()
LEARNED = state.restore(_SAVED_STATE, harness)
_TASK = TaskInfo(**SETTINGS["task"])


def solve(input: Any, client: Any = None) -> Any:
    """Return the harness's answer. `client` is one of the provider's SDK, and by default reads the usual variables."""
    return solve_with(input, Model(SETTINGS, client).answer)


async def asolve(input: Any, client: Any = None) -> Any:
    """Do what `solve` does, on a thread of its own. `client` may be an asynchronous one."""
    loop = asyncio.get_running_loop()
    thread = ThreadPoolExecutor(1)  # The loop's own pool has only a few threads, and would limit the calls at once.
    try:
        return await loop.run_in_executor(thread, solve_with, input, Model(SETTINGS, client, loop).answer)
    finally:
        thread.shutdown(wait=False)


def solve_with(input: Any, answer_call: Callable[[str, dict[str, Any]], Any]) -> Any:
    """Each call gets its own copy of the harness, so that none sees an attribute that another has set."""
    if SETTINGS["restores_state_for_each_call"]:
        own_harness = state.loads(_SAVED_STATE)["harness"]
    else:
        own_harness = copy.copy(LEARNED)
    return own_harness.solve(input, Context(_TASK, answer_call, SETTINGS["window"], SETTINGS["max_calls"]))
