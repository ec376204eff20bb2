"""Tests that the package works when it is installed on its own, away from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import DOWNLOADS, ROOT, copy_of_the_checkout, events, harness

UV = str(Path(sys.executable).with_name("uv"))
UV_CACHE = os.environ.get("UV_CACHE_DIR") or str(Path.home() / ".cache/uv")


def run(*command):
    """Run a command that may download packages, check that it succeeds, and return its output."""
    env = {**os.environ, **DOWNLOADS, "UV_CACHE_DIR": UV_CACHE}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("form", ["wheel", pytest.param("git", marks=pytest.mark.full)])
def test_an_install_without_extras_runs_a_search(user, tmp_path, form):
    if form == "wheel":
        run(UV, "build", "-p", sys.executable, "-o", tmp_path / "dist", ROOT)  # By way of the source archive.
        [package] = (tmp_path / "dist").glob("*.whl")
    else:
        copy = copy_of_the_checkout(tmp_path / "copy")
        run("git", "init", "-q", copy)
        run("git", "-C", copy, "add", ".")
        run("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "Copy")
        package = f"git+file://{copy}"
    run(UV, "venv", "-p", sys.executable, "venv")
    run(UV, "pip", "install", "-p", "venv", "-c", ROOT / "constraints.txt", package)
    assert not list(Path("venv").glob("lib/*/site-packages/torch"))
    assert not list(Path("venv").glob("lib/*/*/claude_agent_sdk"))

    small = ["data.sample.search=4", "seeds=[few_shot_2]", "budget.iterations=1", "--json"]
    assert json.loads(run("venv/bin/metaharness", "search", *user.model, *small))["iterations"] == 1

    [labels] = Path.cwd().glob("venv/lib/*/site-packages/metaharness/tasks/classification/starter.jsonl")
    Path("nosy.py").write_text(harness(f"return open('{labels}').read()"))
    result = json.loads(run("venv/bin/metaharness", "eval", "nosy.py", *user.data, *user.model, "--json"))
    assert "PermissionError" in events(result, "error")[0]["text"]

    with_local_model = subprocess.run(["venv/bin/metaharness", "search"], capture_output=True, text=True)
    assert with_local_model.returncode == 2
    assert "[local] extra" in with_local_model.stderr
