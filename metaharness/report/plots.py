"""Draws the plots of a run and of a study, as SVG."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

from metaharness.runs.history import History
from metaharness.runs.records import Candidate, CostAxis

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "metaharness",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
_MARKERS = {"proposed": "C0.", "seed": "C1s", "control": "C7x"}  # A colour and a shape, in Matplotlib's notation.

# Draws on the Matplotlib axes that it is given.
Panel = Callable[[Any], None]


def search_figure(run: History) -> str:
    """Plot the best score against evaluations and dollars, and every score against its cost."""
    evaluated = [run.candidates[candidate_id] for candidate_id in sorted(run.usd_after)]
    evaluations = list(range(1, len(evaluated) + 1))
    dollars = list(accumulate((run.usd_after[candidate.id] for candidate in evaluated), max))

    panels: list[Panel] = [partial(_draw_progress, evaluated, evaluations, "evaluations")]
    if any(dollars):
        panels.append(partial(_draw_progress, evaluated, dollars, "dollars"))
    panels.append(partial(_draw_frontier, evaluated, run.frontier, run.objective.cost))
    return _as_svg(panels)


def best_so_far_curves(curves: Sequence[tuple[str, Sequence[float]]]) -> str:
    """Plot named curves of the best score against evaluations. Curves of the same name share a colour."""
    names = list(dict.fromkeys(name for name, _ in curves))

    def draw(axes: Any) -> None:
        lines_by_name = {}
        for name, scores in curves:
            [lines_by_name[name]] = axes.step(range(len(scores)), scores, f"C{names.index(name)}", where="post")
        axes.legend(lines_by_name.values(), lines_by_name.keys())
        axes.set(xlabel="evaluations after the seeds", ylabel="best search score so far")
        axes.xaxis.get_major_locator().set_params(integer=True)

    return _as_svg([draw])


def _draw_progress(candidates: Sequence[Candidate], x_values: Sequence[float], x_label: str, axes: Any) -> None:
    scores = [candidate.search_result.score if candidate.can_win else 0 for candidate in candidates]
    axes.step(x_values, list(accumulate(scores, max)), "C0", where="post", label="best so far")
    _draw_points(candidates, x_values, axes)
    axes.set(xlabel=x_label, ylabel="search score")
    axes.xaxis.get_major_locator().set_params(integer=x_label == "evaluations", nbins=6)


def _draw_frontier(candidates: Sequence[Candidate], frontier: Sequence[Candidate], axis: CostAxis, axes: Any) -> None:
    cheapest_first = [member.search_result for member in reversed(frontier)]
    costs = [result.cost(axis) for result in cheapest_first]
    axes.step(costs, [result.score for result in cheapest_first], "C0", where="post", label="frontier")
    complete = [candidate for candidate in candidates if candidate.result]
    _draw_points(complete, [candidate.cost for candidate in complete], axes)
    unit = "dollars" if axis == "usd" else axis.replace("_", " ")
    axes.set(xlabel=f"{unit} for each example", ylabel="search score")
    axes.legend(fontsize="small")


def _draw_points(candidates: Sequence[Candidate], x_values: Sequence[float], axes: Any) -> None:
    """A partial candidate has no score, and so no point."""
    for kind, marker in _MARKERS.items():
        points = [
            (x, candidate.result.score)
            for candidate, x in zip(candidates, x_values, strict=True)
            if candidate.result and _kind_of(candidate) == kind
        ]
        if points:
            axes.plot([x for x, _ in points], [score for _, score in points], marker, label=kind)


def _kind_of(candidate: Candidate) -> str:
    if candidate.control:
        return "control"
    return "seed" if candidate.is_seed else "proposed"


def _keep_to_possible_values(axes: Any) -> None:
    """Matplotlib's margins would show scores below 0% or above 100%, and costs below 0."""
    low, high = axes.get_ylim() if axes.dataLim.y0 < axes.dataLim.y1 else (0, 1)
    axes.set_ylim(max(0, low), min(1, high))
    axes.set_xlim(left=max(0, axes.get_xlim()[0]))
    for line in axes.lines:
        line.set(clip_on=False, in_layout=False)  # A point on the edge is drawn whole.


def _as_svg(panels: Sequence[Panel]) -> str:
    """Draw panels side by side, each with scores as percentages up its side."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    document = io.StringIO()
    with rc_context(_STYLE):
        figure = Figure(figsize=(13 if len(panels) > 1 else 6, 3.6), layout="constrained")
        [row_of_axes] = figure.subplots(1, len(panels), squeeze=False)
        for draw, axes in zip(panels, row_of_axes, strict=True):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            draw(axes)
            _keep_to_possible_values(axes)
        figure.savefig(document, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = document.getvalue()
    return svg[svg.index("<svg") :]  # Without the XML prologue, it can also stand inside a page.
