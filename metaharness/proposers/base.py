"""The `Proposer` protocol."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Sequence
from typing import Any, Protocol

from metaharness.models.base import Provider
from metaharness.models.relay import Relay
from metaharness.proposers.workspace import Workspace

Brief = Workspace  # Its name in the first release, which proposers that users have written import.


class Proposer(Protocol):
    """Writes candidates. Subclass it, and give it a `name` and `propose`. docs/extending.md has an example."""

    name: str  # It is recorded as the origin of each of its candidates.
    is_agent: bool = False  # An agent's turn is costly. It gets one more, to repair the candidates that are refused.
    model: Provider | None = (
        None  # Its own model, if it has one. The host opens it, and `workspace.gateway` leads to it.
    )

    # Whether all that it runs, apart from metaharness's own code, is in the sandbox. It then gets the experience as
    # hard links, which are quick to make but lead to the run's own files. Any other proposer gets a real copy.
    confined: bool = False

    def check(self, sources: Sequence[str]) -> None:
        """Raise `UserError` if the proposer cannot run here, or cannot work from harnesses with these sources.

        It is called before anything is spent.
        """
        return

    @abstractmethod
    async def propose(self, workspace: Workspace) -> str:
        """Write candidates to `workspace.outbox`. Return what went wrong, or "". The search goes on either way."""


async def supervised(work: Awaitable[str], relay: Relay | None, timeout: float) -> str:
    """Await an agent's turn, and return what went wrong in it.

    The agent is stopped at its timeout. It is also stopped if the relay meets a spent budget or an outage, and that
    error is then raised.
    """
    turn = asyncio.ensure_future(work)
    relay_error: asyncio.Future[Any] = relay.fatal_error if relay else asyncio.Future()
    try:
        await asyncio.wait([turn, relay_error], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    finally:
        turn.cancel()
        await asyncio.wait([turn])
    if relay_error.done():
        if not turn.cancelled():
            turn.exception()  # Marks the agent's own error as seen, since it only follows from the relay's.
        raise relay_error.result()
    if turn.cancelled():
        return f"stopped at proposer.timeout={timeout:g} seconds"
    return turn.result()
