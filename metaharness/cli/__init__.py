"""The `metaharness` command.

`catalogue.py` lists the commands, and `parser.py` has Click parse them. A command's own module is imported only when
it runs, so that `--help` and `top` start at once.
"""

import errno
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from metaharness.cli import parser
from metaharness.errors import BudgetSpent, Outage, UserError

# The exit codes.
_DONE = 0
_MISTAKE = 2  # Only the user can mend it.
_UNFINISHED = 3  # A cap or an outage stopped work that can be resumed.
_INTERRUPTED = 130

_FIXES_BY_ERROR_NUMBER: dict[int | None, str] = {
    errno.ENOSPC: "free some space",
    errno.EDQUOT: "free some space",
    errno.EFBIG: "raise `ulimit -f`",
    errno.EMFILE: "raise `ulimit -n`, or lower model.concurrency",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default this process's own, and return its exit code."""
    try:
        parser.run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except KeyboardInterrupt as error:
        _print_error("Stopped.", error)
        return _INTERRUPTED
    except BrokenPipeError:  # As in `metaharness top | head`. Python's own last flush must not fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except UserError as error:
        _print_error(f"error: {error}")
        return _MISTAKE
    except BudgetSpent as error:
        _print_error(f"error: stopped at {error}: raise it to go on.", error)
        return _UNFINISHED
    except Outage as error:
        _print_error(f"error: {error}", error)
        return _UNFINISHED
    except OSError as error:
        fix = _FIXES_BY_ERROR_NUMBER.get(error.errno, "check the path and its rights")
        _print_error(f"error: {error}: {fix}.", error)
        return _MISTAKE
    return _DONE


def _print_error(message: str, error: BaseException | None = None) -> None:
    """Print a message in one line, followed by the error's notes, which say how to resume."""
    from metaharness.report.terminal import escape_controls

    parts = [*message.splitlines(), *getattr(error, "__notes__", ())]
    with suppress(OSError):
        print(escape_controls(" ".join(parts)), file=sys.stderr)
