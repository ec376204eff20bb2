"""Opens a run that has been searched, for a command that goes on to use it."""

from collections.abc import Iterator
from contextlib import contextmanager

from metaharness.config.experiment import Experiment
from metaharness.config.loading import Config
from metaharness.operations import header
from metaharness.runs.run import Run, locked


@contextmanager
def open_run(config: Config) -> Iterator[tuple[Run, Experiment]]:
    """Lock the run of a `run_config`. Raise `UserError` if its data or its model is no longer the same."""
    assert config.run_path
    with locked(config.run_path):
        experiment = Experiment.build(config)
        header.check_binding(config.run_path, experiment.binding())
        yield Run(config.run_path), experiment
