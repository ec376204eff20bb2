"""Runs a Llama or a dense Granite in 8 bits on a CPU. This is the host's side of `openvino_process`."""

import asyncio
import json
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import IO, Any

from metaharness.errors import Outage, Rejected
from metaharness.models.engines.base import Output, Prompt
from metaharness.storage import cache_folder, digest

_FORMAT = 1  # The version of a converted model's format. A model in another version is converted afresh.
_MAX_LINE_BYTES = 64 * 1024 * 1024


def can_run(config: Any) -> bool:
    """Return whether OpenVINO is installed, and `conversion` supports a model with this transformers config."""
    if find_spec("openvino_genai") is None or config.model_type not in ("llama", "granite", "granitemoehybrid"):
        return False
    unsupported_features = ("attention_bias", "mlp_bias", "num_local_experts", "quantization_config")
    return (
        not any(getattr(config, name, None) for name in unsupported_features)
        and all("attention" in kind for kind in getattr(config, "layer_types", None) or ())
        and getattr(config, "position_embedding_type", "rope") == "rope"
        and config.rope_parameters["rope_type"] in ("default", "llama3")
        and config.hidden_act == "silu"
    )


class OpenVinoEngine:
    """Sends prompts to a child process that runs the model, and matches its answers to the callers."""

    def __init__(self) -> None:
        self._request_ids = count()
        self._results: dict[int, asyncio.Future[Output]] = {}
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts until `close`
        self._process: asyncio.subprocess.Process | None = None
        self._reader: asyncio.Task[None] | None = None

    async def start(self, name: str, weights_version: Any) -> None:
        """Begin to load the model, converting it into the cache if this is its first use."""
        folder = cache_folder() / "models" / digest(_FORMAT, name, weights_version)[:16]
        if not folder.exists():
            await self._convert(name, folder)
        self._process = await self._spawn("openvino_process", folder)

    async def wait_until_ready(self) -> None:
        """Wait until the process has loaded the model. Raise `RuntimeError` if it ends instead."""
        assert self._process and self._process.stdout
        if await self._process.stdout.readline() != b"ready\n":
            raise RuntimeError(_describe_exit(self._stderr, await self._process.wait()))
        self._reader = asyncio.create_task(self._read_answers(self._process))

    async def generate(self, prompt: Prompt) -> Output:
        assert self._process and self._process.stdin and self._reader
        request_id = next(self._request_ids)
        result: asyncio.Future[Output] = asyncio.Future()
        self._results[request_id] = result
        if not self._reader.done():
            self._process.stdin.write(json.dumps({"id": request_id, "prompt": asdict(prompt)}).encode() + b"\n")
        # The reader ends only when the process does.
        answer_or_end: list[asyncio.Future[Any]] = [result, self._reader]
        try:
            await asyncio.wait(answer_or_end, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._results[request_id]
        if result.done():
            return result.result()
        cause = _describe_exit(self._stderr, await self._process.wait())
        raise Outage(f"The local model failed ({cause}). If memory ran out, lower model.concurrency.")

    async def close(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
        if self._reader:
            await self._reader
        self._stderr.close()

    async def _convert(self, name: str, folder: Path) -> None:
        """Convert the model in a child process. `folder` appears only when it is complete."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "model")
            draft.mkdir()
            self._process = await self._spawn("conversion", name, draft)
            await self._process.communicate()
            if self._process.returncode:
                raise RuntimeError(_describe_exit(self._stderr, self._process.returncode))
            with suppress(OSError):  # Another process has converted it meanwhile.
                draft.rename(folder)

    async def _spawn(self, module: str, *arguments: str | Path) -> asyncio.subprocess.Process:
        """Start a module of this package as a child process."""
        command = [sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments]
        return await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=self._stderr,
            limit=_MAX_LINE_BYTES,
            start_new_session=True,
        )

    async def _read_answers(self, process: asyncio.subprocess.Process) -> None:
        """Hand each answer of the process to the caller that waits for it, until the process ends."""
        assert process.stdout
        async for line in process.stdout:
            if not line.endswith(b"\n"):  # The process died in the middle of a line.
                return
            answer = json.loads(line)
            result = self._results.get(answer["id"])
            if result is None:  # Its caller has gone.
                continue
            if "refused" in answer:
                result.set_exception(Rejected(answer["refused"]))
            else:
                result.set_result(Output(**answer["output"]))


def _describe_exit(stderr: IO[bytes], exit_code: int) -> str:
    """Return why a process ended: its exit code, and the last line that it wrote to `stderr`."""
    stderr.seek(0)
    lines = stderr.read().decode(errors="replace").strip().splitlines()
    return f"exit code {exit_code}: {lines[-1]}" if lines else f"exit code {exit_code}"
