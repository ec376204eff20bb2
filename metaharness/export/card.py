"""Describes an exported candidate to whoever uses it: what it scored, and how far that can be trusted."""

import textwrap
from collections.abc import Mapping
from typing import Any

from metaharness.report.verdict import caveats
from metaharness.report.words import percent
from metaharness.runs.history import History
from metaharness.runs.records import Candidate


def held_out_figures(run: History, candidate: Candidate) -> dict[str, Any] | None:
    """Return what the run's held-out test found of a candidate, or None if it was not tested."""
    report = run.test_report()
    if report is None:
        return None
    for tested in report["candidates"]:
        if tested["id"] != candidate.id:
            continue
        figures = {"score": tested["score"], "examples": tested["examples"], "held_out": report["held_out"]}
        if candidate.id == report["winner_id"] and candidate.id != report["baseline_id"]:
            figures |= {name: report[name] for name in ("baseline", "gain", "interval", "verdict")}
        if candidate.id == report["winner_id"]:
            figures["caveats"] = caveats(report)
        return figures
    return None


def card(run: History, candidate: Candidate, model_name: str, usage: str) -> str:
    """Return the export's README.md."""
    paragraphs = [
        f"# {candidate.name}",
        "\n".join(f"- {fact}" for fact in describe_figures(run, candidate, model_name)),
        "Its hypothesis:",
        textwrap.indent(candidate.hypothesis or "No hypothesis.", "    "),  # As a code block, so that it stays text.
        "To use it:",
        textwrap.indent(usage, "    "),
    ]
    return "\n\n".join(paragraphs) + "\n"


def describe_figures(run: History, candidate: Candidate, model_name: str) -> list[str]:
    facts = [f"Model: `{model_name}`. Written by: {candidate.origin}."]
    if candidate.result:
        result = candidate.result
        facts.append(
            f"Search score: {percent(result.score)} on {result.examples} examples, "
            f"with {result.context_tokens:,.0f} context tokens each."
        )
        if result.metric != "mean":
            facts.append(f"Each score is the metric {result.metric}.")
        if result.seconds_p95 is not None:
            facts.append(f"95% of the search examples took at most {result.seconds_p95:.2f} seconds.")
    if candidate.barred:
        facts.append(f"It could not have won: {candidate.barred}.")
    facts += _describe_test(held_out_figures(run, candidate))
    facts += [f"Flagged: it {flag}." for flag in candidate.flags]
    return facts


def _describe_test(figures: Mapping[str, Any] | None) -> list[str]:
    if figures is None:
        return ["Held-out score: none. It has not been tested, and a search score flatters."]
    kind = "Held-out score" if figures["held_out"] else "Score on the search's own examples, not held out"
    facts = [f"{kind}: {percent(figures['score'])} on {figures['examples']} examples."]
    if "verdict" in figures:
        low, high = figures["interval"]
        gain = f"{100 * figures['gain']:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})"
        facts.append(f"Against {figures['baseline']}: {gain}. Verdict: {figures['verdict']}.")
    return facts + list(figures.get("caveats", []))
