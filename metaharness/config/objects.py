"""Builds the objects that settings describe: the task, the models, the proposer, the sandbox and the executor."""

import inspect
import pkgutil
import runpy
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, Protocol, cast

from metaharness.config import kinds
from metaharness.config.compose import compose_model
from metaharness.config.settings import Settings, errors_named_by_setting
from metaharness.errors import UserError
from metaharness.evaluation.executor import Executor
from metaharness.models.base import Provider
from metaharness.models.embedders import Embedder
from metaharness.proposers.base import Proposer
from metaharness.sandbox.base import Sandbox
from metaharness.storage import digest
from metaharness.tasks.base import Task


def build_task(settings: Settings) -> Task:
    if settings.corpus and "corpus" not in settings.task.recipe:
        raise UserError("This task has no corpus: remove corpus=, or add task=math.")
    task = build(settings.task.recipe, "task")
    _check_is_async(task, "grade")
    return cast("Task", task)


def build_model(settings: Settings) -> Provider:
    return cast("Provider", build(settings.model, "model"))


def build_embedder(settings: Settings) -> Embedder:
    return cast("Embedder", build(settings.embedder, "embedder"))


def build_proposer(settings: Settings) -> Proposer:
    proposer = build(settings.proposer, "proposer")
    for member in ("name", "propose", "model"):
        if not hasattr(proposer, member):
            raise UserError(
                f"The proposer {type(proposer).__name__} has no `{member}`: subclass Proposer, and give it a `name` "
                "and `propose`, as docs/extending.md shows."
            )
    for member in ("is_agent", "confined"):  # A class that does not inherit from `Proposer` may lack these.
        if not hasattr(proposer, member):
            setattr(proposer, member, False)
    _check_is_async(proposer, "propose")
    return cast("Proposer", proposer)


def build_sandbox(settings: Settings) -> Sandbox:
    return cast("Sandbox", build(settings.sandbox, "sandbox"))


def build_executor(settings: Settings) -> Executor:
    return cast("Executor", build(settings.executor, "executor"))


def build_app_models(settings: Settings) -> list[Provider]:
    """Build `app.models`. A name stands for another model of the same server, and a dict is as in `test.models`."""
    models = []
    for entry in settings.app.models:
        if isinstance(entry, dict):
            changes = dict(entry)
            recipe = compose_model(str(changes.pop("model", "openai")), changes)
        else:
            recipe = settings.model | {"name": entry}
            recipe = {
                key: value for key, value in recipe.items() if key not in ("price", "window", "extra", "precision")
            }
        models.append(build(recipe, "app.models"))
    return models


def build_test_models(settings: Settings, own_model: Provider) -> list[Provider]:
    """Build `test.models`, without the run's own model. They sample as that does, unless their settings differ."""
    inherited = own_model.settings.model_dump(include={"temperature", "cache_prompts"})
    models_by_identity = {}
    for entry in settings.test.models:
        changes = {"model": entry} if isinstance(entry, str) else {"model": "openai", **entry}
        file_name = str(changes.pop("model"))
        model: Provider = build(compose_model(file_name, inherited | changes), "test.models")
        if model.identity != own_model.identity:
            models_by_identity[digest(model.identity)] = model
    return list(models_by_identity.values())


def build(value: Any, key: str) -> Any:
    """Return a setting's value, with each dict that has a `_target_` replaced by the result of calling that.

    Hydra's own `instantiate` is not used, since it would look for interpolations in the user's text a second time.
    """
    if not isinstance(value, dict):
        return value
    arguments = {name: build(inner, f"{key}.{name}") for name, inner in value.items() if name != "_target_"}
    if "_target_" not in value:
        return arguments
    target = _find_target(value["_target_"], key)
    _check_arguments(target, arguments, key)
    try:
        with errors_named_by_setting(key):
            return target(**arguments)
    except TypeError as error:
        if "abstract" not in str(error):
            raise
        raise UserError(f"{key}._target_ lacks a member that it must have ({error}): add it.") from error


def _check_is_async(built: object, method_name: str) -> None:
    method = getattr(built, method_name, None)
    if method and not inspect.iscoroutinefunction(method):
        raise UserError(f"{type(built).__name__}.{method_name} is a plain function: write it with `async def`.")


def _find_target(target: str, key: str) -> Callable[..., Any]:
    """Return what `package.module.Name`, or `/path/to/file.py:Name`, names."""
    file, colon, name = target.rpartition(":")
    if colon:
        names = _run_file(Path(file).absolute())
        if not callable(names.get(name)):
            raise UserError(f"{file} defines no {name}: correct {key}._target_.")
        return cast("Callable[..., Any]", names[name])
    try:
        return cast("Callable[..., Any]", pkgutil.resolve_name(kinds.current_path(target)))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(
            f"{key}._target_={target} cannot be imported ({error}): correct it, or put its file next to the config."
        ) from error


@cache
def _run_file(file: Path) -> Mapping[str, Any]:
    """Run a file of the user's as a script would run, with its own folder on the path. Return the names it defines."""
    if not file.is_file():
        raise UserError(f"{file} does not exist: restore it, or correct the _target_ that names it.")
    sys.path.append(str(file.parent))
    try:
        return runpy.run_path(str(file))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{file}, line {lines[-1]}" if lines else str(file)
        raise UserError(f"{place}: {type(error).__name__}: {error}") from error


def _check_arguments(target: Callable[..., Any], arguments: Mapping[str, Any], key: str) -> None:
    """Raise a `UserError` that names a setting that the target does not take, or one that it needs and lacks."""
    parameters = _parameters_of(target)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for name in arguments:
        if name not in parameters and not takes_any:
            raise UserError(f"There is no setting {key}.{name}: remove it.")
    for name, parameter in parameters.items():
        is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if is_named and parameter.default is parameter.empty and name not in arguments:
            raise UserError(f"{key}.{name} has no default: add it to the settings.")


def _parameters_of(target: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    if inspect.isclass(target):
        # A protocol, such as `Proposer`, has a constructor that seems to take any argument, and takes none.
        own_classes = [base for base in target.__mro__ if base is not object and Protocol not in base.__bases__]
        if not any("__init__" in vars(base) or "__new__" in vars(base) for base in own_classes):
            return {}
    return inspect.signature(target).parameters
