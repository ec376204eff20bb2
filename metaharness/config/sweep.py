"""Expands a sweep, such as `-m seed=0,1,2 view=scores,full`, into one job for each combination."""

import re
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from metaharness.config.overrides import Override, Overrides, is_inside
from metaharness.errors import UserError
from metaharness.runs import folder
from metaharness.storage import digest


@dataclass(frozen=True)
class SweepJob:
    overrides: Overrides  # All of them, each with a single value.
    swept: Overrides  # Those among them that differ between the jobs.

    @property
    def run_path(self) -> Path:
        """A run folder that is this job's alone, inside the one that `run=` names or one named after the sweep.

        Two jobs that differ only in their budget would otherwise resume the same run.
        """
        sweep_folder = self.overrides.get("run")
        if sweep_folder is None:
            # A larger budget resumes a sweep, as it does a single search, so it is no part of the name.
            fixed = self.overrides.without(*self.swept.keys).where(lambda key: not is_inside(key, "budget"))
            sweep_folder = str(folder.RUNS / f"sweep-{digest(sorted(fixed.words))[:6]}")
        name = "_".join(f"{override.key}-{override.text}" for override in self.swept)
        safe_name = re.sub(r"[^\w.-]+", "-", name)[:80]
        if safe_name != name:
            safe_name += f"-{digest(name)[:4]}"
        return Path(sweep_folder).expanduser() / safe_name


def expand(overrides: Overrides) -> list[SweepJob]:
    """Return the jobs in Hydra's order, in which the last swept setting changes fastest."""
    alternatives = [_alternatives(override) for override in overrides]
    swept_keys = {choices[0].key for choices in alternatives if len(choices) > 1}
    if not swept_keys:
        raise UserError("-m finds nothing to sweep: give a setting several values, as in seed=0,1,2.")
    if "run" in swept_keys:
        raise UserError("run= cannot be swept: give one folder, and each job gets its own inside it.")
    combinations = [Overrides.of(combination) for combination in product(*alternatives)]
    return [SweepJob(combination, combination.where(swept_keys.__contains__)) for combination in combinations]


def _alternatives(override: Override) -> list[Override]:
    """Return one override for each value of `a,b`, `choice(a,b)` or `range(0,3)`. Any other value is a single one."""
    try:
        parsed = OverridesParser.create().parse_override(f"key={override.value}")
    except HydraException:
        return [override]  # Hydra's grammar has no place for it, as for a path with brackets. So it is plain text.
    if not parsed.is_sweep_override():
        return [override]
    if not parsed.is_discrete_sweep() or override.value.startswith("glob("):
        raise UserError(f"{override} cannot be swept: list the values, as in a,b,c, or use range(START,STOP).")
    return [replace(override, value=value) for value in dict.fromkeys(parsed.sweep_string_iterator())]
