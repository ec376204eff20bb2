"""Turns a harness's workload into calls, tokens and dollars."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from metaharness.data.dataset import MUST_PASS
from metaharness.estimation.workload import Tally, Workload
from metaharness.evaluation.evaluator import Evaluator
from metaharness.models import prices
from metaharness.models.base import Model, Usage
from metaharness.models.ledger import Cost
from metaharness.models.rough_tokens import rough_count
from metaharness.runs.records import Result

_JUDGE_RUBRIC_TOKENS = 150
_JUDGE_REPLY_TOKENS = 400


@dataclass(frozen=True)
class Estimate:
    """What some work that is still to do will cost, for each model that takes part."""

    model: Cost = field(default_factory=Cost)
    judge: Cost = field(default_factory=Cost)
    proposer: Cost = field(default_factory=Cost)
    work: float = 0  # The frozen model's, in the unit of `Tally.work`.

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.model + other.model, self.judge + other.judge, self.proposer + other.proposer, self.work + other.work
        )

    def __mul__(self, times: float) -> "Estimate":
        return Estimate(self.model * times, self.judge * times, self.proposer * times, self.work * times)

    @property
    def total(self) -> Cost:
        return self.model + self.judge + self.proposer

    def describe(self, spent: Cost) -> str:
        """Describe the whole bill, including what has been spent already."""
        total = spent + self.total
        text = f"{total.calls:,} calls, {total.tokens:,} tokens and {dollars(total.usd)}"
        parts = {"spent": spent, "model": self.model, "judge": self.judge, "proposer": self.proposer}
        shares = [f"{name} {dollars(cost.usd)}" for name, cost in parts.items() if cost.usd]
        if len(shares) > 1:
            text += f" ({', '.join(shares)})"
        return text


def dollars(usd: float) -> str:
    if 0 < usd < 0.1:
        return f"${usd:.4f}"
    return f"${usd:,.2f}"


def combined(estimates: Iterable[Estimate]) -> Estimate:
    return sum(estimates, Estimate())


def costs_money(evaluator: Evaluator, proposer_model: Model | None = None) -> bool:
    """Return whether the frozen model, a model of the task's or the proposer's has a known price above zero."""
    models: list[Model] = [evaluator.gateway.provider, *evaluator.task.models.values()]
    if proposer_model:
        models.append(proposer_model)
    tariffs = [prices.tariff(model) for model in models]
    return any(tariff(Usage(1000, 1000)) > 0 for tariff in tariffs if tariff)


class Estimator:
    """Estimates the cost of evaluations that one evaluator would make."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        # How the search's tokens have been divided between prompts, replies and the provider's cache.
        self._usual_mix = evaluator.gateway.meter.ledger.usage_of("search/model")
        # Trials that are cut short do not show what the cache saves over a whole one.
        mix_is_unknown = not self._usual_mix.prompt_tokens or evaluator.max_episode_calls is not None
        if mix_is_unknown and evaluator.task.typical_trial:
            _, self._usual_mix = evaluator.task.typical_trial

    def workload_of(self, result: Result) -> Workload:
        return Workload.measured(result, self._usual_mix)

    def evaluation(self, workload: Workload, split: str, model: Model | None = None) -> Estimate:
        """Estimate one harness on a whole split, by default with the run's own model."""
        trials = self._evaluator.count_trials(split)
        if split == "search":
            trials += self._evaluator.count_trials(MUST_PASS)
        tally = workload.total(trials)
        model_cost = _cost_of(tally, model or self._evaluator.gateway.provider, self._usual_mix)
        return Estimate(model=model_cost, judge=self._judging_cost(workload, split), work=tally.work)

    def repeat(self, result: Result, split: str) -> Estimate:
        """Estimate a harness that has this result on another split. Its learning is replayed, at no cost."""
        return self.evaluation(self.workload_of(result).without_learning(), split)

    def _judging_cost(self, workload: Workload, split: str) -> Cost:
        judge = self._evaluator.task.models.get("task.judge")
        if judge is None:
            return Cost()
        judged_items = [
            item
            for dataset in self._evaluator.datasets
            for item in dataset.items(split)
            if item.judged or dataset.grader == "judge"
        ]
        answer_tokens = workload.trial.completion_tokens / max(1, workload.trial.calls)
        item_tokens = sum(rough_count(f"{item.input} {item.target} {item.reference}") for item in judged_items)
        tally = Tally(
            calls=len(judged_items),
            prompt_tokens=item_tokens + len(judged_items) * (_JUDGE_RUBRIC_TOKENS + answer_tokens),
            completion_tokens=len(judged_items) * min(_JUDGE_REPLY_TOKENS, judge.settings.max_tokens),
        )
        return _cost_of(tally * self._evaluator.trials, judge, Usage())


def _cost_of(tally: Tally, model: Model, usual_mix: Usage) -> Cost:
    """Price a tally as calls of the mean size, and not as one, since a vendor may charge more for a very long call."""
    if not tally.calls:
        return Cost()
    prompt_tokens = tally.prompt_tokens / tally.calls
    scale = prompt_tokens / max(1, usual_mix.prompt_tokens)
    mean_call = Usage(
        prompt_tokens=round(prompt_tokens),
        completion_tokens=round(tally.completion_tokens / tally.calls),
        cache_read_tokens=int(scale * usual_mix.cache_read_tokens),
        cache_write_tokens=int(scale * usual_mix.cache_write_tokens),
    )
    tariff = prices.tariff(model)
    usd = tariff(mean_call) * tally.calls if tariff else 0.0
    return Cost(round(tally.calls), round(tally.prompt_tokens + tally.completion_tokens), usd)
