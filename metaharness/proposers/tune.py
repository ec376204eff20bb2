"""`proposer=tune`, which needs no key. It writes no new code: Optuna picks values for declared constants."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import validate_call

from metaharness import source
from metaharness.errors import UserError
from metaharness.harness import Range
from metaharness.proposers.base import Proposer
from metaharness.proposers.workspace import Workspace
from metaharness.runs.records import Candidate
from metaharness.storage import seed_from

if TYPE_CHECKING:
    from optuna import Study, Trial
    from optuna.distributions import BaseDistribution

_RANDOM_STARTUP_TRIALS = 4
# For each candidate that is wanted. TPE may keep returning to values that were tried, so later draws are random.
_TPE_DRAWS = 10
_MAX_DRAWS = 100

_Harnesses = Sequence[tuple[Candidate, str]]  # Each with its source.


@dataclass(frozen=True)
class Family:
    """All the harnesses that differ from one harness only in the values of their constants."""

    name: str
    code: str
    space: "dict[str, BaseDistribution]"  # The values that each constant may take, by its name.

    def parameter_name(self, constant: str) -> str:
        """Return a constant's name in the study, which all families share."""
        return f"{self.name}.{constant}"

    def values_in(self, code: str) -> dict[str, source.Value] | None:
        """Return the values that a member of the family has, or None if one of them lies outside the space."""
        values = {name: constant.value for name, constant in source.constants(code).items()}
        if all(_contains(distribution, values[name]) for name, distribution in self.space.items()):
            return values
        return None

    def suggest(self, trial: "Trial") -> dict[str, source.Value]:
        return {
            name: _suggest(trial, self.parameter_name(name), distribution) for name, distribution in self.space.items()
        }


class Tune(Proposer):
    name = "tune"
    confined = True

    @validate_call
    def __init__(
        self,
        ceilings: dict[str, float] | None = None,
        after: str | None = None,
        exclude: dict[str, list[source.Value]] | None = None,
    ) -> None:
        """`after` names another proposer. Only its latest harnesses that declare constants are then tuned."""
        self._ceilings = ceilings or {}
        self._after = after
        self._exclude = exclude or {}

    def check(self, sources: Sequence[str]) -> None:
        if not any(source.constants(code) for code in sources):
            raise UserError(
                'No seed declares a constant to tune: add one such as `STYLE: Literal["a", "b"] = "a"`, '
                "or set proposer=claude-code, or budget.iterations=0."
            )

    async def propose(self, workspace: Workspace) -> str:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        harnesses = _read_harnesses(workspace)
        families = self._families(harnesses)
        if not families:
            return "no working harness that calls the model declares a constant to tune"
        families_by_name = {family.name: family for family in families.values()}
        family_choice: dict[str, BaseDistribution] = {
            "family": optuna.distributions.CategoricalDistribution(list(families_by_name))
        }
        study = _study_of(harnesses, families, family_choice, seed_from(workspace.seed, workspace.iteration))

        tried = {source.fingerprint(code) for _, code in harnesses}
        written = 0
        for draw in range(_MAX_DRAWS * workspace.candidates):
            if draw == _TPE_DRAWS * workspace.candidates:
                study.sampler = optuna.samplers.RandomSampler(seed_from(workspace.seed, workspace.iteration, draw))
            trial = study.ask(family_choice)
            family = families_by_name[trial.params["family"]]
            values = family.suggest(trial)
            study.tell(trial, state=optuna.trial.TrialState.FAIL)  # It has no score yet, so the sampler must ignore it.

            settings = ", ".join(f"{name}={value!r}" for name, value in values.items())
            code = source.rewrite(family.code, values, f"{family.name} with {settings}.")
            if source.fingerprint(code) in tried:
                continue
            tried.add(source.fingerprint(code))
            written += 1
            (workspace.outbox / f"tuned-{workspace.iteration}-{written}.py").write_text(code, "utf-8")
            workspace.transcript.add("tuned", harness=family.name, values=values)
            if written == workspace.candidates:
                return ""
        return "it found no more untried values"

    def _families(self, harnesses: _Harnesses) -> dict[str, Family]:
        """Return the families to tune, by the fingerprint that their members share."""
        tunable = [(candidate, code) for candidate, code in harnesses if candidate.can_win and source.constants(code)]
        iterations = [candidate.iteration for candidate, _ in tunable if candidate.origin == self._after]
        if iterations:
            tunable = [(candidate, code) for candidate, code in tunable if candidate.iteration == max(iterations)]
        families: dict[str, Family] = {}
        for candidate, code in tunable:
            families.setdefault(_family_fingerprint(code), Family(candidate.label, code, self._space(code)))
        return families

    def _space(self, code: str) -> "dict[str, BaseDistribution]":
        return {
            name: _distribution(constant, self._ceilings.get(name, math.inf), self._exclude.get(name, []))
            for name, constant in source.constants(code).items()
        }


