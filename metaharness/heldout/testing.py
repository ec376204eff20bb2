"""Runs the held-out test, once the winner and the baseline have been fixed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from metaharness.concurrency import run_concurrently
from metaharness.estimation.estimate import Estimate, Estimator, combined
from metaharness.evaluation import verifiers
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import OnProgress, evaluate
from metaharness.heldout import votes
from metaharness.heldout.result import HeldOutResult, TestedHarness
from metaharness.heldout.selection import Selection, always_tested, without_repeats
from metaharness.models.gateway import Gateway
from metaharness.reporter import Reporter
from metaharness.runs import events
from metaharness.runs.experience import read_outcomes
from metaharness.runs.journal import Journal, read_lines
from metaharness.runs.records import Candidate, Proposal, Result, example_scores, frontier, ranked
from metaharness.runs.run import Run
from metaharness.storage import cache_folder, digest, json_line, write_atomically


@dataclass(frozen=True, kw_only=True)
class HeldOutPlan:
    """What a test does beyond scoring the winner, the frontier and the seeds with the run's own model."""

    extra_harnesses: Sequence[Proposal] = ()  # They were no part of the search.
    other_models: Sequence[Gateway] = ()
    missing_models: Mapping[str, str] = field(default_factory=dict)  # Why each cannot be called, by its name.
    against: str | None = None  # The name of the harness from which the table of models measures changes.
    max_vote_samples: int = 0
    all_at_once: bool = False  # Whether the harnesses run concurrently. That suits a test of a handful of examples.


