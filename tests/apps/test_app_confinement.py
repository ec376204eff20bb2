"""The sandbox's conformance suite, with each piece of code run as an application, and as its `app.check`."""

import asyncio
import socket
import subprocess
import textwrap
from pathlib import Path

import pytest
from applications import answers
from sandbox import test_sandbox as suite
from sandbox.test_sandbox import denied, sandbox, secret  # noqa: F401
from support import config_of

from metaharness.config.evaluator import open_evaluator
from metaharness.config.experiment import Experiment
from metaharness.reporter import SilentReporter
from metaharness.runs.harness_files import AppChange

# The suite's other tests are about the back end's own arguments, which an application has no settings for.
test_it_reads_only_what_it_is_given = suite.test_it_reads_only_what_it_is_given
test_shipped_data_and_graders_are_out_of_reach = suite.test_shipped_data_and_graders_are_out_of_reach
test_what_is_readable_cannot_be_changed = suite.test_what_is_readable_cannot_be_changed
test_no_variable_is_inherited = suite.test_no_variable_is_inherited
test_it_cannot_signal_the_host = suite.test_it_cannot_signal_the_host
test_no_process_outlives_the_command = suite.test_no_process_outlives_the_command

FULL = pytest.mark.full
BACK_ENDS = [suite.Landlock, pytest.param(suite.Docker, marks=[FULL, pytest.mark.xdist_group("docker")])]
pytestmark = pytest.mark.parametrize("sandbox", BACK_ENDS, indirect=True)

ENTRY = """
import contextlib, io

def answer(ticket):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(open("code.txt").read(), {})
    return printed.getvalue()
"""


@pytest.fixture
def run(app, sandbox, monkeypatch):  # noqa: F811
    def run(code, readable=(), env=None, memory_mb=4096):
        app.write(ENTRY, **{"code.txt": textwrap.dedent(code)})
        for name, value in (env or {}).items():
            monkeypatch.setenv(name, value)
        grants = [f"app.env=[{','.join(env or ())}]", f"app.readable=[{','.join(map(str, readable))}]"]
        limits = ["data.sample={search:1}", f"budget.memory_mb={memory_mb}"]
        result = app.eval(f"sandbox={sandbox.name}", *grants, *limits).json
        [answer] = answers(result)
        return subprocess.CompletedProcess([], result["failed"], stdout=answer, stderr=answer)

    return run


def test_it_reaches_no_socket_but_the_gateway_s(denied, run):  # noqa: F811
    with (
        socket.create_server(("127.0.0.1", 0)) as other,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        Path("sockets").mkdir()
        unix.bind("sockets/listener")
        unix.listen()
        through_the_proxy = "import urllib.request; urllib.request.urlopen"
        assert not denied(f"{through_the_proxy}(os.environ['OPENAI_BASE_URL'] + '/models')")
        assert denied(f"{through_the_proxy}('http://127.0.0.1:{other.getsockname()[1]}', timeout=5)")
        assert denied(f"socket.create_connection({other.getsockname()})")
        assert denied(f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})")
        listener = Path("sockets/listener").absolute()
        assert denied(f"socket.socket(socket.AF_UNIX).connect('{listener}')", readable=[listener.parent])
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


def test_the_work_tree_and_the_data_are_out_of_reach_even_in_a_granted_folder(denied):  # noqa: F811
    here = Path.cwd()
    Path(".env").write_text("A=1")
    Path("notes.txt").write_text("x")
    assert denied(f"open('{here}/app/main.py')")
    assert denied(f"open('{here}/app/main.py', 'a')", readable=[here])
    assert denied(f"open('{here}/tickets/test.jsonl')", readable=[here])
    assert denied(f"open('{here}/.env')", readable=[here])
    assert not denied(f"open('{here}/notes.txt')", readable=[here])


def test_memory_and_processes_are_limited(run):
    assert "MemoryError" in run("bytearray(1 << 30)", memory_mb=256).stderr
    many_processes = """
        import os, time
        for _ in range(300):
            if os.fork() == 0:
                time.sleep(600)
        time.sleep(600)
    """
    assert "over the cap of 256 processes" in run(many_processes).stderr


def test_app_check_is_confined_too(app, sandbox, secret, server):  # noqa: F811
    app.write()
    words = app.words(f"sandbox={sandbox.name}", f"app.check=cat {secret} || python -c 'import main; main.llm(\"hi\")'")

    async def check():
        experiment = Experiment.build(config_of(*words[:-1]))
        async with open_evaluator(experiment, Path("run"), "eval", SilentReporter()) as evaluator:
            return await evaluator.workers.run_check(AppChange(""), evaluator.limits)

    fault = asyncio.run(check())
    assert f"cat: {secret}:" in fault
    assert "HTTP Error 400" in fault
    assert server.requests == []
