"""The provider for a chat model that runs on this machine."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from metaharness.errors import UserError, require_extra
from metaharness.harness import Reply
from metaharness.models import replies
from metaharness.models.base import Completion, Endpoint, ModelSettings, Request, Usage
from metaharness.models.engines import openvino_engine
from metaharness.models.engines.base import Engine

_HALF_PRECISIONS = {"torch.bfloat16": "bf16", "torch.float16": "fp16"}  # By the type that weights are stored in.


class Settings(ModelSettings):
    """The settings that a local chat model and a local embedder share."""

    device: str | None = None  # By default a GPU, if there is one.


class ChatSettings(Settings):
    """The settings of a local chat model."""

    # A run or an export that names no precision was made in fp32, and stays in it.
    precision: Literal["auto", "int8", "fp32", "bf16", "fp16"] = "fp32"


class Local:
    """A chat model that OpenVINO runs if its precision is int8, and that transformers runs otherwise."""

    vendor = ""
    origin = ""

    def __init__(self, **settings: Any) -> None:
        self.settings = ChatSettings(**settings)
        self.served_window: int | None = None
        self._engine: Engine | None = None

    @property
    def identity(self) -> dict[str, Any]:
        identity = {"provider": "local", "name": self.settings.name}
        if self.precision != "fp32":  # Replies in fp32 keep the keys that they were stored under.
            identity["precision"] = self.precision
        return identity

    @cached_property
    def precision(self) -> str:
        """The precision that the model runs in, with `auto` resolved for this model and machine."""
        if self.settings.precision != "auto":
            return self.settings.precision
        with self._loading():
            if self._device != "cpu":
                return _HALF_PRECISIONS.get(str(self._config.dtype), "fp32")
            return "int8" if openvino_engine.can_run(self._config) else "fp32"

    def endpoint(self) -> Endpoint:
        raise UserError(
            "The local model cannot drive a proposer: set proposer.model=anthropic or proposer.model=openai."
        )

    async def open(self) -> None:
        with self._loading():
            if self.precision == "int8":
                await self._open_with_openvino()
            else:
                self._open_with_transformers()
        self.served_window = self._chat_format.window

    async def complete(self, request: Request, seed: int) -> Completion:
        assert self._engine
        prompt = self._chat_format.prompt(request, seed)
        output = await self._engine.generate(prompt)
        usage = Usage(prompt_tokens=len(prompt.tokens), completion_tokens=output.token_count)
        reply = Reply(
            text=output.text,
            finish_reason=output.finish_reason,
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
            logprobs=output.logprobs,
        )
        return Completion(
            reply,
            usage,
            dropped=request.used("tools") + tuple(request.options) + replies.ignored_parameters(request, reply),
        )

    async def count_tokens(self, request: Request) -> int:
        return len(self._chat_format.encode(request.messages))

    async def close(self) -> None:
        if self._engine:
            await self._engine.close()

    async def _open_with_openvino(self) -> None:
        if self.settings.device not in (None, "cpu") or not openvino_engine.can_run(self._config):
            raise UserError(
                f"{self.settings.name} cannot run in int8 here, which takes a Llama or a dense Granite, a CPU and "
                "the [local] extra: set model.precision=auto."
            )
        engine = openvino_engine.OpenVinoEngine()
        self._engine = engine  # Set before it starts, so that `close` ends it even if loading fails.
        await engine.start(self.settings.name, self._weights_version())
        _ = self._chat_format  # This loads the tokenizer while the engine loads the weights.
        await engine.wait_until_ready()

    def _open_with_transformers(self) -> None:
        from metaharness.models.engines.transformers_engine import TransformersEngine

        self._engine = TransformersEngine(
            name=self.settings.name,
            device=self._device,
            precision=self.precision,
            tokenizer=self._chat_format.tokenizer,
        )

    @cached_property
    def _chat_format(self) -> Any:
        from metaharness.models.engines.chat import ChatFormat

        with self._loading():
            return ChatFormat(self.settings.name)

    @cached_property
    def _config(self) -> Any:
        import transformers

        transformers.logging.set_verbosity_error()
        return transformers.AutoConfig.from_pretrained(self.settings.name)

    @cached_property
    def _device(self) -> str:
        import torch

        if self.settings.device:
            return self.settings.device
        return "cuda" if torch.cuda.is_available() else "cpu"

    def _weights_version(self) -> Any:
        """Return a value that changes when the weights do: the commit on the hub, or the times of a folder's files."""
        from transformers.utils import cached_file

        folder = Path(cached_file(self.settings.name, "config.json")).parent.absolute()
        if not Path(self.settings.name).is_dir():
            return folder.name  # The hub's cache names this folder after the commit.
        return [str(folder), sorted((file.name, file.stat().st_mtime_ns) for file in folder.iterdir())]

    @contextmanager
    def _loading(self) -> Iterator[None]:
        """Prepare for loading a part of the model in the block, and turn a failure there into a `UserError`."""
        require_extra("local", "torch", "transformers")
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")  # torch's threads would spin on cores that harnesses need.
        try:
            yield
        except (OSError, ValueError, RuntimeError, AssertionError) as error:
            cause, _, _ = str(error).strip().partition("\n")
            raise UserError(f"Cannot load {self.settings.name} ({cause}): check model.name and the network.") from error
