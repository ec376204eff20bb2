"""The held-out test of a winner and a baseline that are already fixed."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from metaharness.evaluation.evaluate import evaluate, run_concurrently
from metaharness.evaluation.session import Bench
from metaharness.loop import selection, verifiers, votes
from metaharness.loop.estimate import Estimator
from metaharness.loop.selection import Choice
from metaharness.loop.statistics import Gain, Scores, gain_between
from metaharness.models.gateway import Gateway
from metaharness.models.ledger import Cost
from metaharness.reporter import Reporter
from metaharness.runs.experience import read_outcomes
from metaharness.runs.journal import Journal, read_lines
from metaharness.runs.records import Candidate, Result, example_scores, ranked
from metaharness.runs.run import Proposal, Run
from metaharness.storage import cache_folder, digest, json_line, write_atomically


@dataclass(frozen=True)
class Plan:
    """What is tested beside the finalists on the run's own model."""

    also: Sequence[Proposal] = ()
    models: Sequence[Gateway] = ()
    missing: Mapping[str, str] = field(default_factory=dict)  # Models that cannot be called, and why.
    against: str | None = None
    votes: int = 0


@dataclass(frozen=True)
class Entrant:
    searched: Candidate  # Its id is 0 if it was no part of the search.
    source: str
    results: dict[str, Result] = field(default_factory=dict)  # By model, the run's own first.
    scores: dict[str, Scores] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.searched.name

    @property
    def label(self) -> str:
        """The name of its folder."""
        return self.searched.label if self.searched.id else f"{self.name}-{digest(self.source)[:8]}"

    @property
    def result(self) -> Result:
        return next(iter(self.results.values()))

    @property
    def tested(self) -> Candidate:
        return replace(self.searched, status="complete", result=self.result)

    def gain_over(self, other: "Entrant", models: Sequence[str]) -> Gain:
        """An example counts once, with its mean over trials and `models`."""
        if other is self:
            return Gain(0.0, 0.0, 0.0)
        return gain_between(*([each.scores[model] for model in models] for each in (self, other)))


@dataclass(frozen=True)
class HeldOut:
    winner: Entrant
    baseline: Entrant
    against: Entrant  # In the table of models.
    entrants: list[Entrant]
    missing: Mapping[str, str]
    ungraded: int
    held_out: bool
    opened: int
    winners_tested: int
    selected: Mapping[int, Result]
    vote: votes.Vote | None
    spent: Mapping[str, Cost]
    priced: bool
    broken_verifiers: dict[str, str]  # The reason, by task.

    @property
    def models(self) -> list[str]:
        return list(self.winner.results)

    @property
    def gain(self) -> Gain:
        return self.winner.gain_over(self.baseline, self.models[:1])

    @property
    def verdict(self) -> str:
        """A seed is no gain of the search's, even where a limit has made it the winner over the best one."""
        seed = self.winner.searched.iteration == 0
        return "no clear gain" if seed and self.gain.verdict == "gain" else self.gain.verdict

    @property
    def drop(self) -> float:
        assert self.winner.searched.result
        return self.winner.searched.result.score - self.winner.result.score

    def transfer(self) -> list[dict[str, Any]]:
        return [
            {
                "name": each.name,
                "scores": {model: result.score for model, result in each.results.items()} | dict.fromkeys(self.missing),
                "mean": fmean(result.score for result in each.results.values()),
                "change": (change := each.gain_over(self.against, self.models)).mean,
                "interval": [change.low, change.high],
            }
            for each in self.entrants
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "winner": self.winner.name,
            "winner_id": self.winner.searched.id,
            "baseline": self.baseline.name,
            "baseline_id": self.baseline.searched.id,
            "gain": self.gain.mean,
            "interval": [self.gain.low, self.gain.high],
            "verdict": self.verdict,
            "drop": self.drop,
            "same_compute": self.vote and asdict(self.vote) | {"verdict": self.vote.gain.verdict},
            "control": next((each.name for each in ranked(e.tested for e in self.entrants) if each.control), None),
            "opened": self.opened,
            "winners_tested": self.winners_tested,
            "held_out": self.held_out,
            "not_graded": self.ungraded,
            "candidates": [
                each.tested.to_json()
                | {"search_score": each.searched.result and each.searched.result.score}
                | {"select_score": (chosen := self.selected.get(each.searched.id)) and chosen.score}
                for each in self.entrants
            ],
            "transfer": {"against": self.against.name, "missing": self.missing, "harnesses": self.transfer()},
            "spent_by": {payer: asdict(cost) for payer, cost in self.spent.items()},
            "broken_verifiers": self.broken_verifiers,
        }


