"""The harness contract: what `learn` and `solve` are given."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from metaharness.harness.answers import read_answer
from metaharness.harness.values import as_json_text, as_text, read_json

Prompt = str | Sequence[Mapping[str, Any]]
# Sends a request to a service of the host, as in `ask("log", fields)`, and returns its reply.
Ask = Callable[[str, dict[str, Any]], Any]
T = TypeVar("T")

_TEMPLATE_TOKENS = 256  # More than a chat template adds to a prompt.


class ModelError(Exception):
    """The request was refused, for example as longer than the model's window. A harness may catch it."""


class ToolError(Exception):
    """One of the task's tools raised. A harness may catch it."""


@dataclass(frozen=True)
class Range:
    """Declares a tunable number, both ends included: `SHOTS: Annotated[int, Range(1, 8)] = 4`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not self.low <= self.high:
            raise ValueError("a Range goes from low to high")


@dataclass(frozen=True)
class Example:
    """A training example. Under the online protocol it also tells how the harness did on it."""

    input: Any  # Text, unless the task asks for structure. Then it may be any JSON value, as the target may.
    target: Any = None
    prediction: Any = None
    score: float | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    def as_text(self) -> Self:
        """Return this example with its input and its target as text for a prompt."""
        return replace(self, input=as_text(self.input), target=as_json_text(self.target))


@dataclass(frozen=True)
class TaskInfo:
    """What a harness is told about its task. `labels` is empty if the data set does not list them."""

    instruction: str
    labels: list[str] = field(default_factory=list)
    json_targets: bool = False  # Whether the targets are JSON values, and not text.

    def read_answer(self, reply_text: str) -> Any:
        """Return the answer in a reply, in the form that this task's targets have."""
        answer = read_answer(reply_text, self.labels)
        return read_json(answer) if self.json_targets else answer


@dataclass(frozen=True)
class Reply:
    """What the model said. `tool_calls` have the OpenAI chat shape."""

    text: str
    reasoning: str = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    finish_reason: str = "stop"
    prompt_tokens: int = 0
    completion_tokens: int = 0
    # If they were asked for: each token's `token` and `logprob`, and the same for its alternatives in `top_logprobs`.
    logprobs: list[dict[str, Any]] = field(default_factory=list)

    @property
    def truncated(self) -> bool:
        """Whether `max_tokens` cut the reply off."""
        return self.finish_reason == "length"

    @property
    def message(self) -> dict[str, Any]:
        """This reply as the next message of a conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.text}
        if self.tool_calls:
            message["tool_calls"] = self.tool_calls
        return message


@dataclass(frozen=True)
class Hit:
    """A solved problem from the corpus. `score` is BM25 or the cosine, and 0 in a sample."""

    id: int
    score: float
    problem: str
    solution: str
    answer: str = ""
    source: str = ""
    topic: str = ""
    difficulty: float | None = None


class Corpus:
    """The math task's corpus of solved problems.

    Both methods take these filters: `source` and `topic`, each a name or a list of names, and `min_difficulty`,
    `max_difficulty`, `min_solution_length` and `max_solution_length`.
    """

    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def search(
        self, query: str, k: int = 3, *, method: str = "bm25", field: str = "problem", **filters: Any
    ) -> list[Hit]:
        """Return the `k` entries that match the query best.

        `method` is "bm25" or "dense". `field` is the part of an entry that is searched: "problem" or "solution".
        """
        request = {"query": query, "k": k, "method": method, "field": field, "filters": filters}
        return [Hit(**hit) for hit in self._ask("corpus.search", request)]

    def sample(self, k: int = 3, *, seed: int | None = None, **filters: Any) -> list[Hit]:
        """Return `k` random entries.

        Each example gets its own draw, which is the same in every rerun. With a `seed`, all examples get the same draw.
        """
        return [Hit(**hit) for hit in self._ask("corpus.sample", {"k": k, "seed": seed, "filters": filters})]


@dataclass(frozen=True)
class ShellResult:
    output: str  # Standard output and standard error together.
    exit_code: int
    timed_out: bool = False


class Shell:
    """The shell of the terminal task's container."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def run(self, command: str, timeout: float = 60) -> ShellResult:
        """Run a command in a new bash in the task's container."""
        return ShellResult(**self._ask("shell", {"command": command, "timeout": timeout}))


class Tools:
    """The task's own functions, which run in the host: `ctx.tools.NAME(...)`. Arguments and results are JSON."""

    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)

        def call(*arguments: Any, **named: Any) -> Any:
            try:
                return self._ask("tools", {"name": name, "arguments": arguments, "named": named})
            except ModelError as error:
                raise ToolError(str(error)) from None

        return call


