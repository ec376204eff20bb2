"""Export a winner, and answer a file with it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metaharness.api import header
from metaharness.api.operations import winner_of
from metaharness.config.bench import check_confinement, open_bench
from metaharness.config.overrides import parts
from metaharness.data import sources
from metaharness.data.tables import OTHER, Columns
from metaharness.errors import HarnessError, UserError
from metaharness.evaluation.evaluate import run_concurrently
from metaharness.export import folder as exports
from metaharness.export import tape
from metaharness.export.serving import serving
from metaharness.report.sheet import Sheet
from metaharness.reporter import Reporter, SilentReporter
from metaharness.runs import folder
from metaharness.runs.journal import Journal, read_lines
from metaharness.runs.run import Run, locked
from metaharness.storage import digest, json_line, write_atomically
from metaharness.tasks.custom import definition


async def export(key: str | None, to: str | None, overrides: Sequence[str], reporter: Reporter) -> tuple[Path, str]:
    """Write a candidate, by default the winner, to a folder. Returns that, and how to use it."""
    named, overrides = header.take_run(overrides)
    path = folder.find_run(named)
    with locked(path):
        setup, run = header.reopen(path, overrides), Run(path)
        header.check_same(path, setup)
        if to:
            exports.check_free(Path(to).expanduser())
        afresh = any(parts(each)[1].startswith("winner.") for each in overrides)
        candidate = run.experience.find(key) if key else await winner_of(run, setup, reporter, afresh=afresh)
        if candidate.status not in ("complete", "partial"):
            raise UserError(f"{candidate.label} is {candidate.status}, so it has not learned: export another.")
        check_confinement(setup, [candidate.origin], reporter)
        async with open_bench(setup, path, "export", SilentReporter(), False) as bench:
            tapes = {each.name: await tape.record(bench, run.sources[candidate.id], each) for each in bench.datasets}
        place = Path(to).expanduser() if to else Path("exports", f"{path.resolve().name}-{candidate.label}")
        return place, exports.write(run, candidate, setup, tapes, place)


async def predict(export: Path, file: Path, overrides: Sequence[str], reporter: Reporter) -> dict[str, Any]:
    """Write the file's rows again with a `prediction`. Answers are kept as they come, so a second try goes on."""
    own = ("to", "dataset", "task.path", "data.input", "data.encoding", "data.sheet")
    given = {key: value for _, key, value in map(parts, overrides) if key in own}
    settings = [each for each in overrides if parts(each)[1] not in own]
    out = Path(given.get("to") or f"{file.stem}.predictions.csv").expanduser()
    if out.suffix.lower() not in (".csv", ".jsonl") or out.resolve() == file.resolve():
        raise UserError(f"Cannot write predictions to {out}: give to= another name, ending in .csv or .jsonl.")
    if out.is_file() and b"prediction" not in out.read_bytes().partition(b"\n")[0]:
        raise UserError(f"{out} exists, and holds no predictions: give to= another name.")
    wanted = Columns({"input": sources.USUAL.required["input"]}, others=True).named(input=given.get("data.input"))
    table = sources.limited_table(file, wanted, given.get("data.encoding", "utf-8"), given.get("data.sheet"))
    rows = [row for _, row in table.rows]
    tools = definition.find(given["task.path"]).tools if "task.path" in given else {}
    models = sorted(each for each in settings if each.startswith("model") and "concurrency" not in each)
    mark = digest(exports.read(export), models, given.get("dataset"))[:12]
    async with serving(export, given.get("dataset"), tools, settings, reporter) as (solve, at_once):
        progress = Journal(out.with_name(f".{out.name}.{mark}.progress"), sync=False)
        answers = {each["input"]: each for each in read_lines(progress.path) if "error" not in each}
        texts = dict.fromkeys(row["input"] for row in rows if row["input"])
        left = iter([text for text in texts if text not in answers])

        async def work() -> None:
            for text in left:
                try:
                    answers[text] = {"input": text, "prediction": await solve(text)}
                except HarnessError as error:
                    answers[text] = {"input": text, "error": str(error).splitlines()[-1]}
                progress.append(answers[text])
                advance(len(answers))

        with reporter.step("predicting", len(texts), "inputs") as advance:
            await run_concurrently(work() for _ in range(at_once))
    failed = sum("error" in answers.get(row["input"], {}) for row in rows)
    _write(out, [_answered(row, answers.get(row["input"], {}), bool(failed)) for row in rows])
    if not failed:
        progress.path.unlink()
    return {"file": str(out), "rows": len(rows), "failed": failed}


def _answered(row: dict[str, str], answer: dict[str, str], errors: bool) -> dict[str, str]:
    cells = {key.removeprefix(OTHER): value for key, value in row.items() if key.startswith(OTHER)}
    for name in ["prediction", *["error"] * errors]:
        column = name
        while column in cells:  # The user's own column of that name stays.
            column = f"new_{column}"
        cells[column] = answer.get(name, "")
    return cells


def _write(out: Path, rows: list[dict[str, str]]) -> None:
    if out.suffix.lower() == ".csv":
        Sheet([{name: _flat(value) for name, value in row.items()} for row in rows]).save(out)
    else:
        write_atomically(out, b"".join(map(json_line, rows)))


def _flat(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
