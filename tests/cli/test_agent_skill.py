"""`init --skill`. The real agents' binaries run against a scripted model, with an empty home and a dummy key."""

import json
import os
import re
import subprocess
from pathlib import Path

from codex_cli_bin import bundled_codex_path
from scripted import calling_tools

from metaharness.cli.catalogue import COMMANDS
from metaharness.proposers.claude_code import _bundled_binary

DESCRIPTION = "Improves an LLM application, prompt or harness"


def run_agent(command, **variables):
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR")} | variables
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_claude_code_finds_it_and_loads_it(user, mind):
    assert user("init", "--skill").code == 0
    mind.script = calling_tools(("Skill", {"skill": "metaharness"}))
    run_agent(
        [_bundled_binary(), "-p", "Improve my program.", "--allowedTools", "Skill"],
        ANTHROPIC_BASE_URL=mind.url,
        ANTHROPIC_API_KEY="dummy-key",
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1",
    )
    assert DESCRIPTION in json.dumps(mind.requests)
    assert "new subagent with an empty context" in json.dumps(mind.requests)


def test_codex_finds_it(user, mind):
    assert user("init", "--skill").code == 0
    settings = {
        "model_providers.scripted": f'{{name="scripted", base_url="{mind.url}/v1", env_key="OPENAI_API_KEY"}}',
        "model_provider": '"scripted"',
        "model": '"mind"',
        "analytics.enabled": "false",
        "check_for_update_on_startup": "false",
        "features.plugins": "false",
    }
    options = [f"--config={key}={value}" for key, value in settings.items()]
    run_agent(
        [bundled_codex_path(), "exec", "--skip-git-repo-check", *options, "Improve it."], OPENAI_API_KEY="dummy-key"
    )
    assert DESCRIPTION in json.dumps(mind.requests)


def test_it_names_only_commands_that_exist_and_never_replaces_an_edit(user):
    [file, _] = user("init", "project", "--skill", "--json").json["files"]
    named = set(re.findall(r"(?m)(?:^|`)metaharness ([a-z]+) ", Path(file).read_text()))
    assert {"ask", "tell", "test", "export"} <= named
    assert named - {"scores"} <= set(COMMANDS)
    assert user("init", "project", "--skill").code == 0
    Path(file).write_text("mine")
    assert "differs" in user("init", "project", "--skill").mistake
    assert Path(file).read_text() == "mine"
