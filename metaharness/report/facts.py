"""What a report says of a run, read without its lock."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import accumulate
from typing import Any

from metaharness.models.ledger import Cost, Ledger
from metaharness.report import plots
from metaharness.report.endings import spending
from metaharness.report.history import percent, remarks
from metaharness.report.sheet import Sheet
from metaharness.report.terminal import one_line
from metaharness.report.verdict import sentences
from metaharness.runs.experience import read_outcomes
from metaharness.runs.history import History
from metaharness.runs.records import Candidate, example_scores, ranked
from metaharness.runs.trace import read_trace


def verdict(run: History) -> list[str]:
    if report := run.test_report():
        outdated = run.tests and run.tests[-1]["evaluated"] < len(run.usd_after)
        return sentences(report) + ["The search has gone on since this test."] * bool(outdated)
    best = [
        f"The best on the search set is {each.name}, at {percent(each.result.score)}."
        for each in run.frontier[:1]
        if each.result
    ]
    return [
        "No verdict yet.",
        *best,
        "A search score flatters: `metaharness test` judges on examples that it never saw.",
    ]


def spend(run: History) -> str:
    phases: dict[str, Cost] = {}
    with closing(Ledger(run.private / "calls.sqlite")) as ledger:
        for payer, cost in ledger.spent().items():
            phase, role, *_ = payer.split("/")
            name = role if phase == "search" else phase
            phases[name] = phases.get(name, Cost()) + cost
    return spending(phases, run.priced)


def sheet(run: History) -> Sheet:
    tested = {each["id"]: each["score"] for each in (run.test_report() or {"candidates": []})["candidates"]}
    best, rows = {each.id for each in run.frontier}, []
    for each in ranked(run.candidates.values()):
        flat = each.to_json()
        row = {name: flat[name] for name in ("id", "name", "iteration", "status", "score", "context_tokens")}
        row |= {"test_score": tested.get(each.id), "frontier": each.id in best}
        rows.append(row | {"notes": remarks(each), "hypothesis": each.hypothesis})
    return Sheet(rows, shares=("score", "test_score"))


def figure(run: History) -> str:
    order = [run.candidates[id] for id in sorted(run.usd_after)]
    best = [*accumulate((each.result.score if each.result and each.can_win else 0 for each in order), max)]
    dollars = [*accumulate((run.usd_after[each.id] for each in order), max)]

    def progress(along: list[Any], name: str) -> Callable[[Any], None]:
        def draw(axes: Any) -> None:
            axes.step(along, best, "C0", where="post", label="best so far")
            _points(axes, order, along)
            axes.set(xlabel=name, ylabel="search score")
            axes.xaxis.get_major_locator().set_params(integer=name == "evaluations", nbins=6)

        return draw

    def trade_off(axes: Any) -> None:
        edge = [each.result for each in reversed(run.frontier) if each.result]
        axes.step(
            [each.context_tokens for each in edge], [each.score for each in edge], "C0", where="post", label="frontier"
        )
        _points(axes, order, [each.result and each.result.context_tokens for each in order])
        axes.set(xlabel="context tokens for each example", ylabel="search score")
        axes.legend(fontsize="small")

    paid = [progress(dollars, "dollars")] if any(dollars) else []
    return plots.svg(progress([*range(1, len(order) + 1)], "evaluations"), *paid, trade_off)


def _points(axes: Any, candidates: list[Candidate], along: list[Any]) -> None:
    """A partial candidate has no score, and so no point."""
    for kind, style in {"proposed": "C0.", "seed": "C1s", "control": "C7x"}.items():
        points = [
            (place, each.result.score)
            for each, place in zip(candidates, along, strict=True)
            if each.result and kind == ("control" if each.control else "proposed" if each.iteration else "seed")
        ]
        if points:
            axes.plot(*zip(*points, strict=True), style, label=kind)


def everything(run: History) -> dict[str, Any]:
    """For the page. Its traces come apart."""
    candidates = []
    for row in sheet(run).rows:
        candidate = run.candidates[row["id"]]
        scores = example_scores(read_outcomes(run.experience.folder(candidate)))
        flat = {f"{dataset}/{example}": score for dataset, each in scores.items() for example, score in each.items()}
        candidates.append({**row, "reason": candidate.reason, "source": run.sources[candidate.id], "scores": flat})
    iterations = [
        {"number": number, **{name: account[name] for name in ("proposer", "problem", "candidates")}}
        | {"said": list(_reasoning(run, number))}
        for number, account in run.iterations.items()
    ]
    facts = {"name": run.path.resolve().name, "verdict": verdict(run), "spend": spend(run), "figure": figure(run)}
    return facts | {"candidates": candidates, "iterations": iterations}


def traces(run: History, candidate: Candidate) -> dict[str, list[dict[str, Any]]]:
    """By data set and name, learning included."""
    files = sorted((run.experience.folder(candidate) / "traces").glob("*/*.jsonl"))
    return {f"{file.parent.name}/{file.stem}": list(read_trace(file)) for file in files if ".part0" not in file.name}


def _reasoning(run: History, number: int) -> Iterator[tuple[str, str]]:
    """What the proposer thought, said and did, without what its tools showed it."""
    folder = run.iteration_folder(number)
    for event in read_trace(folder / "transcript.jsonl"):
        match event:
            case {"event": "assistant", "content": list(blocks)}:
                for block in blocks:
                    yield from (
                        (kind, block[key])
                        for kind, key in (("thought", "thinking"), ("said", "text"))
                        if block.get(key)
                    )
                    yield from [(block["name"], _brief(block["input"]))] if "input" in block else []
            case {"event": "reply", "text": text, "reasoning": reasoning, "tool_calls": calls}:
                yield from ((kind, words) for kind, words in (("thought", reasoning), ("said", text)) if words)
                yield from (("did", _brief(call.get("function"))) for call in calls)
            case {"event": "codex", "told": {"type": "item.completed", "item": dict(item)}}:
                yield str(item.get("type")), str(item.get("text") or _brief(item.get("command") or item))
            case {"event": "tuned", "harness": harness, "values": values}:
                yield "tuned", f"{harness}: {_brief(values)}"
            case {"event": "output" | "repair" as kind, "text": text}:
                yield kind, text[:4000]
    if (folder / "notes.md").exists():
        yield "notes", (folder / "notes.md").read_text("utf-8")


def _brief(value: Any) -> str:
    return one_line(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), 400)
