"""Finds out whether this machine's GPUs can run the stack's vLLM, and with which settings."""

import os
import shutil
import subprocess
from dataclasses import dataclass

from metaharness.errors import UserError

# `scripts/stack` asks the same on the host, and hands the answer to the runner in STACK_GPUS.
_QUERY = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version,compute_cap", "--format=csv,noheader,nounits"]
_DRIVER = 580  # The image is built for CUDA 13.
_DRIVER_WITH_COMPATIBILITY = 535  # The image's compatibility libraries serve this one, but not on GeForce cards.
_COMPUTE_CAPABILITY = 8.0  # For gpt-oss's 4-bit weights.
_WORKING_GIB = 6  # On each card, for activations, CUDA graphs and the keys and values of a few full windows.
_TENSOR_PARALLEL_SIZES = (1, 2, 4, 8)  # They must divide the model's 8 key heads.


@dataclass(frozen=True)
class _Needs:
    weights_gib: float
    memory_share: float  # As --gpu-memory-utilization in docker-compose.yml.


_MODELS = {"gpt-oss-120b": _Needs(61, 0.95), "gpt-oss-20b": _Needs(12.8, 0.85)}


@dataclass(frozen=True)
class Gpu:
    name: str
    memory_gib: float | None  # A card that shares the machine's memory reports none.
    driver: int
    compute_capability: float


@dataclass(frozen=True)
class Plan:
    gpus: list[Gpu]
    tensor_parallel: int
    compatibility: bool  # Whether the driver needs the image's CUDA compatibility libraries.

    @property
    def variables(self) -> dict[str, int]:
        """The environment variables that docker-compose.yml reads."""
        return {"STACK_TENSOR_PARALLEL": self.tensor_parallel, "STACK_CUDA_COMPATIBILITY": int(self.compatibility)}

    def describe(self) -> str:
        parts = [_describe(self.gpus), f"driver {self.gpus[0].driver}"]
        if self.compatibility:
            parts.append("which the stack gives CUDA's compatibility libraries")
        if self.tensor_parallel > 1:
            parts.append(f"and the stack splits the model over {self.tensor_parallel} cards")
        return ", ".join(parts)


def plan(servers: list[str]) -> Plan:
    """Return how to start these services of the stack, or raise `UserError` if they cannot run here."""
    gpus = _find_gpus()
    compatibility = _needs_compatibility(gpus[0])
    sizes = [_tensor_parallel(server, gpus) for server in servers if server in _MODELS]
    return Plan(gpus, max(sizes, default=1), compatibility)


def _find_gpus() -> list[Gpu]:
    listing = os.environ.get("STACK_GPUS")
    if listing is None and shutil.which(_QUERY[0]):
        finished = subprocess.run(_QUERY, capture_output=True, text=True)
        listing = finished.stdout if finished.returncode == 0 else ""
    if not listing or not listing.strip():
        raise UserError(
            f"`nvidia-smi` finds no GPU, or is too old: install NVIDIA's driver {_DRIVER} or later and its container "
            "toolkit, or give make CPU=1."
        )
    return [_parse_gpu(line) for line in listing.strip().splitlines()]


def _parse_gpu(line: str) -> Gpu:
    try:
        name, mebibytes, driver, capability = (field.strip() for field in line.rsplit(",", 3))
        memory = int(mebibytes) / 1024 if mebibytes.isdecimal() else None
        return Gpu(name, memory, int(driver.partition(".")[0]), float(capability))
    except ValueError as error:
        raise UserError(f"`nvidia-smi` prints {line!r}, which describes no GPU: check NVIDIA's driver.") from error


def _needs_compatibility(gpu: Gpu) -> bool:
    if gpu.driver >= _DRIVER:
        return False
    if gpu.driver >= _DRIVER_WITH_COMPATIBILITY and "GeForce" not in gpu.name:
        return True
    raise UserError(
        f"The NVIDIA driver is {gpu.driver}, and vLLM's image needs {_DRIVER} or later, or "
        f"{_DRIVER_WITH_COMPATIBILITY} on a data-centre card: upgrade the driver."
    )


def _tensor_parallel(model: str, gpus: list[Gpu]) -> int:
    """Return the fewest cards over which each replica of the model fits."""
    users_choice = _count_in_variable("TENSOR_PARALLEL")
    if users_choice:
        return users_choice
    if any(gpu.compute_capability < _COMPUTE_CAPABILITY for gpu in gpus):
        raise UserError(f"{model} needs an Ampere GPU or a later one, and this is {_describe(gpus)}: use another.")
    needs = _MODELS[model]
    replicas = _count_in_variable("REPLICAS") or 1
    for size in _TENSOR_PARALLEL_SIZES:
        used = gpus[: size * replicas]
        least_gib = (needs.weights_gib / size + _WORKING_GIB) / needs.memory_share
        are_large_enough = all(gpu.memory_gib is None or gpu.memory_gib >= least_gib for gpu in used)
        if len(used) == size * replicas and are_large_enough:
            return size
    one_card_gib = (needs.weights_gib + _WORKING_GIB) / needs.memory_share
    raise UserError(
        f"{model} does not fit {_describe(gpus)} with REPLICAS={replicas}: each replica needs one card of "
        f"{one_card_gib:.0f} GiB, or 2, 4 or 8 smaller ones. Use other GPUs, or set TENSOR_PARALLEL to try anyway."
    )


def _count_in_variable(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    if text and not (text.isdecimal() and int(text)):
        raise UserError(f"{variable}={text} is not a count: write one, as in {variable}=2.")
    return int(text) if text else None


def _describe(gpus: list[Gpu]) -> str:
    cards = [f"{gpu.name} ({gpu.memory_gib:.0f} GiB)" if gpu.memory_gib else gpu.name for gpu in gpus]
    return " and ".join(f"{cards.count(card)} x {card}" for card in dict.fromkeys(cards))
