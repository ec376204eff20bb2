"""A user at a terminal, in an empty folder."""

import json
import os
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
# What a test needs in order to download a model or a package. No key is among them.
DOWNLOADS = {
    name: value
    for name, value in os.environ.items()
    if name.startswith(("HF_HUB_", "PIP_", "UV_", "SSL_CERT_")) or name.upper().endswith(("_CA_BUNDLE", "_PROXY"))
} | {"HF_HUB_CACHE": os.environ.get("HF_HUB_CACHE") or str(Path.home() / ".cache/huggingface/hub")}
DOCKER = {name: value for name, value in os.environ.items() if name.startswith("DOCKER_")} | {
    "DOCKER_CONFIG": os.environ.get("DOCKER_CONFIG") or str(Path.home() / ".docker"),
    "PATH": os.pathsep.join([os.defpath, str(Path(shutil.which("docker") or "/usr/bin/docker").parent)]),
}
IN_CI = bool(os.environ.get("CI"))


def config_of(*words):
    return new_config(Overrides.parse(words))


def experiment_of(*words):
    return Experiment.build(config_of(*words))


def unavailable(reason):
    (pytest.fail if IN_CI else pytest.skip)(reason)


def mirror():
    if not MIRROR.is_dir():
        unavailable("METAHARNESS_MIRROR names no folder of the public data sets")
    return MIRROR


def docker(*words):
    return subprocess.run(["docker", *words], capture_output=True, text=True, check=True).stdout


def need_docker():
    os.environ.update(DOCKER)
    try:
        docker("info")
    except (OSError, subprocess.CalledProcessError):
        unavailable("no Docker engine answers")


def copy_of_the_checkout(place):
    """As a clone would have it, with today's edits."""
    listing = [
        "git",
        "-c",
        "safe.directory=*",
        "-C",
        ROOT,
        "ls-files",
        "-z",
        "--cached",
        "--others",
        "--exclude-standard",
    ]
    for name in subprocess.check_output(listing, text=True).split("\0"):
        if (ROOT / name).is_file():
            Path(place, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, Path(place, name))
    return Path(place)


def put_on_the_path(name, line):
    """A stand-in for one of the machine's programs, which runs one line of shell."""
    program = Path.home() / "bin" / name
    program.parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\n{line}\n")
    program.chmod(0o755)
    os.environ["PATH"] = f"{program.parent}{os.pathsep}{os.environ['PATH']}"


def registry_of_the_starter_tasks():
    """Writes `registry.json`, which offers them from a git repository under TerminalBench-2's name."""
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
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    return path


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def tickets(folder, train=9, search=6, test=12, **select):
    for start, (split, size) in enumerate({"train": train, "search": search, "test": test, **select}.items(), 1):
        numbers = range(start * 3000, start * 3000 + size)
        write_lines(f"{folder}/{split}.jsonl", ({"input": f"ticket {n}", "target": COLOURS[n % 3]} for n in numbers))


def harness(solve, learn=None, head=""):
    def body(code):
        return textwrap.indent(textwrap.dedent(code).strip(), " " * 8)

    learning = f"    def learn(self, examples, ctx):\n{body(learn)}\n\n" if learn else ""
    return f"{textwrap.dedent(head)}\n\nclass Harness:\n{learning}    def solve(self, input, ctx):\n{body(solve)}\n"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.005)


def processes_in(folder):
    """Those whose command line or working folder names `folder`, where a test keeps its sandboxes."""
    found = psutil.process_iter(["cmdline", "cwd"])
    return [p for p in found if p.pid != os.getpid() and f"{folder}/" in f"{p.info['cmdline']} {p.info['cwd']}/"]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def mistake(self):
        """The one line that a user's mistake gets."""
        assert self.code == 2, self.err
        assert "Traceback" not in self.err
        assert self.out == ""
        [line] = [line for line in self.err.splitlines() if line.startswith("error: ")]
        assert self.err.endswith(f"{line}\n")
        return line


class Started(subprocess.Popen):
    def __exit__(self, kind, *more):
        if kind:  # A test that has failed does not wait for it.
            self.kill()
        super().__exit__(kind, *more)


class User:
    def __init__(self, server, capture):
        self.server, self._capture = server, capture
        self.model = ["model=openai", "model.name=scripted", f"model.base_url={server.url}/v1"]
        self.data = ["data=file", "data.path=tickets"]

    def __call__(self, *words):
        code = main([str(word) for word in words])
        return Outcome(code, *self._capture.readouterr())

    def search_words(self, *more):
        defaults = ["run=run", "seeds=[zero_shot,few_shot_2]", "budget.iterations=0"]
        return ["search", *self.data, *self.model, *defaults, *more, "--json"]

    def search(self, *more):
        return self(*self.search_words(*more))

    def eval(self, code, *more):
        Path("mine.py").write_text(code, "utf-8")
        return self("eval", "mine.py", *self.data, *self.model, *more, "--json")

    def start(self, *words, **options):
        command = [sys.executable, "-m", "metaharness", *words]
        return Started(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)

    def proposer(self, program):
        """Overrides for a proposer that runs this Python. There `write` hands in a file and `think` asks its model."""
        prelude = (
            "import json, os, pathlib, subprocess, sys\n"
            "iteration, repair = int(os.environ['METAHARNESS_ITERATION']), os.path.exists('ERRORS.md')\n"
            "def write(name, code): pathlib.Path('outbox', name + '.py').write_text(code)\n"
        )
        prelude += textwrap.dedent("""
            import urllib.request
            def think(words, **more):
                body = json.dumps({'messages': [{'role': 'user', 'content': 'think ' * words}], **more}).encode()
                url, key = os.environ['OPENAI_BASE_URL'] + '/chat/completions', os.environ['OPENAI_API_KEY']
                urllib.request.urlopen(urllib.request.Request(url, body, {'authorization': 'Bearer ' + key})).read()
        """)
        Path("proposer.py").write_text(prelude + textwrap.dedent(program))
        return ["proposer=command", "proposer.command=python proposer.py", "budget.iterations=1"]

    def top(self, run="run"):
        return {candidate["name"]: candidate for candidate in self("top", run, "--json").json}


def trace(result, example="0001", dataset="file"):
    return read_lines(Path(result["folder"], "traces", dataset, f"{example}.jsonl"))


def events(result, kind, example="0001", dataset="file"):
    return [event for event in trace(result, example, dataset) if event["event"] == kind]
