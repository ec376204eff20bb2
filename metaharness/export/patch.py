"""Hands an application's candidate back as a patch, or as a git branch."""

import os
import tempfile
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from metaharness.apps.application import Application
from metaharness.apps.git import GitError, git, split_paths
from metaharness.errors import UserError
from metaharness.export.card import describe_figures
from metaharness.runs.harness_files import AppChange
from metaharness.runs.history import History
from metaharness.runs.records import Candidate

PATCH_SUFFIXES = (".patch", ".diff")

_UNCOMMITTED_MESSAGE = "Add the uncommitted changes that the search began from\n"
_WITHOUT_AN_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "metaharness"), ("EMAIL", "metaharness@localhost"))
}


def check_destination(application: Application, to: Path | None, branch: str | None) -> None:
    """Raise `UserError` if the patch or the branch could not be written. Choosing the winner may cost money."""
    if to and to.suffix not in PATCH_SUFFIXES:
        raise UserError("An application's winner is a change to it: write to=FILE.patch, or branch=NAME.")
    if to and to.exists():
        raise UserError(f"{to} exists: remove it, or give to= another name.")
    if not branch:
        return
    folder = application.tree.path
    if application.original.commit is None or not folder.is_dir():
        raise UserError(f"A branch needs a git repository with a commit, and {folder} had none: use to=FILE.patch.")
    try:
        git(folder, "check-ref-format", "--branch", branch)
    except GitError as error:
        raise UserError(f"{branch!r} cannot be the name of a branch: choose another.") from error
    if git(folder, "branch", "--list", branch):
        raise UserError(f"The branch {branch} exists: delete it, or choose another name.")


def commit_message(run: History, candidate: Candidate, model_name: str, changes_since: str) -> str:
    """Describe a candidate: its hypothesis, its held-out gain and what it changes in the cost."""
    facts = [*describe_figures(run, candidate, model_name), _describe_cost(run, candidate)]
    if changes_since:
        facts.append(changes_since)
    paragraphs = [
        f"Improve the application: {candidate.name}",
        # With the indent, no line that a model has written can be read as a part of the patch.
        "Its hypothesis:\n\n" + textwrap.indent(candidate.hypothesis.replace("\0", "") or "None was given.", "    "),
        "\n".join(f"- {' '.join(fact.split())}" for fact in facts),
    ]
    return "\n\n".join(paragraphs) + "\n"


def write_patch(change: AppChange, message: str, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(f"{message}\n{change.source}".encode(errors="replace"))


def make_branch(application: Application, change: AppChange, message: str, branch: str) -> bool:
    """Commit a change on top of the commit that the search began at. The work tree and the index are not touched.

    If the search began from uncommitted changes, those get a commit of their own first. Return whether they did.
    """
    folder = application.tree.path
    original = application.original
    assert original.commit
    committed_paths = split_paths(git(folder, "ls-tree", "-r", "-z", "--name-only", original.commit))
    original_paths = {*original.files, *original.links}
    original_paths |= {path for path in committed_paths if not original.why_left_out(path)}

    base_tree = _tree_with(application, None, original.commit, original_paths)
    had_uncommitted_changes = base_tree != git(folder, "rev-parse", f"{original.commit}^{{tree}}")
    base = original.commit
    if had_uncommitted_changes:
        base = _commit(folder, base_tree, original.commit, _UNCOMMITTED_MESSAGE)
    tree = _tree_with(application, change, base, [*change.others, *change.deleted])
    git(folder, "branch", "--no-track", branch, _commit(folder, tree, base, message))
    return had_uncommitted_changes


def _tree_with(application: Application, change: AppChange | None, commit: str, paths: Iterable[str]) -> str:
    """Return the id of a commit's tree, with these paths as a candidate has them. It uses an index of its own."""
    folder = application.tree.path
    with tempfile.TemporaryDirectory() as scratch:
        work_tree = Path(scratch, "tree")
        copy = work_tree / git(folder, "rev-parse", "--show-prefix")  # The application may lie inside a larger tree.
        application.original.write_to(copy, change)
        env = {
            "GIT_DIR": git(folder, "rev-parse", "--absolute-git-dir"),
            "GIT_WORK_TREE": str(work_tree),
            "GIT_INDEX_FILE": os.path.join(scratch, "index"),
        }
        git(copy, "read-tree", commit, env=env)
        listing = "".join(f"{path}\0" for path in sorted(paths))
        git(copy, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=listing, env=env)
        return git(copy, "write-tree", env=env)


def _commit(folder: Path, tree: str, parent: str, message: str) -> str:
    identity = {}
    try:
        git(folder, "var", "GIT_COMMITTER_IDENT")
    except GitError:
        identity = _WITHOUT_AN_IDENTITY
    return git(folder, "commit-tree", tree, "-p", parent, stdin=message, env=identity)


def _describe_cost(run: History, candidate: Candidate) -> str:
    """Compare the candidate with the original, on the test split if both were tested, or else on the search set."""
    original = run.seeds[0]
    tested = {row["id"]: row for row in (run.test_report() or {}).get("candidates", [])}
    before: Mapping[str, Any] = original.to_json()
    after: Mapping[str, Any] = candidate.to_json()
    split = "search"
    if original.id in tested and candidate.id in tested:
        before = tested[original.id]
        after = tested[candidate.id]
        split = "test"
    if not (before["examples"] and after["examples"]):
        return "Cost: not known, since it was not scored in full."

    old_costs = _costs_of_an_example(before)
    new_costs = _costs_of_an_example(after)
    changes = [f"{name} {old_costs[name]} -> {cost}" for name, cost in new_costs.items() if name in old_costs]
    return f"Cost of a {split} example, from the original to this: {', '.join(changes)}."


def _costs_of_an_example(result: Mapping[str, Any]) -> dict[str, str]:
    costs = {
        "context tokens": f"{result['context_tokens']:,.0f}",
        "completion tokens": f"{result['completion_tokens']:,.0f}",
        "calls": f"{result['calls'] / (result['examples'] * result['trials']):.2f}",
        "seconds": f"{result['seconds']:.2f}",
    }
    if result["usd"] is not None:
        costs["dollars"] = f"{result['usd']:.6f}"
    return costs
