"""The commands that rerun the paper's comparisons: `ablation`, `compare` and `test-ood`."""

from functools import partial

from metaharness.cli.invocation import Invocation, Output
from metaharness.cli.running import with_progress
from metaharness.report.study import Study
from metaharness.report.terminal import print_lines
from metaharness.studies import arms, unseen


def ablation(invocation: Invocation) -> Output:
    return _output_of(with_progress(partial(arms.ablation, invocation.config)))


def compare(invocation: Invocation) -> Output:
    return _output_of(with_progress(partial(arms.compare, invocation.config)))


def test_unseen(invocation: Invocation) -> Output:
    table, missing = with_progress(partial(unseen.test_unseen, invocation.config))

    def print_text() -> None:
        table.print()
        for name, cause in missing.items():
            print_lines(f"{name} is missing, and is not in the mean: {cause}")

    return Output({"harnesses": table.rows, "missing": missing}, print_text)


def _output_of(study: Study) -> Output:
    table = study.table()

    def print_text() -> None:
        print_lines("", "Search scores of the proposed candidates:")
        table.print()
        print_lines("", f"The table, the plot of best so far and the runs are in {study.path}.")

    return Output({"folder": str(study.path), "table": table.rows}, print_text)
