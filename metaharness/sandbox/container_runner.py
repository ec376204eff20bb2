"""Runs one command in a container, relays its streams, and removes the container even if the host is killed.

    python -m metaharness.sandbox.container_runner ORDERS COMMAND...

The container reaches the gateway through `docker exec` streams, so it needs no network, on any system.
"""

import io
import json
import os
import signal
import socket
import sys
import tarfile
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import docker
from docker.utils.socket import frames_iter

from metaharness.sandbox.local import PACKAGE
from metaharness.sandbox.streams import copy, start

_PYTHON = ["python", "-m", "metaharness.sandbox.container_entry"]


def main(orders: dict[str, Any], argv: list[str]) -> int:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    container = _create(orders, argv)
    try:
        container.put_archive("/opt", _code(orders))
        streams = container.attach_socket(params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        container.start()
        start(copy, partial(os.read, 0, 1 << 16), _raw(streams))
        output = start(_relay, streams)
        if port := orders["policy"]["port"]:
            start(_tunnels, container, port)
        while output.is_alive():
            output.join(0.05)
            if stop.is_set() or os.getppid() != orders["parent"]:
                with suppress(docker.errors.APIError):
                    container.kill("TERM")  # A moment in which to say where it was.
                output.join(1)
                return 128 + signal.SIGTERM
        return int(container.wait()["StatusCode"])
    finally:
        container.remove(force=True)


def _create(orders: dict[str, Any], argv: list[str]) -> Any:
    uid, gid = orders["user"]
    for path, mode in orders["mounts"].items():
        if mode == "rw" and os.getuid() == 0:
            for each in (Path(path), *Path(path).rglob("*")):
                os.chown(each, uid, gid, follow_symlinks=False)
    api = docker.from_env(timeout=None)
    mounts = [docker.types.Mount(path, path, "bind", read_only=mode == "ro") for path, mode in orders["mounts"].items()]
    return api.containers.create(
        orders["image"],
        [*_PYTHON, *argv],
        user=f"{uid}:{gid}",
        network_mode=orders["network"],
        mounts=mounts,
        environment={"PYTHONPATH": "/opt/code"},
        working_dir="/",
        stdin_open=True,
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        pids_limit=64 * orders["policy"]["processes"],
        log_config={"type": "none"},
        labels={"metaharness": "sandbox"},
    )


def _code(orders: dict[str, Any]) -> bytes:
    """This package without its data and graders, and the orders."""

    def public(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        member.uid, member.gid, member.mode = 0, 0, 0o755
        return None if {"tasks", "grading", "__pycache__"} & set(member.name.split("/")) else member

    archive, content = io.BytesIO(), json.dumps(orders).encode()
    with tarfile.open(fileobj=archive, mode="w") as files:
        files.add(PACKAGE, "code/metaharness", filter=public)
        entry = tarfile.TarInfo("orders.json")
        entry.size = len(content)
        files.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def _relay(streams: Any) -> None:
    with suppress(OSError):
        for number, content in frames_iter(streams, tty=False):
            file = sys.stdout.buffer if number == 1 else sys.stderr.buffer
            file.write(content)
            file.flush()


def _tunnels(container: Any, port: int) -> None:
    """One stream always waits. Its first bytes say that a connection has taken it."""

    def serve(stream: Any, first: bytes, rest: Any) -> None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as gateway:
            replies = start(copy, partial(gateway.recv, 1 << 16), _raw(stream))
            gateway.sendall(first)
            for _, content in rest:
                gateway.sendall(content)
            gateway.shutdown(socket.SHUT_RDWR)
            replies.join()
        _raw(stream).close()

    with suppress(docker.errors.APIError, OSError):
        while True:
            stream = container.exec_run([*_PYTHON, "--tunnel"], stdin=True, stderr=False, socket=True).output
            if first := next(frames := frames_iter(stream, tty=False), None):
                start(serve, stream, first[1], frames)


def _raw(stream: Any) -> Any:
    return getattr(stream, "_sock", stream)  # The SDK wraps a Unix socket for reading only.


if __name__ == "__main__":
    given = json.loads(Path(sys.argv[1]).read_text())
    os.unlink(sys.argv[1])
    try:
        code = main(given, sys.argv[2:])
    except docker.errors.DockerException as error:
        print(f"cannot start a container: {error}", file=sys.stderr, flush=True)
        code = 127
    os._exit(code)
