"""The keyless proposer. It writes no new code: Optuna picks values for the constants that a harness declares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import validate_call

from metaharness import source
from metaharness.errors import UserError
from metaharness.harness import Range
from metaharness.proposers.base import Brief
from metaharness.storage import seed_from

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

_RANDOM_TRIALS = 4
_DRAWS = 100


@dataclass(frozen=True)
class Family:
    """The harnesses that differ from one only in their constants."""

    name: str
    source: str
    space: "dict[str, BaseDistribution]"  # Keyed `FAMILY.CONSTANT`, since families share one study.

    def parameters(self, code: str) -> dict[str, Any] | None:
        """A member's values, if they lie in the space."""
        declared = source.constants(code)
        values = {key: declared[key.rpartition(".")[2]].value for key in self.space}
        return values if all(_holds(each, values[key]) for key, each in self.space.items()) else None


class Tune:
    name = "tune"
    is_agent = False
    model = None

    @validate_call
    def __init__(
        self,
        ceilings: dict[str, float] | None = None,
        after: str | None = None,
        exclude: dict[str, list[source.Value]] | None = None,
    ) -> None:
        """With `after`, it keeps to the latest harnesses of the proposer of that name, if they have constants."""
        self._ceilings, self._after = ceilings or {}, after
        self._exclude = exclude or {}

    def check(self, sources: Sequence[str]) -> None:
        if not any(map(source.constants, sources)):
            raise UserError(
                'No seed declares a constant to tune: add one such as `STYLE: Literal["a", "b"] = "a"`, '
                "or set proposer=claude-code, or budget.iterations=0."
            )

    async def propose(self, brief: Brief) -> str:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        history = [(each, brief.experience.source(each)) for each in brief.experience.candidates()]
        history = [(candidate, code) for candidate, code in history if _is_harness(code)]
        families: dict[str, Family] = {}
        tunable = [(each, code) for each, code in history if each.can_win and source.constants(code)]
        latest = max((each.iteration for each, _ in tunable if each.origin == self._after), default=None)
        for candidate, code in tunable:
            if latest in (None, candidate.iteration) and _shape(code) not in families:
                families[_shape(code)] = Family(candidate.label, code, self._space(candidate.label, code))
        if not families:
            return "no working harness that calls the model declares a constant to tune"
        by_name = {family.name: family for family in families.values()}
        which: dict[str, BaseDistribution] = {"family": optuna.distributions.CategoricalDistribution(list(by_name))}

        # The study is rebuilt from experience each time, so there is no state to lose.
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=seed_from(brief.seed, brief.iteration)
        )
        study = optuna.create_study(directions=["maximize", "minimize"], sampler=sampler)
        for candidate, code in history:
            family = families.get(_shape(code))
            if family and (candidate.can_win or candidate.status == "partial") and (values := family.parameters(code)):
                result, states = candidate.result, optuna.trial.TrialState
                study.add_trial(
                    optuna.trial.create_trial(
                        params={"family": family.name, **values},
                        distributions=which | family.space,
                        values=[result.score, result.context_tokens] if result else None,
                        state=states.COMPLETE if result else states.PRUNED,
                    )
                )

        seen, written = {source.fingerprint(code) for _, code in history}, 0
        for draw in range(_DRAWS * brief.candidates):
            if draw == _DRAWS // 10 * brief.candidates:  # It keeps returning to what was tried.
                study.sampler = optuna.samplers.RandomSampler(seed_from(brief.seed, brief.iteration, draw))
            trial = study.ask(which)
            family = by_name[trial.params["family"]]
            values = {key.rpartition(".")[2]: _suggest(trial, key, each) for key, each in family.space.items()}
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
            settings = ", ".join(f"{name}={value!r}" for name, value in values.items())
            code = source.rewrite(family.source, values, f"{family.name} with {settings}.")
            if source.fingerprint(code) not in seen:
                seen.add(source.fingerprint(code))
                written += 1
                (brief.outbox / f"tuned-{brief.iteration}-{written}.py").write_text(code, "utf-8")
                brief.transcript.add("tuned", harness=family.name, values=values)
            if written == brief.candidates:
                return ""
        return "it found no more untried values"

    def _space(self, family: str, code: str) -> "dict[str, BaseDistribution]":
        return {
            f"{family}.{name}": _distribution(each, self._ceilings.get(name, math.inf), self._exclude.get(name, []))
            for name, each in source.constants(code).items()
        }


def _distribution(constant: source.Constant, ceiling: float, excluded: Sequence[source.Value]) -> "BaseDistribution":
    from optuna import distributions

    choices = constant.choices
    if not isinstance(choices, Range):
        allowed = [each for each in choices if not isinstance(each, int | float) or each <= ceiling]
        allowed = [value for value in allowed if value not in excluded]
        return distributions.CategoricalDistribution(allowed or [constant.value])
    low, high = choices.low, max(choices.low, min(choices.high, ceiling))
    if isinstance(low, int):
        return distributions.IntDistribution(low, int(high))
    return distributions.FloatDistribution(low, high)


def _holds(distribution: Any, value: source.Value) -> bool:
    if hasattr(distribution, "choices"):
        return value in distribution.choices
    return isinstance(value, int | type(distribution.low)) and bool(distribution.low <= value <= distribution.high)


def _suggest(trial: Any, name: str, distribution: Any) -> Any:
    if hasattr(distribution, "choices"):
        return trial.suggest_categorical(name, distribution.choices)
    suggest = trial.suggest_int if isinstance(distribution.low, int) else trial.suggest_float
    return suggest(name, distribution.low, distribution.high)


def _is_harness(code: str) -> bool:
    try:
        source.parse(code)
    except source.InvalidSource:
        return False
    return True


def _shape(code: str) -> str:
    return source.fingerprint(source.rewrite(code, dict.fromkeys(source.constants(code)), ""))
