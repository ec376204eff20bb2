"""The cache folder, hashes, JSON and atomic writes, for everything that stores data on disk."""

import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from metaharness.errors import UserError


def cache_folder() -> Path:
    """Return the folder that all runs share: METAHARNESS_CACHE, or else one in the user's cache."""
    folder = os.environ.get("METAHARNESS_CACHE") or user_cache_path("metaharness")
    return Path(folder).expanduser().resolve()


def check_cache_folder() -> None:
    """Make the cache folder, or raise `UserError` if nothing can be stored there."""
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(
            f"The cache folder {folder} cannot be used ({error.strerror}): set METAHARNESS_CACHE to one that can."
        ) from error


def json_line(value: Any, indent: int | None = None) -> bytes:
    """Return `value` as JSON in UTF-8, with a final newline.

    Text outside ASCII is not escaped, so that grep can match it. The exception is a lone surrogate, which UTF-8
    cannot hold.
    """
    return json.dumps(value, ensure_ascii=False, indent=indent).encode("utf-8", "backslashreplace") + b"\n"


def digest(*values: Any) -> str:
    """Return the SHA-256 of JSON values, in hexadecimal. The order of a dictionary's keys does not matter."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def seed_from(*values: Any) -> int:
    """Return a 32-bit random seed that depends only on `values`."""
    return int(digest(*values)[:8], 16)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file in one step, so that neither a reader nor a crash meets half-written content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    draft.write_bytes(content)
    draft.replace(path)
