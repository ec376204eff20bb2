"""The first process in a sandbox's container. It starts the command under a supervisor, and stands in for the gateway.

With `--tunnel` it is instead one stream to the host, which the next connection to the gateway's port takes.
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

from metaharness.sandbox.streams import copy, start

_MEETING = "\0metaharness-tunnels"


def run(argv: list[str]) -> int:
    from metaharness.sandbox import landlock
    from metaharness.sandbox.base import Policy
    from metaharness.sandbox.local import supervised_command

    with open("/opt/orders.json") as file:
        orders = json.load(file)

    def here(word: str) -> str:
        """What the host has among its packages, such as an agent's binary, the image has among its own."""
        site = next((site for site in orders["sites"] if word.startswith(site)), None)
        return word.replace(site, sysconfig.get_path("purelib"), 1) if site else word

    policy = orders["policy"] | {name: [*map(here, orders["policy"][name])] for name in ("readable", "hidden")}
    if policy["port"]:
        listener, tunnels = socket.create_server(("127.0.0.1", policy["port"])), socket.socket(socket.AF_UNIX)
        tunnels.bind(_MEETING)
        tunnels.listen()
        start(_pair, listener, tunnels)
    supervisor = subprocess.Popen(supervised_command([*map(here, argv)], Policy(**policy), landlock.abi_if_any()))
    signal.signal(signal.SIGTERM, lambda *_: supervisor.terminate())
    return supervisor.wait()


def tunnel() -> int:
    with socket.socket(socket.AF_UNIX) as meeting:
        while meeting.connect_ex(_MEETING):
            time.sleep(0.02)
        start(copy, partial(os.read, 0, 1 << 16), meeting)
        while content := meeting.recv(1 << 16):
            sys.stdout.buffer.write(content)
            sys.stdout.buffer.flush()
    return 0


def _pair(listener: socket.socket, tunnels: socket.socket) -> None:
    while True:
        client, stream = listener.accept()[0], tunnels.accept()[0]
        start(copy, partial(client.recv, 1 << 16), stream)
        start(copy, partial(stream.recv, 1 << 16), client)


if __name__ == "__main__":
    os._exit(tunnel() if sys.argv[1] == "--tunnel" else run(sys.argv[1:]))
