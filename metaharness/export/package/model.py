"""Answers the harness's calls to `ctx.llm` and `ctx.count_tokens`, with the provider's SDK."""

import asyncio
import importlib
import inspect
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from metaharness.harness import ModelError
from metaharness.models import rough_tokens, shapes

Json = dict[str, Any]

_REFUSED_STATUSES = (400, 413, 422)  # The request is at fault. For any other error, the SDK's exception is passed on.
_PARAMETERS_THAT_SOME_LACK = ("max_tokens", "temperature", "stop", "logprobs", "response_format")
_SAYS_UNSUPPORTED = re.compile(r"unsupported|not support|unrecognized|unknown (field|parameter)|not permitted", re.I)
_REASONING = re.compile(r"\A(?:\s*<think>)?(.*?)</think>\s*|\A\s*<think>(.*)", re.DOTALL)
_FINISH_REASONS = {
    **dict.fromkeys(["length", "max_tokens", "model_context_window_exceeded"], "length"),
    **dict.fromkeys(["tool_calls", "tool_use"], "tool_calls"),
    **dict.fromkeys(["content_filter", "refusal"], "refusal"),
}
_MAX_STOPS = 4
_LONGEST_REPLY_SECONDS = 600

_default_clients: dict[int, Any] = {}  # By the id of their process, since a fork must not use its parent's sockets.
_is_vllm_by_url: dict[str, bool] = {}
_refused_parameters_by_url: dict[str, set[str]] = {}  # The parameters that each server has refused.


