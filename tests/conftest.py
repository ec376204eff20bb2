"""The fixtures that every test can use."""

import os
import signal
import tempfile
from contextlib import closing, suppress
from unittest import mock

import pytest
from scripted import Server
from support import User, processes_in, tickets, wait_until

# This module reads the environment once. Import it now, or it would keep the empty home of the first test to use it.
with suppress(ImportError):
    import huggingface_hub.constants  # noqa: F401


@pytest.fixture(autouse=True)
def clean_room(tmp_path, monkeypatch):
    """Give the test empty folders and none of the developer's variables, and check that it leaves no process behind."""
    for name in ("home", "work", "tmp"):
        (tmp_path / name).mkdir()
    env = {"PATH": os.defpath, "HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "tmp"), "LANG": "C.UTF-8"}
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(tempfile, "tempdir", env["TMPDIR"])
    handler = signal.getsignal(signal.SIGTERM)
    with mock.patch.dict(os.environ, env, clear=True):
        yield
    signal.signal(signal.SIGTERM, handler)
    wait_until(lambda: not processes_in(tmp_path / "tmp"), 10)


@pytest.fixture
def server():
    """Serve the frozen model from a script."""
    server = Server()
    yield server
    server.close()


@pytest.fixture
def mind(monkeypatch):
    """Serve the proposer's model from a script. Its `openai` and `anthropic` hold the overrides that select it."""
    for variable in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(variable, "dummy-key")
    with closing(Server()) as server:
        server.openai = [
            "proposer.model=openai",
            "proposer.model.name=mind",
            f"proposer.model.base_url={server.url}/v1",
        ]
        server.anthropic = [f"proposer.model.base_url={server.url}"]
        yield server


@pytest.fixture
def user(server, capfd):
    """Return a `User` who has the scripted model and a small data set in `tickets/`."""
    tickets("tickets")
    return User(server, capfd)
