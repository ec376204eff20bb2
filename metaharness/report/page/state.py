"""Says whether a run is still going on, why it stopped, and which command comes next."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from metaharness.plurals import counted
from metaharness.report.page.outcome import is_outdated
from metaharness.report.page.set_up import Header
from metaharness.runs import status
from metaharness.runs.history import History
from metaharness.runs.status import Status

# A cap is always named as the setting that it is, as in "budget.usd=5".
_CAP = re.compile(r"(?P<setting>budget\.\w+)=(?P<value>\d[\d.]*(e[+-]?\d+)?)")


@dataclass(frozen=True, kw_only=True)
class RunState:
    kind: Literal["running", "waiting", "finished", "stopped"]
    title: str
    detail: str = ""
    advice: str = ""  # It introduces the command.
    command: str = ""
    changed_at: float | None = None  # In seconds since 1970.
    # These are about the activity that is under way, or that was cut off.
    done: int = 0
    total: int = 0
    unit: str = ""
    seconds_left: float | None = None


def state_of(run: History, header: Header) -> RunState:
    latest = status.read(run.path) or _guessed_status(run, header)
    if latest.state == "finished":
        state = _after_finishing(latest, run)
    elif latest.state == "running":
        state = _while_running(latest, run)
    else:
        state = _after_stopping(latest, run)
    if state.command and _has_task_from_python(header):
        state = replace(state, advice="Its task is defined in Python, so go on with it from your program.", command="")
    return replace(state, changed_at=latest.changed_at or None, done=latest.done, total=latest.total, unit=latest.unit)


def _while_running(latest: Status, run: History) -> RunState:
    if latest.command == "test":
        title = "Running the held-out test"
        detail = f"Now: {latest.activity}."
    else:
        title = "Running"
        detail = f"{_progress_of(run, latest)} Now: {latest.activity}."
    return RunState(kind="running", title=title, detail=detail, seconds_left=latest.seconds_left)


def _after_finishing(latest: Status, run: History) -> RunState:
    progress = _progress_of(run)
    open_folders = [asked.folder for asked in run.open_asks if asked.folder.is_dir()]
    test = run.test_report()
    has_verdict = test is not None and not is_outdated(test, run)
    if open_folders and (latest.command in ("ask", "tell") or not has_verdict):
        return RunState(
            kind="waiting",
            title="Waiting for a proposer",
            detail=f"{progress} A proposer is to follow SKILL.md in {' and '.join(map(str, open_folders))}.",
            advice="When it has written its candidates:",
            command=status.command_for("tell", run.path),
        )
    if test and has_verdict:
        title = "Finished with no winner" if test["verdict"] == "no winner" else "Finished and tested"
        return RunState(kind="finished", title=title, detail=progress)
    return RunState(
        kind="finished",
        title="Finished",
        detail=progress,
        advice="Next, the held-out test:",
        command=status.command_for("test", run.path),
    )


def _after_stopping(latest: Status, run: History) -> RunState:
    subject = "The held-out test" if latest.command == "test" else "The search"
    advice = "What was finished is kept. To resume:"
    settings = list(latest.settings)
    match latest.state:
        case "capped":
            title = "Stopped at its cap"
            cause = f"{subject} reached {latest.cause}."
            cap = _CAP.search(latest.cause)
            if cap and float(cap["value"]):
                advice = "What was finished is kept. To resume with twice that cap:"
                settings = [word for word in settings if not word.startswith(f"{cap['setting']}=")]
                settings.append(f"{cap['setting']}={2 * float(cap['value']):.12g}")
            else:
                advice = "What was finished is kept. Add a larger cap to this command:"
        case "interrupted":
            title = "Interrupted"
            cause = f"{subject} was stopped with Ctrl-C, or by a signal to end."
        case "dead":
            title = "Not running"
            cause = f"{subject} ended without a word: it was killed, ran out of memory, or its machine went down."
        case _:
            title = "Stopped by an error" if latest.cause else "Not finished"
            cause = f"{subject} stopped: {latest.cause}" if latest.cause else "The run does not record why it stopped."
    last_activity = f" It was last at: {latest.activity}." if latest.activity else ""
    detail = f"{cause} {_progress_of(run, latest)}{last_activity}"
    command = status.command_for(latest.command, run.path, settings)
    return RunState(kind="stopped", title=title, detail=detail, advice=advice, command=command)


def _guessed_status(run: History, header: Header) -> Status:
    """Tell from the journal how a run ended that has recorded no status."""
    is_asked = bool(run.open_asks) or any(iteration.turn.proposer == "ask" for iteration in run.iterations.values())
    command = "ask" if is_asked else "search"
    for candidate in run.unfinished:
        cap = _CAP.search(candidate.reason)
        if cap:
            return Status(command=command, state="capped", cause=cap.group())
    lacks_iterations = not (is_asked or run.tests) and len(run.iterations) < header["config"]["budget"]["iterations"]
    if run.unfinished or lacks_iterations:
        return Status(command=command, state="failed")
    return Status(command=command, state="finished")


def _progress_of(run: History, latest: Status | None = None) -> str:
    iterations = counted(len(run.iterations), "iteration")
    if latest and latest.command == "search" and run.iterations_planned:
        iterations = f"{len(run.iterations)} of {counted(run.iterations_planned, 'iteration')}"
    return f"It has {counted(len(run.usd_after), 'evaluated candidate')}, from {iterations}."


def _has_task_from_python(header: Header) -> bool:
    task = header["config"]["task"]
    return "path" in task and task["path"] is None
