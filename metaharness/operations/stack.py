"""Works out which servers of the compose stack a command needs. `scripts/stack` asks before it starts any."""

import os
from collections.abc import Iterable
from urllib.parse import urlsplit

from metaharness.config.objects import build_embedder, build_model, build_proposer, build_task, build_test_models
from metaharness.config.settings import Settings
from metaharness.models.base import Model
from metaharness.operations import gpus

COMMANDS_THAT_CALL_MODELS = ("search", "smoke", "eval", "test", "up", "test-ood", "ablation", "compare")

_HOST_PORTS = {"gpt-oss-120b": 8120, "gpt-oss-20b": 8020, "embeddings": 8001}  # By service in docker-compose.yml.


def services_for(command: str, settings: Settings) -> list[str]:
    """Return the services that a command needs. A missing key is refused now, and not after they have started."""
    models = models_for(command, settings)
    if command != "up":
        for setting, model in models.items():
            is_optional = setting.startswith("test.")
            if model.vendor and not is_optional and hasattr(model, "endpoint"):
                model.endpoint()  # Raises `MissingKey`.
    return services_of(models.values())


def gpu_variables(services: list[str]) -> dict[str, int]:
    """Return the variables that vLLM needs on this host's GPUs, or raise `UserError` if those cannot run it."""
    if not services or "STACK_GPUS" not in os.environ:  # With CPU=1 the script does not set that.
        return {}
    return gpus.plan(services).variables


def models_for(command: str, settings: Settings) -> dict[str, Model]:
    """Return the models that a command would call, by their setting."""
    frozen_model = build_model(settings)
    models: dict[str, Model] = {"model": frozen_model, "embedder": build_embedder(settings)}
    models |= build_task(settings).models
    if command in ("test", "smoke"):
        for index, model in enumerate(build_test_models(settings, frozen_model)):
            models[f"test.models[{index}]"] = model
    if command not in ("eval", "test", "test-ood") and settings.budget.iterations:
        proposer_model = build_proposer(settings).model
        if proposer_model:
            models["proposer.model"] = proposer_model
    return models


def services_of(models: Iterable[Model]) -> list[str]:
    used = {service_of(model) for model in models}
    return [service for service in _HOST_PORTS if service in used]


def service_of(model: Model) -> str | None:
    """Return the service at a model's address, which is its name inside the stack, or its port on the host."""
    address = urlsplit(getattr(model.settings, "base_url", None) or "")
    for service, port in _HOST_PORTS.items():
        if address.hostname == service or address.netloc == f"127.0.0.1:{port}":
            return service
    return None
