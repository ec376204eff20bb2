"""Tries the original application before a search begins, and says what to set if it does not work."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metaharness.apps.application import Application
from metaharness.apps.pool import AppWorkers
from metaharness.errors import UserError
from metaharness.estimation.placeholders import on_placeholders
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.session import open_session
from metaharness.reporter import Reporter
from metaharness.runs.harness_files import AppChange
from metaharness.runs.trace import read_trace

_REAL_TRIES = 3  # An application may fail on some replies, which is for the search to mend.
_PROVIDER_HOSTS = ("api.openai.com", "api.anthropic.com")
_ERROR_LINE = re.compile(r"^[\w.]*(Error|Exception)\b.*", re.MULTILINE)
_MISSING_PACKAGE = re.compile(r"(?:No module named|Cannot find (?:module|package)) '([^']+)'")
_MISSING_PROGRAM = re.compile(r"([^\s:]+): (?:command )?not found")
_MISSING_FILE = re.compile(r"(?:No such file or directory|Permission denied)(?::|, \w+) '([^']+)'", re.IGNORECASE)
_UNREACHABLE_HOST = re.compile(
    r"""
      Name[ ]or[ ]service[ ]not[ ]known | name[ ]resolution | ENOTFOUND | EAI_AGAIN   # Its name cannot be looked up.
    | (?i:connect) .* (Errno[ ]13 | EACCES)                                           # The sandbox has refused it.
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class _Try:
    error: str | None
    calls: int
    refusals: Sequence[dict[str, Any]]  # The trace's events.


async def try_at_no_cost(evaluator: Evaluator, workers: AppWorkers, reporter: Reporter) -> None:
    """Raise `UserError` if the original fails before its first reply, or fails `app.check`."""
    application = workers.application
    reporter.start("trying the application")
    tried = await _try(on_placeholders(evaluator), examples=1)
    # After a placeholder, a failure may be the placeholder's fault. An application may also hide a refusal.
    if not tried.calls and (tried.error or tried.refusals):
        raise UserError(_explain(tried, application))
    if tried.refusals:
        reporter.note(f"Warning: a request of the application's was refused. {_advice(tried, application)}")
    if not tried.calls:
        reporter.note(
            "Warning: the application called no model on its first example. "
            "It has to use OPENAI_BASE_URL or ANTHROPIC_BASE_URL."
        )

    fault = await workers.run_check(AppChange(""), evaluator.limits)
    if fault:
        advice = _advice_on_error(fault, application) or "It runs in the sandbox, with no model: mend it, or remove it."
        last_lines = " ".join(fault.splitlines()[-3:])[-400:]
        raise UserError(f"The unchanged application fails app.check ({last_lines}). {advice}")


async def try_for_real(evaluator: Evaluator, workers: AppWorkers) -> None:
    """Raise `UserError` if the original fails on each of the first examples. The search replays these calls."""
    tried = await _try(evaluator, examples=_REAL_TRIES)
    if tried.error:
        raise UserError(_explain(tried, workers.application))


async def _try(evaluator: Evaluator, *, examples: int) -> _Try:
    """Solve search examples until one does not fail."""
    dataset = evaluator.datasets[0]
    with tempfile.TemporaryDirectory() as folder:
        async with open_session(evaluator, AppChange(""), dataset, train=[], folder=Path(folder)) as session:
            for item in dataset.items("search")[:examples]:
                trial = await session.solve("search", item)
                if trial.failure is None:
                    break
        events = [event for file in sorted(Path(folder).glob("traces/*/*.jsonl")) for event in read_trace(file)]
    refusals = [event for event in events if event["event"] == "refused"]
    return _Try(str(trial.failure) if trial.failure else None, session.learning_calls + trial.outcome.calls, refusals)


