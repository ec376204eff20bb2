"""Copies streams on threads, for both ends of the tunnel between a container and the gateway."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

CHUNK_BYTES = 1 << 16


def start_thread(function: Callable[..., None], *arguments: Any) -> threading.Thread:
    """Call `function` on a new thread, which does not keep the process alive."""
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def start_copying(read: Callable[[int], bytes], destination: socket.socket) -> threading.Thread:
    """Start a thread that sends all that `read` returns to `destination`. `read` takes a size, as `recv` does."""
    return start_thread(_copy, read, destination)


def _copy(read: Callable[[int], bytes], destination: socket.socket) -> None:
    """Copy until the source ends or either side fails, and then tell the destination that no more will come."""
    with suppress(OSError):
        while content := read(CHUNK_BYTES):
            destination.sendall(content)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_WR)
