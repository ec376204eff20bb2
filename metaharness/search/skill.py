"""Writes SKILL.md, which tells a proposer about its job and about this run."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from string import Template

from metaharness.apps.pool import AppWorkers, app_workers_of
from metaharness.data.dataset import Dataset
from metaharness.evaluation.evaluator import Evaluator
from metaharness.evaluation.limits import Limits
from metaharness.harness import is_conversation
from metaharness.runs.records import Candidate
from metaharness.search.objectives import describe_score_and_cost, describe_wishes
from metaharness.search.settings import SearchPlan
from metaharness.search.tools_skill import describe_tools
from metaharness.tasks.base import Task

_PROTOCOLS = {
    "offline": "For each data set, `learn` is called once, with all the training examples.",
    "online": "For each data set, every training example is first solved, and then passed to `learn` alone, with its "
    "`.prediction`, its `.score`, and the `.notes` that `solve` logged. So `solve` must work before any `learn`.",
}
_FRESH_FORKS = "Each example is then solved in a fork of the learned process, so nothing that `solve` changes is kept."
_REUSED_FORKS = (
    "Examples are then solved in forks of the learned process, each of which takes many in no fixed order. So `solve` "
    "must not change what the harness has stored."
)
_VIEWS = {
    "full": "In this run you have the raw trace of every example. There is no `summary.md`.",
    "summaries": "In this run you have code, scores and each `summary.md`. There are no traces.",
    "scores": "In this run you have code and scores. There are no traces and no `summary.md`.",
}
_WITH_RACING = (
    "A candidate that falls clearly behind may be stopped early. Its status is then `partial`, and it has no score. It "
    "met the most contested examples first, so compare it with others only on those, as `metaharness diff` does."
)
_WITHOUT_RACING = "No candidate is stopped early for falling behind, so a weak one uses up a whole evaluation."
_SHELL_IN_SANDBOX = "You have a shell, and `python` with the libraries that a harness may import."
_SHELL_OUTSIDE_SANDBOX = (
    "Work from this folder, with `bin/` first on your `PATH`: it has `metaharness`, and a `python` with the libraries "
    "that a harness may import. A file that fails validation gets no second try."
)
_SMOKE_TEST = """**This run only tests the set-up, on a very small budget.** Its scores do not matter. Read one seed and
one of its traces, write one valid harness that differs a little from that seed, and stop. The rest of this file
describes a real run.

"""
_TUNED_AFTERWARDS = """
## Tuning

After you, a tuner tries other values for the constants that your harnesses declare. So work on structure, and declare
each choice that you would have to guess at, at the top of the file:

