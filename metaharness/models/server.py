"""Serves the local model and embedder through OpenAI's API, for a machine with no GPU."""

import asyncio
import secrets
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from metaharness.errors import Rejected, UserError
from metaharness.listening import BODY_BYTES, listening
from metaharness.models.base import Provider, Request, checked
from metaharness.models.embedders import Embedder
from metaharness.models.tokens import KnowsTokens


async def serve(model: Provider, embedder: Embedder, host: str, port: int) -> None:
    """Open the model and serve it with the embedder until this is cancelled. Then close both."""
    handlers = _Handlers(model, embedder)
    app = web.Application(client_max_size=BODY_BYTES, middlewares=[_refuse_bad_requests])
    app.router.add_get("/health", handlers.list_models)
    app.router.add_get("/v1/models", handlers.list_models)
    app.router.add_post("/tokenize", handlers.tokenize)
    app.router.add_post("/v1/chat/completions", handlers.chat)
    app.router.add_post("/v1/embeddings", handlers.embed)
    try:
        await model.open()
        async with listening(app, host, port) as bound_port:
            print(f"Serving {model.settings.name} at http://{host}:{bound_port}/v1", flush=True)
            await asyncio.Future()  # It never completes.
    finally:
        await model.close()
        await embedder.close()


class _Handlers:
    """Answers the server's routes."""

    def __init__(self, model: Provider, embedder: Embedder) -> None:
        self._model = model
        self._embedder = embedder

    async def list_models(self, request: web.Request) -> web.Response:
        window = self._model.served_window if isinstance(self._model, KnowsTokens) else None
        # The owner "vllm" tells clients that this server takes vLLM's `structured_outputs.choice`.
        entry = {"id": self._model.settings.name, "object": "model", "owned_by": "vllm", "max_model_len": window}
        return web.json_response({"data": [entry]})

    async def tokenize(self, request: web.Request) -> web.Response:
        if not isinstance(self._model, KnowsTokens):
            raise web.HTTPNotFound
        body = await request.json()
        count = await self._model.count_tokens(self._read_request(body))
        return web.json_response({"count": count})

    async def chat(self, request: web.Request) -> web.Response:
        body = await request.json()
        completion = await self._model.complete(self._read_request(body), body.get("seed", secrets.randbits(32)))
        choice = {"index": 0, "message": completion.reply.message, "finish_reason": completion.reply.finish_reason}
        if completion.reply.logprobs:
            choice["logprobs"] = {"content": completion.reply.logprobs}
        usage = {
            "prompt_tokens": completion.usage.prompt_tokens,
            "completion_tokens": completion.usage.completion_tokens,
            "total_tokens": completion.usage.prompt_tokens + completion.usage.completion_tokens,
        }
        return web.json_response(
            {"object": "chat.completion", "model": self._model.settings.name, "choices": [choice], "usage": usage}
        )

    async def embed(self, request: web.Request) -> web.Response:
        body = await request.json()
        texts = body["input"]
        if isinstance(texts, str):
            texts = [texts]
        vectors, _ = await self._embedder.embed(texts)
        rows = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors.tolist())]
        return web.json_response({"data": rows})

    def _read_request(self, body: dict[str, Any]) -> Request:
        """Convert the body of a Chat Completions call, filling in the model's defaults, or raise `Rejected`."""
        if body.get("stream"):
            raise Rejected("this server does not stream")
        defaults = self._model.settings
        stop = body.get("stop") or []
        structured_outputs = body.get("structured_outputs") or {}
        arguments = {
            "messages": body["messages"],
            "max_tokens": body.get("max_tokens") or body.get("max_completion_tokens") or defaults.max_tokens,
            "temperature": body.get("temperature", defaults.temperature),
            "stop": [stop] if isinstance(stop, str) else stop,
            "choices": structured_outputs.get("choice", []),
            "response_format": body.get("response_format"),
            "logprobs": (body.get("top_logprobs") or 0) if body.get("logprobs") else None,
        }
        return checked(Request, arguments)


@web.middleware
async def _refuse_bad_requests(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Answer with status 400 if a handler raises one of the errors that a malformed request causes."""
    try:
        return await handler(request)
    except (Rejected, UserError, ValueError, LookupError, TypeError, AttributeError) as error:
        return web.json_response({"error": {"message": str(error)}}, status=400)
