"""Builds the application that the `app.*` settings describe, and opens what its candidates run on."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from metaharness.apps.application import Application
from metaharness.apps.calls import AllowedModels
from metaharness.apps.pool import AppWorkers
from metaharness.apps.server import AppServer
from metaharness.apps.settings import ORIGINAL
from metaharness.apps.work_tree import WorkTree
from metaharness.config.data import RunData
from metaharness.config.loading import Config
from metaharness.config.objects import build_app_models
from metaharness.config.settings import OWN_OPTIMISER, Settings
from metaharness.errors import UserError
from metaharness.evaluation.evaluator import Evaluator
from metaharness.models.base import Model, Provider
from metaharness.models.embedders import Endpoint
from metaharness.models.embeddings import Embeddings
from metaharness.models.openai import OpenAICompatible
from metaharness.runs.snapshot import Snapshot
from metaharness.tasks.base import Task

_WHOLE_TEXTS = 1 << 20  # An application's texts reach the embedder uncut, as they would without us.


def load_application(config: Config, task: Task, data: RunData) -> Application | None:
    """Return the application as its run has stored it, or else as it is now. Return None if there is none."""
    settings = config.settings
    if settings.app.path is None:
        return None
    _check_other_settings(config, task)
    named = [settings.data.path, settings.data.must_pass, settings.task.recipe.get("path")]
    tree = WorkTree(settings.app.path.resolve(), [Path(path).resolve() for path in named if path], data.whole)
    stored = Snapshot.stored_in(config.run_path / "experience") if config.run_path else None
    return Application(settings.app, tree, stored or tree.snapshot())


def _check_other_settings(config: Config, task: Task) -> None:
    settings = config.settings
    if "seeds" in config.overrides and settings.seeds != [ORIGINAL]:
        raise UserError("An application is its own seed: remove seeds=.")
    if "isolation" in config.overrides and settings.isolation == "fork":
        raise UserError("An application always runs in long-lived workers: remove isolation=fork.")
    if settings.optimiser != OWN_OPTIMISER:
        raise UserError(f"{settings.optimiser} rewrites a single file, and not an application: remove optimiser=.")
    if config.overrides.get("executor") == "ray":
        raise UserError("An application runs on its own interpreter, and so on this machine: remove executor=ray.")
    if task.rehearsal_calls:
        raise UserError("An application cannot reach a terminal task's container: use another task.")


@dataclass(frozen=True)
class AppModels:
    """The models of `app.models`, by name. Only a call tells whether one is for chat or for embeddings."""

    chat: Mapping[str, Provider]
    embedding: Mapping[str, Endpoint]

    @classmethod
    def build(cls, settings: Settings, frozen_model: Provider) -> Self:
        chat = {model.settings.name: model for model in build_app_models(settings)}
        chat.pop(frozen_model.settings.name, None)
        embedding = {
            name: Endpoint(**model.settings.model_dump() | {"max_tokens": _WHOLE_TEXTS})
            for name, model in chat.items()
            if isinstance(model, OpenAICompatible)
        }
        return cls(chat, embedding)

    def by_setting(self) -> dict[str, Model]:
        models: list[Model] = [*self.chat.values(), *self.embedding.values()]
        return {f"app.models[{index}]": model for index, model in enumerate(models)}


@asynccontextmanager
async def with_application(
    evaluator: Evaluator, application: Application, models: AppModels, vectors_cache: Path
) -> AsyncIterator[Evaluator]:
    """Yield an evaluator whose candidates are changes to an application. `models` are open already."""
    gateway = evaluator.gateway
    embeddings = evaluator.embeddings
    server = AppServer(application.settings.hosts)
    async with AsyncExitStack() as stack:
        for name, model in models.chat.items():
            gateway.other_models[name] = gateway.with_model(model, gateway.payer)
        for name, embedder in models.embedding.items():
            other_embeddings = Embeddings(embedder, gateway.meter, vectors_cache, gateway.caller.reporter)
            embeddings.other_models[name] = stack.enter_context(closing(other_embeddings))
        await stack.enter_async_context(server.listening())
        workers = AppWorkers(
            nodes=evaluator.workers.nodes,
            slots=evaluator.workers.slots,
            sandbox=evaluator.workers.sandbox,
            hidden=evaluator.workers.hidden,
            secrets=application.variables,
            application=application,
            server=server,
            models=AllowedModels([gateway.provider.settings.name, *models.chat], [embeddings.name, *models.embedding]),
            start_limit=asyncio.Semaphore(os.cpu_count() or 1),
        )
        yield replace(evaluator, workers=workers)
