"""The first process in a sandbox's container. It starts the command under a supervisor, and stands in for the gateway.

    python -m metaharness.sandbox.container_entry COMMAND...
    python -m metaharness.sandbox.container_entry --tunnel

The host starts the second form with `docker exec`. Such a tunnel waits for the next connection to the gateway's port
in the container, and carries it to the host over its own standard input and output.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from functools import partial

from metaharness.sandbox.streams import CHUNK_BYTES, start_copying, start_thread

_LAUNCH_FILE = "/opt/launch.json"  # `container_runner` puts it there.
# Tunnels connect to the first process at this address. The leading NUL makes it an abstract socket, with no file.
_TUNNEL_ADDRESS = "\0metaharness-tunnels"
_RETRY_SECONDS = 0.02


def run_command(argv: list[str]) -> int:
    """Run `argv` under a supervisor, with the policy that the host sent, and return its exit code."""
    # These are imported here because a tunnel, which starts for every connection, needs none of them.
    from metaharness.sandbox import landlock
    from metaharness.sandbox.base import Policy
    from metaharness.sandbox.local import supervised_command

    with open(_LAUNCH_FILE) as file:
        launch = json.load(file)

    host_site_folders = launch["sites"]
    policy = launch["policy"]
    policy["readable"] = [_path_in_image(path, host_site_folders) for path in policy["readable"]]
    policy["hidden"] = [_path_in_image(path, host_site_folders) for path in policy["hidden"]]
    if policy["port"]:
        _stand_in_for_gateway(policy["port"])

    argv = [_path_in_image(argument, host_site_folders) for argument in argv]
    supervisor = subprocess.Popen(supervised_command(argv, Policy(**policy), landlock.abi_if_any()))
    signal.signal(signal.SIGTERM, lambda *_: supervisor.terminate())
    return supervisor.wait()


def run_tunnel() -> int:
    """Carry one connection between the container's first process and this process's standard streams."""
    with socket.socket(socket.AF_UNIX) as connection:
        while connection.connect_ex(_TUNNEL_ADDRESS) != 0:  # The first process may not be listening yet.
            time.sleep(_RETRY_SECONDS)
        read_stdin = partial(os.read, 0)
        start_copying(read_stdin, connection)
        while content := connection.recv(CHUNK_BYTES):
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
    return 0


def _path_in_image(path: str, host_site_folders: list[str]) -> str:
    """Move a path from the host's site-packages to the image's, and return any other text as it is.

    What the host has among its packages, such as an agent's binary, the image has among its own.
    """
    for site_folder in host_site_folders:
        if path.startswith(site_folder):
            return sysconfig.get_path("purelib") + path.removeprefix(site_folder)
    return path


def _stand_in_for_gateway(port: int) -> None:
    """Listen on the gateway's port, and start a thread that hands each connection to a tunnel."""
    client_listener = socket.create_server(("127.0.0.1", port))
    tunnel_listener = socket.socket(socket.AF_UNIX)
    tunnel_listener.bind(_TUNNEL_ADDRESS)
    tunnel_listener.listen()
    start_thread(_join_clients_to_tunnels, client_listener, tunnel_listener)


def _join_clients_to_tunnels(client_listener: socket.socket, tunnel_listener: socket.socket) -> None:
    while True:
        client, _ = client_listener.accept()
        tunnel, _ = tunnel_listener.accept()
        start_copying(client.recv, tunnel)
        start_copying(tunnel.recv, client)


if __name__ == "__main__":
    if sys.argv[1] == "--tunnel":
        os._exit(run_tunnel())
    os._exit(run_command(sys.argv[1:]))
