"""The `predict` command, which answers each row of a file with an exported harness."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metaharness.concurrency import run_concurrently
from metaharness.config.loading import Config
from metaharness.data import sources
from metaharness.data.rows import input_of, other_cells
from metaharness.data.tables import EXTRA_COLUMN_PREFIX, Columns, with_numbers_parsed
from metaharness.errors import HarnessError, UserError, last_line
from metaharness.export.folder import InputShape, read_manifest
from metaharness.export.serving import ExportServer, serve_export
from metaharness.harness.values import as_json_text
from metaharness.report.result_table import disarm_formula
from metaharness.reporter import Reporter
from metaharness.runs.journal import Journal, read_lines
from metaharness.storage import digest, json_line, write_atomically
from metaharness.tasks.custom import definition

Row = dict[str, str]
Answer = dict[str, Any]  # It has a question's key under "input", and either "prediction" or "error".


@dataclass(frozen=True)
class _Question:
    input: Any  # It is None for a blank row.
    hidden_fields: Mapping[str, Any]  # For the task's environment.

    @property
    def key(self) -> str:
        is_plain_text = isinstance(self.input, str) and not self.hidden_fields
        return self.input if is_plain_text else json.dumps([self.input, self.hidden_fields], default=str)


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
    shapes = read_manifest(request.export).get("inputs", {})
    shape = InputShape(**shapes.get(request.dataset, next(iter(shapes.values()), {})))
    rows = _read_rows(request, shape)
    own_task = definition.find(request.task_path) if request.task_path else definition.Task()
    questions = [_question_in(row, shape, has_environment=own_task.environment is not None) for row in rows]

    async with serve_export(request.export, config, request.dataset, own_task, reporter) as server:
        progress = Journal(output.with_name(f".{output.name}.{_answers_hash(request, config)}.progress"), sync=False)
        distinct = {question.key: question for question in questions if question.input is not None}
        answers = await _answer_all(list(distinct.values()), server, request.file.parent, progress, reporter)

    row_answers = [answers.get(question.key, {}) for question in questions]
    failed = sum("error" in answer for answer in row_answers)
    fields = ["prediction", "error"] if failed else ["prediction"]
    new_columns = {field: _free_column_name(field, rows) for field in fields}
    answered = [_with_answer(row, answer, new_columns) for row, answer in zip(rows, row_answers, strict=True)]
    _write_rows(output, answered, list(new_columns.values()))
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


def _read_rows(request: PredictRequest, shape: InputShape) -> list[Row]:
    """If the inputs of the search were dicts, the file may have a column for each key, or one for the whole input."""

    def read(input_column: str | None) -> list[Row]:
        usual = Columns(
            {"input": sources.DEFAULT_COLUMNS.required["input"]}, others=True, takes_structure=shape.is_json
        )
        columns = usual.with_chosen_names(input=input_column)
        table = sources.read_table_within_limits(request.file, columns, request.encoding, request.sheet)
        return [row for _, row in table.rows]

    if request.input_column or not shape.keys:
        return read(request.input_column)
    try:
        return read("[" + ",".join(f'"{key}"' for key in shape.keys) + "]")
    except UserError as lacks_a_key:
        with suppress(UserError):
            rows = read(None)
            if any(isinstance(input_of(row, structured=True), dict) for row in rows):
                return rows
        raise lacks_a_key


def _question_in(row: Row, shape: InputShape, *, has_environment: bool) -> _Question:
    """Within a dict, a cell of a CSV file that holds JSON is parsed only if the search's cells were."""
    input = input_of(row, structured=shape.is_json and ("input" in row or shape.has_nested_values))
    return _Question(input, with_numbers_parsed(other_cells(row)) if has_environment else {})


def _answers_hash(request: PredictRequest, config: Config) -> str:
    """Return a hash of what decides the answers, so that stored ones are not taken for those of another model."""
    model_overrides = config.given.where(lambda key: key.startswith("model") and "concurrency" not in key)
    return digest(read_manifest(request.export), sorted(model_overrides.words), request.dataset)[:12]


async def _answer_all(
    questions: Sequence[_Question], server: ExportServer, folder: Path, progress: Journal, reporter: Reporter
) -> dict[str, Answer]:
    """Return the answers by the key of their question. One that failed in an earlier try is tried again."""
    answers = {answer["input"]: answer for answer in read_lines(progress.path) if "error" not in answer}
    queue = iter([question for question in questions if question.key not in answers])

    async def work_through_queue() -> None:
        for question in queue:
            try:
                outcome = {"prediction": await server.solve(question.input, question.hidden_fields, folder)}
            except HarnessError as error:
                outcome = {"error": last_line(str(error))}
            answers[question.key] = {"input": question.key, **outcome}
            progress.append(answers[question.key])
            advance(len(answers))

    with reporter.step("predicting", len(questions), "inputs") as advance:
        await run_concurrently(work_through_queue() for _ in range(server.concurrency))
    return answers


def _with_answer(row: Row, answer: Answer, new_columns: Mapping[str, str]) -> Row:
    """Return the user's own columns, and then the new ones."""
    return other_cells(row) | {column: answer.get(field, "") for field, column in new_columns.items()}


def _free_column_name(name: str, rows: Sequence[Row]) -> str:
    """Return a name for a new column, which never replaces one of the user's."""
    while any(f"{EXTRA_COLUMN_PREFIX}{name}" in row for row in rows):
        name = f"new_{name}"
    return name


def _write_rows(output: Path, rows: Sequence[Mapping[str, Any]], added_columns: Sequence[str]) -> None:
    """The user's own cells stay as they were. Only what a model wrote is kept from running as a formula."""
    if output.suffix.lower() != ".csv":
        write_atomically(output, b"".join(json_line(with_numbers_parsed(row)) for row in rows))
        return
    own_columns = dict.fromkeys(column for row in rows for column in row if column not in added_columns)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow([*own_columns, *added_columns])
    for row in rows:
        own_cells = [_as_cell(row.get(column)) for column in own_columns]
        writer.writerow([*own_cells, *(disarm_formula(as_json_text(row[column])) for column in added_columns)])
    write_atomically(output, text.getvalue().encode("utf-8-sig", "replace"))


def _as_cell(value: object) -> object:
    return json.dumps(with_numbers_parsed(value), ensure_ascii=False) if isinstance(value, list | dict) else value