class Model:
    """Serves one call of `solve`."""

    def __init__(self, settings: Json, client: Any = None, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._settings = settings
        self._given_client = client
        self._loop = loop
        self._calls = 0

    def answer(self, service: str, arguments: Json) -> Any:
        if service == "log":
            return None
        if service == "count_tokens":
            return self._count_tokens(arguments)
        if service != "llm":
            raise ModelError(f"a standalone export has no {service}")
        requests = arguments["requests"]
        self._calls += len(requests)
        if self._calls > self._settings["max_calls"]:
            raise RuntimeError(f"the harness is over its cap of {self._settings['max_calls']} model calls")
        if len(requests) <= 1:
            return [self._complete(request) for request in requests]
        with ThreadPoolExecutor(len(requests)) as threads:
            return list(threads.map(self._complete, requests))

    @property
    def _client(self) -> Any:
        if self._given_client is not None:
            return self._given_client
        if os.getpid() not in _default_clients:
            _default_clients[os.getpid()] = self._new_client()
        return _default_clients[os.getpid()]

    def _new_client(self) -> Any:
        settings = self._settings
        prefix = settings["sdk"].upper()
        base_url = os.environ.get(f"{prefix}_BASE_URL") or settings["base_url"]
        api_key = os.environ.get(settings["api_key_env"] or "") or os.environ.get(f"{prefix}_API_KEY")
        if not settings["may_use_default_url"]:
            if not base_url:
                raise RuntimeError(f"set {prefix}_BASE_URL to the server of {settings['model']}")
            api_key = api_key or "none"  # One's own server may need no key, but the SDK does.
        sdk = importlib.import_module(settings["sdk"])
        return (sdk.Anthropic if self._is_anthropic else sdk.OpenAI)(base_url=base_url, api_key=api_key)

    @property
    def _is_anthropic(self) -> bool:
        return bool(self._settings["sdk"] == "anthropic")

    def _complete(self, request: Json) -> Json:
        request = {name: self._settings[name] for name in ("max_tokens", "temperature")} | request
        request["response_format"] = shapes.bare_schema(request.get("response_format"))
        choices = request.get("choices")
        chooses_through_schema = bool(choices) and not request.get("tools") and not self._is_vllm()
        if choices and chooses_through_schema:
            room = request["max_tokens"] + shapes.CHOICE_WRAPPER_TOKENS
            request |= {"response_format": shapes.schema_of_choices(choices), "max_tokens": room, "stop": []}
        try:
            reply = self._ask_anthropic(request) if self._is_anthropic else self._ask_openai(request)
        except Exception as error:
            if getattr(error, "status_code", None) in _REFUSED_STATUSES:
                raise ModelError(str(error)) from error
            raise

        reasoning = _REASONING.match(reply["text"])
        if reasoning:
            reply |= {
                "text": reply["text"][reasoning.end() :],
                "reasoning": (reasoning[1] or reasoning[2] or "").strip(),
            }
        if choices and chooses_through_schema:
            reply["text"] = shapes.choice_in(reply["text"], choices) or reply["text"]
        stop_positions = [reply["text"].index(stop) for stop in request.get("stop", ()) if stop in reply["text"]]
        if stop_positions:
            reply |= {"text": reply["text"][: min(stop_positions)], "finish_reason": "stop"}
        return reply

    def _ask_openai(self, request: Json) -> Json:
        lacking = _refused_parameters_by_url.setdefault(self._url, set())
        while True:
            body = self._openai_body(request, lacking)
            try:
                response = self._wait_for(self._client.chat.completions.create(**body))
                break
            except Exception as error:
                refused = _parameter_refused_by(str(error), body)
                if refused is None:
                    raise
                lacking.add(refused)

        [choice] = response.choices
        message = choice.message
        logprobs = getattr(choice.logprobs, "content", None) or []
        return {
            "text": message.content or "",
            "reasoning": getattr(message, "reasoning", None) or getattr(message, "reasoning_content", None) or "",
            "tool_calls": [call.model_dump() for call in message.tool_calls or []],
            "finish_reason": _FINISH_REASONS.get(choice.finish_reason, "stop"),
            "prompt_tokens": getattr(response.usage, "prompt_tokens", 0),
            "completion_tokens": getattr(response.usage, "completion_tokens", 0),
            "logprobs": [token.model_dump() for token in logprobs],
        }

    def _openai_body(self, request: Json, lacking: set[str]) -> Json:
        body = {
            "model": self._settings["model"],
            "messages": request["messages"],
            "temperature": request["temperature"],
        }
        body["max_completion_tokens" if "max_tokens" in lacking else "max_tokens"] = request["max_tokens"]
        if request.get("stop"):
            body["stop"] = request["stop"][:_MAX_STOPS]
        if request.get("tools"):
            body["tools"] = request["tools"]
        if request["response_format"]:
            body["response_format"] = shapes.openai_response_format(request["response_format"])
        if request.get("logprobs") is not None and "logprobs" not in lacking:
            body["logprobs"] = True
            if request["logprobs"]:
                body["top_logprobs"] = request["logprobs"]
        body["extra_body"] = dict(self._settings["extra"])
        if request.get("choices") and self._is_vllm():
            body["extra_body"]["structured_outputs"] = {"choice": request["choices"]}
        return {name: value for name, value in body.items() if name not in lacking}

    def _ask_anthropic(self, request: Json) -> Json:
        body = shapes.anthropic_body(request)
        if request["response_format"] not in (None, {"type": "object"}):
            schema = importlib.import_module("anthropic").transform_schema(request["response_format"])
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        create = self._client.messages.create
        message = self._wait_for(create(model=self._settings["model"], timeout=_LONGEST_REPLY_SECONDS, **body))
        return {
            "text": "".join(block.text for block in message.content if block.type == "text"),
            "tool_calls": [
                {
                    "id": block.id,
                    "type": "function",
                    "function": {"name": block.name, "arguments": json.dumps(block.input)},
                }
                for block in message.content
                if block.type == "tool_use"
            ],
            "finish_reason": _FINISH_REASONS.get(message.stop_reason, "stop"),
            "prompt_tokens": message.usage.input_tokens,
            "completion_tokens": message.usage.output_tokens,
        }

    def _count_tokens(self, request: Json) -> int:
        """Ask the server if it can count, and otherwise estimate, as the search did."""
        model = self._settings["model"]
        with suppress(Exception):
            if self._is_anthropic:
                prompt = shapes.anthropic_body(request | {"max_tokens": 1})
                del prompt["max_tokens"]
                return int(self._wait_for(self._client.messages.count_tokens(model=model, **prompt)).input_tokens)
            if self._is_vllm():
                url = self._url.rstrip("/").removesuffix("/v1") + "/tokenize"
                return int(
                    self._wait_for(self._client.post(url, body=request | {"model": model}, cast_to=object))["count"]
                )
        return rough_tokens.of_prompt(request["messages"], request.get("tools", []))

    @property
    def _url(self) -> str:
        return str(getattr(self._client, "base_url", ""))

    def _is_vllm(self) -> bool:
        if self._url not in _is_vllm_by_url:
            owner = None
            if not self._is_anthropic:
                with suppress(Exception):  # Not every server lists its models.
                    owner = self._wait_for(self._client.models.list()).data[0].owned_by
            _is_vllm_by_url[self._url] = owner == "vllm"
        return _is_vllm_by_url[self._url]

    def _wait_for(self, result: Any) -> Any:
        """An asynchronous client's call runs on the event loop that `asolve` was awaited in."""
        if not inspect.isawaitable(result):
            return result
        if self._loop is None:
            raise TypeError("an asynchronous client needs asolve")

        async def awaited() -> Any:
            return await result

        return asyncio.run_coroutine_threadsafe(awaited(), self._loop).result()


def _parameter_refused_by(error: str, body: Json) -> str | None:
    """Return the parameter of a call that an error says is unsupported, if there is one."""
    if not _SAYS_UNSUPPORTED.search(error):
        return None
    named = [name for name in _PARAMETERS_THAT_SOME_LACK if name in body and re.search(rf"\b{name}\b", error)]
    return named[0] if named else None
