"""Notices when a server cuts a prompt to its window and answers as if it had read it all, which Ollama does."""

from collections.abc import Awaitable, Callable

from metaharness.errors import Outage, Rejected
from metaharness.models.base import Completion, Provider, Request
from metaharness.models.tokens import least_prompt_count, rough_prompt_count

_SMALLEST_WINDOW = 100
_USUAL_WINDOWS = {2**power - margin for power in range(10, 21) for margin in (0, 1)}
_PADDING = "1, 2, 3, 4, 5, 6, 7, 8.\n"


class CutPromptCheck:
    """Where the usage of a reply looks too small, the prompt is sent again with a few words added at its start.

    If the server then counts no more tokens than before, it has cut the prompt.
    """

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._longest_whole_prompt = 0  # The rough count of the longest prompt that is known to have been read whole.
        self._usage_is_constant = False

    async def check(
        self, request: Request, completion: Completion, send: Callable[[Request], Awaitable[Completion | Rejected]]
    ) -> None:
        """If the prompt was cut, raise `Rejected` where the harness knew the window, and otherwise `Outage`."""
        if not self._is_suspect(request, completion):
            return
        counted = completion.usage.prompt_tokens
        padded = await send(_padded(request))
        if isinstance(padded, Rejected) or padded.usage.prompt_tokens > counted:
            self._longest_whole_prompt = max(self._longest_whole_prompt, rough_prompt_count(request))
            return
        trivial = await send(Request(messages=[{"role": "user", "content": "OK"}], max_tokens=1, temperature=0))
        if isinstance(trivial, Rejected) or trivial.usage.prompt_tokens >= counted:
            self._usage_is_constant = True  # It says nothing about any prompt.
            return

        settings = self._provider.settings
        problem = f"a prompt of about {rough_prompt_count(request):,} tokens was cut to {counted:,} by the server"
        if settings.window and max(rough_prompt_count(request), counted + 1) >= settings.window:
            raise Rejected(f"the prompt is too long for the context window of {settings.window:,} tokens: {problem}")
        raise Outage(
            f"{settings.name} did not read all of its input: {problem}, whose context window is too small. Raise that, "
            f"for Ollama with OLLAMA_CONTEXT_LENGTH, or tell harnesses of it with model.window={counted}."
        )

    def _is_suspect(self, request: Request, completion: Completion) -> bool:
        counted = completion.usage.prompt_tokens
        if counted < _SMALLEST_WINDOW or "usage" in completion.dropped or self._usage_is_constant:
            return False
        is_at_risk = (
            counted < least_prompt_count(request)
            or counted in _USUAL_WINDOWS
            or getattr(self._provider, "cuts_long_prompts", False)
        )
        return is_at_risk and rough_prompt_count(request) > self._longest_whole_prompt


def _padded(request: Request) -> Request:
    """Add words to the oldest message that a server may drop. It keeps system messages for as long as it can."""
    messages = [dict(message) for message in request.messages]
    oldest = next((message for message in messages if message["role"] not in ("system", "developer")), messages[0])
    content = oldest.get("content") or ""
    oldest["content"] = (
        _PADDING + content if isinstance(content, str) else [{"type": "text", "text": _PADDING}, *content]
    )
    return request.model_copy(update={"messages": messages, "max_tokens": 1, "stop": [], "choices": []})
