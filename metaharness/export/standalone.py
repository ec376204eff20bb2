"""Writes a harness as a Python package that runs without metaharness, and checks that it behaves as it was scored.

The harness's code runs only in the sandbox here too. Its saved state passes through the host as bytes.
"""

import ast
import asyncio
import base64
import json
import keyword
import re
import shutil
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from metaharness import harness as helpers
from metaharness.config.experiment import Experiment
from metaharness.data.dataset import Dataset
from metaharness.errors import UserError, last_line
from metaharness.evaluation.connection import WORKER_ENVIRONMENT
from metaharness.evaluation.evaluator import Evaluator
from metaharness.export import learning
from metaharness.export.card import card
from metaharness.models import rough_tokens, shapes
from metaharness.runs.folder import check_free
from metaharness.runs.history import History
from metaharness.runs.records import Candidate
from metaharness.sandbox.base import Policy
from metaharness.storage import json_line

FORMAT = 1

_TEMPLATE = Path(__file__).with_name("package")
_CHECKER = Path(__file__).with_name("standalone_check.py")
_EXAMPLES_CHECKED = 20
_SERVICES_CARRIED = ("llm", "log", "count_tokens")
_SERVICES_NOT_CARRIED = ("corpus", "shell", "tools", "embed")
_PACKAGES_BY_MODULE = {
    "sklearn": "scikit-learn",
    "rank_bm25": "rank-bm25",
    "numpy": "numpy",
    "scipy": "scipy",
    "rapidfuzz": "rapidfuzz",
}
# Each way to import the helpers, and what takes its place.
_IMPORTS = {
    r"^(\s*)from metaharness\.harness\b": r"\1from .helpers",
    r"^(\s*)import metaharness\.harness as ": r"\1from . import helpers as ",
    r"^(\s*)from metaharness import harness as ": r"\1from . import helpers as ",
    r"^(\s*)from metaharness import harness$": r"\1from . import helpers as harness",
    r"^(\s*)import metaharness\.harness$": r"\1from . import helpers",
    r"\bmetaharness\.harness\.(?=\w)": "helpers.",
}


def check_destination(folder: Path) -> None:
    check_free(folder)
    name = folder.resolve().name
    if not name.isidentifier() or keyword.iskeyword(name):
        raise UserError(f"A package named {name} cannot be imported: give to= a name such as {package_name(name)}.")
    if name in (*sys.stdlib_module_names, *_PACKAGES_BY_MODULE, "openai", "anthropic"):
        raise UserError(f"A package named {name} would hide the library of that name: give to= another name.")


def package_name(text: str) -> str:
    name = re.sub(r"\W+", "_", text)
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"harness_{name}"


async def write_package(
    run: History, candidate: Candidate, experiment: Experiment, evaluator: Evaluator, dataset: Dataset, folder: Path
) -> str:
    """Write the package to a new folder, or raise `UserError`. Return the line that uses it."""
    files = run.files[candidate.id]
    _refuse_services(_services_named_in(files.source))
    if any(item.images for item in dataset.items("search")):
        _refuse_services(["images"])
    solved_ids = {
        outcome.example
        for outcome in run.experience.outcomes(candidate)
        if outcome.dataset == dataset.name and not outcome.failed
    }
    items = [item for item in dataset.items("search") if item.id in solved_ids][:_EXAMPLES_CHECKED]
    if not items:
        raise UserError(f"{candidate.label} has solved no example, so its export cannot be checked: export another.")
    steps = await learning.record_whole_calls(evaluator, files, dataset, items, run.experience.folder(candidate))
    _refuse_services(
        [call["service"] for step in steps for call in step["calls"] if call["service"] not in _SERVICES_CARRIED]
    )

    name = folder.resolve().name
    usage = f"import {name}; {name}.solve(input)"
    settings = _settings(experiment, evaluator, steps[0]["arguments"])
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:  # So that no half-written export is ever seen.
        draft = Path(scratch, "exported")
        _write_code(files.source, draft)
        (draft / "settings.json").write_bytes(json_line(settings, indent=2))
        saved = await _in_sandbox("save", draft, [step for step in steps if step["command"] != "solve"], evaluator)
        (draft / "state.pickle").write_bytes(base64.b64decode(saved["state"]))
        checked = await _in_sandbox("check", draft, [step for step in steps if step["command"] == "solve"], evaluator)

        settings["restores_state_for_each_call"] = checked["changes_itself"]
        (draft / "settings.json").write_bytes(json_line(settings, indent=2))
        (draft / "requirements.txt").write_text("".join(f"{line}\n" for line in _requirements(files.source, settings)))
        text = card(run, candidate, experiment.model.settings.name, usage) + _how_it_runs(settings, checked, len(items))
        (draft / "README.md").write_text(text, "utf-8")
        draft.replace(folder)
    return usage


def _services_named_in(source: str) -> list[str]:
    return [
        node.attr
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute) and node.attr in _SERVICES_NOT_CARRIED and ast.unparse(node.value) == "ctx"
    ]


