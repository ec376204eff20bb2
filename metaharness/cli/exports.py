"""The `export` and `predict` commands."""

from functools import partial
from pathlib import Path

from metaharness.cli.invocation import Invocation, Output
from metaharness.cli.running import with_progress
from metaharness.operations import exporting
from metaharness.operations import predict as predicting
from metaharness.plurals import counted
from metaharness.report.terminal import print_lines


def export(invocation: Invocation) -> Output:
    own = invocation.own_settings
    folder, usage = with_progress(partial(exporting.export, invocation.config, own.get("candidate"), own.get("to")))
    lines = [f"Exported to {folder}. To use it:", *(f"  {line}" for line in usage.splitlines())]
    return Output({"folder": str(folder)}, partial(print_lines, *lines))


def predict(invocation: Invocation) -> Output:
    folder, file = invocation.arguments
    own = invocation.own_settings
    request = predicting.PredictRequest(
        export=Path(folder),
        file=Path(file),
        to=own.get("to"),
        dataset=own.get("dataset"),
        task_path=own.get("task.path"),
        input_column=own.get("data.input"),
        encoding=own.get("data.encoding") or "utf-8",
        sheet=own.get("data.sheet"),
    )
    written = with_progress(partial(predicting.predict, request, invocation.config))
    text = f"Wrote {counted(written['rows'], 'row')} to {written['file']}."
    if written["failed"]:
        text += f" The harness failed on {written['failed']}; the last column says why."
    return Output(written, partial(print_lines, text))
