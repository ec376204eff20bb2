"""The `predict` command, which answers each row of a file with an exported harness."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metaharness.concurrency import run_concurrently
from metaharness.config.loading import Config
from metaharness.data import sources
from metaharness.data.tables import EXTRA_COLUMN_PREFIX, Columns
from metaharness.errors import HarnessError, UserError
from metaharness.export.folder import read_manifest
from metaharness.export.serving import ExportServer, serve_export
from metaharness.report.result_table import ResultTable
from metaharness.reporter import Reporter
from metaharness.runs.journal import Journal, read_lines
from metaharness.storage import digest, json_line, write_atomically
from metaharness.tasks.custom import definition

Row = dict[str, str]
Answer = dict[str, str]  # It has "input", and either "prediction" or "error".


@dataclass(frozen=True, kw_only=True)
class PredictRequest:
    export: Path
    file: Path
    to: str | None = None
    dataset: str | None = None  # Which of the export's data sets the harness should have learned from.
    task_path: str | None = None  # The file that defines the harness's tools.
    input_column: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None


async def predict(request: PredictRequest, config: Config, reporter: Reporter) -> dict[str, Any]:
    """Write the file's rows again, each with a `prediction`.

    Answers are stored as they come, next to the output, so the same command goes on after an interruption.
    """
    output = Path(request.to or f"{request.file.stem}.predictions.csv").expanduser()
    _check_output(output, request.file)
    rows = _read_rows(request)
    tools = definition.find(request.task_path).tools if request.task_path else {}

    async with serve_export(request.export, config, request.dataset, tools, reporter) as server:
        progress = Journal(output.with_name(f".{output.name}.{_answers_hash(request, config)}.progress"), sync=False)
        inputs = list(dict.fromkeys(row["input"] for row in rows if row["input"]))
        answers = await _answer_all(inputs, server, progress, reporter)

    row_answers = [answers.get(row["input"], {}) for row in rows]
    failed = sum("error" in answer for answer in row_answers)
    new_columns = ["prediction", "error"] if failed else ["prediction"]
    _write_rows(output, [_with_answer(row, answer, new_columns) for row, answer in zip(rows, row_answers, strict=True)])
    if not failed:
        progress.path.unlink()
    return {"file": str(output), "rows": len(rows), "failed": failed}


def _check_output(output: Path, input_file: Path) -> None:
    if output.suffix.lower() not in (".csv", ".jsonl") or output.resolve() == input_file.resolve():
        raise UserError(f"Cannot write predictions to {output}: give to= another name, ending in .csv or .jsonl.")
    if output.is_file():
        first_line, _, _ = output.read_bytes().partition(b"\n")
        if b"prediction" not in first_line:
            raise UserError(f"{output} exists, and holds no predictions: give to= another name.")


def _read_rows(request: PredictRequest) -> list[Row]:
    columns = Columns({"input": sources.DEFAULT_COLUMNS.required["input"]}, others=True).with_chosen_names(
        input=request.input_column
    )
    table = sources.read_table_within_limits(request.file, columns, request.encoding, request.sheet)
    return [row for _, row in table.rows]


def _answers_hash(request: PredictRequest, config: Config) -> str:
    """Return a hash of what decides the answers, so that stored ones are not taken for those of another model."""
    model_overrides = config.given.where(lambda key: key.startswith("model") and "concurrency" not in key)
    return digest(read_manifest(request.export), sorted(model_overrides.words), request.dataset)[:12]


async def _answer_all(
    inputs: Sequence[str], server: ExportServer, progress: Journal, reporter: Reporter
) -> dict[str, Answer]:
    """Return the answers by input. An input that failed in an earlier try is tried again."""
    answers = {answer["input"]: answer for answer in read_lines(progress.path) if "error" not in answer}
    queue = iter([text for text in inputs if text not in answers])

    async def work_through_queue() -> None:
        for text in queue:
            try:
                answers[text] = {"input": text, "prediction": await server.solve(text)}
            except HarnessError as error:
                answers[text] = {"input": text, "error": str(error).splitlines()[-1]}
            progress.append(answers[text])
            advance(len(answers))

    with reporter.step("predicting", len(inputs), "inputs") as advance:
        await run_concurrently(work_through_queue() for _ in range(server.concurrency))
    return answers


def _with_answer(row: Row, answer: Answer, new_columns: Sequence[str]) -> Row:
    """Return the user's own columns, and then the new ones. A new column never replaces one of the user's."""
    cells = {
        key.removeprefix(EXTRA_COLUMN_PREFIX): value
        for key, value in row.items()
        if key.startswith(EXTRA_COLUMN_PREFIX)
    }
    for name in new_columns:
        column = name
        while column in cells:
            column = f"new_{column}"
        cells[column] = answer.get(name, "")
    return cells


def _write_rows(output: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    if output.suffix.lower() == ".csv":
        ResultTable([{name: _as_cell(value) for name, value in row.items()} for row in rows]).save(output)
    else:
        write_atomically(output, b"".join(json_line(row) for row in rows))


def _as_cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