def _refuse_services(services: Sequence[str]) -> None:
    if services:
        names = ", ".join(sorted({f"ctx.{service.partition('.')[0]}" for service in services}))
        raise UserError(
            f"This harness uses {names}, which a standalone export cannot carry: export it without standalone=true."
        )


def _settings(experiment: Experiment, evaluator: Evaluator, load_arguments: dict[str, Any]) -> dict[str, Any]:
    model = experiment.model
    sdk = "anthropic" if model.identity["provider"] == "anthropic" else "openai"
    return {
        "format": FORMAT,
        "sdk": sdk,
        "base_url": getattr(model.settings, "base_url", None),
        "api_key_env": getattr(model.settings, "api_key_env", None),
        "may_use_default_url": model.vendor == sdk,
        "model": model.settings.name,
        "max_tokens": model.settings.max_tokens,
        "temperature": model.settings.temperature,
        "extra": getattr(model.settings, "extra", {}),
        "window": evaluator.gateway.window,
        "max_calls": evaluator.limits.example_calls,
        "task": load_arguments["task"],
        "reader_version": load_arguments["reader_version"],
        "restores_state_for_each_call": False,
    }


def _write_code(source: str, package: Path) -> None:
    shutil.copytree(_TEMPLATE, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "helpers").mkdir()
    for file in Path(helpers.__file__).parent.glob("*.py"):
        text = file.read_text("utf-8").replace("from metaharness.harness.", "from .")
        (package / "helpers" / file.name).write_text(text, "utf-8")
    for module in (shapes, rough_tokens):
        shutil.copy(str(module.__file__), package)
    for file in package.glob("*.py"):
        text = _with_bundled_helpers(file.read_text("utf-8"))
        file.write_text(text.replace("from metaharness.models import", "from . import"), "utf-8")
    (package / "harness.py").write_text(_with_bundled_helpers(source), "utf-8")
    package.parent.chmod(0o755)  # A container's user has to read it.


def _with_bundled_helpers(source: str) -> str:
    for pattern, replacement in _IMPORTS.items():
        source = re.sub(pattern, replacement, source, flags=re.MULTILINE)
    return source


async def _in_sandbox(action: str, package: Path, steps: Sequence[Any], evaluator: Evaluator) -> dict[str, Any]:
    """Have `standalone_check.py` carry out an action on the package, and return its result."""
    workers = evaluator.workers
    limits = evaluator.limits
    policy = Policy(
        readable=[package.parent], hidden=workers.hidden, env=WORKER_ENVIRONMENT, memory_mb=limits.memory_mb
    )
    program = ["python", "-c", _CHECKER.read_text("utf-8"), action, str(package.absolute())]
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *workers.sandbox.command(program, policy), stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    )
    try:
        async with asyncio.timeout(limits.learn_seconds + len(steps) * limits.example_seconds):
            output, errors = await process.communicate(json.dumps(steps).encode())
    except TimeoutError:
        output, errors = b"", b"it ran out of time"
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
    try:
        return dict(json.loads(output))
    except ValueError as error:
        cause = last_line(errors.decode(errors="replace"))[:300]
        problem = "What this harness has learned cannot be saved"
        if action == "check":
            problem = "From its saved state, this harness does not behave as it was scored"
        raise UserError(f"{problem} ({cause}): export it without standalone=true.") from error


def _requirements(source: str, settings: dict[str, Any]) -> list[str]:
    """A saved object may need the version of the library that made it, so those are pinned."""
    modules = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules |= {alias.name.partition(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module:
            modules.add(node.module.partition(".")[0])
    packages = [package for module, package in _PACKAGES_BY_MODULE.items() if module in modules]
    return [settings["sdk"], *(f"{package}=={metadata.version(package)}" for package in packages)]


def _how_it_runs(settings: dict[str, Any], checked: dict[str, Any], examples: int) -> str:
    prefix = settings["sdk"].upper()
    paragraphs = [
        "**This package runs model-written code in your process, with no sandbox.** Read `harness.py` before you "
        "import it. `state.pickle`, which that code wrote, is unpickled on import, so it is as trusted as the code is.",
        f"It needs what `requirements.txt` lists. It reads `{prefix}_API_KEY` and `{prefix}_BASE_URL`, or takes a "
        "client, as in `solve(input, client=client)`. `await asolve(input)` does the same without blocking. "
        "`settings.json` has the model's name and its defaults, and any address that the search was given.",
        f"On {examples} search examples, it sent the same prompts and gave the same answers as the harness that was "
        "scored.",
    ]
    if checked["changes_itself"]:
        paragraphs.append(
            "The harness changes its own state as it solves, so each call starts from a new copy of that."
        )
    if checked["changes_its_module"]:
        paragraphs.append(
            "Warning: the harness changes variables of its module or its class as it solves. "
            "In the search each example had its own copy of those, and here all calls share them."
        )
    return "".join(f"\n{textwrap.fill(paragraph, 120)}\n" for paragraph in paragraphs)
