"""What providers that speak HTTP share: keys, and the meaning of failures."""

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

# Vendors report these as 400 or 429, though neither a harness nor waiting can mend them.
_ACCOUNT = re.compile(r"credit balance|usage limits?\b|insufficient_quota|API[ _]key[ _](not valid|invalid)", re.I)


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write the whole address, as in http://localhost:8000/v1")
    if parts.username:
        raise ValueError("a run records this address, so give the key through api_key_env")
    return url.rstrip("/")


Address = Annotated[str, AfterValidator(_address)]


class RemoteSettings(ModelSettings):
    base_url: Address | None = None
    api_key_env: str | None = None  # The variable that holds the key. The key itself is never a setting.
    timeout: PositiveFloat = 600


def read_key(variable: str, *, required: bool) -> str:
    key = os.environ.get(variable, "").strip()
    if required and not key:
        raise MissingKey(f"{variable} is not set: export it, or put it in .env in the current folder.")
    if not (key.isascii() and key.isprintable()):
        raise UserError(f"{variable} holds characters that no key has: paste it again.")
    return key or "none"  # The clients refuse an empty key, even for a server that wants none.


def failure(status: int, headers: Mapping[str, str], body: str, key: str) -> Exception:
    """Whose fault an HTTP error is."""
    cause = f"HTTP {status}: {' '.join((body.replace(key, '[key]') if len(key) > 4 else body).split())[:500]}"
    if status in (401, 402, 403, 404, 405) or (status < 500 and _ACCOUNT.search(body)):
        return Outage(f"The provider turned the call down ({cause}). Check the key, account, address and model name.")
    if status in (400, 413, 422):
        return Rejected(cause)
    return TransientError(cause, _retry_after(headers), throttled=status in (429, 529))


def unreachable(url: str) -> UserError:
    return UserError(f"No server answers at {url}: start it, or correct its base_url.")


def bad_key(url: str, variable: str) -> UserError:
    return UserError(f"{url} does not accept the key: set a valid one in {variable}.")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
