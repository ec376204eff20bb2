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

NOBODY = 65534
_IN_THE_IMAGE = ("/usr/", "/bin/", "/sbin/", "/lib")


def engine() -> Any:
    require_extra("docker", "docker")
    import docker

    try:
        client = docker.from_env(timeout=600)
        client.ping()
    except (docker.errors.DockerException, OSError) as error:
        raise UserError("No Docker engine answers: start Docker, or set DOCKER_HOST.") from error
    return client


class Docker(Sandbox):
    """No network, no root, and only the policy's paths mounted. Inside, the supervisor confines it as far as it can."""

    name = "docker"
    confines = True

    def __init__(self) -> None:
        self._engine = engine()
        root = PACKAGE if (PACKAGE / "Dockerfile").exists() else PACKAGE.parent  # In a wheel; in a checkout.
        self._recipe = {name: root / name for name in ("Dockerfile", "constraints.txt")}
        self._image = f"metaharness-sandbox:{digest([path.read_text() for path in self._recipe.values()])[:12]}"
        self._network = "none"

    def check(self, *, gateway: bool) -> None:
        pass

    async def prepare(self, reporter: Reporter) -> None:
        import docker

        if self._engine.images.list(self._image):
            return
        reporter.note("Building the sandbox's image. That takes a few minutes, once.")
        context = io.BytesIO()
        with tarfile.open(fileobj=context, mode="w") as files:
            for name, path in self._recipe.items():
                files.add(path, name)
        context.seek(0)
        how = {"custom_context": True, "target": "sandbox", "network_mode": "host", "rm": True}
        try:
            await asyncio.to_thread(self._engine.images.build, fileobj=context, tag=self._image, **how)
        except docker.errors.DockerException as error:
            raise UserError(f"Cannot build the sandbox's image ({error}): check the network and the disk.") from error

    def command(self, argv: Sequence[str], policy: Policy) -> list[str]:
        sites = [*site.getsitepackages(), site.getusersitepackages()]
        own = [os.path.abspath(path) for path in policy.readable]
        own = [path for path in own if os.path.exists(path) and not path.startswith((*sites, *_IN_THE_IMAGE))]
        orders = {
            "image": self._image,
            "network": self._network,
            "user": [os.getuid() or NOBODY, os.getgid() or NOBODY],
            "mounts": dict.fromkeys(own, "ro") | {os.path.abspath(path): "rw" for path in policy.writable},
            "parent": os.getpid(),
            "sites": sites,
        }
        # The policy holds a token, so it travels in a file, and not where `ps` shows it.
        descriptor, file = tempfile.mkstemp(prefix="metaharness-", suffix=".json")
        with open(descriptor, "w") as written:
            json.dump(orders | {"policy": asdict(policy)}, written, default=os.path.abspath)
        return [sys.executable, "-P", "-m", "metaharness.sandbox.container_runner", file, *argv]


class Stack(Docker):
    """In the compose stack. A proposer gets a new container like the `proposer` service's.

    Harnesses stay in the runner's container, under Landlock, unless the kernel lacks that.
    """

    name = "stack"

    def __init__(self) -> None:
        self._engine, self._local = engine(), best_available()
        project = os.environ.get("COMPOSE_PROJECT_NAME")
        labels = [f"com.docker.compose.project={project}", "com.docker.compose.service=proposer"]
        if not (found := self._engine.containers.list(all=True, filters={"label": labels})):
            raise UserError("sandbox=stack works only in the compose stack: use make with STACK=1, or sandbox=auto.")
        self._image, self._network = found[0].attrs["Image"], found[0].attrs["HostConfig"]["NetworkMode"]

    async def prepare(self, reporter: Reporter) -> None:
        pass

    def command(self, argv: Sequence[str], policy: Policy) -> list[str]:
        in_the_runner = self._local.confines and not policy.writable
        return self._local.command(argv, policy) if in_the_runner else super().command(argv, policy)
