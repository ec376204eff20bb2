"""The `Engine` protocol, and what passes between the local provider and an engine."""

from dataclasses import dataclass, field
from typing import Any, Protocol

GREEDY_BELOW = 1e-4  # A lower temperature counts as 0.
# On processors with bf16, OpenVINO would otherwise compute in that, and a model would answer differently there.
OPENVINO_PROPERTIES = {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 128, "INFERENCE_PRECISION_HINT": "f32"}


@dataclass(frozen=True)
class Prompt:
    """A request whose messages have been turned into tokens."""

    tokens: list[int]
    max_tokens: int
    temperature: float
    seed: int
    stop: list[str]
    choices: list[str]
    end_tokens: list[int]  # The tokens with which the model ends a reply.
    schema: dict[str, Any] | None = None  # That the reply must follow.
    logprobs: int | None = None  # If set, with this many alternatives to each token.


@dataclass(frozen=True)
class Output:
    """What an engine generated for one prompt."""

    text: str
    token_count: int
    finish_reason: str
    logprobs: list[dict[str, Any]] = field(default_factory=list)  # As in a `Reply`.


class Engine(Protocol):
    """Runs a local model."""

    async def generate(self, prompt: Prompt) -> Output:
        """Continue a prompt, in a batch with whatever else is being generated. Raise `Outage` if the engine fails."""

    async def close(self) -> None: ...


def before_stop(text: str, stop: list[str]) -> str | None:
    """Return the text up to the first of the `stop` strings, or None if it holds none."""
    positions = [text.index(string) for string in stop if string in text]
    return text[: min(positions)] if positions else None
