"""Writes the part of SKILL.md about the proposer's commands, and about what the frozen model can do."""

from pathlib import Path
from string import Template

from metaharness.apps.pool import app_workers_of
from metaharness.evaluation.evaluator import Evaluator
from metaharness.runs.trace import Trace
from metaharness.search.settings import SearchPlan
from metaharness.search.tools import probes_made
from metaharness.tasks.base import Attempt

_NO_PREFILL = "There is none: after a last assistant message, it starts a new turn."
_LADDER = """
## Whether a lead holds

A candidate that takes the lead is also scored on examples that you never see. `top` then says `its lead held` or
`its lead did not hold`, and `index.jsonl` has `lead_held`. If it did not hold, its gain there over the last lead that
did, or over the best seed, was no more than noise. It may have been worse there, or only not clearly better, and you
are not told which. Suspect whatever in it was fitted to single search examples, and prefer changes that would help on
any input.
"""


def describe_tools(evaluator: Evaluator, plan: SearchPlan, shell: str, *, checks_leads: bool) -> str:
    rows = [f"| `{command}` | {purpose} |" for command, purpose in _further_commands(evaluator, plan).items()]
    return (
        Template(Path(__file__).with_name("tools.md").read_text("utf-8"))
        .substitute(
            shell=shell,
            rows="\n".join(rows),
            abilities=_describe_model(evaluator),
            ladder=_LADDER if checks_leads else "",
        )
        .strip()
    )


def _further_commands(evaluator: Evaluator, plan: SearchPlan) -> dict[str, str]:
    """Return those that are of use in this run, and what each does."""
    is_application = app_workers_of(evaluator) is not None
    has_containers = bool(evaluator.task.rehearsal_calls)
    candidate = "outbox/NAME" if is_application else "FILE"
    commands = {}
    if is_application:
        commands["checkout ID NAME"] = "fills `outbox/NAME/` with a candidate's files"
    commands[f"check {candidate}"] = "validates a candidate as the host will, on placeholder replies and at no cost"
    if plan.view == "full" and not has_containers:
        commands[f"check {candidate} --replay"] = (
            "also grades it on the search set, with the replies that earlier candidates got. Only a call with exactly "
            "the same messages and parameters has one, so use it to try out what you do with a reply"
        )
        commands["grade DATASET/ID TEXT"] = "grades an answer to a search example"
    commands["tokens TEXT"] = "estimates the tokens of a prompt"
    services = evaluator.task.services(Attempt(evaluator.seed, Trace(None).add, evaluator.gateway))
    if "corpus.search" in services:
        commands["retrieve TEXT"] = "searches the corpus. It takes `k=N`, `method=dense` and `field=solution`"
    probes_left = plan.probe_calls - probes_made(evaluator.gateway)
    if probes_left > 0:
        commands["probe TEXT"] = (
            "sends one prompt to the frozen model, and takes `max_tokens=N` and `temperature=T`. "
            "A file `NAME.json` may hold `messages` and other parameters, such as `stop`, `choices` or "
            f"`response_format`. {probes_left} such calls are left for this step and all later ones, so do not use "
            "them all. One takes as long as a call in a trace, and counts even if you interrupt it"
        )
    return commands


def _describe_model(evaluator: Evaluator) -> str:
    gateway = evaluator.gateway
    provider = gateway.provider
    structured_output = (
        "`response_format` and `choices` are sent to the server. If it ignores one, "
        "the trace lists that under `dropped`."
    )
    prefill = "Some servers go on from a last assistant message, and most start a new turn, so do not rely on it."
    if provider.identity.get("provider") == "local":
        structured_output = (
            "`response_format` and `choices` are enforced as the reply is written. It cannot call tools."
        )
        prefill = _NO_PREFILL
    elif provider.vendor == "openai":
        structured_output = (
            "`choices` is enforced, and so is a schema that requires all its properties and allows no others."
        )
        prefill = _NO_PREFILL
    elif provider.vendor == "anthropic":
        structured_output = "`response_format` and `choices` are enforced on recent models. There are no `logprobs`."
        prefill = "Older models go on from a last assistant message, and the newest refuse one, with `ModelError`."
    return (
        f"- Its window is {gateway.window:,} tokens, for a prompt and its reply together.\n"
        f"- Structured output: {structured_output}\n"
        f"- Prefill: {prefill}"
    )
