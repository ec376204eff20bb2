"""The `smoke` command."""

from functools import partial

from metaharness.cli.invocation import Invocation, Output
from metaharness.cli.running import with_progress
from metaharness.errors import UserError
from metaharness.estimation.estimate import dollars
from metaharness.operations import smoke as smoke_testing
from metaharness.operations.projection import Projection
from metaharness.plurals import counted
from metaharness.report.terminal import print_lines


def smoke(invocation: Invocation) -> Output:
    smoke_test = with_progress(partial(smoke_testing.smoke, invocation.config))
    error = None
    if smoke_test.failed:
        first = smoke_test.failed[0]
        detail = smoke_test.parts[first].detail
        error = UserError(f"The smoke test failed at {', '.join(smoke_test.failed)}. First, {first}: {detail}")
    return Output(smoke_test.to_json(), partial(_print_outcome, smoke_test), error)


def _print_outcome(smoke_test: smoke_testing.SmokeTest) -> None:
    print_lines("")
    for name, part in smoke_test.parts.items():
        print_lines(f"{part.status:13}{name:11}{part.detail}".rstrip())
    projection = smoke_test.projection
    if projection is None:
        return
    spent = f" and cost {dollars(smoke_test.usd)}" if projection.priced else ""
    print_lines("", f"The smoke test took {_duration(smoke_test.seconds / 3600)}{spent}.", *_describe(projection))
    cap = smoke_test.search_cap
    if cap is not None and cap < projection.search_usd.high:
        print_lines(f"Warning: the search would stop at its cap of ${cap:g}. budget.usd raises that.")


def _describe(projection: Projection) -> list[str]:
    evaluations = projection.evaluations
    time = _span(_duration(projection.search_hours.low), _duration(projection.search_hours.high))
    lines = [
        f"The full search, of {counted(projection.iterations, 'iteration')}, should take {time}.",
        f"Its evaluations come to about {evaluations.calls:,} calls and {evaluations.tokens:,} tokens.",
    ]
    if projection.priced:
        bill = _span(dollars(projection.search_usd.low), dollars(projection.search_usd.high))
        lines.append(f"It should cost {bill}, and its held-out test about {dollars(projection.test_usd)}.")
    else:
        lines.append("The bill is not known, since a model has no known price.")
    if projection.assumption:
        lines.append(projection.assumption)
    return lines


def _span(low: str, high: str) -> str:
    return f"about {low}" if low == high else f"between {low} and {high}"


def _duration(hours: float) -> str:
    if hours >= 1.5:
        return f"{hours:,.1f} hours"
    minutes = hours * 60
    if minutes >= 1.5:
        return f"{minutes:.0f} minutes"
    return f"{minutes * 60:.0f} s"
