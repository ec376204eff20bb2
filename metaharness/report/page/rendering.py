"""Joins the files in `web/`, and a run's data, into one page."""

import base64
import hashlib
import html
import json
import re
from collections.abc import Mapping
from pathlib import Path
from string import Template
from typing import Any

_WEB = Path(__file__).with_name("web")
_NUMBER_A_BROWSER_LACKS = re.compile(r"[\[:,]-?(NaN|Infinity|\d{16})")
# They become one script, in this order, so each may use the names of those before it.
_SCRIPTS = (
    "elements.js",
    "words.js",
    "run.js",
    "widgets.js",
    "state.js",
    "plots.js",
    "outcome.js",
    "listing.js",
    "overview.js",
    "diff.js",
    "examples.js",
    "candidate.js",
    "events.js",
    "trace.js",
    "iteration.js",
    "navigation.js",
)


def render(facts: Mapping[str, Any], packed_parts: Mapping[str, str]) -> str:
    """Return the page. Its security policy lets no other script run, and nothing load from another host."""
    script = '"use strict";\n' + "\n".join((_WEB / name).read_text("utf-8") for name in _SCRIPTS)
    part_elements = [
        f'<script type="text/plain" id="{html.escape(address)}">{packed}</script>'
        for address, packed in packed_parts.items()
    ]
    return Template((_WEB / "page.html").read_text("utf-8")).substitute(
        style=(_WEB / "page.css").read_text("utf-8"),
        script=script,
        hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        facts=as_json(facts).replace("<", "\\u003c"),
        parts="\n".join(part_elements),
    )


def as_json(value: Any) -> str:
    """Return JSON that a browser reads truly. NaN, Infinity and integers that it would round become text."""
    text = json.dumps(value, separators=(",", ":"))
    if not _NUMBER_A_BROWSER_LACKS.search(text):
        return text
    return json.dumps(json.loads(text, parse_constant=str, parse_int=_exact_in_a_browser))


def _exact_in_a_browser(digits: str) -> int | str:
    return int(digits) if len(digits) < 16 else digits
