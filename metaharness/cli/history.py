"""The commands that read a run, and `drop`. The former also work in a proposer's sandbox."""

from functools import partial

from metaharness.cli.invocation import Invocation, Output
from metaharness.operations import dropping
from metaharness.report import history
from metaharness.report.terminal import print_lines
from metaharness.runs import records
from metaharness.runs.experience import Experience
from metaharness.runs.folder import find_experience, find_run
from metaharness.runs.history import History
from metaharness.runs.reads import by_iteration
from metaharness.runs.records import Candidate


def top(invocation: Invocation) -> Output:
    candidates = _experience(invocation).candidates()
    return _listing(records.ranked(candidates), candidates)


def frontier(invocation: Invocation) -> Output:
    candidates = _experience(invocation).candidates()
    return _listing(records.frontier(candidates), candidates)


def show(invocation: Invocation) -> Output:
    experience = _experience(invocation)
    candidate = experience.find(invocation.arguments[0])
    code = experience.source(candidate)
    folder = experience.folder(candidate)
    as_json = candidate.to_json() | {"source": code, "folder": str(folder)}
    return Output(as_json, partial(history.print_candidate, candidate, code, folder))


def diff(invocation: Invocation) -> Output:
    experience = _experience(invocation)
    before, after = (experience.find(key) for key in invocation.arguments)
    change = experience.diff(before, after)
    return Output(change, partial(history.print_diff, change))


def failures(invocation: Invocation) -> Output:
    experience = _experience(invocation)
    missed = experience.failures(experience.find(invocation.arguments[0]))
    return Output(missed, partial(history.print_failures, missed))


def reads(invocation: Invocation) -> Output:
    rows = by_iteration(History(find_run(invocation.overrides.get("run"))))
    return Output(rows, partial(history.print_reads, rows))


def drop(invocation: Invocation) -> Output:
    candidate = dropping.drop(invocation.arguments[0], find_run(invocation.overrides.get("run")))
    text = f"{candidate.label} is {candidate.status}, and the run goes on without it."
    return Output(candidate.to_json(), partial(print_lines, text))


def checkout(invocation: Invocation) -> Output:
    from metaharness.apps.changes import check_out

    key, name = invocation.arguments
    folder = check_out(find_experience(None), key, name)
    return Output({"folder": str(folder)}, partial(print_lines, folder))


def _experience(invocation: Invocation) -> Experience:
    return find_experience(invocation.overrides.get("run"))


def _listing(shown: list[Candidate], all_candidates: list[Candidate]) -> Output:
    as_json = [candidate.to_json() for candidate in shown]
    return Output(as_json, partial(history.print_candidates, shown, all_candidates))
