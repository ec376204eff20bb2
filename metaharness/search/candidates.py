"""Evaluates candidates on the search set: in full, or raced against the frontier."""

from collections.abc import Sequence
from functools import partial

from metaharness.concurrency import run_concurrently
from metaharness.errors import Outage
from metaharness.estimation.estimate import costs_money
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.must_pass import with_must_pass
from metaharness.evaluation.scoring import OnProgress, open_evaluation
from metaharness.runs import events
from metaharness.runs.records import Candidate, ExampleKey, Outcome, frontier
from metaharness.runs.run import Run
from metaharness.search.progress import SearchProgress
from metaharness.search.racing import BATCH_SIZE, LEAST_BATCHES_IN_FLIGHT, ExampleScores, Race
from metaharness.search.settings import SearchPlan


async def evaluate_candidates(
    candidates: Sequence[Candidate], run: Run, evaluator: Evaluator, progress: SearchProgress, plan: SearchPlan
) -> None:
    """Evaluate and record candidates. They run concurrently, to keep the model server busy."""
    races = {}
    if plan.racing and evaluator.metric is None:  # Racing predicts a mean.
        iterations = {candidate.iteration for candidate in candidates if not candidate.is_seed}
        races = {iteration: _race_for(iteration, run, evaluator) for iteration in iterations}

    async def evaluate_and_report(candidate: Candidate) -> None:
        on_progress = partial(progress.advance, candidate)
        try:
            await _evaluate(candidate, races.get(candidate.iteration), run, evaluator, plan, on_progress)
        except Outage as outage:
            if not getattr(outage, "__notes__", None):  # Candidates that share a call also share its error.
                outage.add_note(
                    f"If only {candidate.label} meets this, `metaharness drop {candidate.id}` sets it aside."
                )
            raise
        progress.end_evaluation(run.candidates[candidate.id])

    progress.begin_evaluations(candidates)
    await run_concurrently(evaluate_and_report(candidate) for candidate in candidates)


async def evaluate_in_part(
    candidate: Candidate, examples: Sequence[ExampleKey], run: Run, evaluator: Evaluator, progress: SearchProgress
) -> None:
    """Score a candidate on the examples that a rival optimiser has chosen, and record it as partial."""
    folder = run.experience.folder(candidate)
    on_progress = partial(progress.advance, candidate)
    progress.begin_evaluations([candidate])
    async with open_evaluation(evaluator, run.files[candidate.id], "search", folder, on_progress) as evaluation:
        await evaluation.finish(await evaluation.score(examples))
    scored = {outcome.key for outcome in run.experience.outcomes(candidate)}
    reason = f"{candidate.origin} asked for only {len(scored)} of {len(evaluator.examples('search'))} examples"
    run.record(events.RacedOut(candidate.id, reason, evaluator.gateway.meter.spent.usd))
    progress.end_evaluation(run.candidates[candidate.id])


def _race_for(iteration: int, run: Run, evaluator: Evaluator) -> Race | None:
    """Return the race that an iteration's candidates run, or None if no earlier candidate can win.

    It depends only on the candidates from before that iteration. With one proposer those are all finished, so neither
    timing nor a crash can change it.
    """
    first_id = min(run.iterations[iteration].candidate_ids)
    earlier = [
        candidate
        for candidate in run.candidates.values()
        if candidate.id < first_id and (candidate.can_win or candidate.status == "partial")
    ]
    axis = evaluator.objective.cost
    scores = {
        candidate.id: ExampleScores.of(candidate.label, run.experience.outcomes(candidate), axis)
        for candidate in earlier
    }
    trusted = [candidate for candidate in earlier if candidate.lead_held is not False]
    frontier_scores = [scores[candidate.id] for candidate in frontier(trusted) if not candidate.barred]
    has_lost_scores = any(len(member.scores) < len(evaluator.examples("search")) for member in frontier_scores)
    if not frontier_scores or has_lost_scores:
        return None
    return Race(evaluator.examples("search"), list(scores.values()), frontier_scores, evaluator.seed)


def _batches_in_flight(candidate: Candidate, run: Run, evaluator: Evaluator, plan: SearchPlan) -> int:
    """A call that is paid for is worth saving. An idle server of one's own saves nothing, so that is kept full."""
    if costs_money(evaluator):
        return LEAST_BATCHES_IN_FLIGHT
    siblings = sum(other.accepted and other.iteration == candidate.iteration for other in run.candidates.values())
    calls_at_once = min(evaluator.workers.slots.size, evaluator.gateway.provider.settings.concurrency)
    return max(LEAST_BATCHES_IN_FLIGHT, calls_at_once // (siblings * plan.proposers * evaluator.trials * BATCH_SIZE))


async def _evaluate(
    candidate: Candidate, race: Race | None, run: Run, evaluator: Evaluator, plan: SearchPlan, on_progress: OnProgress
) -> None:
    examples = evaluator.examples("search")
    folder = run.experience.folder(candidate)
    outcomes: list[Outcome] = []
    beaten_by = None

    async with open_evaluation(evaluator, run.files[candidate.id], "search", folder, on_progress) as evaluation:

        async def score(batch: Sequence[ExampleKey]) -> list[Outcome]:
            new_outcomes = await evaluation.score(batch)
            outcomes.extend(new_outcomes)
            return new_outcomes

        if race:
            beaten_by = await race.run(
                score, evaluator.objective.cost, _batches_in_flight(candidate, run, evaluator, plan)
            )
        else:
            await score(examples)
        result = await evaluation.finish(outcomes)

    meter = evaluator.gateway.meter
    if beaten_by is None:
        result = await with_must_pass(result, evaluator, run.files[candidate.id], folder)
        run.record(events.Evaluated(candidate.id, result, meter.spent.usd))
        return
    lead = ExampleScores.of(candidate.label, outcomes).lead_over(beaten_by)
    standing = f"{-lead:.3g} behind" if lead < 0 else f"only {lead:.3g} ahead of"
    reason = f"racing stopped it after {result.examples} of {len(examples)} examples, {standing} {beaten_by.name}"
    run.record(events.RacedOut(candidate.id, reason, meter.spent.usd))
