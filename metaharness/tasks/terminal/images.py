"""Pulls the Docker images that tasks name, before any trial starts.

Left to itself, Harbor would pull each image inside a trial's time limit, and would try only once.
"""

import asyncio
import os
from collections.abc import Iterable
from pathlib import Path

from harbor.models.task.task import Task

from metaharness.errors import Outage, UserError
from metaharness.reporter import Reporter

SECONDS_BEFORE_PULLS = (0, 5, 20, 60)  # Seconds before each try.
_CONCURRENT_PULLS = 3
_ERROR_CHARACTERS = 300
# An error with one of these phrases would only come again, so the pull is not retried.
_NO_SUCH_IMAGE = ("manifest unknown", "not found", "does not exist", "invalid reference")
_ABOUT_DOCKER_HUB = (
    "Docker Hub limits how many images an address may pull in a few hours, and allows more after `docker login`."
)


async def pull_missing(tasks: Iterable[Path], reporter: Reporter) -> None:
    """Pull those images of `tasks` that Docker does not have yet. Raise UserError or Outage if one cannot be had."""
    images: set[str] = set()
    for task in set(tasks):
        images.update(_images_of(task))
    missing = [image for image in sorted(images) if not await _is_present(image)]
    if not missing:
        return

    reporter.note(f"Pulling {len(missing)} images before any trial starts. {_ABOUT_DOCKER_HUB}")
    waiting = iter(missing)  # The workers share it, so each image goes to one of them.
    pulled_count = 0

    async def pull_waiting_images() -> None:
        nonlocal pulled_count
        for image in waiting:
            await _pull(image)
            pulled_count += 1
            show_progress(pulled_count)

    with reporter.step("pulling", len(missing), "images") as show_progress:
        workers = [pull_waiting_images() for _ in range(_CONCURRENT_PULLS)]
        errors = await asyncio.gather(*workers, return_exceptions=True)  # One failure does not stop the others.
    for error in errors:
        if error is not None:
            raise error


def _images_of(task: Path) -> list[str]:
    """Return the ready-made images that a task names, for its agent and for its verifier."""
    config = Task(task).config
    environments = [config.environment, config.verifier.environment]
    return [environment.docker_image for environment in environments if environment and environment.docker_image]


async def _is_present(image: str) -> bool:
    error = await _run_docker("image", "inspect", image)
    return not error


async def _pull(image: str) -> None:
    """Pull one image, with retries. Raise UserError if there is no such image, and Outage if every try fails."""
    login_folder = os.environ.get("STACK_DOCKER_LOGIN")  # `scripts/stack` mounts the host's Docker login there.
    options = ["--config", login_folder] if login_folder else []
    for pause in SECONDS_BEFORE_PULLS:
        await asyncio.sleep(pause)
        error = await _run_docker(*options, "pull", "--quiet", image)
        if not error:
            return
        if any(phrase in error.lower() for phrase in _NO_SUCH_IMAGE):
            raise UserError(f"Cannot pull {image} ({error}): run `docker login`, or add its task to data.exclude.")
    raise Outage(
        f"Cannot pull {image} in {len(SECONDS_BEFORE_PULLS)} tries ({error}). {_ABOUT_DOCKER_HUB} "
        "The images that were pulled are kept, so run the command again later."
    )


async def _run_docker(*arguments: str) -> str:
    """Run Docker, and return its error, which is empty if there was none."""
    process = await asyncio.create_subprocess_exec(
        "docker", *arguments, stdout=asyncio.subprocess.DEVNULL, stderr=asyncio.subprocess.PIPE
    )
    _, stderr = await process.communicate()
    if process.returncode == 0:
        return ""
    message = " ".join(stderr.decode(errors="replace").split())
    return message[-_ERROR_CHARACTERS:] or f"exit code {process.returncode}"
