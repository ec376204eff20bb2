"""A harness of several files runs in the real sandbox."""

import asyncio
from pathlib import Path

from support import experiment_of, harness

from metaharness.config.evaluator import open_evaluator
from metaharness.evaluation.scoring import evaluate
from metaharness.reporter import SilentReporter
from metaharness.runs.harness_files import HarnessFiles


def test_a_harness_imports_and_reads_its_other_files(user):
    source = harness(
        "return pick(input, Path(__file__).with_name('colours.txt').read_text().split())",
        head="from pathlib import Path\nfrom rules.modulo import pick",
    )
    others = {
        "colours.txt": "red green blue",
        "rules/modulo.py": "def pick(text, colours):\n    return colours[int(text.split()[-1]) % 3]\n",
    }

    async def score():
        experiment = experiment_of(*user.data, *user.model)
        async with open_evaluator(experiment, Path("run"), "eval", SilentReporter()) as evaluator:
            return await evaluate(evaluator, HarnessFiles(source, others), "search", Path("run/scores"))

    assert asyncio.run(score()).score == 1
