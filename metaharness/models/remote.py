"""The settings, API keys and error handling that the HTTP providers share."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, PositiveFloat

from metaharness.errors import MissingKey, Outage, Rejected, UserError
from metaharness.models.base import ModelSettings, TransientError

# Vendors report these with status 400 or 429, though they are no fault of the request and waiting cannot mend them.
_ACCOUNT_PROBLEM = re.compile(
    r"""
      credit[ ]balance
    | usage[ ]limits?\b
    | insufficient_quota
    | API[ _]key[ _](not[ ]valid|invalid)
    """,
    re.IGNORECASE | re.VERBOSE,
)


def _check_address(url: str) -> str:
    """Return `url` without a final slash. Raise `ValueError` if it is not a whole HTTP address, or holds a login."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write the whole address, as in http://localhost:8000/v1")
    if parts.username:
        raise ValueError("a run records this address, so give the key through api_key_env")
    return url.rstrip("/")


Address = Annotated[str, AfterValidator(_check_address)]


class RemoteSettings(ModelSettings):
    """The settings of a model that is reached over HTTP."""

    base_url: Address | None = None
    api_key_env: str | None = None  # The variable that holds the key. The key itself is never a setting.
    timeout: PositiveFloat = 600


def read_key(variable: str, *, required: bool) -> str:
    """Return the API key in an environment variable. Raise `MissingKey` if it is `required` and not set."""
    key = os.environ.get(variable, "").strip()
    if required and not key:
        raise MissingKey(f"{variable} is not set: export it, or put it in .env in the current folder.")
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"{variable} holds characters that no key has: paste it again.")
    return key or "none"  # The clients refuse an empty key, even for a server that wants none.


def failure(status: int, headers: Mapping[str, str], body: str, key: str) -> Exception:
    """Return the exception for an HTTP error response, with the API key removed from its message.

    It is `Outage` if the account or the settings are at fault, `Rejected` if the request is, and otherwise
    `TransientError`.
    """
    redacted = body.replace(key, "[key]") if len(key) > 4 else body
    one_line = " ".join(redacted.split())
    cause = f"HTTP {status}: {one_line[:500]}"
    if status in (401, 402, 403, 404, 405) or (status < 500 and _ACCOUNT_PROBLEM.search(body)):
        return Outage(f"The provider turned the call down ({cause}). Check the key, account, address and model name.")
    if status in (400, 413, 422):
        return Rejected(cause)
    return TransientError(cause, _retry_after(headers), throttled=status in (429, 529))


def unreachable(url: str) -> UserError:
    return UserError(f"No server answers at {url}: start it, or correct its base_url.")


def bad_key(url: str, variable: str) -> UserError:
    return UserError(f"{url} does not accept the key: set a valid one in {variable}.")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds to wait by the Retry-After header, which holds either a number or a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