def _read_harnesses(workspace: Workspace) -> _Harnesses:
    """Return every candidate in the experience whose code can be parsed."""
    harnesses = []
    for candidate in workspace.experience.candidates():
        code = workspace.experience.source(candidate)
        try:
            source.parse(code)
        except source.InvalidSource:
            continue
        harnesses.append((candidate, code))
    return harnesses


def _study_of(
    harnesses: _Harnesses, families: Mapping[str, Family], family_choice: "dict[str, BaseDistribution]", seed: int
) -> "Study":
    """Build a study from the scores so far. It is built anew in each turn, so there is no state to lose."""
    import optuna

    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_STARTUP_TRIALS, seed=seed)
    study = optuna.create_study(directions=["maximize", "minimize"], sampler=sampler)
    for candidate, code in harnesses:
        family = families.get(_family_fingerprint(code))
        if family is None or not (candidate.can_win or candidate.status == "partial"):
            continue
        values = family.values_in(code)
        if not values:
            continue
        result = candidate.result
        trial = optuna.trial.create_trial(
            params={"family": family.name} | {family.parameter_name(name): value for name, value in values.items()},
            distributions=family_choice | {family.parameter_name(name): space for name, space in family.space.items()},
            values=[0 if candidate.barred else result.score, candidate.cost] if result else None,
            state=optuna.trial.TrialState.COMPLETE if result else optuna.trial.TrialState.PRUNED,
        )
        study.add_trial(trial)
    return study


def _family_fingerprint(code: str) -> str:
    """Return the fingerprint of a harness with all of its declared constants set to None."""
    blank_values = dict.fromkeys(source.constants(code))
    return source.fingerprint(source.rewrite(code, blank_values, ""))


def _distribution(constant: source.Constant, ceiling: float, excluded: Sequence[source.Value]) -> "BaseDistribution":
    from optuna import distributions

    if isinstance(constant.choices, Range):
        low = constant.choices.low
        high = max(low, min(constant.choices.high, ceiling))
        if isinstance(low, int):
            return distributions.IntDistribution(low, int(high))
        return distributions.FloatDistribution(low, high)

    allowed = []
    for choice in constant.choices:
        is_over_ceiling = isinstance(choice, int | float) and choice > ceiling
        if not is_over_ceiling and choice not in excluded:
            allowed.append(choice)
    return distributions.CategoricalDistribution(allowed or [constant.value])


def _contains(distribution: Any, value: source.Value) -> bool:
    if hasattr(distribution, "choices"):
        return value in distribution.choices
    is_right_type = isinstance(value, int | type(distribution.low))
    return is_right_type and bool(distribution.low <= value <= distribution.high)


def _suggest(trial: "Trial", name: str, distribution: Any) -> Any:
    if hasattr(distribution, "choices"):
        return trial.suggest_categorical(name, distribution.choices)
    if isinstance(distribution.low, int):
        return trial.suggest_int(name, distribution.low, distribution.high)
    return trial.suggest_float(name, distribution.low, distribution.high)
