"""Grades a run's recorded answers again, when a release has mended a grader. Old and new scores then never mix."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from metaharness.evaluation.answers import read_answers, with_metric
from metaharness.evaluation.evaluator import Evaluator
from metaharness.grading.grade import GRADER_VERSION
from metaharness.plurals import counted
from metaharness.reporter import Reporter
from metaharness.runs import events
from metaharness.runs.experience import read_outcomes
from metaharness.runs.records import Outcome, Result
from metaharness.runs.run import Run
from metaharness.runs.trace import Trace, read_trace, trace_path
from metaharness.storage import json_line, write_atomically


async def regrade_if_outdated(run: Run, evaluator: Evaluator, reporter: Reporter) -> None:
    """No model is called. If this is interrupted, it is simply done again."""
    if run.grader_version >= GRADER_VERSION:
        return
    changed = 0
    with reporter.step("grading the recorded answers again", 0, ""):
        for candidate in list(run.candidates.values()):
            changed += await _regrade_folder(run.experience.folder(candidate), "search", evaluator)
            outcomes = run.experience.outcomes(candidate)
            if candidate.result and outcomes:
                regraded = Result.of(sorted(outcomes))
                if evaluator.metric:
                    answers = read_answers(evaluator, "search", run.experience.folder(candidate), outcomes)
                    regraded = with_metric(regraded, evaluator.metric, answers, evaluator)
                if regraded.scores != candidate.result.scores:
                    result = replace(candidate.result, score=regraded.score, scores=regraded.scores)
                    run.record(events.Evaluated(candidate.id, result, run.usd_after[candidate.id]))
        for split in ("select", "test"):
            for scores_file in sorted((run.private / split).rglob("scores.jsonl")):
                changed += await _regrade_folder(scores_file.parent, split, evaluator)
    run.record(events.Regraded(GRADER_VERSION))
    if changed:
        reporter.note(f"This release has mended the grader, so {counted(changed, 'recorded answer')} got a new score.")


async def _regrade_folder(folder: Path, split: str, evaluator: Evaluator) -> int:
    """Bring the scores and traces of one evaluation up to date, and return how many scores changed."""
    examples = {
        (dataset.name, item.id): (dataset, item) for dataset in evaluator.datasets for item in dataset.items(split)
    }
    outcomes: list[Outcome] = []
    changed = 0
    for outcome in read_outcomes(folder):
        path = trace_path(folder, outcome.dataset, outcome.example, outcome.trial)
        trace_events = [] if outcome.failed or outcome.key not in examples else list(read_trace(path))
        result = trace_events[-1] if trace_events else {}
        grade = await evaluator.task.regrade(*examples[outcome.key], result["answer"]) if "answer" in result else None
        if grade is None or grade.score == outcome.score:
            outcomes.append(outcome)
            continue
        changed += 1
        outcomes.append(replace(outcome, score=grade.score))
        result.update(score=grade.score, feedback=grade.feedback)
        with closing(Trace(path)) as trace:
            for event in trace_events:
                trace.add(event.pop("event"), **event)
    if changed:
        write_atomically(folder / "scores.jsonl", b"".join(json_line(vars(outcome)) for outcome in outcomes))
    return changed