async def held_out_test(run: Run, bench: Bench, choice: Choice, plan: Plan, reporter: Reporter) -> HeldOut:
    winner, baseline = choice.winner, choice.baseline
    run.open_test(winner, baseline)
    opened, winners = _count_opening(run, bench)
    searched = ranked({each.id: each for each in [*selection.entrants(run), winner]}.values())
    entrants = [Entrant(each, run.sources[each.id]) for each in searched]
    for extra in plan.also:
        if all(extra.source != each.source for each in entrants):
            entrants.append(Entrant(Candidate(0, extra.name, 0, extra.origin, extra.hypothesis), extra.source))
    meter = bench.gateway.meter
    estimator = Estimator(bench)

    def folder_of(entrant: Entrant, gateway: Gateway) -> Path:
        return _folder(run, entrant, None if gateway is bench.gateway else gateway)

    async def test(entrant: Entrant, gateway: Gateway, advance: Callable[[int], None]) -> Result:
        own = replace(bench, gateway=gateway).for_origin(entrant.searched.origin)
        return await evaluate(own, entrant.source, "test", folder_of(entrant, gateway), advance)

    gateways = [bench.gateway, *plan.models]
    if bench.smoke:  # So few examples leave the models idle. What follows then finds every score stored.
        reporter.start("testing every harness on every model")
        await run_concurrently(test(entrant, gateway, lambda _: None) for gateway in gateways for entrant in entrants)
    for gateway in gateways:
        model = gateway.provider.settings.name
        model += "'" * sum(name.rstrip("'") == model for name in entrants[0].results)  # One name, other settings.
        for entrant in entrants:
            folder = folder_of(entrant, gateway)
            name = f"{entrant.name} on {model}" if plan.models else entrant.name
            reporter.start(
                name, bench.size("test"), estimator.work_of(entrant.searched.result or winner.result, "test")
            )
            result = await test(entrant, gateway, reporter.advance)
            entrant.results[model] = result
            entrant.scores[model] = example_scores(o for o in read_outcomes(folder) if o.trial <= bench.trials)
            reporter.finish(replace(entrant.searched, name=name, result=result))

    best, base = (next(each for each in entrants if each.searched == one) for one in (winner, baseline))
    against = next((each for each in entrants if each.name == plan.against), base)
    vote, needed = None, votes.samples_to_match(best.result, base.result)
    if (samples := min(needed, plan.votes)) > 2 and votes.can_vote(bench):
        work = estimator.work_of(baseline.result, "test") * (samples - 1) / bench.trials
        voted = await votes.vote(base.source, _folder(run, base, None), samples, bench, reporter, work)
        vote = votes.against(next(iter(best.scores.values())), voted, samples, needed)
    folders = [folder_of(entrant, gateway) for entrant in entrants for gateway in gateways]
    broken_verifiers = await verifiers.find_broken(bench, "test", folders, run.private, reporter)
    report = HeldOut(
        winner=best,
        baseline=base,
        against=against,
        entrants=entrants,
        missing=plan.missing,
        ungraded=sum(dataset.ungraded.get("test", 0) for dataset in bench.datasets),
        held_out=all(dataset.held_out for dataset in bench.datasets),
        opened=opened,
        winners_tested=winners,
        selected=choice.selected,
        vote=vote,
        spent=meter.by_role(),
        priced=meter.priced,
        broken_verifiers=broken_verifiers,
    )
    write_atomically(run.private / "test" / "report.json", json_line(report.to_json(), indent=2))
    return report


def _count_opening(run: Run, bench: Bench) -> tuple[int, int]:
    """How often this test set has been opened, and for how many winners, by all the runs that share this cache."""
    mark = digest(sorted(item.input for dataset in bench.datasets for item in dataset.items("test")))
    log = Journal(cache_folder() / "openings" / f"{mark[:32]}.jsonl")
    log.append({"winner": digest(run.sources[run.tests[-1]["winner"]])})
    ours, everyone = ([each["winner"] for each in tests] for tests in (run.tests, read_lines(log.path)))
    return max(len(ours), len(everyone)), max(len(set(ours)), len(set(everyone)))


def _folder(run: Run, entrant: Entrant, other_model: Gateway | None) -> Path:
    folder = run.private / "test"
    if other_model:
        provider = other_model.provider
        mark = digest(provider.identity, provider.settings.max_tokens, provider.settings.temperature)[:8]
        folder = folder / "models" / re.sub(r"[^\w.]+", "-", f"{provider.settings.name}-{mark}")
    return folder / entrant.label
