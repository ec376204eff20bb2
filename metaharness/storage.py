"""Small conventions shared by everything that writes to disk."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("METAHARNESS_CACHE") or user_cache_path("metaharness")).expanduser().resolve()


def json_line(value: Any, indent: int | None = None) -> bytes:
    """JSON that grep can match. A lone surrogate, which UTF-8 cannot hold, becomes its JSON escape."""
    return json.dumps(value, ensure_ascii=False, indent=indent).encode("utf-8", "backslashreplace") + b"\n"


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def seed_from(*values: Any) -> int:
    return int(digest(*values)[:8], 16)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file so that a reader, or a crash, finds the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    draft.write_bytes(content)
    draft.replace(path)