class Context:
    """A harness's only access to the world outside its sandbox.

    Every method sends a request to the host, which traces it. Threads may share a context, and
    their requests are served one at a time. `llm_many` is the way to make calls at once.
    """

    def __init__(
        self, task: TaskInfo, ask: Ask, window: int = 32_768, calls_left: int = 2000, images: Sequence[str] = ()
    ) -> None:
        self.task = task
        self.images = list(images)  # The paths of the image files that this example's input names.
        self.window = window  # The limit on a prompt and its reply together, in tokens.
        self.calls_left = calls_left  # How many more model calls this example, or learning, may make.
        self.corpus = Corpus(ask)
        self.shell = Shell(ask)
        self.tools = Tools(ask)
        self._ask = ask

    def llm(
        self,
        prompt: Prompt,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        stop: str | Sequence[str] | None = None,
        choices: Iterable[str] | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        response_format: Mapping[str, Any] | None = None,
        logprobs: bool | int = False,
        images: Sequence[str] = (),
    ) -> Reply:
        """Call the frozen model with a string, or with messages in the OpenAI chat shape.

        `response_format` is a JSON schema for the reply. `logprobs` is True, or a number of alternatives to each token.
        `images` are added to the last message. Each is a URL, or a path from this input or from a training input.
        """
        request = {
            "prompt": prompt,
            "choices": choices,
            "max_tokens": max_tokens,
            "temperature": temperature,
            "stop": stop,
            "tools": tools,
            "response_format": response_format,
            "logprobs": logprobs,
            "images": images,
        }
        return self.llm_many([request])[0]

    def llm_many(self, requests: Iterable[Prompt | Mapping[str, Any]]) -> list[Reply]:
        """Make several calls at once. Each is a prompt, or a dict of the arguments of `llm`."""
        batch = [as_request(request) for request in requests]
        self.calls_left -= len(batch)
        replies = self._ask("llm", {"requests": batch})
        return [Reply(**reply) for reply in replies]

    def count_tokens(self, prompt: Prompt) -> int:
        """Return how many tokens the model would read, or a high estimate if the provider cannot count. It is free."""
        return int(self._ask("count_tokens", as_request(prompt)))

    def fit(self, items: Sequence[T], prompt: Callable[[list[T]], Prompt], max_tokens: int | None = None) -> list[T]:
        """Return as many of the first `items` as `prompt(items)` has room for.

        The room is three quarters of the window, which leaves the rest for the reply, or `max_tokens` if that is less.
        """
        room = self.window * 3 // 4
        if max_tokens is not None:
            room = min(max_tokens, room)

        def is_too_long(count: int) -> bool:
            candidate = prompt(list(items[:count]))
            size = len(json.dumps(candidate, ensure_ascii=False).encode(errors="replace"))
            if size + _TEMPLATE_TOKENS <= room:  # No token is shorter than a byte, so there is no need to count.
                return False
            return self.count_tokens(candidate) > room

        if not is_too_long(len(items)):
            return list(items)
        # A binary search for the largest count that is not too long.
        count = bisect_right(range(1, len(items)), False, key=is_too_long)
        return list(items[:count])

    def embed(self, texts: Iterable[str]) -> list[list[float]]:
        """Return an embedding of each text, as a unit vector."""
        if isinstance(texts, str):
            raise TypeError("embed takes a list of texts")
        return list(self._ask("embed", {"texts": list(texts)}))

    def log(self, **fields: Any) -> None:
        """Put a note in this example's trace."""
        self._ask("log", fields)


def as_request(given: Prompt | Mapping[str, Any]) -> dict[str, Any]:
    """Turn a prompt, or a dict of the arguments of `llm`, into the request that the host expects."""
    request: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"prompt": given}
    prompt = request.pop("prompt", None)
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    request.setdefault("messages", messages)
    images = request.pop("images", None)
    if images:
        request["messages"] = _with_images(request["messages"], [images] if isinstance(images, str) else images)
    if isinstance(request.get("logprobs"), bool):
        request["logprobs"] = 0 if request["logprobs"] else None  # The host is told the number of alternatives.
    for name in ("stop", "choices"):
        value = request.get(name)
        if isinstance(value, str):
            request[name] = [value]
        elif value is not None:
            request[name] = list(value)
    return {name: value for name, value in request.items() if value is not None}


def _with_images(messages: Sequence[Mapping[str, Any]], images: Sequence[str]) -> list[Mapping[str, Any]]:
    *earlier, last = messages
    parts = last["content"]
    if isinstance(parts, str):
        parts = [{"type": "text", "text": parts}]
    image_parts = [{"type": "image_url", "image_url": {"url": image}} for image in images]
    return [*earlier, {**last, "content": [*parts, *image_parts]}]
