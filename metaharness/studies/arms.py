"""The `ablation` and `compare` commands. Each runs the same search in several ways, its arms, on equal budgets."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from metaharness.config.experiment import Experiment
from metaharness.config.loading import Config, run_config, search_config
from metaharness.config.objects import build_proposer
from metaharness.config.overrides import Overrides
from metaharness.config.settings import OWN_OPTIMISER
from metaharness.errors import BudgetSpent, UserError
from metaharness.operations import heldout, searching
from metaharness.operations.naming import default_folder
from metaharness.report.study import Arm, Study
from metaharness.reporter import Reporter
from metaharness.runs import folder

_WINNER_ONLY_TEST: Mapping[str, object] = {"test.votes": 0, "test.models": [], "test.also": [], "test.against": None}


async def ablation(config: Config, reporter: Reporter) -> Study:
    """Search under each view of experience."""
    if not build_proposer(config.settings).is_agent:
        raise UserError("`tune` reads no trace, so the views would not differ: add proposer=claude-code, or agent.")
    path = _study_folder(config, "ablation")
    seeds = config.settings.study.seeds or [0, 1, 2]
    study = await _run_arms(config, path, "view", ["scores", "summaries", "full"], seeds, reporter, with_test=False)
    folder.mark_latest(_arm_folder(path, "full", seeds[0]))
    return study


async def compare(config: Config, reporter: Reporter) -> Study:
    """Search with our own loop and with each rival optimiser, and test each one's winner."""
    optimisers = list(dict.fromkeys([OWN_OPTIMISER, *config.settings.study.rivals]))
    proposer = build_proposer(config.settings)
    for name in optimisers:
        searching.check_optimiser(name, proposer)
    path = _study_folder(config, "compare")
    seeds = config.settings.study.seeds or [0]
    study = await _run_arms(config, path, "optimiser", optimisers, seeds, reporter, with_test=True)
    folder.mark_latest(_arm_folder(path, OWN_OPTIMISER, seeds[0]))
    return study


def _study_folder(config: Config, command: str) -> Path:
    path = config.run_path
    if path is None:
        return default_folder(Experiment.build(config), build_proposer(config.settings), command)
    if folder.is_run(path):
        raise UserError(f"{path} is a single run: give run= a new folder, or that of an earlier {command}.")
    return path


def _arm_folder(study_path: Path, arm_name: str, seed: int) -> Path:
    return study_path / f"{arm_name}-seed{seed}"


async def _run_arms(
    config: Config,
    path: Path,
    setting: str,
    arm_names: Sequence[str],
    seeds: Sequence[int],
    reporter: Reporter,
    *,
    with_test: bool,
) -> Study:
    """Search with each of `arm_names` as the value of `setting`, once for each random seed.

    Each search is an ordinary run, so the same command resumes the study. None is raced, since the median that the
    study reports needs the score of every candidate.
    """
    reporter.note(f"This makes {len(arm_names) * len(seeds)} searches in {path}. The budget applies to each.")
    allowed_proposals = config.settings.budget.iterations * config.settings.budget.candidates
    arms = []
    for seed in seeds:
        for name in arm_names:
            run_path = _arm_folder(path, name, seed)
            arm_overrides = Overrides.from_values({setting: name, "seed": seed, "racing": False, "run": run_path})
            outcome = await searching.search(search_config(config.given + arm_overrides), reporter)
            if outcome.cap:  # The arms would no longer have had the same number of evaluations.
                raise BudgetSpent(f"{outcome.cap} in {outcome.path}")
            shortfall = allowed_proposals - sum(not candidate.is_seed for candidate in outcome.candidates)
            if shortfall > 0:
                reporter.note(
                    f"Warning: {name} made {shortfall} fewer than its {allowed_proposals} proposals: see {run_path}."
                )
            held_out_score = await _test_winner(run_path, reporter) if with_test else None
            arms.append(Arm(name, seed, outcome.candidates, outcome.spent, held_out_score))
    study = Study(path, arms)
    study.save()
    return study


async def _test_winner(run_path: Path, reporter: Reporter) -> float:
    result = await heldout.test(run_config(Overrides.from_values({"run": run_path, **_WINNER_ONLY_TEST})), reporter)
    return result.winner.result.score
