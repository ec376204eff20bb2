"""The folder that a proposer works in for one turn, and the means to run programs there."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from metaharness.models.gateway import Gateway
from metaharness.models.relay import Relay, serve
from metaharness.runs.experience import Experience
from metaharness.runs.reads import files_named
from metaharness.runs.snapshot import MANIFEST
from metaharness.runs.trace import Trace
from metaharness.sandbox.base import Policy, Sandbox

_FIRST_PROMPT = "Read SKILL.md in this folder, and do what it says."
_REPAIR_PROMPT = (
    "Some of your candidates were not accepted. ERRORS.md says why. Mend them in outbox/; this is your only try."
)


def is_for_an_application(folder: Path) -> bool:
    return (folder / "experience" / MANIFEST).exists()


def kind_of_candidate(folder: Path) -> str:
    """Say what a candidate in the outbox of a proposer's folder has to be."""
    return "folder" if is_for_an_application(folder) else ".py file"


def candidates_in_outbox(folder: Path) -> list[Path]:
    """Return the candidates in the outbox of a proposer's folder. An editor or the Finder may leave hidden files."""
    outbox = folder / "outbox"
    paths: Iterable[Path] = outbox.glob("*.py")
    if is_for_an_application(folder):
        paths = (path for path in outbox.glob("*") if path.is_symlink() or path.is_dir())
    return sorted(path for path in paths if not path.name.startswith("."))


@dataclass(frozen=True)
class Workspace:
    """`Search.ask` makes one, the proposer writes candidates into its outbox, and `Search.tell` takes it back."""

    folder: Path  # Holds SKILL.md, experience/, outbox/ and scratch/. In a repair it also holds ERRORS.md.
    iteration: int
    candidates: int  # How many to write.
    seed: int  # The run's random seed.
    sandbox: Sandbox
    hidden: Sequence[Path]  # Paths that the proposer must not read.
    gateway: Gateway | None  # To the proposer's own model.
    transcript: Trace  # What is added here is kept in the experience, for later proposers and for the report.
    files_read: list[str] = field(default_factory=list)
    repair: bool = False  # Whether this is an agent's second turn, to mend what was refused.
    smoke: bool = False  # Whether this is a smoke test, which has only a few dollars to spend.
    # Adds to a policy the interpreter and the programs of an application.
    with_programs: Callable[[Policy], Policy] | None = None

    @property
    def experience(self) -> Experience:
        return Experience(self.folder / "experience")

    @property
    def outbox(self) -> Path:
        return self.folder / "outbox"

    @property
    def payer(self) -> str:
        """The name under which the spending of this turn is recorded."""
        return f"proposer/{self.iteration}"

    @property
    def prompt(self) -> str:
        """The first message to an agent."""
        return _REPAIR_PROMPT if self.repair else _FIRST_PROMPT

    def note_reads(self, command: str) -> None:
        """Record that the proposer has read the files that a command or a path names."""
        self.files_read.extend(files_named(command, self.folder))

    @asynccontextmanager
    async def relay(self) -> AsyncIterator[Relay | None]:
        """Serve the proposer's model on loopback, for a program that brings its own client. It may have no model."""
        if self.gateway is None:
            yield None
            return
        async with serve(self.gateway, self.payer) as relay:
            yield relay

    def policy(self, readable: Sequence[Path], env: Mapping[str, str], relay: Relay | None) -> Policy:
        """Return what a program may use: this folder, the further `readable` paths, and the relay."""
        variables = {
            "METAHARNESS_EXPERIENCE": str(self.experience.path),
            "METAHARNESS_ITERATION": str(self.iteration),
            "METAHARNESS_CANDIDATES": str(self.candidates),
        }
        if relay:
            variables |= {
                "ANTHROPIC_BASE_URL": relay.url,
                "OPENAI_BASE_URL": f"{relay.url}/v1",
                "ANTHROPIC_API_KEY": relay.token,
                "OPENAI_API_KEY": relay.token,
            }
        policy = Policy(
            readable=[self.folder, *readable],
            writable=[self.outbox, self.folder / "scratch"],
            hidden=self.hidden,
            cwd=self.folder,
            env={**variables, **env},
            port=relay.port if relay else None,
        )
        return self.with_programs(policy) if self.with_programs else policy

    @asynccontextmanager
    async def process(
        self, argv: Sequence[str], policy: Policy, *, stdin: int = asyncio.subprocess.DEVNULL
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        """Run a program in the sandbox until the block ends. Its standard error is merged into its `stdout`."""
        process = await asyncio.create_subprocess_exec(
            *self.sandbox.command(argv, policy),
            stdin=stdin,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            limit=64 << 20,
            start_new_session=True,
        )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
            await process.communicate()
