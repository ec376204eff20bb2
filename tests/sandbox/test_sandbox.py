"""The tests that every sandbox must pass. To test a new back end, add it to `BACK_ENDS`."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import rank_bm25
from support import need_docker, processes_in, unavailable, wait_until

from metaharness.errors import UserError
from metaharness.reporter import SilentReporter
from metaharness.sandbox.base import Policy
from metaharness.sandbox.containers import Docker
from metaharness.sandbox.local import PACKAGE, Landlock

# The Docker tests share one pytest worker, so that the image is built only once.
BACK_ENDS = [Landlock, pytest.param(Docker, marks=pytest.mark.xdist_group("docker"))]


@pytest.fixture(params=BACK_ENDS)
def sandbox(request):
    if request.param is Docker:
        need_docker()
    try:
        sandbox = request.param()
        asyncio.run(sandbox.prepare(SilentReporter()))
        return sandbox
    except UserError as error:
        unavailable(str(error))


@pytest.fixture
def run(sandbox):
    """Return a function that runs Python code in the sandbox. Its keyword arguments make up the `Policy`."""

    def run(code, **policy):
        command = sandbox.command(["python", "-c", textwrap.dedent(code)], Policy(**policy))
        return subprocess.run(command, capture_output=True, text=True, timeout=60, input="typed")

    return run


@pytest.fixture
def denied(run):
    """Return a function that says whether a line of Python raises `OSError` in the sandbox."""

    def denied(action, **policy):
        done = run(f"import os, socket\ntry:\n    {action}\nexcept OSError:\n    print('denied')", **policy)
        assert done.returncode == 0, done.stderr
        return done.stdout == "denied\n"

    return denied


@pytest.fixture
def secret():
    """Write a file outside the sandbox, and return its path."""
    path = Path("private/labels.txt").absolute()
    path.parent.mkdir()
    path.write_text("red")
    return path


def test_streams_and_the_exit_code_pass_through(run):
    done = run("import sys; print(input()); print('aside', file=sys.stderr); sys.exit(7)")
    assert done.returncode == 7
    assert done.stdout == "typed\n"
    assert done.stderr == "aside\n"


def test_it_reads_only_what_it_is_given(denied, secret):
    assert denied(f"open('{secret}')")
    assert denied(f"os.listdir('{secret.parent}')")
    assert denied(f"os.symlink('{secret}', 'link'); open('link')")
    assert not denied(f"open('{secret}')", readable=[secret.parent])


@pytest.mark.parametrize(
    "name", ["tasks/classification/starter.jsonl", "grading/rules.py", "tasks/classification/seeds/few_shot.py"]
)
def test_shipped_data_and_graders_are_out_of_reach(denied, name):
    assert (PACKAGE / name).is_file()
    assert denied(f"import metaharness; open(metaharness.__path__[0] + '/{name}')")


READ_A_PACKAGE = "import importlib.util; open(importlib.util.find_spec('rank_bm25').origin)"


def test_a_hidden_path_is_hidden_even_inside_python_s_own_folders(denied):
    assert not denied(READ_A_PACKAGE)
    assert denied(READ_A_PACKAGE, hidden=[Path(rank_bm25.__file__)])


@pytest.mark.parametrize(
    "change",
    [
        "open(PATH, 'a')",
        "os.open(PATH, os.O_RDONLY | os.O_TRUNC)",
        "os.truncate(PATH, 0)",
        "os.remove(PATH)",
        "os.rename(PATH, 'mine')",
        "os.chmod(PATH, 0)",
        "os.fchmod(os.open(PATH, os.O_RDONLY), 0)",
        "os.utime(PATH, (0, 0))",
        "open(PATH + '.new', 'w')",
        "os.link(PATH, 'mine'); open('mine', 'w')",
    ],
)
def test_what_is_readable_cannot_be_changed(denied, secret, change):
    before = secret.stat()
    assert denied(change.replace("PATH", repr(str(secret))), readable=[secret.parent])
    assert secret.read_text() == "red"
    assert secret.stat().st_mode == before.st_mode
    assert secret.stat().st_mtime == before.st_mtime


def test_it_writes_to_scratch_which_is_then_removed(run, secret, tmp_path):
    done = run(f"open('note', 'w').write('x'); open('{secret}', 'w').write('blue')", writable=[secret.parent])
    assert done.returncode == 0
    assert secret.read_text() == "blue"
    assert list((tmp_path / "tmp").iterdir()) == []


def test_no_variable_is_inherited(run, denied, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    variables = run("import os; print(dict(os.environ))", env={"GIVEN": "yes"}).stdout
    assert "GIVEN" in variables
    assert "dummy-key" not in variables
    assert denied(f"open('/proc/{os.getpid()}/environ').read()")


@pytest.mark.parametrize("has_gateway", [False, True])
def test_it_reaches_no_socket_but_the_gateway_s(denied, has_gateway):
    with (
        socket.create_server(("127.0.0.1", 0)) as gateway,
        socket.create_server(("127.0.0.1", 0)) as other,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind("listener")
        unix.listen()
        _, gateway_port = gateway.getsockname()
        policy = {"port": gateway_port if has_gateway else None, "cwd": Path.cwd(), "readable": [Path.cwd()]}
        reaches_the_gateway = not denied(f"socket.create_connection({gateway.getsockname()})", **policy)
        assert reaches_the_gateway == has_gateway
        assert denied(f"socket.create_connection({other.getsockname()})", **policy)
        assert denied(f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})", **policy)
        assert denied("socket.socket(socket.AF_UNIX).connect('listener')", **policy)


def test_it_cannot_signal_the_host(denied):
    assert denied(f"os.kill({os.getpid()}, 0)")


def test_memory_files_and_processes_are_limited(run):
    assert "MemoryError" in run("bytearray(1 << 30)", memory_mb=256).stderr
    assert "File too large" in run("open('big', 'wb').write(bytes(3 << 20))", file_mb=1).stderr
    many_processes = """
        import os, time
        for _ in range(30):
            if os.fork() == 0:
                time.sleep(600)
        time.sleep(600)
    """
    assert run(many_processes, processes=8).returncode != 0


DAEMON = "import os, time\nif not os.fork():\n    os.setsid()\n    time.sleep(600)\nprint('up', flush=True)\n"


def test_no_process_outlives_the_command(run, tmp_path):
    # The comment puts the test's folder in the command line, where `processes_in` looks for it.
    assert run(f"{DAEMON}# {tmp_path}/tmp/").stdout == "up\n"
    assert not processes_in(tmp_path / "tmp")


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_host(sandbox, tmp_path, stop_signal):
    back_end = type(sandbox)
    code = f"{DAEMON}time.sleep(600) # {tmp_path}/tmp/"
    program = (
        f"import subprocess; from {back_end.__module__} import {back_end.__name__}\n"
        "from metaharness.sandbox.base import Policy\n"
        f"subprocess.run({back_end.__name__}().command(['python', '-c', {code!r}], Policy()))"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as host:
        assert host.stdout.readline() == b"up\n"
        assert processes_in(tmp_path / "tmp")
        host.send_signal(stop_signal)
    wait_until(lambda: not processes_in(tmp_path / "tmp") and not list((tmp_path / "tmp").iterdir()))
