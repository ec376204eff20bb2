"""The program that runs OpenEvolve: `python openevolve_main.py ITERATIONS SEED`.

The package also imports this file, for its `evaluate`. Its own defaults apply, but for the settings here
and in the host's `settings.json`.
"""

import asyncio
import json
import multiprocessing
import os
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import Any

from openevolve.config import Config
from openevolve.controller import EvolutionFailedError, OpenEvolve
from openevolve.evaluation_result import EvaluationResult

_NO_TIMEOUT = 7 * 86_400  # A week, in seconds. The host enforces the real limits.


def evaluate(path: str) -> Any:
    return _ask_host(path, proposed=_is_proposal(), first_stage=False)


def evaluate_stage1(path: str) -> Any:
    """With cascade evaluation, the package calls this in place of `evaluate`."""
    return _ask_host(path, proposed=_is_proposal(), first_stage=True)


def evaluate_stage2(path: str) -> Any:
    """It then calls this for a program that has passed the first stage."""
    return _ask_host(path, proposed=False, first_stage=False)


def _is_proposal() -> bool:
    """The package scores the seed in its first process, and each proposal in a child process."""
    return multiprocessing.parent_process() is not None


def _ask_host(path: str, *, proposed: bool, first_stage: bool) -> Any:
    body = json.dumps({"code": Path(path).read_text("utf-8"), "proposed": proposed, "first_stage": first_stage})
    with urllib.request.urlopen(f"{os.environ['HOST_URL']}/evaluate", body.encode()) as response:
        return EvaluationResult(**json.load(response))


def _latest_checkpoint() -> str | None:
    finished = [path.parent for path in Path("checkpoints").glob("*/best_program_info.json")]
    if not finished:
        return None
    return str(max(finished, key=lambda folder: int(folder.name.removeprefix("checkpoint_"))))


def main(iterations: int, seed: int) -> None:
    model = {"api_base": os.environ["HOST_URL"], "api_key": "none", "timeout": _NO_TIMEOUT, "retries": 0}
    settings = json.loads(Path("settings.json").read_bytes())
    config = Config.from_dict(
        {
            "llm": {"models": [{"name": "proposer"}], **model},
            "prompt": {"system_message": Path("briefing.md").read_text("utf-8")},
            "evaluator": {"timeout": _NO_TIMEOUT, "max_retries": 0, **settings["evaluator"]},
            "database": settings.get("database", {}),
            "language": "python",
            "max_code_length": 512_000,
            "checkpoint_interval": 1,
            "random_seed": seed,
        }
    )
    checkpoint = _latest_checkpoint()
    with suppress(EvolutionFailedError):
        asyncio.run(OpenEvolve("seed.py", __file__, config, ".").run(iterations, checkpoint_path=checkpoint))


if __name__ == "__main__":
    main(iterations=int(sys.argv[1]), seed=int(sys.argv[2]))
