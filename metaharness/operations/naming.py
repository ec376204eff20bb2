"""Names the folder of a search for which the user has named none, so that the same command resumes it."""

import re
from collections.abc import Mapping
from pathlib import Path

from metaharness.config.experiment import Experiment
from metaharness.errors import UserError
from metaharness.proposers.base import Proposer
from metaharness.runs import folder
from metaharness.runs.history import History
from metaharness.storage import digest


def default_folder(experiment: Experiment, proposer: Proposer, last_word: str) -> Path:
    """Return a path such as `runs/starter-granite-4.0-350m-tune-3f9c2a`. `last_word` comes before the hash.

    The hash covers all that would make this another search. A budget or a server's address does not. Nor does a new
    release's edit of a shipped seed: a run that was started with the earlier text is found again.
    """
    settings = experiment.settings
    dataset_names = [dataset.name for dataset in experiment.data.sampled]
    words = [*dataset_names, Path(experiment.model.settings.name).name, last_word]
    name_start = re.sub(r"[^\w.]+", "-", "-".join(words).lower() + "-")

    binding = experiment.binding()
    if experiment.application:
        binding["original"] = experiment.application.original.fingerprint()
    seeds = [experiment.harness(name) for name in settings.seed_names]
    proposer_model = proposer.model.identity if proposer.model else None
    proposer_identity = [proposer.name, proposer_model, settings.proposer.get("command")]
    if experiment.config.overrides.get("proposer") == "own":  # Any of its settings could make it another proposer.
        proposer_identity.append({key: value for key, value in settings.proposer.items() if key != "model"})

    def path_with(earlier_shipped_seeds: Mapping[str, str]) -> Path:
        sources = []
        for seed in seeds:
            was_shipped_earlier = seed.origin == "shipped" and seed.name in earlier_shipped_seeds
            sources.append(earlier_shipped_seeds[seed.name] if was_shipped_earlier else seed.files.identity)
        search_hash = digest(binding, sources, proposer_identity, settings.then_tune, settings.experience.model_dump())
        return folder.RUNS / f"{name_start}{search_hash[:6]}"

    path = path_with({})
    if path.exists():
        return path
    for earlier in sorted(folder.RUNS.glob(f"{name_start}*")):
        if earlier == path_with(_shipped_seeds_in(earlier)):
            return earlier
    return path


def _shipped_seeds_in(path: Path) -> dict[str, str]:
    """Return the shipped seeds, by name, as a run holds them, or the first run of a study."""
    journals = sorted([*path.glob("journal.jsonl"), *path.glob("*/journal.jsonl")])
    if not journals:
        return {}
    try:
        run = History(journals[0].parent)
    except UserError:
        return {}  # That another run is damaged must not stop this one.
    return {seed.name: run.files[seed.id].identity for seed in run.seeds if seed.origin == "shipped"}