def _explain(tried: _Try, application: Application) -> str:
    if tried.error is None:
        return f"The application reaches no model. {_advice(tried, application)}"
    error_lines = [match.group() for match in _ERROR_LINE.finditer(tried.error)]
    cause = error_lines[-1] if error_lines else " ".join(tried.error.splitlines()[-2:])
    own_frames = [
        f" in {path}, line {line}"
        for path, line in re.findall(r'File "([^"]+)", line (\d+)', tried.error)
        if path in application.original.files
    ]
    place = own_frames[-1] if own_frames else ""
    return f"The unchanged application fails{place} ({cause[:300]}). {_advice(tried, application)}"


def _advice(tried: _Try, application: Application) -> str:
    wanted_models = [event["model"] for event in tried.refusals if "model" in event]
    wanted_hosts = list(dict.fromkeys(event["host"] for event in tried.refusals if "host" in event))
    if wanted_models:
        name = wanted_models[0]
        return f"It calls the model {name}: set model.name={name}, or add that to app.models."
    if any(host in _PROVIDER_HOSTS for host in wanted_hosts):
        return (
            "It names the provider's address itself: have it read OPENAI_BASE_URL or ANTHROPIC_BASE_URL, "
            "as the SDKs do."
        )
    advice = _advice_on_error(tried.error or "", application)
    if advice:
        return advice
    if wanted_hosts:
        return f"It wants the network: grant 'app.hosts=[{','.join(wanted_hosts)}]' if candidates may use that."
    if tried.refusals:
        return f"The gateway said: {tried.refusals[0]['text']}."
    advice = "If it works outside the sandbox, it may need a grant in app.env, app.readable or app.hosts."
    if application.variables_not_granted:
        advice += (
            f" It reads variables that it does not get: 'app.env=[{','.join(application.variables_not_granted)}]'."
        )
    return advice


def _advice_on_error(error: str, application: Application) -> str | None:
    package = _MISSING_PACKAGE.search(error)
    entry_module, _, _ = (application.settings.entry or "").partition(":")
    if package and f"{entry_module}.".startswith(f"{package[1]}."):  # It is that module, or a package above it.
        return f"{application.tree.path} has no module {package[1]}, or git ignores it: correct app.entry or app.path."
    if package:
        return (
            f"It needs the package {package[1]}: install that in its environment, "
            "or set app.python to a Python that has it."
        )
    program = _MISSING_PROGRAM.search(error)
    if program:
        return f"It needs the program {program[1]}: install that, or grant its folder with app.readable."
    file = _MISSING_FILE.search(error)
    if file:
        return _advice_on_file(file[1], application)
    if re.search(r"has no attribute|is not a function", error) and "File " not in error:
        return "Correct app.entry."
    for name in re.findall(r"\b[A-Z][A-Z0-9_]+\b", "\n".join(error.splitlines()[-3:])):
        if (f"KeyError: '{name}'" in error and "environ" in error) or name in application.variables_not_granted:
            return f"It needs the variable {name}: grant it with 'app.env=[{name}]'."
    if "multiprocessing" in error:
        return "The sandbox has no shared memory, which `multiprocessing` needs: use threads, or `subprocess`."
    if _UNREACHABLE_HOST.search(error):
        return "It may want a host: grant that with app.hosts, and have its client use HTTPS_PROXY."
    return None


def _advice_on_file(path: str, application: Application) -> str:
    file = application.tree.path / path
    is_task_data = any(file.resolve().is_relative_to(task_file) for task_file in application.tree.task_files)
    kind = "the task's data" if is_task_data else application.original.why_left_out(path) or ""
    if file.name == ".env":
        return "It wants .env, which no candidate may read: grant the variables in it with app.env."
    if "data" in kind or "held-out" in kind:
        return f"It wants {path}, which is {kind} and stays hidden: give it a file that has none of the examples."
    if file.exists():
        return f"It wants {path}: grant it with 'app.readable=[{file}]'. That is for reading only."
    return f"It wants {path}, which does not exist, or which it may not write."
