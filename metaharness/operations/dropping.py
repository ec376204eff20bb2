"""The `drop` command."""

from pathlib import Path

from metaharness.runs import events
from metaharness.runs.records import Candidate
from metaharness.runs.run import Run, locked


def drop(candidate_key: str, run_path: Path) -> Candidate:
    """Set a candidate aside, so that the run goes on without it. Its code and traces stay. Return it as it is then."""
    with locked(run_path):
        run = Run(run_path)
        candidate = run.experience.find(candidate_key)
        if candidate.accepted and candidate.status != "dropped":
            run.record(events.SetAside(candidate.id))
        return run.candidates[candidate.id]
