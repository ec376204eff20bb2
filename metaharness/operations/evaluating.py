"""The `eval` command."""

import tempfile
from dataclasses import replace
from pathlib import Path

from metaharness.config.evaluator import open_evaluator
from metaharness.config.experiment import Experiment
from metaharness.config.loading import Config
from metaharness.evaluation.must_pass import with_must_pass
from metaharness.evaluation.scoring import evaluate
from metaharness.operations.estimates import announce_evaluations
from metaharness.reporter import Reporter
from metaharness.runs import folder
from metaharness.runs.records import Candidate
from metaharness.search.hard import with_hard_set
from metaharness.storage import json_line, write_atomically


async def evaluate_harness(name: str, config: Config, reporter: Reporter) -> tuple[Candidate, Path]:
    """Score one harness on the search split, outside any search. Return it, and a new folder that has its traces."""
    experiment = Experiment.build(config)
    harness = experiment.harness(name)
    experiment.check_may_run([harness.origin], reporter)
    evaluations = folder.RUNS / "evals"
    evaluations.mkdir(parents=True, exist_ok=True)
    path = Path(tempfile.mkdtemp(prefix=f"{harness.name}-", dir=evaluations))

    with folder.removed_if_unused(path):
        async with open_evaluator(experiment, path, "eval", reporter) as evaluator:
            if config.run_path:
                evaluator = with_hard_set(evaluator, experiment.data.prepared, config.run_path)
            harness.files.write_to(path)
            await announce_evaluations([harness.files], "search", evaluator, config.settings.budget, path, reporter)
            reporter.plan(1, evaluator.gateway.meter, None)
            reporter.start(harness.name, evaluator.count_trials("search"), 1)
            async with evaluator.gateway.finishing_calls_in_flight():
                evaluator = evaluator.for_origin(harness.origin)
                result = await evaluate(evaluator, harness.files, "search", path, reporter.advance)
                result = await with_must_pass(result, evaluator, harness.files, path)

    candidate = config.settings.objective.applied_to(replace(harness.as_candidate(), status="complete", result=result))
    write_atomically(path / "result.json", json_line(candidate.to_json(), indent=2))
    return candidate, path
