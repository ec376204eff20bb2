"""Saves a standalone package's state, or checks the package against recorded calls. This runs in the sandbox.

    python standalone_check.py save|check PACKAGE_FOLDER < STEPS

The steps are those of `learning.record_whole_calls`. It prints its result as JSON, or fails with the cause.
"""

import base64
import importlib
import json
import os
import sys
import types
from typing import Any

from metaharness.evaluation.harness_runner import seed_everything

Step = dict[str, Any]


class Mismatch(BaseException):
    """No `except Exception` of a harness catches this."""


class Replay:
    """Gives each of a step's calls its recorded answer."""

    def __init__(self, step: Step, refusal: type[Exception]) -> None:
        self._calls_left = [call for call in step["calls"] if call["service"] != "log"]
        self._refusal = refusal

    def __call__(self, service: str, arguments: dict[str, Any]) -> Any:
        if service == "log":
            return None
        as_sent = json.loads(json.dumps(arguments, default=_as_plain_value))
        for call in list(self._calls_left):
            if (call["service"], call["arguments"]) == (service, as_sent):
                self._calls_left.remove(call)
                if "refused" in call["answer"]:
                    raise self._refusal(call["answer"]["refused"])
                return call["answer"]["value"]
        raise Mismatch("it sends another prompt")

    def check_all_were_made(self) -> None:
        if self._calls_left:
            raise Mismatch("it makes fewer calls")


def save(folder: str, steps: list[Step]) -> dict[str, Any]:
    """Let the harness learn from the recorded replies, and return its state."""
    package = types.ModuleType(os.path.basename(folder))  # Its `__init__.py` would load the state, and there is none.
    package.__path__ = [folder]
    sys.modules[package.__name__] = package
    helpers = importlib.import_module(".helpers", package.__name__)
    state = importlib.import_module(".state", package.__name__)
    loading, *learning = steps
    helpers.answers.reader_version = loading["arguments"]["reader_version"]
    task = helpers.TaskInfo(**loading["arguments"]["task"])

    seed_everything(loading["arguments"]["seed"])
    module = importlib.import_module(".harness", package.__name__)
    before_learning = state.pickled_variables(module)
    harness = module.Harness()
    for step in learning:
        arguments = step["arguments"]
        seed_everything(arguments["seed"])
        context = helpers.Context(task, Replay(step, helpers.ModelError), arguments["window"], arguments["calls_left"])
        harness.learn([helpers.Example(**example) for example in arguments["examples"]], context)
    return {"state": base64.b64encode(state.save(harness, module, before_learning)).decode()}


def check(folder: str, steps: list[Step]) -> dict[str, Any]:
    """Import the package as a user would, and have it solve the recorded examples."""
    sys.path.insert(0, os.path.dirname(folder))
    package = importlib.import_module(os.path.basename(folder))
    state = package.state
    variables_at_first = state.pickled_variables(package.harness)
    changes_itself = False
    for step in steps:
        if changes_itself:
            package.SETTINGS["restores_state_for_each_call"] = True
        learned_before = _what_is_learned(package)
        replay = Replay(step, package.ModelError)
        seed_everything(step["arguments"]["seed"])
        answer = package.solve_with(step["arguments"]["input"], replay)
        replay.check_all_were_made()
        if json.loads(json.dumps(answer, default=_as_plain_value)) != step["value"]:
            raise Mismatch("it gives another answer")
        changes_itself = changes_itself or _what_is_learned(package) != learned_before
    changes_its_module = state.pickled_variables(package.harness) != variables_at_first
    return {"changes_itself": changes_itself, "changes_its_module": changes_its_module}


def _what_is_learned(package: types.ModuleType) -> bytes | None:
    """Return the harness's present state as bytes, or None if it cannot be pickled."""
    try:
        return bytes(package.state.dumps(package.LEARNED))
    except Exception:
        return None


def _as_plain_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def main() -> None:
    action, folder = sys.argv[1:]
    steps = json.load(sys.stdin)
    result_stream = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What the harness prints is no part of the result.
    with open(os.path.join(folder, "harness.py"), encoding="utf-8") as file:
        code = file.read()
    if any(library in code for library in ("numpy", "scipy", "sklearn")):
        importlib.import_module("numpy.random")  # So that it is seeded, as in the search.
    for name in [name for name in sys.modules if name.partition(".")[0] == "metaharness"]:
        sys.modules[name] = None  # type: ignore[assignment]  # From here on, to import it fails.
    result = save(folder, steps) if action == "save" else check(folder, steps)
    print(json.dumps(result), file=result_stream, flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
