"""The files through which a proposer's tools reach the host. Unlike a port, files work in every kind of sandbox.

A request is written to `scratch/`. Its answer appears in a folder that the proposer can only read.
"""

import json
import secrets
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metaharness.errors import UserError
from metaharness.storage import json_line, write_atomically

POLL_SECONDS = 0.05

_ANSWERS = ".answers"
_REQUESTS = "scratch/.request-*.json"


def open_in(workspace: Path) -> None:
    (workspace / _ANSWERS).mkdir(exist_ok=True)


def close_in(workspace: Path) -> None:
    shutil.rmtree(workspace / _ANSWERS, ignore_errors=True)


def is_open_in(workspace: Path) -> bool:
    return (workspace / _ANSWERS).is_dir()


def unanswered_requests(workspace: Path) -> list[Path]:
    return [file for file in sorted(workspace.glob(_REQUESTS)) if not (workspace / _ANSWERS / file.name).exists()]


def write_answer(workspace: Path, request_file: Path, answer: Mapping[str, Any]) -> None:
    write_atomically(workspace / _ANSWERS / request_file.name, json_line(answer))


def ask_host(workspace: Path, request: Mapping[str, Any]) -> dict[str, Any]:
    """Leave a request, and wait for its answer. Raise `UserError` if the host refuses it."""
    request_file = workspace / _REQUESTS.replace("*", secrets.token_hex(8))
    answer_file = workspace / _ANSWERS / request_file.name
    write_atomically(request_file, json_line(request))
    try:
        while not answer_file.exists():
            if not is_open_in(workspace):
                raise UserError("The turn is over, so its tools no longer answer.")
            time.sleep(POLL_SECONDS)
    finally:
        request_file.unlink(missing_ok=True)
    answer = json.loads(answer_file.read_bytes())
    if "error" in answer:
        raise UserError(answer["error"])
    return dict(answer["value"])
