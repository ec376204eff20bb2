"""The commands that read a run, and `drop`. The former also work in a proposer's sandbox."""

from collections.abc import Collection
from functools import partial

from metaharness.cli.invocation import Invocation, Output
from metaharness.errors import UserError
from metaharness.operations import dropping
from metaharness.report import history
from metaharness.report.failures import print_groups, print_overview
from metaharness.report.terminal import print_lines
from metaharness.runs import lineage, records
from metaharness.runs.experience import Experience
from metaharness.runs.folder import find_experience, find_run
from metaharness.runs.history import History
from metaharness.runs.misses import GROUPINGS
from metaharness.runs.reads import by_iteration
from metaharness.runs.records import Candidate

_MISSES_SHOWN = 20
_MISSES_SHOWN_OF_A_GROUP = 2


def top(invocation: Invocation) -> Output:
    experience = _experience(invocation)
    if "tree" not in invocation.flags:
        candidates = experience.candidates()
        return _listing(records.ranked(candidates), candidates)
    tree = list(lineage.as_tree(experience.with_parents()))
    candidates = [candidate for _, candidate in tree]
    as_json = [candidate.to_json() | {"depth": depth} for depth, candidate in tree]
    return Output(as_json, partial(history.print_candidates, candidates, candidates, [depth for depth, _ in tree]))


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
    named = [experience.find(key) for key in invocation.arguments]
    if len(named) == 1:
        by_id = {candidate.id: candidate for candidate in experience.with_parents()}
        parents = by_id[named[0].id].parents
        if not parents:
            raise UserError(f"{named[0].label} is a seed, and has no parent: name two candidates.")
        named.insert(0, by_id[parents[0]])
    change = experience.diff(*named)
    return Output(change, partial(history.print_diff, change))


def failures(invocation: Invocation) -> Output:
    experience = _experience(invocation)
    candidate = experience.find(invocation.arguments[0]) if invocation.arguments else _leader(experience)
    grouping = _choice(invocation, "by", GROUPINGS)
    only = _choice(invocation, "only", ("solved", "unsolved"))
    limit_given = invocation.own_settings.get("limit")
    if limit_given and not limit_given.isdecimal():
        raise UserError(f"limit={limit_given} is not valid: write a number.")
    limit = int(limit_given) if limit_given else None

    missed = experience.failures(candidate)
    if only:
        missed = [miss for miss in missed if "solved_by" in miss and bool(miss["solved_by"]) == (only == "solved")]
    if grouping is None:
        shown = _MISSES_SHOWN if limit is None else limit
        return Output(missed[:limit], partial(print_overview, candidate.label, missed, shown))
    groups = GROUPINGS[grouping](missed)
    as_json = [{"name": group.name, "size": len(group.misses), "failures": group.misses[:limit]} for group in groups]
    return Output(as_json, partial(print_groups, groups, _MISSES_SHOWN_OF_A_GROUP if limit is None else limit))


def _leader(experience: Experience) -> Candidate:
    best_first = records.frontier(experience.candidates())
    if not best_first:
        raise UserError("No candidate that calls the model works yet: name one, as in `failures 1`.")
    return best_first[0]


def _choice(invocation: Invocation, key: str, choices: Collection[str]) -> str | None:
    value = invocation.own_settings.get(key)
    if value is not None and value not in choices:
        raise UserError(f"There is no {key}={value}: choose from {', '.join(choices)}.")
    return value


def reads(invocation: Invocation) -> Output:
    rows = by_iteration(History(find_run(invocation.overrides.get("run"))))
    return Output(rows, partial(history.print_reads, rows))


def drop(invocation: Invocation) -> Output:
    candidate = dropping.drop(invocation.arguments[0], find_run(invocation.overrides.get("run")))
    text = f"{candidate.label} is {candidate.status}, and the run goes on without it."
    return Output(candidate.to_json(), partial(print_lines, text))


def _experience(invocation: Invocation) -> Experience:
    return find_experience(invocation.overrides.get("run"))


def _listing(shown: list[Candidate], all_candidates: list[Candidate]) -> Output:
    as_json = [candidate.to_json() for candidate in shown]
    return Output(as_json, partial(history.print_candidates, shown, all_candidates))
