"""Prints what the `failures` command shows."""

from collections.abc import Sequence

from metaharness.errors import last_line
from metaharness.harness.values import as_json_text
from metaharness.report.terminal import print_lines
from metaharness.report.words import one_line
from metaharness.runs.misses import GROUPINGS, UNCLUSTERED, Group, Miss
from metaharness.shortening import without_middle

_GROUPS_SHOWN = 5
_SMALLEST_GROUP_SHOWN = 3  # Two misses are often alike by chance.
_EXAMPLES_NAMED = 8
_SOLVERS_NAMED = 3
_DETAIL_CHARACTERS = 300


def print_overview(label: str, misses: Sequence[Miss], limit: int) -> None:
    """Print the largest groups of each kind, and then the first misses."""
    hint = f" The first {limit} are shown: limit= shows more." if len(misses) > limit else ""
    print_lines(f"{label}: {len(misses)} missed.{hint}")
    for grouping, group_by in GROUPINGS.items():
        groups = [
            group
            for group in group_by(misses)
            if group.name not in ("", UNCLUSTERED) and len(group.misses) >= _SMALLEST_GROUP_SHOWN
        ]
        if groups:
            print_lines(f"By {grouping}:", *(f"  {_heading(group)}" for group in groups[:_GROUPS_SHOWN]))
    unsolved = [miss for miss in misses if miss.get("solved_by") == []]
    solved = [miss for miss in misses if miss.get("solved_by")]
    for name, members in {"no other candidate has solved": unsolved, "another candidate solves": solved}.items():
        if members:
            named = " ".join(f"{miss['dataset']}/{miss['example']}" for miss in members[:_EXAMPLES_NAMED])
            more = " ..." if len(members) > _EXAMPLES_NAMED else ""
            print_lines(f"{len(members)} that {name}: {named}{more}")
    print_lines("")
    _print_misses(misses[:limit])


def print_groups(groups: Sequence[Group], limit: int) -> None:
    """Print every group, with its first misses."""
    for group in groups:
        print_lines(_heading(group))
        _print_misses(group.misses[:limit])
        print_lines("")


def _heading(group: Group) -> str:
    return f"{len(group.misses):>3}  {one_line(group.name, 140) or '(withheld)'}"


def _print_misses(misses: Sequence[Miss]) -> None:
    for miss in misses:
        print_lines(miss["trace"] or f"{miss['dataset']}/{miss['example']} (this view holds no traces)")
        if miss.get("must_pass"):
            print_lines("  This is a must-pass case.")
        details = {name: as_json_text(miss[name]) for name in ("input", "target", "answer") if miss[name] is not None}
        if miss["reply"] is not None and miss["reply"].strip() != details.get("answer", "").strip():
            details["reply"] = miss["reply"]
        if miss["feedback"]:
            details["grader"] = miss["feedback"]
        if miss["error"]:
            details["error"] = last_line(miss["error"])
        if miss.get("solved_by"):
            details["solved"] = f"by {', '.join(miss['solved_by'][:_SOLVERS_NAMED])}"
        for name, text in details.items():
            line = " ".join(text.split())
            print_lines(f"  {name + ':':8}{without_middle(line, _DETAIL_CHARACTERS)}")
