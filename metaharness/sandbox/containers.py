"""The back ends that start a container for each command."""

import asyncio
import io
import json
import os
import site
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from metaharness.errors import UserError, require_extra
from metaharness.reporter import Reporter
from metaharness.sandbox.base import Policy, Sandbox
from metaharness.sandbox.local import PACKAGE, best_available
from metaharness.storage import digest

_NOBODY_ID = 65534  # The id of the user `nobody`, and of its group.
_SYSTEM_PREFIXES = ("/usr/", "/bin/", "/sbin/", "/lib")
_ENGINE_TIMEOUT_SECONDS = 600
_TAG_LENGTH = 12


class Docker(Sandbox):
    """Runs a command in a container with no network, no root, and only the policy's paths mounted.

    Inside the container, the supervisor confines the command further, as far as the kernel allows.
    """

    name = "docker"
    confines = True

    def __init__(self) -> None:
        self._engine = _connect_to_engine()
        # The build files lie inside the package in a wheel, and next to it in a checkout.
        folder = PACKAGE if (PACKAGE / "Dockerfile").exists() else PACKAGE.parent
        self._build_files = [folder / "Dockerfile", folder / "constraints.txt"]
        tag = digest([path.read_text() for path in self._build_files])[:_TAG_LENGTH]
        self._image = f"metaharness-sandbox:{tag}"
        self._network = "none"

    def check(self, *, gateway: bool) -> None:
        pass

    async def prepare(self, reporter: Reporter) -> None:
        """Build the sandbox's image, unless Docker has it already. Raise UserError if the build fails."""
        import docker

        if self._engine.images.list(self._image):
            return
        reporter.note("Building the sandbox's image. That takes a few minutes, once.")
        context = io.BytesIO()
        with tarfile.open(fileobj=context, mode="w") as tar:
            for path in self._build_files:
                tar.add(path, arcname=path.name)
        context.seek(0)
        try:
            await asyncio.to_thread(
                self._engine.images.build,
                fileobj=context,
                tag=self._image,
                custom_context=True,
                target="sandbox",
                network_mode="host",
                rm=True,
            )
        except docker.errors.DockerException as error:
            raise UserError(f"Cannot build the sandbox's image ({error}): check the network and the disk.") from error

    def command(self, argv: Sequence[str], policy: Policy) -> list[str]:
        """Write a launch file for `container_runner`, and return the command line that starts it."""
        site_folders = [*site.getsitepackages(), site.getusersitepackages()]
        launch = {
            "image": self._image,
            "network": self._network,
            "user": [_unprivileged(os.getuid()), _unprivileged(os.getgid())],
            "mounts": _mounts_for(policy, site_folders),
            "parent": os.getpid(),
            "sites": site_folders,
            "policy": asdict(policy),
        }
        # The policy holds a token, so it travels in a file, and not in an argument that `ps` would show.
        descriptor, launch_file = tempfile.mkstemp(prefix="metaharness-", suffix=".json")
        with open(descriptor, "w") as file:
            json.dump(launch, file, default=os.path.abspath)
        return [sys.executable, "-P", "-m", "metaharness.sandbox.container_runner", launch_file, *argv]


class Stack(Docker):
    """The back end inside the compose stack. A proposer gets a new container like that of the `proposer` service.

    Harnesses stay in the `runner` service's container, under Landlock, unless the kernel lacks that.
    """

    name = "stack"

    def __init__(self) -> None:
        self._engine = _connect_to_engine()
        self._local = best_available()
        project = os.environ.get("COMPOSE_PROJECT_NAME")
        labels = [f"com.docker.compose.project={project}", "com.docker.compose.service=proposer"]
        proposer_containers = self._engine.containers.list(all=True, filters={"label": labels})
        if not proposer_containers:
            raise UserError("sandbox=stack works only in the compose stack: use make with STACK=1, or sandbox=auto.")
        template = proposer_containers[0].attrs
        self._image = template["Image"]
        self._network = template["HostConfig"]["NetworkMode"]

    async def prepare(self, reporter: Reporter) -> None:
        """Do nothing, since the stack has built the image."""

    def command(self, argv: Sequence[str], policy: Policy) -> list[str]:
        """Run a harness locally, if Landlock works, and a proposer in a container. Only a proposer may write files."""
        if self._local.confines and not policy.writable:
            return self._local.command(argv, policy)
        return super().command(argv, policy)


def _connect_to_engine() -> Any:
    """Return a client of the Docker engine, or raise UserError if none answers."""
    require_extra("docker", "docker")
    import docker

    try:
        client = docker.from_env(timeout=_ENGINE_TIMEOUT_SECONDS)
        client.ping()
    except (docker.errors.DockerException, OSError) as error:
        raise UserError("No Docker engine answers: start Docker, or set DOCKER_HOST.") from error
    return client


def _unprivileged(user_or_group_id: int) -> int:
    """Return the id of `nobody` in place of root's, and any other id as it is."""
    return _NOBODY_ID if user_or_group_id == 0 else user_or_group_id


def _mounts_for(policy: Policy, site_folders: list[str]) -> dict[str, str]:
    """Return "ro" or "rw" for each path to mount. System folders and packages are left out: the image has its own."""
    in_the_image = (*site_folders, *_SYSTEM_PREFIXES)
    mounts = {}
    for path in map(os.path.abspath, policy.readable):
        if os.path.exists(path) and not path.startswith(in_the_image):
            mounts[path] = "ro"
    for path in map(os.path.abspath, policy.writable):
        mounts[path] = "rw"
    return mounts
