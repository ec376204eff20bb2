"""Installs tmux while Harbor sets an agent up, which is before the task's clock starts."""

from contextlib import suppress
from typing import Any

_INSTALL_SECONDS = 300  # Harbor allows 360 for the whole of an agent's set-up.
# Tries each common package manager, up to three times, and stops as soon as tmux is there.
_INSTALL_SCRIPT = """export DEBIAN_FRONTEND=noninteractive
for pause in 0 2 5; do
  command -v tmux && exit
  sleep $pause
  (apt-get update && apt-get install -y tmux) || apk add tmux || dnf install -y tmux || yum install -y tmux
done"""


def is_used_by(source: str) -> bool:
    """Return whether a harness's source names tmux anywhere."""
    return "tmux" in source


async def install(environment: Any) -> None:
    """Try to install tmux in a task's container. If that fails, the harness finds none, and its trace shows that."""
    with suppress(Exception):  # Each of Harbor's environments raises an error of its own at a timeout.
        await environment.exec(_INSTALL_SCRIPT, user="root", timeout_sec=_INSTALL_SECONDS)
