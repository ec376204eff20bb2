"""Runs the held-out test, once the winner and the baseline have been fixed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from metaharness.concurrency import run_concurrently
from metaharness.estimation.estimate import Estimate, Estimator, combined
from metaharness.evaluation import verifiers
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.scoring import OnProgress, evaluate
from metaharness.heldout import caveats, votes
from metaharness.heldout.comparing import Comparer
from metaharness.heldout.openings import Opening
from metaharness.heldout.pairing import Pair
from metaharness.heldout.result import HeldOutResult, TestedHarness
from metaharness.heldout.selection import Selection, always_tested, without_repeats
from metaharness.heldout.stored_results import StoredResults
from metaharness.heldout.without_model import score_without_model
from metaharness.models.gateway import Gateway
from metaharness.reporter import Reporter
from metaharness.runs import events
from metaharness.runs.records import Candidate, Proposal, Result, frontier, ranked
from metaharness.runs.run import Run
from metaharness.storage import digest, json_line, write_atomically


@dataclass(frozen=True, kw_only=True)
class HeldOutPlan:
    """What a test does beyond scoring the winner, the frontier and the seeds with the run's own model."""

    extra_harnesses: Sequence[Proposal] = ()  # They were no part of the search.
    other_models: Sequence[Gateway] = ()
    missing_models: Mapping[str, str] = field(default_factory=dict)  # Why each cannot be called, by its name.
    against: str | None = None  # The name of the harness from which the table of models measures changes.
    max_vote_samples: int = 0
    winner_only: bool = False  # Whether the rest of the frontier, the other seeds and the controls are left out.
    fresh: bool = False  # Whether no stored result or reply may be used.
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
        best_seed = frontier(self.run.seeds)[0].search_result
        results = [best, best_seed]
        if not self.plan.winner_only:
            results = [candidate.search_result for candidate in always_tested(self.run)]
        results += [best for _ in self.plan.extra_harnesses]

        total = combined(estimator.repeat(result, "test") for result in results)
        for gateway in self.plan.other_models:  # With another model, a harness has to learn again.
            for result in results:
                total += estimator.evaluation(estimator.workload_of(result), "test", gateway.provider)
        samples = min(self.plan.max_vote_samples, votes.samples_to_match(best, best_seed))
        if votes.is_possible(samples, self.evaluator):
            total += votes.estimate(best_seed, samples, self.evaluator)
        return total

    async def carry_out(self, selection: Selection) -> HeldOutResult:
        """Score every harness with every model, and store the result in the run."""
        was_last_tested = self.run.tests[-1:] == [events.HeldOutOpened(selection.winner.id, selection.baseline.id)]
        harnesses = self._harnesses_to_test(selection)
        winner = next(harness for harness in harnesses if harness.candidate == selection.winner)
        baseline = next(harness for harness in harnesses if harness.candidate == selection.baseline)
        gateways = self._gateways_by_model_name()

        if self.plan.fresh:
            self._stored.start_afresh()
        files_by_folder = {
            self._folder(harness, self.evaluator.gateway): harness.files for harness in (baseline, winner)
        }
        pair = Pair(files_by_folder, self._stored, self.reporter)
        drift = await pair.review_stored_results(self.evaluator, was_last_tested=was_last_tested)
        opening = Opening(self.run, self.evaluator)
        opening.begin(selection)

        if self.plan.all_at_once:  # The steps below then find every score stored, and only collect them.
            self.reporter.start("testing every harness on every model")
            await run_concurrently(
                self._evaluate(harness, gateway) for gateway in gateways.values() for harness in harnesses
            )
        in_pair = [winner] if winner is baseline else [winner, baseline]
        self._announce(" and ".join(harness.name for harness in in_pair), in_pair, selection.winner)
        await pair.measure(self.evaluator, model_is_checked=drift is not None and not drift.differing)
        for model_name, gateway in gateways.items():
            for harness in harnesses:
                title = f"{harness.name} on {model_name}" if self.plan.other_models else harness.name
                is_measured = gateway is self.evaluator.gateway and harness in in_pair
                self._announce(title, [] if is_measured else [harness], selection.winner)
                await self._test(harness, model_name, gateway, title, is_baseline=harness is baseline)

        vote = await self._vote(winner, baseline)
        winner_folder = self._folder(winner, self.evaluator.gateway)
        winner_answers = next(iter(winner.answers.values()))
        without_model = await score_without_model(
            winner.files, winner_answers, self._comparer, self.evaluator, winner_folder / "without-model", self.reporter
        )

        datasets = self.evaluator.datasets
        meter = self.evaluator.gateway.meter
        folders = [self._folder(harness, gateway) for harness in harnesses for gateway in gateways.values()]
        broken_verifiers = await verifiers.find_broken(self.evaluator, "test", folders, self.run.private, self.reporter)
        times_opened, winners_tested = opening.finish()
        result = HeldOutResult(
            winner=winner,
            baseline=baseline,
            reference=next((harness for harness in harnesses if harness.name == self.plan.against), baseline),
            harnesses=harnesses,
            select_results=selection.results,
            vote=vote,
            missing_models=self.plan.missing_models,
            ungraded=sum(dataset.ungraded.get("test", 0) for dataset in datasets),
            comparer=self._comparer,
            objective=self.evaluator.objective,
            data=caveats.examine_data(datasets),
            commonest_answer_share=caveats.commonest_answer_share(self.evaluator, winner_folder),
            without_model=without_model,
            drift=drift,
            times_opened=times_opened,
            winners_tested=winners_tested,
            spent_by=meter.by_role(),
            priced=meter.priced,
            broken_verifiers=broken_verifiers,
        )
        write_atomically(self.run.private / "test" / "report.json", json_line(result.to_json(), indent=2))
        return result

    @cached_property
    def _comparer(self) -> Comparer:
        return Comparer(self.evaluator)

    @property
    def _stored(self) -> StoredResults:
        return StoredResults(self.run, "test")

    def _harnesses_to_test(self, selection: Selection) -> list[TestedHarness]:
        others = [] if self.plan.winner_only else always_tested(self.run)
        others = [self.evaluator.objective.applied_to(candidate) for candidate in others]
        candidates = ranked(without_repeats([*others, selection.winner, selection.baseline]))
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

    def _announce(self, activity: str, harnesses: Sequence[TestedHarness], winner: Candidate) -> None:
        similar_results = [harness.candidate.result or winner.search_result for harness in harnesses]
        work = sum(Estimator(self.evaluator).repeat(result, "test").work for result in similar_results)
        self.reporter.start(activity, len(harnesses) * self.evaluator.count_trials("test"), work)

    async def _test(
        self, harness: TestedHarness, model_name: str, gateway: Gateway, title: str, *, is_baseline: bool
    ) -> None:
        """Score one harness with one model, report it, and add the scores to the harness."""
        result = await self._evaluate(harness, gateway, self.reporter.advance)
        harness.results[model_name] = result
        harness.answers[model_name] = self._comparer.answers_in(self._folder(harness, gateway), is_baseline=is_baseline)
        self.reporter.finish(replace(harness.candidate, name=title, result=result))

    async def _evaluate(
        self, harness: TestedHarness, gateway: Gateway, on_progress: OnProgress = lambda done: None
    ) -> Result:
        evaluator = replace(self.evaluator, gateway=gateway, salt=self._stored.salt).for_origin(
            harness.candidate.origin
        )
        return await evaluate(evaluator, harness.files, "test", self._folder(harness, gateway), on_progress)

    async def _vote(self, winner: TestedHarness, baseline: TestedHarness) -> votes.Vote | None:
        needed = votes.samples_to_match(winner.result, baseline.result)
        samples = min(needed, self.plan.max_vote_samples)
        if not votes.is_possible(samples, self.evaluator):
            return None
        work = votes.estimate(baseline.candidate.search_result, samples, self.evaluator).work
        folder = self._folder(baseline, self.evaluator.gateway)
        evaluator = replace(self.evaluator, salt=self._stored.salt)
        majority = await votes.majority_answers(baseline.files, folder, samples, evaluator, self.reporter, work)
        own_model = self.evaluator.gateway.provider.settings.name
        return votes.compare(
            winner.answers[own_model], majority, self._comparer, folder, samples=samples, needed=needed
        )

    def _folder(self, harness: TestedHarness, gateway: Gateway) -> Path:
        """Return the folder for a harness's scores and traces with one model."""
        if gateway is self.evaluator.gateway:
            return self.run.private / "test" / harness.folder_name
        model = gateway.provider
        settings_hash = digest(model.identity, model.settings.max_tokens, model.settings.temperature)[:8]
        model_folder = re.sub(r"[^\w.]+", "-", f"{model.settings.name}-{settings_hash}")
        return self.run.private / "test" / "models" / model_folder / harness.folder_name
