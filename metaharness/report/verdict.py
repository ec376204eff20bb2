"""Puts the JSON of a held-out test into sentences. It works from the JSON, since a run stores that."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from metaharness.evaluation import verifiers
from metaharness.harness.values import as_json_text, as_text
from metaharness.plurals import counted
from metaharness.report.words import one_line, percent, signed_points

Json = Mapping[str, Any]

_CASES_NAMED = 20
_ROUNDING = 1e-9  # Scores that differ by less are equal.


def sentences(report: Json) -> list[str]:
    """Return the verdict, and then what a reader needs in order to weigh it."""
    if report["verdict"] == "no winner":
        return _describe_no_winner(report)
    winner = _winner_in(report)
    lines = [f"Verdict: {report['verdict']}.", _describe_gain_over_baseline(report), _describe_drop(winner, report)]
    if report["same_compute"]:
        lines += _describe_vote(report["same_compute"], report["baseline"], winner)
    controls = [tested for tested in report["candidates"] if tested["control"] and tested["name"] == report["control"]]
    if controls:
        lines.append(describe_control(controls[0]["name"], controls[0]["score"], winner["name"], winner["score"]))
    lines += caveats(report)
    lines += [f"{winner['name']} is flagged: it {flag}." for flag in winner["flags"]]
    lines += verifiers.describe(report.get("broken_verifiers", {}))
    lines.append(_describe_openings(report["opened"], report["winners_tested"]))
    return lines


def caveats(report: Json) -> list[str]:
    """Return what could make the winner's score mislead. The report of an earlier release lacks some of the facts."""
    return [*_about_the_data(report), *_about_the_winner(report), *_about_the_measuring(report)]


def _describe_no_winner(report: Json) -> list[str]:
    lines = [
        "Verdict: no winner.",
        f"No candidate passes every must-pass case. The closest is {report['closest']}, which fails:",
    ]
    cases = [case for case in report["failed_cases"] if report["closest_id"] in case["failed_by"]]
    for case in cases[:_CASES_NAMED]:
        target = f" (target: {one_line(as_json_text(case['target']), 60)})" if case["target"] is not None else ""
        lines.append(f"  {case['id']}: {one_line(as_text(case['input']), 100)}{target}")
    if len(cases) > _CASES_NAMED:
        lines.append(f"  and {len(cases) - _CASES_NAMED} more.")
    return [*lines, "The test set has not been opened. Search on, or correct the cases."]


def _winner_in(report: Json) -> Json:
    winner: Json = next(tested for tested in report["candidates"] if tested["id"] == report["winner_id"])
    return winner


def _about_the_data(report: Json) -> Iterator[str]:
    examples = _winner_in(report)["examples"]
    if not report["held_out"]:
        yield "The score is not held out: the search saw these examples."
    for split, count in report.get("overlap", {}).items():
        yield f"The splits overlap: {count:,} of the {examples:,} test inputs are also in the {split} split."
    unseen = report.get("gain_on_unseen")
    if unseen and report["winner_id"] != report["baseline_id"]:
        gain = _describe_gain(unseen["mean"], [unseen["low"], unseen["high"]])
        yield f"On the other test examples, the gain is {gain}."
    if report.get("distinct_inputs", examples) < examples:
        yield f"The {examples:,} test examples have {report['distinct_inputs']:,} distinct inputs. Each counts once."
    if report.get("majority_rate") is not None and report.get("metric", "mean") == "mean":
        yield f"The majority rate is {percent(report['majority_rate'])}: the share of the commonest target."


def _about_the_winner(report: Json) -> Iterator[str]:
    winner = _winner_in(report)
    name = winner["name"]
    if report.get("constant_answers"):
        share = percent(report["commonest_answer_share"])
        yield f"The answers of {name} are constant: it gives the same one to {share} of the examples."
    without_model = report.get("without_model")
    if without_model:
        scores = f"With every reply of the model empty, {name} scores {percent(without_model['score'])}"
        scores += f" in place of {percent(winner['score'])}"
        yield (
            f"{scores}: it is plain code, and the model adds nothing." if without_model["plain_code"] else f"{scores}."
        )
    if report.get("max_seconds") is not None and (winner["seconds_p95"] or 0) > report["max_seconds"]:
        yield (
            f"{name} was within winner.max_seconds in the search, but not in the test, where its 95th percentile "
            f"is {winner['seconds_p95']:.2f} s."
        )
    answers = winner["examples"] * winner["trials"] - winner["failed"]
    if winner["calls"] < answers:
        yield f"{name} made only {winner['calls']} model call(s) for {answers} answers: code gave the rest."


