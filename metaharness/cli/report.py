"""The `report` command."""

import asyncio
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from metaharness.cli.invocation import Invocation, Output
from metaharness.errors import UserError
from metaharness.report import page
from metaharness.report.progress import Progress
from metaharness.report.terminal import print_lines
from metaharness.runs.folder import find_run


def report(invocation: Invocation) -> Output | None:
    to = invocation.own_settings.get("to")
    port = invocation.port(default=0)
    trace_mb = invocation.own_settings.get("trace_mb") or str(page.TRACE_MB)
    if not re.fullmatch(r"\d+(\.\d*)?", trace_mb):
        raise UserError(f"trace_mb={trace_mb} is not a number: write one, as in trace_mb=20.")
    run_path = find_run(invocation.overrides.get("run"))

    if "watch" not in invocation.flags:
        with Progress() as progress:
            file = page.save(run_path, Path(to).expanduser() if to else None, float(trace_mb), progress)
        return Output({"file": str(file)}, partial(print_lines, file))

    def announce(url: str) -> None:
        Output({"url": url}, partial(print_lines, url)).show(as_json=invocation.as_json)

    with suppress(KeyboardInterrupt):
        asyncio.run(page.watch(run_path, port, announce))
    return None
