"""The `Sandbox` protocol, which every back end implements, and the `Policy` that a back end enforces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from metaharness.reporter import Reporter


@dataclass(frozen=True)
class Policy:
    """What a command may use beyond the system's programs, this Python and a scratch folder of its own."""

    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    hidden: Sequence[Path] = ()  # These are unreadable even where they lie inside the system's or Python's folders.
    listable: Sequence[Path] = ()  # Folders that it may list, although only parts of them are `readable`.
    cwd: Path | None = None  # By default the command starts in its scratch folder.
    env: Mapping[str, str] = field(default_factory=dict)  # The host's variables are not inherited.
    port: int | None = None  # The gateway's port, which is the only one that the command can reach.
    memory_mb: int | None = None  # The most address space of each process.
    # Whether only the memory that it can write to counts. Node and CUDA reserve far more than they use.
    may_reserve_memory: bool = False
    file_mb: int = 256  # The largest file that it may write.
    processes: int = 256  # The most processes that it may have at once.


class Sandbox(Protocol):
    """A way to run a command under a `Policy`."""

    @property
    def name(self) -> str:
        """The name of this back end, which a run records."""

    @property
    def confines(self) -> bool:
        """Whether a command is kept from the files and the network that its policy does not allow."""

    def check(self, *, gateway: bool) -> None:
        """Raise `UserError` if this machine cannot enforce a policy, with or without a route to the gateway."""

    async def prepare(self, reporter: Reporter) -> None:
        """Get ready for `command`, or raise `UserError`."""
        return

    def command(self, argv: Sequence[str], policy: Policy) -> list[str]:
        """Return a command line that runs `argv` under `policy`. It may be started once, and only by this process.

        It relays the standard streams and the exit code, and passes further arguments on. When it ends, gets
        SIGTERM or loses its parent, no process that it started is left, and its scratch folder is gone.
        """


def visible_parts(root: Path, hidden: list[Path]) -> Iterator[Path]:
    """Yield paths that together cover all of `root` except what is `hidden`.

    A Landlock rule covers a whole folder and cannot make an exception, so a hidden path's siblings are listed instead.
    """
    if root in hidden:
        return
    holds_a_hidden_path = any(root in path.parents for path in hidden)
    if not holds_a_hidden_path:
        yield root
    elif root.is_dir():
        for child in root.iterdir():
            if not child.is_symlink():  # A rule for a link would apply to its target, wherever that is.
                yield from visible_parts(child, hidden)