def _about_the_measuring(report: Json) -> Iterator[str]:
    for tested in report["candidates"]:
        if tested["id"] in (report["winner_id"], report["baseline_id"]) and tested.get("ungraded"):
            answers = counted(tested["ungraded"], "answer")
            yield f"Not graded: {answers} of {tested['name']}. Such an answer scores 0, and is left out of the gain."
        if tested["id"] in (report["winner_id"], report["baseline_id"]) and tested.get("provider_failed"):
            effect = "are left out of the gain" if tested["id"] == report["baseline_id"] else "count against it"
            yield (
                f"The provider kept failing on {counted(tested['provider_failed'], 'example')} of {tested['name']}. "
                f"Such examples {effect}, and the next test tries them again."
            )
        if tested["id"] == report["baseline_id"] and tested.get("barred"):
            yield f"The best seed, {tested['name']}, could not have won: {tested['barred']}."
    drift = report.get("drift")
    if drift and drift["differing"]:
        yield (
            f"These results are from an earlier test, and {drift['differing']} of {drift['checked']} replies differ "
            "now, so the model samples or has changed. test.fresh=true measures again."
        )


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
    metric = report.get("metric", "mean")
    in_metric = "" if metric == "mean" else f", in {metric}"
    return f"{report['winner']} against the best seed, {report['baseline']}{in_metric}: {gain}."


def _describe_drop(winner: Json, report: Json) -> str:
    drop = report["drop"]
    text = f"It scored {percent(winner['search_score'])} in the search and {percent(winner['score'])} in the test"
    if abs(drop) <= _ROUNDING:
        return f"{text}."
    text += f": {_rise_or_drop(drop)}."
    if drop < 0 or "baseline_drop" not in report or report["winner_id"] == report["baseline_id"]:
        return text
    beyond = drop - report["baseline_drop"]
    text += f" The best seed had {_rise_or_drop(report['baseline_drop'])}, so "
    return text + (f"{100 * beyond:.1f} are beyond the seed's own." if beyond > _ROUNDING else "none is beyond that.")


def _rise_or_drop(drop: float) -> str:
    return f"a {'rise' if drop < -_ROUNDING else 'drop'} of {100 * abs(drop):.1f} points"


def _describe_vote(vote: Json, baseline: str, winner: Json) -> list[str]:
    lines = [f"A vote among {vote['samples']} samples of {baseline} scores {percent(vote['score'])}."]
    if "calls" in vote:
        winner_calls = winner["calls"] / (winner["examples"] * winner["trials"])
        winner_tokens = winner["context_tokens"] + winner["completion_tokens"]
        lines.append(
            f"For each example it takes {vote['calls']:.1f} calls and {vote['tokens']:,.0f} tokens, "
            f"where the winner takes {winner_calls:.1f} and {winner_tokens:,.0f}."
        )
        if vote["temperature"] is None:
            lines.append("The provider takes no temperature, so the samples were drawn at its own.")
    gain = _describe_gain(vote["gain"]["mean"], [vote["gain"]["low"], vote["gain"]["high"]])
    verdict = {"gain": "a gain", "loss": "a loss"}.get(vote["verdict"], vote["verdict"])
    return [" ".join(lines), f"Against that vote: {gain}, which is {verdict}."]


def _describe_openings(times_opened: int, winners_tested: int) -> str:
    text = "This test set has been opened " + ("once" if times_opened == 1 else f"{times_opened} times")
    if winners_tested > 1:
        text += f", for {winners_tested} winners; the interval does not allow for that"
    return f"{text}."
