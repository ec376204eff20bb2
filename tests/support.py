"""Helpers for the tests. The main one is `User`, who runs the real command in an empty folder."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from scripted import COLOURS

from metaharness.cli import main
from metaharness.config.experiment import Experiment
from metaharness.config.loading import new_config
from metaharness.config.overrides import Overrides

ROOT = Path(__file__).parents[1]
MIRROR = Path(os.environ.get("METAHARNESS_MIRROR") or ROOT.parent / "shared" / "data").absolute()
# The environment variables that a test needs in order to download a model or a package. No key is among them.
DOWNLOADS = {
    name: value
    for name, value in os.environ.items()
    if name.startswith(("HF_HUB_", "PIP_", "UV_", "SSL_CERT_")) or name.upper().endswith(("_CA_BUNDLE", "_PROXY"))
} | {"HF_HUB_CACHE": os.environ.get("HF_HUB_CACHE") or str(Path.home() / ".cache/huggingface/hub")}
# The environment variables that a test needs in order to reach the Docker engine.
DOCKER = {name: value for name, value in os.environ.items() if name.startswith("DOCKER_")} | {
    "DOCKER_CONFIG": os.environ.get("DOCKER_CONFIG") or str(Path.home() / ".docker"),
    "PATH": os.pathsep.join([os.defpath, str(Path(shutil.which("docker") or "/usr/bin/docker").parent)]),
}
IN_CI = bool(os.environ.get("CI"))


def config_of(*words):
    """Return the config that these command-line overrides give."""
    return new_config(Overrides.parse(words))


def experiment_of(*words):
    """Return the experiment that these command-line overrides give."""
    return Experiment.build(config_of(*words))


def unavailable(reason):
    """Skip a test that needs something which this machine lacks. In CI, fail it instead."""
    if IN_CI:
        pytest.fail(reason)
    pytest.skip(reason)


def mirror():
    """Return the folder of the public data sets, without which the test is `unavailable`."""
    if not MIRROR.is_dir():
        unavailable("METAHARNESS_MIRROR names no folder of the public data sets")
    return MIRROR


def docker(*words):
    """Run a `docker` command and return its output."""
    return subprocess.run(["docker", *words], capture_output=True, text=True, check=True).stdout


def need_docker():
    """Give this test access to the Docker engine, without which it is `unavailable`."""
    os.environ.update(DOCKER)
    try:
        docker("info")
    except (OSError, subprocess.CalledProcessError):
        unavailable("no Docker engine answers")


def copy_of_the_checkout(folder):
    """Copy into `folder` the files that a clone would have, including edits that are not committed yet."""
    git = ["git", "-c", "safe.directory=*", "-C", ROOT]
    listing = subprocess.check_output([*git, "ls-files", "-z", "--cached", "--others", "--exclude-standard"], text=True)
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, Path(folder, name))
    return Path(folder)


def put_on_the_path(name, line):
    """Put a stand-in for the program `name` first on the PATH. It runs one line of shell."""
    program = Path.home() / "bin" / name
    program.parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\n{line}\n")
    program.chmod(0o755)
    os.environ["PATH"] = f"{program.parent}{os.pathsep}{os.environ['PATH']}"


def registry_of_the_starter_tasks():
    """Write `registry.json`, which offers the starter tasks from a git repository under TerminalBench-2's name."""
    repository = Path(shutil.copytree(ROOT / "metaharness/tasks/terminal/starter", "repository")).absolute()
    names = [task.name for task in repository.iterdir()]
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "Tasks"]):
        subprocess.run([*git, *step], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    tasks = [{"name": name, "path": name, "git_url": repository.as_uri(), "git_commit_id": commit} for name in names]
    listing = [{"name": "terminal-bench", "version": "2.0", "description": "", "tasks": tasks}]
    Path("registry.json").write_text(json.dumps(listing))


def write_lines(path, rows):
    """Write `rows` as a JSON Lines file, and return its path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    return path


def read_lines(path):
    """Return the rows of a JSON Lines file."""
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def without_times(json_text):
    """Return JSON in which every measured time is 0, so that two runs can be compared."""
    return re.sub(r'("seconds(_p95)?": )[\d.e-]+', r"\g<1>0", json_text)


def tickets(folder, train=9, search=6, test=12, **other_splits):
    """Write a data set with splits of these sizes, in which the target of "ticket N" is `COLOURS[N % 3]`.

    The numbers start at 3000 in train, at 6000 in search and at 9000 in test, so a number shows its split.
    """
    sizes = {"train": train, "search": search, "test": test, **other_splits}
    for position, (split, size) in enumerate(sizes.items(), 1):
        first = position * 3000
        rows = [{"input": f"ticket {number}", "target": COLOURS[number % 3]} for number in range(first, first + size)]
        write_lines(f"{folder}/{split}.jsonl", rows)


def harness(solve, learn=None, head=""):
    """Return the source of a harness, given the bodies of its methods. The code in `head` goes above the class."""

    def indented(code):
        return textwrap.indent(textwrap.dedent(code).strip(), " " * 8)

    source = f"{textwrap.dedent(head)}\n\nclass Harness:\n"
    if learn:
        source += f"    def learn(self, examples, ctx):\n{indented(learn)}\n\n"
    return source + f"    def solve(self, input, ctx):\n{indented(solve)}\n"


def wait_until(condition, seconds=60):
    """Wait until `condition()` is true, and fail the test if that takes longer than `seconds`."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {seconds} seconds"
        time.sleep(0.005)


def processes_in(folder):
    """Return the other processes whose command line or working folder names `folder`."""
    found = []
    for process in psutil.process_iter(["cmdline", "cwd"]):
        paths = f"{process.info['cmdline']} {process.info['cwd']}/"
        if process.pid != os.getpid() and f"{folder}/" in paths:
            found.append(process)
    return found


@dataclass
class Outcome:
    """The exit code of a command, and what it printed."""

    code: int
    out: str
    err: str

    @property
    def json(self):
        """Check that the command succeeded, and return the JSON that it printed."""
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def mistake(self):
        """Check that the command reported a user's mistake in one line, and return that line."""
        assert self.code == 2, self.err
        assert "Traceback" not in self.err
        assert self.out == ""
        [line] = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert self.err.endswith(f"{line}\n")
        return line


class Started(subprocess.Popen):
    """A command in a process of its own. If the test fails, the process is killed and not waited for."""

    def __exit__(self, exception_type, exception, traceback):
        if exception_type is not None:
            self.kill()
        super().__exit__(exception_type, exception, traceback)


_PROPOSER_PRELUDE = """\
import json, os, pathlib, subprocess, sys, urllib.request

iteration = int(os.environ['METAHARNESS_ITERATION'])
repair = os.path.exists('ERRORS.md')

def write(name, code):
    pathlib.Path('outbox', name + '.py').write_text(code)

def think(words, **more):
    body = json.dumps({'messages': [{'role': 'user', 'content': 'think ' * words}], **more}).encode()
    url = os.environ['OPENAI_BASE_URL'] + '/chat/completions'
    headers = {'authorization': 'Bearer ' + os.environ['OPENAI_API_KEY']}
    urllib.request.urlopen(urllib.request.Request(url, body, headers)).read()
"""


class User:
    """Runs `metaharness` commands, as in `user("top", "--json")`.

    `model` and `data` hold the overrides that `search` and `eval` use. A test may replace them.
    """

    def __init__(self, server, capture):
        self.server = server
        self._capture = capture
        self.model = ["model=openai", "model.name=scripted", f"model.base_url={server.url}/v1"]
        self.data = ["data=file", "data.path=tickets"]

    def __call__(self, *words):
        """Run a command in the test's own process."""
        code = main([str(word) for word in words])
        out, err = self._capture.readouterr()
        return Outcome(code, out, err)

    def search_words(self, *overrides):
        """Return the command line of a search into `run/`, which by default only evaluates two seeds."""
        defaults = ["run=run", "seeds=[zero_shot,few_shot_2]", "budget.iterations=0"]
        return ["search", *self.data, *self.model, *defaults, *overrides, "--json"]

    def search(self, *overrides):
        """Run the search that `search_words` describes."""
        return self(*self.search_words(*overrides))

    def eval(self, code, *overrides):
        """Save `code` as the harness `mine.py`, and evaluate it."""
        Path("mine.py").write_text(code, "utf-8")
        return self("eval", "mine.py", *self.data, *self.model, *overrides, "--json")

    def start(self, *words, **options):
        """Start a command in a process of its own. The `options` go to `Popen`."""
        command = [sys.executable, "-m", "metaharness", *words]
        return Started(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)

    def proposer(self, program):
        """Return the overrides for one iteration of a proposer that runs the Python code `program`.

        The code can call `write(name, code)` to put a harness in the outbox, and `think(words)` to send that many words
        to the proposer's model. `iteration` is the iteration's number, and `repair` is true in a turn for repairs.
        """
        Path("proposer.py").write_text(_PROPOSER_PRELUDE + textwrap.dedent(program))
        return ["proposer=command", "proposer.command=python proposer.py", "budget.iterations=1"]

    def top(self, run="run"):
        """Return the candidates that `metaharness top` lists, by name."""
        return {candidate["name"]: candidate for candidate in self("top", run, "--json").json}


def trace(result, example="0001", dataset="file"):
    """Return the events in one example's trace. `result` is the JSON that `eval` printed."""
    return read_lines(Path(result["folder"], "traces", dataset, f"{example}.jsonl"))


def events(result, kind, example="0001", dataset="file"):
    """Return the events of one kind in one example's trace."""
    return [event for event in trace(result, example, dataset) if event["event"] == kind]
