"""The commands of a proposer's folder: `checkout`, `check`, `retrieve`, `tokens`, `grade` and `probe`.

They have to load in the proposer's sandbox, where the tasks and the graders cannot be imported.
"""

import asyncio
import json
import os
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from metaharness import source
from metaharness.cli.invocation import Invocation, Output
from metaharness.errors import UserError, last_line
from metaharness.plurals import counted
from metaharness.proposers import mailbox
from metaharness.report.terminal import print_lines
from metaharness.report.words import one_line, percent
from metaharness.runs import asked_folders
from metaharness.runs.experience import Experience
from metaharness.runs.folder import find_workspace
from metaharness.runs.snapshot import Snapshot

_LINES_SHOWN = 10


def checkout(invocation: Invocation) -> Output:
    from metaharness.apps.changes import check_out

    key, name = invocation.arguments
    folder = check_out(Experience(_workspace() / "experience"), key, name)
    return Output({"folder": str(folder)}, partial(print_lines, folder))


def check(invocation: Invocation) -> Output:
    path = Path(invocation.arguments[0]).absolute()
    if not os.path.lexists(path):
        raise UserError(f"{path} does not exist: correct the path.")
    try:
        request = {"tool": "check", "name": path.stem, "candidate": _read_candidate(path)}
    except source.InvalidSource as error:
        answer: dict[str, Any] = {"status": "invalid", "reason": str(error), "flags": []}
    else:
        answer = _ask_host(request | {"replay": "replay" in invocation.flags})

    lines = [f"{path.name} is {answer['status']}.", *(f"Flagged: it {flag}." for flag in answer["flags"])]
    if answer["reason"]:
        lines.append(answer["reason"])
    if answer["status"] == "invalid" and 'File "' in answer["reason"]:
        lines.append("Any reply that it got was a placeholder, such as 'word word'. No reply should make it fail.")
    if "replay" in answer:
        lines += _describe_replay(answer["replay"])
    refusal = None if answer["status"] == "valid" else UserError(f"`tell` would refuse {path.name}.")
    return Output(answer, partial(print_lines, *lines), refusal)


def retrieve(invocation: Invocation) -> Output:
    arguments = {"query": _text_of(invocation.arguments[0]), **_values_of(invocation)}
    answer = _ask_host({"tool": "retrieve", "arguments": arguments})
    paragraphs = [
        f"Entry {hit['id']}, with a score of {hit['score']:.3g}:\n{hit['problem']}\nSolution: {hit['solution']}\n"
        for hit in answer["hits"]
    ]
    return Output(answer["hits"], partial(print_lines, *paragraphs))


def tokens(invocation: Invocation) -> Output:
    answer = _ask_host({"tool": "tokens", "text": _text_of(invocation.arguments[0])})
    text = f"As a prompt, that is about {counted(answer['tokens'], 'token')}. The window is {answer['window']:,}."
    return Output(answer, partial(print_lines, text))


def grade(invocation: Invocation) -> Output:
    example, given = invocation.arguments
    answer = _ask_host({"tool": "grade", "example": example, "answer": _text_of(given)})
    text = f"The score is {answer['score']:g}. The target is {json.dumps(answer['target'], ensure_ascii=False)}."
    return Output(answer, partial(print_lines, f"{text} {answer['feedback']}".strip()))


def probe(invocation: Invocation) -> Output:
    [given] = invocation.arguments
    arguments: Any = {"prompt": _text_of(given)}
    if given.endswith(".json") and os.path.isfile(given):
        try:
            arguments = json.loads(arguments["prompt"])
        except ValueError as error:
            raise UserError(f"{given} is not JSON ({error}): mend it.") from error
    if not isinstance(arguments, dict):
        arguments = {"prompt": arguments}
    answer = _ask_host({"tool": "probe", "arguments": arguments | _values_of(invocation)})
    reply = answer["reply"]
    cut_off = ", and was cut off" if reply["finish_reason"] == "length" else ""
    note = (
        f"[It took {reply['prompt_tokens']} + {reply['completion_tokens']} tokens{cut_off}. Probes left: "
        f"{answer['probes_left']}.]"
    )
    return Output(answer, partial(print_lines, reply["text"], *map(json.dumps, reply["tool_calls"]), note))


def _workspace() -> Path:
    workspace = find_workspace()
    if workspace is None:
        raise UserError(
            "This command works in a proposer's folder: run `metaharness ask`, and go to the one it prints."
        )
    return workspace


def _ask_host(request: Mapping[str, Any]) -> dict[str, Any]:
    workspace = _workspace()
    if mailbox.is_open_in(workspace):
        return mailbox.ask_host(workspace, request)
    origin = asked_folders.origin_of(workspace)
    if origin is None or not origin.run.is_dir():
        raise UserError("This folder's run cannot be found: `metaharness ask to=FOLDER` prepares a new one.")
    from metaharness.operations import proposer_tools

    with redirect_stdout(sys.stderr):  # A user's task may print.
        return asyncio.run(proposer_tools.answer(request, origin))


def _read_candidate(path: Path) -> dict[str, Any]:
    """The host gets the content and not the path, so that it never opens a file for a proposer."""
    original = Snapshot.stored_in(_workspace() / "experience")
    if original is None:
        if not path.is_file():
            raise source.InvalidSource("it is not a regular, readable file")
        return {"source": source.decode(path.read_bytes())}
    from metaharness.apps.changes import Editable, read_candidate

    if not path.is_dir():
        raise source.InvalidSource("a candidate of an application is a folder")
    return read_candidate(path, original, Editable(["*"])).change.to_json()  # The host knows what is editable.


def _text_of(argument: str) -> str:
    """An argument is the name of a file, or `-` for standard input, or else the text itself."""
    if argument == "-":
        return sys.stdin.read()
    return Path(argument).read_text("utf-8-sig", "replace") if os.path.isfile(argument) else argument


def _values_of(invocation: Invocation) -> dict[str, str]:
    return {setting.key: setting.text for setting in invocation.own_settings}


def _describe_replay(replay: Mapping[str, Any]) -> list[str]:
    lines = [f"On recorded replies, {replay['graded']} of {replay['examples']} search examples could be graded."]
    if replay["graded"]:
        lines[0] += f" Their mean score is {percent(replay['score'])}."
    for miss in replay["missed"][:_LINES_SHOWN]:
        details = ""
        if "answer" in miss:
            given = last_line(miss["error"]) if miss["error"] else f"answer {miss['answer']!r}"
            details = f": {one_line(given, 100)}, target {one_line(repr(miss['target']), 60)}"
        lines.append(f"  missed {miss['dataset']}/{miss['example']}{details}")
    if replay["unrecorded"]:
        lines.append(f"No earlier candidate made the same call on {counted(len(replay['unrecorded']), 'example')}:")
    for call in replay["unrecorded"][:_LINES_SHOWN]:
        prompt = f": ...{one_line(call['prompt_ends'][-100:], 100)}" if call["prompt_ends"] else ""
        lines.append(f"  {call['example']}{prompt}")
    if max(len(replay["missed"]), len(replay["unrecorded"])) > _LINES_SHOWN:
        lines.append("--json lists them all.")
    return lines