@dataclass(frozen=True)
class HeldOutTest:
    run: Run
    evaluator: Evaluator
    plan: HeldOutPlan
    reporter: Reporter

    def estimate(self) -> Estimate:
        """Estimate the whole test. The winner, and each extra harness, is taken to be like the best candidate."""
        estimator = Estimator(self.evaluator)
        best = self.run.frontier[0].search_result
        results = [candidate.search_result for candidate in always_tested(self.run)]
        results += [best for _ in self.plan.extra_harnesses]

        total = combined(estimator.repeat(result, "test") for result in results)
        for gateway in self.plan.other_models:  # With another model, a harness has to learn again.
            for result in results:
                total += estimator.evaluation(estimator.workload_of(result), "test", gateway.provider)
        best_seed = frontier(self.run.seeds)[0].search_result
        samples = min(self.plan.max_vote_samples, votes.samples_to_match(best, best_seed))
        if votes.is_possible(samples, self.evaluator):
            total += votes.estimate(best_seed, samples, self.evaluator)
        return total

    async def carry_out(self, selection: Selection) -> HeldOutResult:
        """Score every harness with every model, and store the result in the run."""
        self.run.record(events.HeldOutOpened(selection.winner.id, selection.baseline.id))
        times_opened, winners_tested = self._count_this_opening(selection.winner)
        harnesses = self._harnesses_to_test(selection.winner)
        winner = next(harness for harness in harnesses if harness.candidate == selection.winner)
        baseline = next(harness for harness in harnesses if harness.candidate == selection.baseline)
        gateways = self._gateways_by_model_name()

        if self.plan.all_at_once:  # The loop below then finds every score stored, and only collects them.
            self.reporter.start("testing every harness on every model")
            await run_concurrently(
                self._evaluate(harness, gateway) for gateway in gateways.values() for harness in harnesses
            )
        for model_name, gateway in gateways.items():
            for harness in harnesses:
                await self._test(harness, model_name, gateway, selection.winner)
        vote = await self._vote(winner, baseline)

        datasets = self.evaluator.datasets
        meter = self.evaluator.gateway.meter
        folders = [self._folder(harness, gateway) for harness in harnesses for gateway in gateways.values()]
        broken_verifiers = await verifiers.find_broken(self.evaluator, "test", folders, self.run.private, self.reporter)
        result = HeldOutResult(
            winner=winner,
            baseline=baseline,
            reference=next((harness for harness in harnesses if harness.name == self.plan.against), baseline),
            harnesses=harnesses,
            select_results=selection.results,
            vote=vote,
            missing_models=self.plan.missing_models,
            ungraded=sum(dataset.ungraded.get("test", 0) for dataset in datasets),
            held_out=all(dataset.held_out for dataset in datasets),
            times_opened=times_opened,
            winners_tested=winners_tested,
            spent_by=meter.by_role(),
            priced=meter.priced,
            broken_verifiers=broken_verifiers,
        )
        write_atomically(self.run.private / "test" / "report.json", json_line(result.to_json(), indent=2))
        return result

    def _harnesses_to_test(self, winner: Candidate) -> list[TestedHarness]:
        candidates = ranked(without_repeats([*always_tested(self.run), winner]))
        harnesses = [TestedHarness(candidate, self.run.files[candidate.id]) for candidate in candidates]
        for extra in self.plan.extra_harnesses:
            if all(extra.files != harness.files for harness in harnesses):
                harnesses.append(TestedHarness(extra.as_candidate(), extra.files))
        return harnesses

    def _gateways_by_model_name(self) -> dict[str, Gateway]:
        """The run's own model comes first. A name that comes again, with other settings, gets a prime: NAME'."""
        gateways: dict[str, Gateway] = {}
        for gateway in [self.evaluator.gateway, *self.plan.other_models]:
            name = gateway.provider.settings.name
            while name in gateways:
                name += "'"
            gateways[name] = gateway
        return gateways

    async def _test(self, harness: TestedHarness, model_name: str, gateway: Gateway, winner: Candidate) -> None:
        """Score one harness with one model, report it, and add the scores to the harness."""
        title = f"{harness.name} on {model_name}" if self.plan.other_models else harness.name
        similar_result = harness.candidate.result or winner.search_result
        work = Estimator(self.evaluator).repeat(similar_result, "test").work
        self.reporter.start(title, self.evaluator.count_trials("test"), work)
        result = await self._evaluate(harness, gateway, self.reporter.advance)

        # An earlier test with a larger test.trials may have left more trials in the folder.
        stored = read_outcomes(self._folder(harness, gateway))
        outcomes = [outcome for outcome in stored if outcome.trial <= self.evaluator.trials]
        harness.results[model_name] = result
        harness.scores[model_name] = example_scores(outcomes)
        self.reporter.finish(replace(harness.candidate, name=title, result=result))

    async def _evaluate(
        self, harness: TestedHarness, gateway: Gateway, on_progress: OnProgress = lambda done: None
    ) -> Result:
        evaluator = replace(self.evaluator, gateway=gateway).for_origin(harness.candidate.origin)
        return await evaluate(evaluator, harness.files, "test", self._folder(harness, gateway), on_progress)

    async def _vote(self, winner: TestedHarness, baseline: TestedHarness) -> votes.Vote | None:
        needed = votes.samples_to_match(winner.result, baseline.result)
        samples = min(needed, self.plan.max_vote_samples)
        if not votes.is_possible(samples, self.evaluator):
            return None
        work = votes.estimate(baseline.candidate.search_result, samples, self.evaluator).work
        folder = self._folder(baseline, self.evaluator.gateway)
        majority = await votes.majority_scores(baseline.files, folder, samples, self.evaluator, self.reporter, work)
        own_model = self.evaluator.gateway.provider.settings.name
        return votes.compare(winner.scores[own_model], majority, samples=samples, needed=needed)

    def _folder(self, harness: TestedHarness, gateway: Gateway) -> Path:
        """Return the folder for a harness's scores and traces with one model."""
        if gateway is self.evaluator.gateway:
            return self.run.private / "test" / harness.folder_name
        model = gateway.provider
        settings_hash = digest(model.identity, model.settings.max_tokens, model.settings.temperature)[:8]
        model_folder = re.sub(r"[^\w.]+", "-", f"{model.settings.name}-{settings_hash}")
        return self.run.private / "test" / "models" / model_folder / harness.folder_name

    def _count_this_opening(self, winner: Candidate) -> tuple[int, int]:
        """Log this use of the test set. Return how often it has been used, and for how many different winners.

        The log is in the cache, so it counts every run on this machine. The run's own count stands if that is higher,
        as it is when the run has moved to another machine.
        """
        test_inputs = sorted(item.input for dataset in self.evaluator.datasets for item in dataset.items("test"))
        log = Journal(cache_folder() / "openings" / f"{digest(test_inputs)[:32]}.jsonl")
        log.append({"winner": digest(self.run.files[winner.id].identity)})
        logged_winners = [line["winner"] for line in read_lines(log.path)]
        own_winners = [test.winner for test in self.run.tests]
        times_opened = max(len(own_winners), len(logged_winners))
        winners_tested = max(len(set(own_winners)), len(set(logged_winners)))
        return times_opened, winners_tested
