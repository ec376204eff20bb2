"""Runs one command in a container, relays its streams, and removes the container even if the host is killed.

    python -m metaharness.sandbox.container_runner LAUNCH_FILE COMMAND...

LAUNCH_FILE is the JSON file in which `containers.Docker.command` describes the container and the policy.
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
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import docker
from docker.utils.socket import frames_iter

from metaharness.sandbox.local import PACKAGE
from metaharness.sandbox.streams import start_copying, start_thread

_ENTRY_COMMAND = ["python", "-m", "metaharness.sandbox.container_entry"]
_EXCLUDED_FOLDERS = {"tasks", "grading", "__pycache__"}  # The first two hold data and graders.
_THREADS_PER_PROCESS = 64  # Docker's limit on pids counts threads, and the policy counts processes.
_STDOUT_STREAM = 1  # Docker's number for standard output.

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 1  # After SIGTERM, the command has this long to print where it was.
_EXIT_TERMINATED = 128 + signal.SIGTERM
_EXIT_CANNOT_START = 127


def main(launch_file: Path, argv: list[str]) -> int:
    """Read and remove the launch file, which holds a token. Then run `argv`, and return its exit code."""
    launch = json.loads(launch_file.read_text())
    launch_file.unlink()
    try:
        return _run_in_container(launch, argv)
    except docker.errors.DockerException as error:
        print(f"cannot start a container: {error}", file=sys.stderr, flush=True)
        return _EXIT_CANNOT_START


def _run_in_container(launch: dict[str, Any], argv: list[str]) -> int:
    """Run `argv` in a new container until it ends, a signal asks for a stop, or the host process dies."""
    stop_requested = threading.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: stop_requested.set())

    if os.getuid() == 0:
        _give_writable_mounts_to_user(launch)
    container = _create_container(launch, argv)
    try:
        container.put_archive("/opt", _archive_code_and_launch(launch))
        streams = container.attach_socket(params={"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
        container.start()

        read_stdin = partial(os.read, 0)
        start_copying(read_stdin, _writable_socket(streams))
        output_thread = start_thread(_relay_output, streams)
        gateway_port = launch["policy"]["port"]
        if gateway_port:
            start_thread(_supply_tunnels, container, gateway_port)

        while output_thread.is_alive():
            output_thread.join(_POLL_SECONDS)
            host_died = os.getppid() != launch["parent"]
            if stop_requested.is_set() or host_died:
                with suppress(docker.errors.APIError):
                    container.kill("TERM")
                output_thread.join(_GRACE_SECONDS)
                return _EXIT_TERMINATED
        return int(container.wait()["StatusCode"])
    finally:
        container.remove(force=True)


def _give_writable_mounts_to_user(launch: dict[str, Any]) -> None:
    """Make the container's user the owner of the writable mounts. It is never root, so it could not write to root's."""
    uid, gid = launch["user"]
    for mount, mode in launch["mounts"].items():
        if mode == "rw":
            for path in (Path(mount), *Path(mount).rglob("*")):
                os.chown(path, uid, gid, follow_symlinks=False)


def _create_container(launch: dict[str, Any], argv: list[str]) -> Any:
    """Return a container that has no privileges and is not yet started. Each mount has the same path as on the host."""
    uid, gid = launch["user"]
    engine = docker.from_env(timeout=None)
    mounts = [
        docker.types.Mount(target=path, source=path, type="bind", read_only=mode == "ro")
        for path, mode in launch["mounts"].items()
    ]
    return engine.containers.create(
        launch["image"],
        [*_ENTRY_COMMAND, *argv],
        user=f"{uid}:{gid}",
        network_mode=launch["network"],
        mounts=mounts,
        environment={"PYTHONPATH": "/opt/code"},
        working_dir="/",
        stdin_open=True,
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        pids_limit=_THREADS_PER_PROCESS * launch["policy"]["processes"],
        log_config={"type": "none"},
        labels={"metaharness": "sandbox"},
    )


def _archive_code_and_launch(launch: dict[str, Any]) -> bytes:
    """Return a tar archive of this package, without its data and graders, and of `launch.json`."""
    archive = io.BytesIO()
    launch_json = json.dumps(launch).encode()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(PACKAGE, arcname="code/metaharness", filter=_filter_package_member)
        member = tarfile.TarInfo("launch.json")
        member.size = len(launch_json)
        tar.addfile(member, io.BytesIO(launch_json))
    return archive.getvalue()


def _filter_package_member(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Return None for a file that the container must not get. Give any other to root, and let all read it."""
    if _EXCLUDED_FOLDERS.intersection(member.name.split("/")):
        return None
    member.uid = 0
    member.gid = 0
    member.mode = 0o755
    return member


def _relay_output(streams: Any) -> None:
    """Copy the container's standard output and standard error to this process's, until they end."""
    with suppress(OSError):
        for stream_number, content in frames_iter(streams, tty=False):
            file = sys.stdout.buffer if stream_number == _STDOUT_STREAM else sys.stderr.buffer
            file.write(content)
            file.flush()


def _supply_tunnels(container: Any, gateway_port: int) -> None:
    """Keep one tunnel waiting in the container. Its first bytes show that a connection has taken it."""
    with suppress(docker.errors.APIError, OSError):
        while True:
            tunnel = container.exec_run([*_ENTRY_COMMAND, "--tunnel"], stdin=True, stderr=False, socket=True).output
            frames = frames_iter(tunnel, tty=False)
            first_frame = next(frames, None)
            if first_frame is not None:
                _, first_bytes = first_frame
                start_thread(_join_tunnel_to_gateway, tunnel, first_bytes, frames, gateway_port)


def _join_tunnel_to_gateway(
    tunnel: Any, first_bytes: bytes, later_frames: Iterator[tuple[int, bytes]], gateway_port: int
) -> None:
    """Copy between a tunnel and a new connection to the gateway, in both directions, and then close the tunnel."""
    with suppress(OSError), socket.create_connection(("127.0.0.1", gateway_port)) as gateway:
        reply_thread = start_copying(gateway.recv, _writable_socket(tunnel))
        gateway.sendall(first_bytes)
        for _, content in later_frames:
            gateway.sendall(content)
        gateway.shutdown(socket.SHUT_RDWR)
        reply_thread.join()
    _writable_socket(tunnel).close()


def _writable_socket(stream: Any) -> Any:
    """Return the socket under one of the Docker SDK's streams. The SDK wraps a Unix socket for reading only."""
    return getattr(stream, "_sock", stream)


if __name__ == "__main__":
    os._exit(main(Path(sys.argv[1]), sys.argv[2:]))
