"""The `export` and `predict` commands."""

from functools import partial
from pathlib import Path

from metaharness.cli.invocation import Invocation, Output
from metaharness.cli.running import with_progress
from metaharness.errors import UserError
from metaharness.operations import exporting
from metaharness.operations import predict as predicting
from metaharness.plurals import counted
from metaharness.report.terminal import print_lines


def export(invocation: Invocation) -> Output:
    own = invocation.own_settings
    standalone = (own.get("standalone") or "false").lower()
    if standalone not in ("true", "false"):
        raise UserError(f"standalone={standalone} is not valid: write true or false.")
    to = own.get("to")
    request = exporting.ExportRequest(
        candidate=own.get("candidate"),
        to=Path(to).expanduser() if to else None,
        branch=own.get("branch"),
        standalone=standalone == "true",
        dataset=own.get("dataset"),
    )
    exported = with_progress(partial(exporting.export, invocation.config, request))

    as_json = {}
    places = []
    if exported.path:
        as_json["folder" if exported.path.is_dir() else "patch"] = str(exported.path)
        places.append(str(exported.path))
    if request.branch:
        as_json["branch"] = request.branch
        places.append(f"the branch {request.branch}")
    lines = [f"Exported to {' and '.join(places)}. To use it:", *(f"  {line}" for line in exported.usage.splitlines())]
    if exported.warning:
        as_json["warning"] = exported.warning
        lines.append(exported.warning)
    return Output(as_json, partial(print_lines, *lines))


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
