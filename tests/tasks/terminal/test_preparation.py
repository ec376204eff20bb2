"""Tests of what surrounds a terminal trial: its image, tmux, the check of its verifier, its cap and older runs."""

import hashlib
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from aiohttp import web
from operators import operator
from releases import each_release_with, paid_again, reports_and_exports, unpack
from scripted import Http, Server
from support import docker, events, harness, need_docker

from metaharness.export.harbor import ExportedAgent
from metaharness.tasks.terminal import images
from metaharness.tasks.terminal.data import STARTER

BASE_IMAGE = "python:3.12-slim-bookworm"


@pytest.fixture
def user(user):
    need_docker()
    user.data = ["task=terminal", "data=file", "data.path=tasks", "data.held_out=false"]
    user.server.script = operator
    return user


def copy_task(name):
    return Path(shutil.copytree(STARTER / name, f"tasks/{name}"))


def digest_of(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Registry(Server):
    """A Docker registry that serves the base image, or reports a rate limit while `should_refuse()` is true."""

    def __init__(self, should_refuse):
        self.should_refuse = should_refuse
        container = docker("create", BASE_IMAGE).strip()
        self._layer = subprocess.check_output(["docker", "export", container])
        docker("rm", container)
        [image] = json.loads(docker("image", "inspect", BASE_IMAGE))
        rootfs = {"type": "layers", "diff_ids": [digest_of(self._layer)]}
        config = {"architecture": image["Architecture"], "os": "linux", "config": image["Config"], "rootfs": rootfs}
        self._config = json.dumps(config).encode()
        self._blobs = {digest_of(blob): blob for blob in (self._config, self._layer)}
        super().__init__()

    def add_routes(self, app):
        app.router.add_get("/v2/", self._hello)
        app.router.add_get("/v2/task/manifests/{reference}", self._manifest)
        app.router.add_get("/v2/task/blobs/{digest}", self._blob)

    async def _hello(self, request):
        return web.json_response({}, headers={"Docker-Distribution-Api-Version": "registry/2.0"})

    async def _manifest(self, request):
        if self.should_refuse():
            error = {"code": "TOOMANYREQUESTS", "message": "You have reached your pull rate limit."}
            return web.json_response({"errors": [error]}, status=429)
        kind = "application/vnd.docker.distribution.manifest.v2+json"
        config, layer = ({"digest": digest, "size": len(blob)} for digest, blob in self._blobs.items())
        config["mediaType"] = "application/vnd.docker.container.image.v1+json"
        layer["mediaType"] = "application/vnd.docker.image.rootfs.diff.tar"
        manifest = {"schemaVersion": 2, "mediaType": kind, "config": config, "layers": [layer]}
        return web.Response(body=json.dumps(manifest).encode(), content_type=kind)

    async def _blob(self, request):
        return web.Response(body=self._blobs[request.match_info["digest"]])


def test_an_image_is_pulled_first_and_a_limit_is_waited_out_or_explained(user, monkeypatch):
    monkeypatch.setattr(images, "SECONDS_BEFORE_PULLS", (0, 0, 0))
    with closing(Registry(should_refuse=lambda: True)) as registry:
        name = f"127.0.0.1:{registry.port}/task:1"
        config = copy_task("greeting") / "task.toml"
        config.write_text(f'{config.read_text()}\n[environment]\ndocker_image = "{name}"\n')
        refused = user.search("seeds=[minimal]")
        assert refused.code == 3
        assert user.server.requests == []
        assert "in 3 tries" in refused.err
        assert "rate limit" in refused.err
        assert "docker login" in refused.err

        answers = iter([True, True])  # The engine may ask twice in one pull.
        registry.should_refuse = lambda: next(answers, False)
        done = user.eval(harness("return ctx.shell.run('echo hi').output"))
    assert done.code == 0, done.err
    docker("image", "rm", name)
    assert "Pulling 1 images before any trial starts" in done.err
    assert events(done.json, "shell", "greeting")[0]["output"] == "hi\n"


def test_installing_tmux_takes_none_of_the_agent_s_time(user):
    slow_installer = r"printf '#!/bin/sh\nsleep 3; cp /opt/tmux /usr/bin/tmux\n' > /usr/local/bin/apt-get"
    with (copy_task("greeting") / "environment/Dockerfile").open("a") as recipe:
        recipe.write("RUN mv /usr/bin/tmux /opt/tmux || cp /bin/true /opt/tmux\n")
        recipe.write(f"RUN {slow_installer} && chmod +x /usr/local/bin/apt-get\n")
    code = harness("return ctx.shell.run('tmux -V && echo hello > /app/hello.txt').output")
    result = user.eval(code, "task.clock=leaderboard", "task.time_factor=0.04").json  # It has under five seconds.
    assert result["score"] == 1
    assert result["timed_out"] == 0


def test_a_broken_verifier_is_named_and_a_hard_task_is_not(user):
    copy_task("make-folders")
    (copy_task("greeting") / "tests/test.sh").write_text("echo 0 > /logs/verifier/reward.txt\n")
    Path("idle.py").write_text(harness("return ctx.llm(input).text"))
    searched = user.search("seeds=[idle.py]").json
    assert searched["broken_verifiers"] == {"greeting": "it fails the task's own solution"}
    tested = user("test").out
    assert "The verifier of greeting looks broken" in tested
    assert "data.exclude=[greeting]" in tested


@each_release_with("terminal.tar.xz")
def test_a_released_run_and_its_export(commit, user, monkeypatch):
    paid = unpack(commit, "terminal", user.server)
    assert user("search", "run=run", "--json").json["best"]["score"] == 1
    assert user.server.requests == []
    assert user("test", "--json").json["candidates"][0]["score"] == 1
    assert (reports_and_exports(user) / "exported_agent.py").is_file()
    assert paid_again(paid, user.server) == []

    monkeypatch.syspath_prepend("export")
    assert issubclass(importlib.import_module("exported_agent").Agent, ExportedAgent)
    del sys.modules["exported_agent"]
    command = [Path(sys.executable).with_name("harbor"), "run", "-p", STARTER / "greeting", "-o", "jobs", "-y"]
    env = os.environ | {"PYTHONPATH": "export"}
    ran = subprocess.run([*command, "-a", "exported_agent:Agent"], env=env, capture_output=True)
    [result] = [json.loads(path.read_text()) for path in Path("jobs").glob("*/*/result.json")]
    assert result["verifier_result"]["rewards"] == {"reward": 1}, ran.stderr


def test_the_paper_s_cap_covers_trials_as_costly_as_the_paper_s(user, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", user.server.url)
    user.server.script = lambda body: Http(401)
    done = user("search", "task=terminal", "profile=paper", "data=starter", "data.names=[greeting]", "proposer=agent")
    cap_usd = float(re.search(r"capped at \$([\d.]+)", done.err)[1])
    proposer_usd = float(re.search(r"proposer \$([\d.]+)", done.err)[1])
    trials = 2 * (2 + 10)  # Two for each seed and candidate.
    assert cap_usd - 2 * proposer_usd > trials * 500 / 178  # The paper's iteration of 178 trials costs about $500.
