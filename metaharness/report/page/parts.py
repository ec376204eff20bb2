"""The parts of a report that are too large to load at once: code, examples, answers, traces and transcripts.

Only the search set and the must-pass cases are among them. The select and test splits stay unseen.
"""

from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

from metaharness.data.dataset import MUST_PASS
from metaharness.errors import last_line
from metaharness.harness.values import as_json_text
from metaharness.report.page.transcripts import steps_of_turn
from metaharness.runs.experience import input_in, read_outcomes
from metaharness.runs.harness_files import AppChange
from metaharness.runs.history import History
from metaharness.runs.records import Candidate, Outcome, ranked
from metaharness.runs.snapshot import Snapshot
from metaharness.runs.trace import is_continuation, last_events, trace_path
from metaharness.shortening import without_middle

# The most characters in a cell of the table. A trace has the whole text.
_INPUT_CHARACTERS = 2000
_ANSWER_CHARACTERS = 500


def code(run: History, candidate: Candidate) -> dict[str, str | None]:
    """Return the text of each file. For an application, these are the changed files, with None for a deleted one."""
    files = run.files[candidate.id]
    deleted = files.deleted if isinstance(files, AppChange) else ()
    return {**files.by_path, **dict.fromkeys(deleted)}


def original_files(run: History) -> dict[str, str | None]:
    """Return the first text of each file of an application that some candidate changes, or None if it is new."""
    original = Snapshot.stored_in(run.experience.path)
    if original is None:
        return {}
    paths = {path for candidate in run.candidates.values() for path in code(run, candidate)}
    return {path: original.text_of(path) for path in sorted(paths)}


def examples(run: History) -> dict[str, dict[str, str]]:
    """Return the input and the target of each example, by its key. They are the same for every candidate."""
    found: dict[str, dict[str, str]] = {}
    for candidate in ranked(run.candidates.values()):
        trials_by_key = _trials_by_key(run, candidate)
        for key, (folder, trials) in trials_by_key.items():
            events = {} if key in found else _last_events_of(trials[0], folder)
            if "result" in events:
                found[key] = {
                    "input": _cell(input_in(events), _INPUT_CHARACTERS),
                    "target": _cell(events["result"].get("target"), _ANSWER_CHARACTERS),
                }
        if candidate.result and trials_by_key and trials_by_key.keys() <= found.keys():
            break
    return found


def answers(run: History, candidate: Candidate, *, with_text: bool) -> dict[str, Any]:
    """Return a row for each example that a candidate has answered, and the names of the traces of its learning."""
    rows = []
    for key, (folder, trials) in _trials_by_key(run, candidate).items():
        worst = min(trials, key=lambda outcome: outcome.score)  # The row shows this trial's answer.
        row: dict[str, Any] = {"key": key, "scores": [outcome.score for outcome in trials], "trial": worst.trial}
        if folder.name == MUST_PASS:
            row["must_pass"] = True
        if worst.truncated:
            row["cut_off"] = True
        if worst.failed:
            row["crashed"] = True
        if with_text:
            row |= _texts_of(_last_events_of(worst, folder))
        rows.append(row)
    learning = sorted((run.experience.folder(candidate) / "traces").glob("*/learn.jsonl"))
    return {"rows": rows, "learning": [f"{file.parent.name}/learn" for file in learning], "has_text": with_text}


def trace_files(run: History, candidate: Candidate) -> dict[str, Path]:
    """Return the first file of each of a candidate's traces, by a name such as `file/0001` or `file/0001.trial2`."""
    files = {}
    for prefix, folder in _folders_by_prefix(run, candidate).items():
        for file in sorted((folder / "traces").glob("*/*.jsonl")):
            if not is_continuation(file):
                files[f"{prefix}{file.parent.name}/{file.stem}"] = file
    return files


def transcript(run: History, number: int, *, with_outputs: bool) -> list[dict[str, Any]]:
    """`with_outputs` adds what the proposer's tools showed it, which may quote examples."""
    steps = steps_of_turn(run.iteration_folder(number))
    return [asdict(step) for step in steps if with_outputs or step.kind != "tool output"]


def _folders_by_prefix(run: History, candidate: Candidate) -> dict[str, Path]:
    """The prefix keeps the keys of must-pass cases apart from those of search examples."""
    folder = run.experience.folder(candidate)
    return {"": folder, f"{MUST_PASS}/": folder / MUST_PASS}


def _trials_by_key(run: History, candidate: Candidate) -> dict[str, tuple[Path, list[Outcome]]]:
    """Return, for each example, the folder of its evaluation and the outcomes of its trials."""
    found: dict[str, tuple[Path, list[Outcome]]] = {}
    for prefix, folder in _folders_by_prefix(run, candidate).items():
        trials = defaultdict(list)
        for outcome in sorted(read_outcomes(folder), key=lambda outcome: (outcome.key, outcome.trial)):
            trials[f"{prefix}{outcome.dataset}/{outcome.example}"].append(outcome)
        found |= {key: (folder, outcomes) for key, outcomes in trials.items()}
    return found


def _last_events_of(outcome: Outcome, folder: Path) -> dict[str, dict[str, Any]]:
    return last_events(trace_path(folder, outcome.dataset, outcome.example, outcome.trial))


def _texts_of(events: dict[str, dict[str, Any]]) -> dict[str, str]:
    result = events.get("result", {})
    error = last_line(events.get("error", {}).get("text", ""))
    texts = {"answer": result.get("answer"), "feedback": result.get("feedback"), "error": error}
    cells = {name: _cell(value, _ANSWER_CHARACTERS) for name, value in texts.items()}
    return {name: cell for name, cell in cells.items() if cell}


def _cell(value: Any, max_characters: int) -> str:
    line = " ".join(as_json_text(value).split())
    return without_middle(line, max_characters)
