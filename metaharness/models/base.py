"""The `Model` and `Provider` protocols, and the records that pass between the gateway and a provider."""

import json
from collections.abc import Collection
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
    field_validator,
    model_validator,
)

from metaharness.errors import Rejected
from metaharness.harness import Reply
from metaharness.models import shapes

Schema = TypeVar("Schema", bound=BaseModel)

# The fields of a request that are part of every cache key.
_ORIGINAL_KEY_FIELDS = ("messages", "max_tokens", "temperature", "stop", "choices", "tools")


def _replace_lone_surrogates(text: str) -> str:
    return text.encode(errors="replace").decode()


# A string that is not empty.
Text = Annotated[str, Field(min_length=1)]

# A string from a harness, limited in length and made safe to encode as UTF-8.
Sendable = Annotated[str, Field(max_length=1024 * 1024), AfterValidator(_replace_lone_surrogates)]


class Strict(BaseModel):
    """A frozen record that is checked when it is made, for values that come from outside."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


def checked(schema: type[Schema], arguments: Any) -> Schema:
    """Validate the arguments of a harness's call against `schema`. Raise `Rejected` with the first fault."""
    try:
        return schema.model_validate(arguments)
    except ValidationError as error:
        fault = error.errors()[0]
        location = ".".join(str(step) for step in fault["loc"])
        raise Rejected(f"bad request: {location}: {fault['msg']}") from error


class Part(BaseModel, extra="allow"):
    """One text or image in the content of a message."""

    type: Literal["text", "image_url"]
    text: str | None = None
    image_url: dict[str, str] | None = None


class Message(BaseModel, extra="allow"):
    """The fields of a chat message that are checked. Any others are passed on as they are."""

    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None


class Request(Strict):
    """One call to a chat model, in the OpenAI chat shape."""

    messages: list[dict[str, Any]] = Field(min_length=1)
    max_tokens: PositiveInt
    temperature: float = Field(ge=0, le=2)
    stop: list[Text] = []
    choices: list[Text] = []
    tools: list[dict[str, Any]] = []
    response_format: dict[str, Any] | None = None  # A JSON schema that the reply must follow.
    logprobs: int | None = Field(None, ge=0, le=20)  # If set, with this many alternatives to each token.
    # An application's other parameters, such as `tool_choice`. A provider sends those that it knows.
    options: dict[str, Any] = {}

    @field_validator("response_format")
    @classmethod
    def _as_bare_schema(cls, given: dict[str, Any] | None) -> Any:
        return shapes.bare_schema(given)

    @model_validator(mode="after")
    def _check_messages(self) -> Self:
        for message in self.messages:
            Message.model_validate(message)
        if self.choices and self.response_format:
            raise ValueError("give choices or response_format, and not both")
        self.prompt_bytes()  # This raises if the prompt cannot be sent as JSON in UTF-8.
        return self

    def key_fields(self) -> dict[str, Any]:
        """Return the fields that go into the cache key of this request's reply.

        A field that a later release adds counts only where it is set, so that old keys stay valid.
        """
        original_fields = {name: getattr(self, name) for name in _ORIGINAL_KEY_FIELDS}
        later_fields = self.model_dump(exclude=set(_ORIGINAL_KEY_FIELDS), exclude_defaults=True)
        return original_fields | later_fields

    def prompt_bytes(self) -> int:
        """Return the size of the messages and tools as JSON."""
        return len(json.dumps([self.messages, self.tools], ensure_ascii=False, allow_nan=False).encode())

    def used(self, *names: str) -> tuple[str, ...]:
        """Return those of the optional parameters `names` that this request sets."""
        return tuple(name for name in names if getattr(self, name) not in ([], {}, None))

    def options_but(self, known: Collection[str]) -> tuple[str, ...]:
        """Return the names of the options that are not among those that a provider knows."""
        return tuple(name for name in self.options if name not in known)


@dataclass(frozen=True)
class Usage:
    """The tokens that a call is billed for."""

    prompt_tokens: int = 0  # Includes the tokens read from and written to the provider's prompt cache.
    completion_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(frozen=True)
class Completion:
    """A provider's answer to one request."""

    reply: Reply
    usage: Usage
    dropped: tuple[str, ...] = ()  # The parameters that were left out because the provider does not support them.
    seconds: float | None = None  # What the call took when it was made, without any wait in our own queues.


@dataclass(frozen=True)
class Endpoint:
    """Where the relay sends an agent's calls."""

    url: str
    headers: dict[str, str]
    paths: tuple[str, ...]


FailureKind = Literal[
    "throttled",  # The provider asks for fewer calls.
    "unavailable",  # The provider says that it is down.
    "no answer",  # The connection, or a proxy, has failed or timed out.
    "error",  # The server took the request, and failed on it.
]


class TransientError(Exception):
    """A call failed, but trying again may succeed."""

    def __init__(
        self,
        cause: str,
        kind: FailureKind = "unavailable",
        *,
        retry_after: float | None = None,
        billed: bool = False,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(cause)
        self.kind = kind
        self.retry_after = retry_after  # The seconds that the provider asks us to wait.
        self.billed = billed  # Whether the model may have run, so that the call may be charged for.
        self.usage = usage  # What it is charged for, if the provider has said.


class Price(Strict):
    """A model's prices, in dollars for a million tokens."""

    input: NonNegativeFloat | None = None
    output: NonNegativeFloat | None = None
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ModelSettings(Strict):
    """The settings that every model has."""

    name: Text
    concurrency: PositiveInt = 16
    max_tokens: PositiveInt = 4096  # The default, for calls that set no limit.
    temperature: float = Field(0, ge=0, le=2)
    # The most tokens of prompt and reply together. By default the server or the table of prices supplies it.
    window: PositiveInt | None = None
    patience: PositiveFloat = 120  # Seconds of nothing but failures that count as an outage.
    price: Price = Price()
    # Whether to ask the provider to cache prompts. It charges extra for that, even if a prompt is never read again.
    cache_prompts: bool = False


class Model(Protocol):
    """A chat model or an embedder, as far as is needed to open, price and close it."""

    @property
    def settings(self) -> ModelSettings: ...

    @property
    def identity(self) -> dict[str, Any]:
        """The settings that can change a reply. They are part of each cache key, and a run is bound to them."""

    @property
    def vendor(self) -> str | None:
        """Who charges for the model, as `genai-prices` names them. It is "" for a free model, and None if unknown."""

    async def open(self) -> None:
        """Get ready for calls without spending anything, or raise `UserError`."""

    async def close(self) -> None: ...


class Provider(Model, Protocol):
    """A chat model."""

    @property
    def origin(self) -> str:
        """Tells apart servers that use the same model name. Runs share cached replies only within one origin."""

    def endpoint(self) -> Endpoint:
        """Return where the relay should send an agent's calls, or raise `UserError` if there is no such place."""

    async def complete(self, request: Request, seed: int) -> Completion:
        """Try the request once. Raise `TransientError` if a retry may help, and otherwise `Rejected` or `Outage`."""
