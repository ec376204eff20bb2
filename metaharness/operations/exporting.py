"""The `export` command."""

from pathlib import Path

from metaharness.config.evaluator import open_evaluator
from metaharness.config.loading import Config
from metaharness.errors import UserError
from metaharness.export import learning
from metaharness.export.folder import write_export
from metaharness.operations.existing_run import open_run
from metaharness.operations.heldout import find_winner
from metaharness.reporter import Reporter, SilentReporter
from metaharness.runs.folder import check_free
from metaharness.runs.trace import trace_path


async def export(config: Config, candidate_key: str | None, to: str | None, reporter: Reporter) -> tuple[Path, str]:
    """Write a candidate, by default the winner, to a folder. Return that folder, and the lines that use it."""
    with open_run(config) as (run, experiment):
        if to:
            check_free(Path(to).expanduser())
        if candidate_key:
            candidate = run.experience.find(candidate_key)
        else:
            has_new_limits = any(key.startswith("winner.") for key in config.given.keys)
            candidate = await find_winner(run, experiment, reporter, choose_again=has_new_limits)
        if candidate.status not in ("complete", "partial"):
            raise UserError(f"{candidate.label} is {candidate.status}, so it has not learned: export another.")

        experiment.check_may_run([candidate.origin], reporter)
        async with open_evaluator(experiment, run.path, "export", SilentReporter(), replay_only=True) as evaluator:
            recordings = {}
            for dataset in evaluator.datasets:
                trace = trace_path(run.experience.folder(candidate), dataset.name, "learn")
                recordings[dataset.name] = await learning.record(evaluator, run.files[candidate.id], dataset, trace)
        destination = Path(to).expanduser() if to else Path("exports", f"{run.path.resolve().name}-{candidate.label}")
        usage = write_export(run, candidate, experiment, recordings, destination)
        return destination, usage
