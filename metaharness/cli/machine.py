"""The commands that get a machine ready: `doctor`, `corpus` and `serve`."""

import asyncio
from dataclasses import asdict
from functools import partial

from metaharness.cli.invocation import Invocation, Output
from metaharness.cli.running import with_progress
from metaharness.config.objects import build_embedder, build_model
from metaharness.errors import UserError
from metaharness.models import server
from metaharness.operations.corpus import build_corpus
from metaharness.operations.doctor import Finding, examine
from metaharness.report import printouts
from metaharness.report.terminal import print_lines


def doctor(invocation: Invocation) -> Output:
    async def collect_findings() -> list[Finding]:
        findings = []
        async for finding in examine(invocation.config):
            findings.append(finding)
            if not invocation.as_json:  # A check may take a while, so each line is printed as it comes.
                print_lines(f"{finding.status:11}{finding.check:16}{finding.detail}")
        return findings

    findings = asyncio.run(collect_findings())
    faults = [finding.check for finding in findings if finding.status == "fault"]
    error = UserError(f"This set-up cannot run yet: mend {', '.join(faults)}.") if faults else None
    return Output([asdict(finding) for finding in findings], error=error)


def corpus(invocation: Invocation) -> Output:
    built = with_progress(partial(build_corpus, invocation.config.settings))
    return Output(built, partial(printouts.print_corpus, built))


def serve(invocation: Invocation) -> None:
    host = invocation.own_settings.get("host") or "127.0.0.1"
    port = invocation.port(default=8000)
    settings = invocation.config.settings
    asyncio.run(server.serve(build_model(settings), build_embedder(settings), host, port))
