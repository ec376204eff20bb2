"""A candidate's evaluation in the search: in full, or raced against the frontier as its iteration found it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import fmean

from metaharness.evaluation.evaluate import evaluating
from metaharness.evaluation.session import Bench
from metaharness.loop.racing import Race, Runner
from metaharness.runs.experience import read_outcomes
from metaharness.runs.records import Candidate, Key, Outcome, frontier
from metaharness.runs.run import Run


def runner_of(name: str, outcomes: Iterable[Outcome]) -> Runner:
    trials: dict[Key, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        trials[outcome.dataset, outcome.example].append(outcome)
    scores = {key: fmean(each.score for each in found) for key, found in trials.items()}
    return Runner(name, scores, {key: fmean(each.context_tokens for each in found) for key, found in trials.items()})


def race_of(iteration: int, run: Run, bench: Bench) -> Race | None:
    """It depends only on what was finished before the iteration, so neither timing nor a crash alters it."""
    first = min(run.iterations[iteration]["candidates"])
    earlier = [
        each for each in run.candidates.values() if each.id < first and (each.can_win or each.status == "partial")
    ]
    past = {each.id: runner_of(each.label, read_outcomes(run.experience.folder(each))) for each in earlier}
    best = [past[each.id] for each in frontier(earlier)]
    examples = [(each.name, item.id) for each in bench.datasets for item in each.items("search")]
    return Race(examples, list(past.values()), best, bench.seed) if best else None


async def try_out(
    candidate: Candidate, race: Race | None, run: Run, bench: Bench, advance: Callable[[int], None]
) -> None:
    async with evaluating(bench, run.sources[candidate.id], "search", run.experience.folder(candidate), advance) as one:
        outcomes: list[Outcome] = []
        rival = None
        for batch in race.batches() if race else [one.examples]:
            outcomes += await one.score(batch)
            runner = runner_of(candidate.label, outcomes)
            if race and any(each.calls for each in outcomes) and (rival := race.beaten_by(runner)):
                break
        result = one.result(outcomes)
    spent = bench.gateway.meter.spent
    if rival is None:
        return run.record(candidate, result, spent.usd)
    lead = sum(score - rival.scores[key] for key, score in runner.scores.items())
    reason = f"racing stopped it after {result.examples} of {len(one.examples)} examples"
    reason += f", with {lead:+.3g} correct against {rival.name}"
    return run.drop(candidate, reason, spent.usd)
