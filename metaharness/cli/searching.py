"""The commands that search for a harness and test it: `search`, `ask`, `tell`, `eval` and `test`."""

import os
import shlex
import sys
from functools import partial
from pathlib import Path

from metaharness.cli.invocation import Invocation, Output
from metaharness.cli.running import with_progress
from metaharness.heldout.no_winner import NoWinner
from metaharness.operations import evaluating, heldout, searching
from metaharness.report import printouts
from metaharness.report.terminal import print_lines
from metaharness.report.verdict import sentences
from metaharness.runs.asked_folders import origin_of
from metaharness.runs.experience import commonest_error
from metaharness.runs.history import History


def search(invocation: Invocation) -> Output:
    outcome = with_progress(partial(searching.search, invocation.config), resume_with="search")
    return Output(outcome.to_json(), partial(printouts.print_search, outcome, under_make="MAKELEVEL" in os.environ))


def ask(invocation: Invocation) -> Output:
    operation = partial(searching.ask, invocation.config, invocation.own_settings.get("to"))
    run_path, folder = with_progress(operation, resume_with="ask")

    def print_text() -> None:
        others_are_open = len(History(run_path).open_asks) > 1 or invocation.config.settings.budget.proposers > 1
        next_command = f"metaharness tell {shlex.quote(str(folder if others_are_open else run_path))}"
        print(f"Follow SKILL.md in this folder, and then run: {next_command}", file=sys.stderr)
        print_lines(folder)

    return Output({"run": str(run_path), "folder": str(folder)}, print_text)


def tell(invocation: Invocation) -> Output:
    named = invocation.overrides.get("run")
    only_folder = Path(named) if named and origin_of(Path(named)) else None
    outcome = with_progress(partial(searching.tell, invocation.config, only_folder=only_folder), resume_with="tell")
    told = outcome.new_iterations or outcome.iteration_numbers[-1:]
    new_candidates = [candidate for candidate in outcome.candidates if candidate.iteration in told]

    def print_text() -> None:
        for candidate in new_candidates:
            if not candidate.accepted:
                print_lines(f"{candidate.label} is {candidate.status}: {candidate.reason}")
        printouts.print_search(outcome, under_make=False)
        print_lines("Or, for another iteration:", f"  metaharness ask {shlex.quote(str(outcome.path))}")

    return Output(outcome.to_json() | {"candidates": [candidate.to_json() for candidate in new_candidates]}, print_text)


def evaluate(invocation: Invocation) -> Output:
    [harness] = invocation.arguments
    candidate, folder = with_progress(partial(evaluating.evaluate_harness, harness, invocation.config))
    as_json = candidate.to_json() | {"folder": str(folder), "commonest_error": commonest_error(folder)}
    return Output(as_json, partial(printouts.print_evaluation, candidate, folder))


def test(invocation: Invocation) -> Output:
    settings = heldout.settings_to_repeat(invocation.config)
    try:
        result = with_progress(partial(heldout.test, invocation.config), resume_with="test", settings=settings)
    except NoWinner as verdict:
        return Output(verdict.to_json(), partial(print_lines, *sentences(verdict.to_json())))
    return Output(result.to_json(), partial(printouts.print_held_out_test, result))
