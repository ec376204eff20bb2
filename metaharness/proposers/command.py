"""`proposer=command`: any program of the user's, run in the sandbox."""

import codecs
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from pydantic import PositiveFloat, validate_call

from metaharness.errors import UserError, last_line
from metaharness.models.base import Provider
from metaharness.models.relay import Relay
from metaharness.proposers.base import Proposer, supervised
from metaharness.proposers.workspace import Workspace

_MAX_OUTPUT_BYTES = 64 << 20
_SCRIPT_NAME = re.compile(r"[^\s=]+\.(py|sh|js)")


class Command(Proposer):
    name = "command"
    is_agent = True
    confined = True

    def __init__(self, command: str, readable: list[Path], timeout: float, model: Provider | None = None) -> None:
        self.model = model
        self._configure(command=command, readable=readable, timeout=timeout)

    @validate_call
    def _configure(self, command: str, readable: list[Path], timeout: PositiveFloat) -> None:
        try:
            words = [command] if _is_file(command) else shlex.split(command)  # A file's name may have spaces.
        except ValueError as error:
            raise UserError(f"proposer.command cannot be split into words ({error}): close its quotes.") from error
        # The program starts in another folder, so files get their full paths. To name a file makes it readable.
        files = {word: Path(word).expanduser().absolute() for word in words if _is_file(word)}
        self._argv = [str(files.get(word, word)) for word in words]
        self._readable = [*files.values(), *(path.expanduser().absolute() for path in readable)]
        self._timeout = timeout

    def check(self, sources: Sequence[str]) -> None:
        for word in self._argv:
            if _SCRIPT_NAME.fullmatch(word) and not os.path.isfile(word) and not shutil.which(word):
                raise UserError(f"proposer.command names {word}, which does not exist: correct its path.")
        program_name = self._argv[0] if self._argv else ""
        if program_name in ("python", "python3"):  # The sandbox provides these.
            return
        program = shutil.which(program_name)
        if program is None:
            raise UserError(f"proposer.command={shlex.join(self._argv)} is not a program: check its path, or chmod +x.")
        self._argv[0] = program
        self._readable.append(Path(program))

    async def propose(self, workspace: Workspace) -> str:
        async with workspace.relay() as relay:
            return await supervised(self._run(workspace, relay), relay, self._timeout)

    async def _run(self, workspace: Workspace, relay: Relay | None) -> str:
        env = {"METAHARNESS_MODEL": self.model.settings.name} if self.model else {}
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        output_bytes = 0
        latest_output = ""
        async with workspace.process(self._argv, workspace.policy(self._readable, env, relay)) as process:
            assert process.stdout
            while chunk := await process.stdout.read(1 << 15):
                latest_output = decoder.decode(chunk)
                workspace.transcript.add("output", text=latest_output)
                output_bytes += len(chunk)
                if output_bytes > _MAX_OUTPUT_BYTES:
                    return f"stopped after {_MAX_OUTPUT_BYTES >> 20} MB of output"
            exit_code = await process.wait()
        if not exit_code:
            return ""
        return f"the command exited with code {exit_code}: {last_line(latest_output)[-200:]}"


def _is_file(word: str) -> bool:
    return os.path.isfile(os.path.expanduser(word))
