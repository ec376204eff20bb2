"""The settings, API keys and addresses that the HTTP providers share."""

import os
import ssl
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, PositiveFloat

from metaharness.errors import MissingKey, UserError
from metaharness.models.base import ModelSettings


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


def joined(url: str, path: str, *, without_v1: bool = False) -> str:
    """Return a server's address with a path added. A query, such as Azure's `?api-version=...`, stays at the end."""
    root, question_mark, query = url.partition("?")
    root = root.rstrip("/")
    if without_v1:
        root = root.removesuffix("/v1")
    return f"{root}{path}{question_mark}{query}"


def ssl_context(url: str) -> ssl.SSLContext | bool:
    """Return what aiohttp should verify a server with. Its own default ignores an SSL_CERT_FILE that is set late."""
    return ssl.create_default_context() if url.startswith("https") else True
