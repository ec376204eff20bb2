"""What passes between the gateway and a provider."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from metaharness.errors import Rejected
from metaharness.harness import Reply

Text = Annotated[str, Field(min_length=1)]
Sendable = Annotated[
    str, Field(max_length=1 << 20), AfterValidator(lambda text: text.encode(errors="replace").decode())
]
S = TypeVar("S", bound=BaseModel)


class Strict(BaseModel):
    """A frozen record that is checked when it is made, for values that come from outside."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


def checked(shape: type[S], given: Any) -> S:
    """What a harness asked for, or `Rejected`."""
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise Rejected(f"bad request: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error


class Part(BaseModel, extra="allow"):
    type: Literal["text", "image_url"]
    text: str | None = None
    image_url: dict[str, str] | None = None


class Message(BaseModel, extra="allow"):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None


class Request(Strict):
    """One call of a harness, in the OpenAI chat shape."""

    messages: list[dict[str, Any]] = Field(min_length=1)
    max_tokens: PositiveInt
    temperature: float = Field(ge=0, le=2)
    stop: list[Text] = []
    choices: list[Text] = []
    tools: list[dict[str, Any]] = []

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        for message in self.messages:
            Message.model_validate(message)
        self.prompt_bytes()
        return self

    def key_fields(self) -> dict[str, Any]:
        """What a reply is stored under. A field that is added later counts only where it is set, so old keys hold."""
        always = ("messages", "max_tokens", "temperature", "stop", "choices", "tools")
        return {name: getattr(self, name) for name in always} | self.model_dump(
            exclude={*always}, exclude_defaults=True
        )

    def prompt_bytes(self) -> int:
        return len(json.dumps([self.messages, self.tools], ensure_ascii=False, allow_nan=False).encode())

    def used(self, *names: str) -> tuple[str, ...]:
        """Those of the optional parameters `names` that this request sets."""
        return tuple(name for name in names if getattr(self, name) != [])


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0  # Includes the two counts below.
    completion_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True)
class Completion:
    reply: Reply
    usage: Usage
    dropped: tuple[str, ...] = ()  # Parameters that the provider lacks.


@dataclass(frozen=True)
class Endpoint:
    """Where the relay sends an agent's calls."""

    url: str
    headers: dict[str, str]
    paths: tuple[str, ...]


class TransientError(Exception):
    """A failure that may pass."""

    def __init__(
        self, cause: str, retry_after: float | None = None, *, timed_out: bool = False, throttled: bool = False
    ) -> None:
        super().__init__(cause)
        self.retry_after, self.timed_out, self.throttled = retry_after, timed_out, throttled


class Price(Strict):
    """Dollars for a million tokens."""

    input: NonNegativeFloat | None = None
    output: NonNegativeFloat | None = None
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ModelSettings(Strict):
    name: Text
    concurrency: PositiveInt = 16
    max_tokens: PositiveInt = 4096  # For calls that do not say.
    temperature: float = Field(0, ge=0, le=2)
    window: PositiveInt | None = None  # Tokens of prompt and reply together, if not what the server or the vendor says.
    patience: PositiveFloat = 120  # Seconds of nothing but failures that count as an outage.
    price: Price = Price()
    cache_prompts: bool = False  # For a provider that must be asked, and charges extra for what is never read again.


class Model(Protocol):
    """What is opened, priced and closed: a chat model or an embedder."""

    @property
    def settings(self) -> ModelSettings: ...

    @property
    def identity(self) -> dict[str, Any]:
        """All that decides what a request gets back. It is part of each cache key, and a run is bound to it."""

    @property
    def vendor(self) -> str | None:
        """Who charges for it, as `genai-prices` names them; "" if nobody can; None if we cannot tell."""

    async def open(self) -> None:
        """Get ready at no cost, or raise `UserError`."""

    async def close(self) -> None: ...


class Provider(Model, Protocol):
    @property
    def origin(self) -> str:
        """What tells its server from another that uses the same name. Runs share replies only within one origin."""

    def endpoint(self) -> Endpoint: ...

    async def complete(self, request: Request, seed: int) -> Completion:
        """One attempt. Raises `TransientError`, `Rejected`, or `Outage` where trying again cannot help."""
