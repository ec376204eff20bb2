"""Puts the JSON of a held-out test into sentences. It works from the JSON, since a run stores that."""

from collections.abc import Mapping, Sequence
from typing import Any

from metaharness.evaluation import verifiers
from metaharness.report.words import percent, signed_points

Json = Mapping[str, Any]

_ROUNDING = 1e-9  # Scores that differ by less are equal.


def sentences(report: Json) -> list[str]:
    """Return the verdict, and then what a reader needs in order to weigh it."""
    winner = next(tested for tested in report["candidates"] if tested["id"] == report["winner_id"])
    lines = [f"Verdict: {report['verdict']}."]
    if not report["held_out"]:
        lines.append("The score is not held out: the search saw these tasks.")
    lines.append(_describe_gain_over_baseline(report))
    lines.append(_describe_drop(winner, report["drop"]))
    if report["same_compute"]:
        lines += _describe_vote(report["same_compute"], report["baseline"])
    controls = [tested for tested in report["candidates"] if tested["control"] and tested["name"] == report["control"]]
    if controls:
        lines.append(describe_control(controls[0]["name"], controls[0]["score"], winner["name"], winner["score"]))
    answers = winner["examples"] * winner["trials"] - winner["failed"]
    if winner["calls"] < answers:
        lines.append(
            f"{winner['name']} made only {winner['calls']} model call(s) for {answers} answers: code gave the rest."
        )
    lines += [f"{winner['name']} is flagged: it {flag}." for flag in winner["flags"]]
    lines += verifiers.describe(report.get("broken_verifiers", {}))
    lines.append(_describe_openings(report["opened"], report["winners_tested"]))
    return lines


def describe_control(control: str, control_score: float, winner: str, winner_score: float) -> str:
    if control_score > winner_score + _ROUNDING:
        verb = "beats"
    elif control_score < winner_score - _ROUNDING:
        verb = "trails"
    else:
        verb = "matches"
    return f"The control {control}, which calls no model, scores {percent(control_score)}: it {verb} {winner}."


def _describe_gain(gain: float, interval: Sequence[float]) -> str:
    low, high = interval
    return f"{signed_points(gain)} points (paired 95% interval {signed_points(low)} to {signed_points(high)})"


def _describe_gain_over_baseline(report: Json) -> str:
    if report["winner_id"] == report["baseline_id"]:
        return f"The winner is the seed {report['winner']}: nothing that was proposed did better."
    gain = _describe_gain(report["gain"], report["interval"])
    return f"{report['winner']} against the best seed, {report['baseline']}: {gain}."


def _describe_drop(winner: Json, drop: float) -> str:
    scores = f"It scored {percent(winner['search_score'])} in the search and {percent(winner['score'])} in the test"
    if abs(drop) <= _ROUNDING:
        return f"{scores}."
    return f"{scores}: a {'drop' if drop > 0 else 'rise'} of {100 * abs(drop):.1f} points."


def _describe_vote(vote: Json, baseline: str) -> list[str]:
    compute = "the same compute"
    if vote["samples"] != vote["needed"]:
        compute = "more compute, though less than the winner's"
    gain = _describe_gain(vote["gain"]["mean"], [vote["gain"]["low"], vote["gain"]["high"]])
    verdict = {"gain": "a gain", "loss": "a loss"}.get(vote["verdict"], vote["verdict"])
    return [
        f"With {compute}, a vote among {vote['samples']} samples of {baseline} scores {percent(vote['score'])}.",
        f"Against that vote: {gain}, which is {verdict}.",
    ]


def _describe_openings(times_opened: int, winners_tested: int) -> str:
    text = "This test set has been opened " + ("once" if times_opened == 1 else f"{times_opened} times")
    if winners_tested > 1:
        text += f", for {winners_tested} winners; the interval does not allow for that"
    return f"{text}."
