"""The errors that cross layers. Each message is one line that names the cause and, if there is one, the fix."""

import importlib.util
from collections.abc import Awaitable, Callable


class UserError(Exception):
    """A mistake in settings, files or keys, which only the user can mend."""


class MissingKey(UserError):
    """A model's API key is not set."""


class Outage(Exception):
    """A provider or the machine keeps failing. Unfinished work stays pending, and the run can be resumed."""


class InfrastructureError(Exception):
    """Something around the harness, such as its container, failed in one attempt. The attempt is started again.

    Set `maybe_harness_fault` if the harness could have caused the failure. If every try then fails in that way,
    the harness is blamed.
    """

    def __init__(self, cause: str, *, maybe_harness_fault: bool = False) -> None:
        super().__init__(cause)
        self.maybe_harness_fault = maybe_harness_fault  # An attribute survives pickling, which Ray needs.


class NotReady(Exception):
    """A service needs long preparation, such as embedding a corpus. Await `prepare()`, and start the attempt again."""

    def __init__(self, prepare: Callable[[], Awaitable[None]]) -> None:
        super().__init__()
        self.prepare = prepare


class BudgetSpent(Exception):
    """The next step would pass a cap. The message is the setting of that cap, as in `budget.usd=5`."""


class HarnessError(Exception):
    """An exported harness raised on an input, or passed one of its limits."""


class Rejected(Exception):
    """A request is at fault in itself, such as a prompt that is longer than the window. The harness is told."""


class FailsAlone(Rejected):
    """The provider keeps failing on one request, while it answers others."""


def last_line(text: str) -> str:
    """Return the last line of a traceback, or of a program's output, which is where its cause stands."""
    _, _, line = text.strip().rpartition("\n")
    return line


def require_extra(extra: str, *modules: str) -> None:
    """Raise `UserError` if one of `modules` is not installed. `extra` is the package's extra that brings them."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise UserError(
                f"{module} is not installed: run `make install`, or install metaharness with its [{extra}] extra."
            )
