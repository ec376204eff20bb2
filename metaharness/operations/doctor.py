"""The `doctor` command, which checks at no cost that this machine has what some settings need."""

import os
import platform
import shutil
import subprocess
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from metaharness.config.application import load_application
from metaharness.config.data import load_data
from metaharness.config.harnesses import load_harness
from metaharness.config.loading import Config
from metaharness.config.objects import build_proposer, build_sandbox, build_task
from metaharness.config.settings import Settings
from metaharness.errors import MissingKey, UserError, require_extra
from metaharness.estimation import caps
from metaharness.models.base import Model
from metaharness.models.local import Local
from metaharness.operations import gpus, stack
from metaharness.operations.opening import NOTHING_TO_TUNE
from metaharness.sandbox.base import Policy
from metaharness.search.budget import dollar_cap
from metaharness.search.settings import Budget
from metaharness.tasks.base import Task


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "fault", "not needed"]
    detail: str


async def examine(config: Config) -> AsyncIterator[Finding]:
    """Yield a finding for each check, as soon as it has been made."""
    settings = config.settings
    task = build_task(settings)
    models = stack.models_for("smoke", settings)  # A smoke test calls every model of a search and of its test.
    services = stack.services_of(models.values())
    needs_containers = settings.task.recipe.get("environment") == "docker"
    in_stack = config.overrides.get("sandbox") == "stack"

    yield _finding("Python", lambda: _check_python(needs_harbor=needs_containers))
    yield _finding("sandbox", lambda: _check_sandbox(settings))
    yield _finding("Docker", _check_docker, needed=needs_containers or in_stack)
    if in_stack and "STACK_GPUS" not in os.environ:
        yield Finding("GPU", "not needed", "with CPU=1, the local model answers")
    else:
        yield _finding("GPU", lambda: gpus.plan(services).describe(), needed=bool(services))
    for setting, model in models.items():
        yield await _check_model(setting, model, started_by_stack=in_stack and stack.service_of(model) is not None)
    yield _finding("prices", lambda: _check_prices(settings.budget, models))
    yield _finding("proposer", lambda: _check_proposer(settings, task), needed=settings.budget.iterations > 0)
    yield _finding("data", lambda: _check_data(settings, task))
    if settings.app.path:
        yield _finding("application", lambda: _check_application(config, task))


def _finding(name: str, check: Callable[[], str], *, needed: bool = True) -> Finding:
    """Run a check, which returns what it found or raises `UserError`."""
    try:
        return Finding(name, "ok", check())
    except UserError as error:
        return Finding(name, "fault" if needed else "not needed", str(error))


async def _check_model(setting: str, model: Model, *, started_by_stack: bool) -> Finding:
    name = model.settings.name
    try:
        if isinstance(model, Local):  # To open it would download it.
            require_extra("local", "torch", "transformers")
        else:
            await model.open()
    except UserError as error:
        has_no_server = "No server" in str(error)
        if has_no_server and started_by_stack:
            return Finding(setting, "ok", f"{name}, whose server the stack starts when it is needed")
        detail = f"{name}: {error}"
        if has_no_server and not model.vendor:
            detail += " `make up` starts the stack's servers."
        is_optional = isinstance(error, MissingKey) and setting.startswith("test.")
        return Finding(setting, "not needed" if is_optional else "fault", detail)
    finally:
        await model.close()
    return Finding(setting, "ok", name)


def _check_python(*, needs_harbor: bool) -> str:
    major, minor, _ = platform.python_version_tuple()
    oldest_minor = 12 if needs_harbor else 11
    if not (3, oldest_minor) <= (int(major), int(minor)) <= (3, 13):
        raise UserError(f"{platform.python_version()} does not serve here: use 3.{oldest_minor} to 3.13.")
    return platform.python_version()


def _check_sandbox(settings: Settings) -> str:
    sandbox = build_sandbox(settings)
    if not sandbox.confines:
        raise UserError("Nothing confines harnesses: use Linux 5.13 or later with libseccomp, or sandbox=docker.")
    sandbox.check(gateway=build_proposer(settings).model is not None)
    return sandbox.name


def _check_docker() -> str:
    engine = _output_of(["docker", "version", "--format", "{{.Server.Version}}"], fix="install and start Docker")
    _output_of(["docker", "compose", "version"], fix="install Docker's Compose plugin")
    return f"engine {engine}, with Compose"


def _output_of(command: list[str], *, fix: str) -> str:
    if shutil.which(command[0]):
        finished = subprocess.run(command, capture_output=True, text=True)
        if finished.returncode == 0:
            return finished.stdout.strip()
    raise UserError(f"`{' '.join(command[:2])}` fails: {fix}.")


def _check_prices(budget: Budget, models: Mapping[str, Model]) -> str:
    cap = dollar_cap(budget, models)
    if budget.usd == "estimate":
        return f"capped at {caps.MARGIN} times the estimate"
    return "no dollar cap" if cap is None else f"capped at ${cap:g}"


def _check_proposer(settings: Settings, task: Task) -> str:
    proposer = build_proposer(settings)
    if settings.app.path:
        if proposer.name == "tune":
            raise UserError(NOTHING_TO_TUNE)
        proposer.check([])
    else:
        proposer.check([load_harness(name, task).files.source for name in settings.seeds])
    return proposer.name


def _check_data(settings: Settings, task: Task) -> str:
    datasets = load_data(settings, task).sampled
    return "; ".join(f"{dataset.name}, {len(dataset.items('search'))} to search on" for dataset in datasets)


def _check_application(config: Config, task: Task) -> str:
    application = load_application(config, task, load_data(config.settings, task))
    assert application
    application.with_grants(application.with_programs(Policy()))  # This finds a missing interpreter or grant.
    return f"{application.describe()} `metaharness eval original` runs it."
