"""The search loop: Algorithm 1 of the paper."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from metaharness.errors import BudgetSpent
from metaharness.evaluation.evaluate import run_concurrently
from metaharness.evaluation.session import Bench
from metaharness.loop import verifiers
from metaharness.loop.budget import Budget
from metaharness.loop.estimate import Estimator, costs_money
from metaharness.loop.forecast import SearchForecast, forecast_search
from metaharness.loop.iteration import Iteration
from metaharness.loop.skill import INSIDE, SMOKE_TEST, TUNED_AFTERWARDS, skill
from metaharness.loop.summaries import summarise
from metaharness.loop.tryout import race_of, try_out
from metaharness.models.gateway import Gateway
from metaharness.models.ledger import Cost
from metaharness.proposers.base import Proposer
from metaharness.reporter import Reporter
from metaharness.runs.records import Candidate, frontier
from metaharness.runs.run import Run
from metaharness.runs.views import View

AGENT_TURN_SECONDS = 600  # Until one has been measured.


@dataclass(frozen=True)
class Summary:
    path: Path
    candidates: list[Candidate]
    iterations: int
    cap: str | None  # The one that ended it early.
    spent_by: Mapping[str, Cost]
    priced: bool
    broken_verifiers: dict[str, str]  # The reason, by task.

    @property
    def spent(self) -> Cost:
        return sum(self.spent_by.values(), Cost())

    @property
    def barren(self) -> list[int]:
        """The iterations that gave no valid candidate."""
        fruitful = {each.iteration for each in self.candidates if each.accepted}
        return [number for number in range(1, self.iterations + 1) if number not in fruitful]

    def to_json(self) -> dict[str, Any]:
        best = [candidate.to_json() for candidate in frontier(self.candidates)]
        return {
            "run": str(self.path),
            "best": best[0] if best else None,
            "frontier": best,
            "iterations": self.iterations,
            "barren_iterations": self.barren,
            "stopped_at": self.cap,
            "spent": asdict(self.spent) | ({} if self.priced else {"usd": None}),
            "spent_by": {payer: asdict(cost) for payer, cost in self.spent_by.items()},
            "broken_verifiers": self.broken_verifiers,
        }


@dataclass(frozen=True)
class Search:
    run: Run
    bench: Bench
    proposers: Sequence[Proposer]  # They take turns. Mostly there is one.
    proposer_gateway: Gateway | None
    budget: Budget
    view: View
    racing: bool
    reporter: Reporter

    async def loop(self) -> None:
        """Goes on from wherever the journal ends. There is no rule for choosing a parent: the proposer sees all."""
        await self.evaluate_new_candidates()  # The seeds.
        if self._turns_left:
            self.reporter.note(" ".join(verifiers.describe(await self._broken_verifiers())))
        for number in range(len(self.run.iterations) + 1, self.budget.iterations + 1):
            self._tell_revised_estimate()
            await self.propose_and_validate(number)
            await self.evaluate_new_candidates()

    async def until_spent(self, loop: Callable[[], Awaitable[None]]) -> Summary:
        """Run a loop, ours or a rival's, until it ends or a cap ends it."""
        run, cap = self.run, None
        try:
            async with self.bench.gateway.finishing_calls_in_flight(), self.budget.clock(run.seconds):
                await loop()
        except BudgetSpent as error:
            cap = str(error)
            run.stop(f"the search reached {cap}")
        meter = self.bench.gateway.meter
        broken = await self._broken_verifiers()
        candidates = list(run.candidates.values())
        return Summary(run.path, candidates, len(run.iterations), cap, meter.by_role(), meter.priced, broken)

    async def _broken_verifiers(self) -> dict[str, str]:
        folders = map(self.run.experience.folder, self.run.candidates.values())
        return await verifiers.find_broken(self.bench, "search", folders, self.run.private, self.reporter)

    async def briefing(self, number: int, shell: str = INSIDE) -> str:
        """Complete the view for an iteration, and return its SKILL.md."""
        if self.view == "summaries":
            model = (self.proposer_gateway or self.bench.gateway).provider
            await summarise(self.run.experience, self.bench.gateway.with_model(model, "summaries"))
        text = skill(self.bench, number, self.budget.candidates, self.view, shell)
        if self.bench.smoke:
            return SMOKE_TEST + text
        return text + TUNED_AFTERWARDS * (len(self.proposers) > 1)

    async def propose_and_validate(self, number: int) -> None:
        proposer, wanted = self.proposers[(number - 1) % len(self.proposers)], self.budget.candidates
        self._announce(
            f"iteration {number} of {self.budget.iterations}: {proposer.name} is proposing", self._candidate_work()
        )
        told = await self.briefing(number)
        await Iteration(number, self.run, self.bench, proposer, self.proposer_gateway, wanted, self.view, told).record()
        account = self.run.iterations[number]
        if account["problem"]:
            self.reporter.note(f"Iteration {number}: {account['problem']}.")
        for candidate in map(self.run.candidates.__getitem__, account["candidates"]):
            if candidate.status != "pending":
                self.reporter.finish(candidate)

    async def evaluate_new_candidates(self) -> None:
        """All at once, so that the model never waits for one to end or the next to learn."""
        run, done = self.run, {each.id: 0 for each in self.run.unfinished}
        candidate_work = self._candidate_work()

        raced = {each.iteration for each in run.unfinished if each.iteration and self.racing}
        races = {iteration: race_of(iteration, run, self.bench) for iteration in raced}

        async def score(candidate: Candidate) -> None:
            def advance(trials: int) -> None:
                done[candidate.id] = trials
                self.reporter.advance(sum(done.values()))

            await try_out(candidate, races.get(candidate.iteration), run, self.bench, advance)
            del done[candidate.id]
            self.reporter.finish(run.candidates[candidate.id])
            announce()

        def announce() -> None:
            labels = ", ".join(run.candidates[id].label for id in done)
            self._announce(labels, candidate_work, evaluating=len(done))
            self.reporter.advance(sum(done.values()))

        announce()
        await run_concurrently(score(candidate) for candidate in run.unfinished)

    def forecast(self) -> SearchForecast:
        """From what has been measured so far."""
        return forecast_search(self.bench, self.run, {}, self.proposer_gateway, racing=self.racing)

    @property
    def _turns_left(self) -> int:
        return max(0, self.budget.iterations - len(self.run.iterations))

    def _tell_revised_estimate(self) -> None:
        if not costs_money(self.bench, *(proposer.model for proposer in self.proposers)):
            return
        forecast = self.forecast()
        remaining = forecast.remaining(self._turns_left * self.budget.candidates, self._turns_left)
        self.reporter.note(f"Revised estimate: {remaining.describe(self.bench.gateway.meter.spent)}, {forecast.basis}.")

    def _candidate_work(self) -> float:
        """The time that a proposal takes to evaluate, where a seed's is 1."""
        estimator = Estimator(self.bench)
        results = [seed.result for seed in self.run.candidates.values() if seed.iteration == 0 and seed.result]
        seed_work = [estimator.evaluation(estimator.measured(result), "search").work for result in results]
        return self.forecast().candidate.work / fmean(seed_work) if any(seed_work) else 1

    def _announce(self, activity: str, candidate_work: float, evaluating: int = 0) -> None:
        under_way = sum(candidate_work if candidate.iteration else 1 for candidate in self.run.unfinished)
        to_come = self._turns_left * self.budget.candidates * candidate_work
        assumed_turn = AGENT_TURN_SECONDS if self.proposer_gateway else 0
        turn_seconds = fmean(self.run.turn_seconds or [assumed_turn])
        best = next(iter(self.run.frontier), None)
        self.reporter.plan(under_way + to_come, self.bench.gateway.meter, best, self._turns_left * turn_seconds)
        self.reporter.start(activity, self.bench.size("search") * evaluating, under_way)
