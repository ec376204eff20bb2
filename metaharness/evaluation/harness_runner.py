"""Loads a harness, and calls its methods. This runs in a worker, inside the sandbox."""

import json
import linecache
import os
import random
import re
import sys
import types
from collections.abc import Callable
from typing import Any

from metaharness.evaluation import thread_names
from metaharness.harness import Context, Example, TaskInfo, answers

# Asks the host to serve one call, given the name of the service and its arguments.
CallHost = Callable[[str, dict[str, Any]], Any]

_ENTRY_FILE = "harness.py"
_original_seed_method = random.Random.seed


class HarnessRunner:
    """Holds the harness, and what it has learned, from one command to the next."""

    def __init__(self, scratch_folder: str) -> None:
        self._files_folder = os.path.join(scratch_folder, "files")

    def run(self, message: dict[str, Any], call_host: CallHost) -> Any:
        """Carry out a command of the host's, and return its value."""
        match message["command"]:
            case "load":
                return self._load(message)
            case "learn":
                return self._learn(message, call_host)
            case "solve":
                return self._solve(message, call_host)
        return None  # A ping.

    def _load(self, message: dict[str, Any]) -> bool:
        """Run the harness's code and make its `Harness`. Return whether that has a `learn` method."""
        source = message["source"]
        other_files = message.get("files", {})
        self._task = TaskInfo(**message["task"])
        self._may_answer_json = message.get("json_answers", False)
        answers.reader_version = message.get("reader_version", 1)
        all_code = "\n".join([source, *other_files.values()])
        if re.search("concurrent|asyncio", all_code):
            thread_names.name_tasks_of_thread_pools()
        if re.search("numpy|scipy|sklearn", all_code):
            import numpy.random  # noqa: F401 - imported now, so that it is seeded even if the harness imports it later
        seed_everything(message["seed"])

        module = types.ModuleType("harness")
        sys.modules["harness"] = module
        if other_files:
            self._write_files(other_files)
            sys.path.insert(0, self._files_folder)
            module.__file__ = os.path.join(self._files_folder, _ENTRY_FILE)
        # With this entry, a traceback can quote the lines of a file that is not on the disk.
        linecache.cache[_ENTRY_FILE] = (len(source), None, source.splitlines(keepends=True), _ENTRY_FILE)
        exec(compile(source, _ENTRY_FILE, "exec"), vars(module))

        self._harness = module.Harness()
        if not callable(getattr(self._harness, "solve", None)):
            raise TypeError("Harness has no method solve(input, ctx)")
        return hasattr(self._harness, "learn")

    def _learn(self, message: dict[str, Any], call_host: CallHost) -> None:
        seed_everything(message["seed"])
        examples = [Example(**example) for example in message["examples"]]
        self._harness.learn(examples, self._context(message, call_host))

    def _solve(self, message: dict[str, Any], call_host: CallHost) -> Any:
        seed_everything(message["seed"])
        answer = self._harness.solve(message["input"], self._context(message, call_host))
        if isinstance(answer, str):
            return answer
        if not self._may_answer_json:
            raise TypeError(f"solve must return a string, not {type(answer).__name__}")
        if answer is None:
            raise TypeError("solve must return a string or another JSON value, not None")
        return json.loads(json.dumps(answer, default=_as_plain_value, allow_nan=False))

    def _context(self, message: dict[str, Any], call_host: CallHost) -> Context:
        thread_names.begin_command()

        def call_host_from_any_thread(service: str, arguments: dict[str, Any]) -> Any:
            if service == "llm" and thread_names.current_name():
                arguments = arguments | {"thread": thread_names.current_name()}
            return call_host(service, arguments)

        # The learning that an earlier release has recorded in an export may lack these.
        details = {name: message[name] for name in ("window", "calls_left", "images") if name in message}
        return Context(self._task, call_host_from_any_thread, **details)

    def _write_files(self, files: dict[str, str]) -> None:
        for relative_path, text in files.items():
            path = os.path.join(self._files_folder, relative_path)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "w", encoding="utf-8") as file:
                file.write(text)


def _as_plain_value(value: Any) -> Any:
    if hasattr(value, "tolist"):  # A NumPy array or number.
        return value.tolist()
    raise TypeError(f"solve must return a string or another JSON value, and a {type(value).__name__} is none")


def seed_everything(seed: int) -> None:
    """Seed `random` and NumPy, including the generators that a harness makes with no seed of its own."""
    random.seed(seed)
    random.Random.seed = _seed_from_global_generator  # type: ignore[method-assign]
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(seed)
        vars(sys.modules["numpy.random.bit_generator"])["randbits"] = random.getrandbits


def _seed_from_global_generator(self: random.Random, a: Any = None, version: int = 2) -> None:
    """Stands in for `random.Random.seed`, which would take a seed from the system if it is given none."""
    _original_seed_method(self, random.random() if a is None else a, version)