```python
STYLE: Literal["list", "chat"] = "list"
SHOTS: Annotated[int, Range(1, 16)] = 4  # Range is in metaharness.harness.
VERIFY: bool = True
```
"""


def render_skill(
    evaluator: Evaluator, plan: SearchPlan, iteration: int, *, in_sandbox: bool, checks_leads: bool = False
) -> str:
    """Return the text of SKILL.md for one iteration."""
    values: dict[str, object] = {
        "iteration": iteration,
        "candidates": plan.candidates,
        "size": len(evaluator.examples("search")),
        "objectives": describe_score_and_cost(evaluator),
        "racing": _WITH_RACING if plan.racing and evaluator.metric is None else _WITHOUT_RACING,
        "view": _VIEWS[plan.view],
        "contract": render_contract(evaluator).strip(),
    }
    shell = _SHELL_IN_SANDBOX if in_sandbox else _SHELL_OUTSIDE_SANDBOX
    app_workers = app_workers_of(evaluator)
    if app_workers:
        shell = "You have a shell." if in_sandbox else "Work from this folder, with `bin/` first on your `PATH`."
        values |= _about_the_application(evaluator, app_workers)
    values["tools"] = describe_tools(evaluator, plan, shell, checks_leads=checks_leads)
    skill = _fill_template("app_skill.md" if app_workers else "skill.md", values)
    if plan.smoke:
        return _SMOKE_TEST + skill
    if plan.tuned_afterwards:
        return skill + _TUNED_AFTERWARDS
    return skill


def describe_starts(suggested: Candidate, of_others: Sequence[Candidate]) -> str:
    """Return the section for a proposer that works beside others."""
    others = ""
    if of_others:
        others = f" Others are working from {', '.join(dict.fromkeys(f'`{other.label}`' for other in of_others))} now."
    return (
        "\n## Other proposers\n\n"
        f"Several proposers work on this search at once, and a `pending` candidate is still being evaluated.{others} "
        f"So that you do not repeat their work, consider starting from `{suggested.label}`. The choice is yours.\n"
    )


def render_contract(evaluator: Evaluator) -> str:
    """Return the part of the skill that says what a harness is, what the task is, and what is forbidden."""
    model = evaluator.gateway.provider.settings
    temperature = f"{model.temperature:g}"
    if not getattr(evaluator.gateway.provider, "takes_temperature", True):
        temperature = "the provider's own, which no call can change,"
    embed = "nothing, in this run"
    if evaluator.embeddings.installed:
        embed = (
            f"a unit vector for each text, as a list, from `{evaluator.embeddings.name}`. It adds no `context_tokens`"
        )
    dataset_lines = [_describe(dataset, evaluator.task) for dataset in evaluator.datasets]
    values = {
        **_describe_limits(evaluator.limits),
        "model": model.name,
        "temperature": temperature,
        "max_tokens": model.max_tokens,
        "window": f"{evaluator.gateway.window:,}",
        "embed": embed,
        "protocol": _PROTOCOLS[evaluator.protocol],
        "isolation": _REUSED_FORKS if evaluator.workers.reuses_forks else _FRESH_FORKS,
        "task": evaluator.task.skill,
        "wishes": describe_wishes(evaluator),
        "datasets": "\n".join(["The data sets of this run:\n", *dataset_lines]),
    }
    return _fill_template("contract.md", values)


def _describe_limits(limits: Limits) -> dict[str, str]:
    described = {name: f"{limit:g}" for name, limit in asdict(limits).items() if limit is not None}
    described["token_limit"] = ""
    if limits.example_tokens is not None:
        described["token_limit"] = (
            f" It also scores 0 if its prompts and replies add up to over {limits.example_tokens:,} tokens."
        )
    return described


def _about_the_application(evaluator: Evaluator, workers: AppWorkers) -> dict[str, object]:
    settings = workers.application.settings
    how_it_is_called = f"The function `{settings.entry}` is called with each input, and returns the answer."
    if settings.command:
        how_it_is_called = (
            f"`{settings.command}` is run for each input, which it reads from standard input. It prints the answer."
        )
    check = f"`{settings.check}` has to pass in a candidate's files, with no model." if settings.check else ""
    kinds = {"env": "the variable", "readable": "the path", "hosts": "the host"}
    granted = [f"{kinds[setting]} `{name}`" for setting, names in settings.grants().items() for name in names]
    model = evaluator.gateway.provider.settings
    return {
        **_describe_limits(evaluator.limits),
        "how_it_is_called": how_it_is_called,
        "editable": workers.application.editable.description,
        "check": check,
        "temperature": f"{model.temperature:g}",
        "max_tokens": model.max_tokens,
        "models": ", ".join(f"`{name}`" for name in workers.models.chat),
        "window": f"{evaluator.gateway.window:,}",
        "granted": f" When it is evaluated, it is also granted {', '.join(granted)}. You are not." if granted else "",
        "wishes": describe_wishes(evaluator),
        "datasets": "\n".join(_describe_for_application(dataset) for dataset in evaluator.datasets),
    }


def _describe_for_application(dataset: Dataset) -> str:
    line = f"- `{dataset.name}`: {_describe_sizes(dataset)}."
    if dataset.labels:
        line += f" Labels: {list(dataset.labels)}."
    return f"{line} Grader: {dataset.grader or 'a function of the user'}."


def _describe(dataset: Dataset, task: Task) -> str:
    labels = list(dataset.labels) if dataset.labels else "not published"
    line = f"- `{dataset.name}`: {_describe_sizes(dataset)}. Instruction: {dataset.instruction!r}. Labels: {labels}."
    if dataset.grader:
        line += f" Grader: {dataset.grader}."
    if dataset.has_json_inputs:
        line += f" Its inputs are JSON values, such as {_shape_of(dataset.items('search')[0].input_value)}."
    if dataset.has_json_targets:
        line += f" Its targets are JSON values, such as {_shape_of(dataset.items('search')[0].target_value)}."
    if task.takes_json_answers(dataset):
        line += " `solve` may return any JSON value."
    return line


def _describe_sizes(dataset: Dataset) -> str:
    return f"{len(dataset.items('train'))} training and {len(dataset.items('search'))} search examples"


def _shape_of(value: object) -> str:
    if isinstance(value, dict):
        return f"a dict with the keys {list(value)}"
    return "a list of chat messages" if is_conversation(value) else f"a `{type(value).__name__}`"


def _fill_template(file_name: str, values: Mapping[str, object]) -> str:
    return Template(Path(__file__).with_name(file_name).read_text("utf-8")).substitute(values)
