"""Tests of what the commands keep from harnesses, and of what they do on a machine where no sandbox works."""

import ctypes
import errno
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from support import events, harness, need_docker, trace

from metaharness.sandbox import landlock
from metaharness.sandbox.containers import Docker


@pytest.mark.parametrize(
    "name", ["work/tickets/search.jsonl", "work/.env", "home/.cache/metaharness/replies.sqlite", "work/run/run.json"]
)
def test_a_harness_cannot_open_labels_keys_the_cache_or_a_run(user, tmp_path, name):
    Path(".env").write_text("OPENAI_API_KEY=dummy-key\n")
    assert user.search().code == 0
    assert (tmp_path / name).is_file()
    result = user.eval(harness(f"return open('{tmp_path / name}', errors='replace').read()")).json
    assert "PermissionError" in events(result, "error")[0]["text"]


def test_the_key_reaches_the_server_and_nothing_else(user):
    Path(".env").write_text("\ufeffOPENAI_API_KEY=dummy-key\r\n")
    Path("nosy.py").write_text(harness("import os\nctx.llm(input)\nreturn str(os.environ)"))
    assert user.search("seeds=[nosy.py]").code == 0
    assert user.server.headers[0]["authorization"] == "Bearer dummy-key"
    assert not [file for file in Path("run").rglob("*") if file.is_file() and b"dummy-key" in file.read_bytes()]


def test_examples_cannot_leave_notes_for_each_other(user):
    solve = "open('mine', 'w').write('x')\ntry: open('../shared', 'w')\nexcept OSError: return 'denied'"
    assert trace(user.eval(harness(solve)).json)[-1]["answer"] == "denied"


BLOCK_LANDLOCK = f"""import os, pyseccomp, sys
calls = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
for number in (444, 445, 446):
    calls.add_rule(pyseccomp.ERRNO({errno.ENOSYS}), number)
calls.load()
"""


def without_landlock(*words):
    """Run a command in a process whose Landlock system calls fail, as they do on a kernel that lacks it."""
    program = f"{BLOCK_LANDLOCK}from metaharness.cli import main\nsys.exit(main())"
    return subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)


def test_an_earlier_error_is_not_taken_for_landlock_s():
    ctypes.set_errno(errno.ENOENT)
    assert landlock.abi() >= 1


@pytest.mark.xdist_group("docker")
def test_the_docker_sandbox_works_where_neither_host_nor_container_has_landlock(user, monkeypatch):
    need_docker()
    Path("mine.py").write_text(harness("return ctx.llm(input).text"))
    on_the_host = without_landlock(*user.search_words("seeds=[mine.py]", "sandbox=docker"))
    assert on_the_host.returncode == 0, on_the_host.stderr
    assert len(user.server.requests) == 6, on_the_host.stderr

    sandbox = Docker()
    entry = json.dumps(["python", "-c", f"{BLOCK_LANDLOCK}os.execvp(sys.argv[1], sys.argv[1:])"])
    recipe = f"FROM {sandbox._image}\nENTRYPOINT {entry}\n"
    sandbox._image = "metaharness-sandbox:without-landlock"
    sandbox._engine.images.build(fileobj=io.BytesIO(recipe.encode()), tag=sandbox._image, rm=True)
    monkeypatch.setattr("metaharness.sandbox.containers.Docker", lambda: sandbox)
    solve = """
        import socket
        from metaharness.sandbox import landlock
        try:
            socket.socket()
        except PermissionError:
            return f"no socket, with Landlock {landlock.abi_if_any()}"
    """
    assert trace(user.eval(harness(solve), "sandbox=docker").json)[-1]["answer"] == "no socket, with Landlock 0"


def test_with_no_back_end_shipped_code_runs_with_a_warning(user):
    done = without_landlock(*user.search_words("budget.iterations=1"))
    assert done.returncode == 0, done.stderr
    assert "Warning: no sandbox" in done.stderr
    assert len(user.top()) == 4


def test_with_no_back_end_other_code_needs_consent_which_is_recorded(user):
    Path("mine.py").write_text(harness("return ctx.llm(input).text"))
    for overrides in (["seeds=[mine.py]"], user.proposer("")):
        refused = without_landlock(*user.search_words(*overrides))
        assert refused.returncode == 2
        assert "sandbox=none" in refused.stderr
        assert user.server.requests == []
    assert without_landlock(*user.search_words("seeds=[mine.py]", "sandbox=none")).returncode == 0
    assert json.loads(Path("run/run.json").read_text())["sandbox"] == "none"
