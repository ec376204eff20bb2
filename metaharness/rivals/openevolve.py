"""Runs the `openevolve` package in a process of its own, which asks the host for each reply and each evaluation."""

import asyncio
import json
import random
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

from aiohttp import web

from metaharness.errors import Outage
from metaharness.listening import BODY_BYTES, listening
from metaharness.rivals.rival_search import RivalSearch
from metaharness.runs.records import ExampleKey
from metaharness.sandbox.base import Policy
from metaharness.sandbox.local import Unconfined

# For the recommended set-up.
_FIRST_STAGE_STEP = 4  # The cascade first tries a program on every fourth example.
_SHARE_OF_SEED_TO_PASS = 0.8  # It goes on if it scores this share of what the seed does there.
_MISSES_SHOWN = 5
# The package's preset for small searches, which it calls "quick exploration".
_SMALL_SEARCH = {
    "num_islands": 3,
    "migration_interval": 20,
    "migration_rate": 0.15,
    "population_size": 200,
    "archive_size": 30,
}


async def optimise(search: RivalSearch) -> None:
    host_error: asyncio.Future[BaseException] = asyncio.Future()

    async def chat(body: Any) -> Any:
        # The package knows nothing of `budget.examples`, so it may ask again. An empty reply holds no edit.
        text = await search.call_model(body["messages"]) if search.proposals_left > 0 else ""
        return {"choices": [{"message": {"role": "assistant", "content": text}}]}

    async def evaluate(body: Any) -> Any:
        examples = _first_stage(search) if body["first_stage"] else search.evaluator.examples("search")
        if body["proposed"]:
            await search.submit(body["code"], examples=examples)
        return await _evaluation_result(search, body["code"], examples)

    def as_handler(answer: Callable[[Any], Awaitable[Any]]) -> Any:
        async def handle(request: web.Request) -> web.Response:
            try:
                return web.json_response(await answer(await request.json()))
            except Exception as error:
                # The package would take an outage or a spent budget for a bad program, so it never gets an answer.
                if not host_error.done():
                    host_error.set_result(error)
                return await asyncio.Future()

        return handle

    secret = secrets.token_hex(16)
    app = web.Application(client_max_size=BODY_BYTES)
    app.router.add_post(f"/{secret}/chat/completions", as_handler(chat))
    app.router.add_post(f"/{secret}/evaluate", as_handler(evaluate))
    async with listening(app) as port:
        # A reply with no edit in it uses up one of the package's iterations but no proposal, so it may need to go on.
        while search.proposals_left > 0:
            proposals_left_before = search.proposals_left
            await _run_package(search, f"http://127.0.0.1:{port}/{secret}", host_error)
            if search.proposals_left == proposals_left_before:
                break


def _first_stage(search: RivalSearch) -> list[ExampleKey]:
    """Return the examples with which the cascade begins. They are spread evenly over the search set."""
    return search.evaluator.examples("search")[::_FIRST_STAGE_STEP]


async def _evaluation_result(search: RivalSearch, code: str, examples: Sequence[ExampleKey]) -> dict[str, Any]:
    """Return the fields of the package's `EvaluationResult`. Its artifacts are texts for the next prompt."""
    scores = await search.scores(code, examples)
    candidate = search.find(code)
    if candidate is None or not candidate.accepted:
        return {"metrics": {"combined_score": 0.0}, "artifacts": {"error": candidate.reason if candidate else ""}}
    is_whole = len(examples) == len(search.evaluator.examples("search"))
    score = candidate.search_result.score if is_whole else fmean(scores)
    artifacts = {}
    if search.as_recommended:
        missed = [example for example, example_score in zip(examples, scores, strict=True) if example_score < 1]
        shown = random.Random(candidate.id).sample(missed, min(len(missed), _MISSES_SHOWN))
        for number, example in enumerate(shown, 1):
            artifacts[f"miss {number}"] = json.dumps(search.describe_trial(candidate, example), ensure_ascii=False)
    return {"metrics": {"combined_score": score}, "artifacts": artifacts}


async def _settings(search: RivalSearch) -> dict[str, Any]:
    """Return the sections of the package's config that depend on the set-up."""
    if not search.as_recommended:
        return {"evaluator": {"cascade_evaluation": False}}
    seed_scores = await search.scores(search.source_of(search.best_seed()), _first_stage(search))
    threshold = _SHARE_OF_SEED_TO_PASS * fmean(seed_scores)
    return {"evaluator": {"cascade_evaluation": True, "cascade_thresholds": [threshold]}, "database": _SMALL_SEARCH}


async def _run_package(search: RivalSearch, host_url: str, host_error: asyncio.Future[BaseException]) -> None:
    """Run the package for as many iterations as there are proposals left, or until the host meets an error."""
    folder = (search.run.private / "openevolve").absolute()
    folder.mkdir(exist_ok=True)
    (folder / "seed.py").write_text(search.source_of(search.best_seed()), "utf-8")
    (folder / "briefing.md").write_text(search.task_description, "utf-8")
    (folder / "settings.json").write_text(json.dumps(await _settings(search)), "utf-8")

    script = Path(__file__).with_name("openevolve_main.py")
    program = ["python", "-P", str(script), str(search.proposals_left), str(search.evaluator.seed)]
    # It runs no candidate, so it needs no confinement. This gives it an environment with no key, and ends it with us.
    command = Unconfined().command(program, Policy(cwd=folder, env={"HOST_URL": host_url}))
    with (folder / "output.log").open("ab") as log:
        process = await asyncio.create_subprocess_exec(*command, stdout=log, stderr=log, start_new_session=True)
    exited: asyncio.Future[Any] = asyncio.ensure_future(process.wait())
    try:
        await asyncio.wait([exited, host_error], return_when=asyncio.FIRST_COMPLETED)
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await exited
    if host_error.done():
        raise host_error.result()
    if process.returncode:
        raise Outage(f"OpenEvolve ended with code {process.returncode}: see {folder / 'output.log'}.")
