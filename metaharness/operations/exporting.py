"""The `export` command."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from metaharness.apps.application import Application
from metaharness.config.evaluator import open_evaluator
from metaharness.config.experiment import Experiment
from metaharness.config.loading import Config
from metaharness.data.dataset import Dataset
from metaharness.errors import UserError
from metaharness.export import learning, patch, standalone
from metaharness.export.folder import write_export
from metaharness.operations.existing_run import open_run
from metaharness.operations.heldout import find_winner
from metaharness.reporter import Reporter, SilentReporter
from metaharness.runs.folder import check_free
from metaharness.runs.harness_files import AppChange
from metaharness.runs.records import Candidate
from metaharness.runs.run import Run
from metaharness.runs.trace import trace_path


@dataclass(frozen=True, kw_only=True)
class ExportRequest:
    candidate: str | None = None  # By default, the winner.
    to: Path | None = None
    branch: str | None = None
    standalone: bool = False
    dataset: str | None = None  # What a standalone export learns from, if the search had several data sets.


@dataclass(frozen=True)
class Exported:
    path: Path | None  # The folder or the patch. A branch alone has none.
    usage: str  # The lines that use it.
    warning: str = ""


async def export(config: Config, request: ExportRequest, reporter: Reporter) -> Exported:
    with open_run(config) as (run, experiment):
        _check(request, experiment)
        if request.candidate:
            candidate = run.experience.find(request.candidate)
        else:
            has_new_limits = any(key.startswith("winner.") for key in config.given.keys)
            candidate = await find_winner(run, experiment, reporter, choose_again=has_new_limits)
        if candidate.status not in ("complete", "partial"):
            raise UserError(f"{candidate.label} is {candidate.status}, so it has not learned: export another.")

        if experiment.application:
            return _export_change(run, candidate, experiment, experiment.application, request)
        experiment.check_may_run([candidate.origin], reporter)
        return await _export_harness(run, candidate, experiment, request)


def _check(request: ExportRequest, experiment: Experiment) -> None:
    if experiment.application:
        if request.standalone:
            raise UserError("An application runs without metaharness already: remove standalone=true.")
        patch.check_destination(experiment.application, request.to, request.branch)
        return
    if request.branch or (request.to and request.to.suffix in patch.PATCH_SUFFIXES):
        raise UserError("A patch or a branch is for a run that has app.path: export this harness with to=FOLDER.")
    if request.standalone:
        _dataset_to_learn_from(experiment, request)
    if request.to and request.standalone:
        standalone.check_destination(request.to)
    elif request.to:
        check_free(request.to)


def _dataset_to_learn_from(experiment: Experiment, request: ExportRequest) -> Dataset:
    datasets = experiment.data.sampled
    matching = [dataset for dataset in datasets if request.dataset in (None, dataset.name)]
    if len(matching) != 1:
        names = ", ".join(dataset.name for dataset in datasets)
        raise UserError(f"A standalone export learns from one data set: set dataset= to one of {names}.")
    return matching[0]


def _default_name(run: Run, candidate: Candidate) -> str:
    return f"{run.path.resolve().name}-{candidate.label}"


async def _export_harness(run: Run, candidate: Candidate, experiment: Experiment, request: ExportRequest) -> Exported:
    async with open_evaluator(experiment, run.path, "export", SilentReporter(), replay_only=True) as evaluator:
        if request.standalone:
            folder = request.to or Path("exports", standalone.package_name(_default_name(run, candidate)))
            standalone.check_destination(folder)
            dataset = _dataset_to_learn_from(experiment, request)
            return Exported(
                folder, await standalone.write_package(run, candidate, experiment, evaluator, dataset, folder)
            )
        recordings = {}
        for dataset in evaluator.datasets:
            trace = trace_path(run.experience.folder(candidate), dataset.name, "learn")
            recordings[dataset.name] = await learning.record(evaluator, run.files[candidate.id], dataset, trace)
    folder = request.to or Path("exports", _default_name(run, candidate))
    return Exported(folder, write_export(run, candidate, experiment, recordings, folder))


def _export_change(
    run: Run, candidate: Candidate, experiment: Experiment, application: Application, request: ExportRequest
) -> Exported:
    change = run.files[candidate.id]
    assert isinstance(change, AppChange)
    if not change.source:
        raise UserError("There is no change to export, since that is the original: search on, or name a candidate=.")
    warning = application.describe_changes_since()
    message = patch.commit_message(run, candidate, experiment.model.settings.name, warning)
    is_here = application.tree.path == Path.cwd().resolve()
    git = "git" if is_here else f"git -C {shlex.quote(str(application.tree.path))}"

    usage = []
    if request.branch:
        branch = shlex.quote(request.branch)
        if patch.make_branch(application, change, message, request.branch):
            warning += " The search began from uncommitted changes, which the branch has as a commit of their own."
            usage.append(f"{git} diff {branch}~1 {branch} | {git} apply")  # A merge would refuse to overwrite those.
        else:
            usage.append(f"{git} merge {branch}")
    file = request.to
    if file is None and not request.branch:
        file = Path("exports", f"{_default_name(run, candidate)}.patch")
    if file:
        patch.write_patch(change, message, file)
        usage.append(f"{git} apply {shlex.quote(str(file if is_here else file.absolute()))}")
    return Exported(file, "\n".join(usage), warning.strip())
