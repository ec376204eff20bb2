"""Runs a command once for each job of a sweep, as `-m` asks."""

import sys
from collections.abc import Callable

from metaharness.cli.invocation import Invocation, Output
from metaharness.report.terminal import escape_controls, print_lines


def sweep(invocation: Invocation, carry_out: Callable[[Invocation], Output | None]) -> Output:
    """Run the jobs one after another, once the settings of all have been checked. An error ends the sweep.

    Each job's text is printed as soon as it is done. The JSON is a list, with an entry for each job.
    """
    jobs = invocation.sweep_jobs()
    for job in jobs:
        job.check_settings()

    entries = []
    for number, job in enumerate(jobs, 1):
        title = f"# Job {number} of {len(jobs)}: {' '.join(job.swept.words)}"
        print(escape_controls(title), file=sys.stderr if invocation.as_json else sys.stdout, flush=True)
        output = carry_out(job)
        assert output
        if not invocation.as_json:
            output.show(as_json=False)
            print_lines("")
        entries.append({"swept": {override.key: override.text for override in job.swept}, **output.json})
    return Output(entries)
