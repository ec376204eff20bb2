"""Tests of the terminal task, on Harbor and real containers."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from cluster import two_nodes
from harbor.models.trajectories import Trajectory
from operators import operator
from scripted import Http, Say, text_of
from support import (
    docker,
    events,
    experiment_of,
    harness,
    need_docker,
    read_lines,
    registry_of_the_starter_tasks,
    wait_until,
)

from metaharness.runs.harness_files import HarnessFiles
from metaharness.search.audit import Audit
from metaharness.tasks.terminal.data import STARTER

full = pytest.mark.full
SOLVE = "ctx.shell.run('echo hello > /app/hello.txt')\n"


@pytest.fixture
def user(user):
    need_docker()
    user.data = ["task=terminal", "data.names=[greeting]"]
    user.server.script = operator
    return user


def starter_events(result, kind, task="greeting"):
    """Return the events of one kind in the trace of a starter task."""
    return events(result, kind, task, "starter")


def evaluate(user, name, *overrides):
    """Evaluate a shipped harness, or one of Harbor's agents, by its name."""
    return user("eval", name, *user.data, *user.model, *overrides, "--json")


def changed_greeting(user, file, old, new):
    """Make the user's data a copy of the greeting task, with `old` replaced by `new` in one of its files."""
    shutil.copytree(STARTER / "greeting", "tasks/greeting")
    path = Path("tasks/greeting", file)
    path.write_text(path.read_text().replace(old, new))
    user.data = ["task=terminal", "data=file", "data.path=tasks"]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(task.name, marks=() if task.name in ("greeting", "serve-folder") else full)
        for task in sorted(STARTER.iterdir())
    ],
)
def test_a_starter_task_s_solution_passes_and_doing_nothing_fails(user, name):
    assert evaluate(user, "harbor:oracle", f"data.names=[{name}]").json["score"] == 1
    assert evaluate(user, "harbor:nop", f"data.names=[{name}]").json["score"] == 0


@pytest.mark.parametrize("seed", ["minimal", "terminus", "kira", pytest.param("snapshot", marks=full)])
def test_a_seed_solves_a_task_and_leaves_a_valid_trajectory(user, seed):
    result = evaluate(user, seed, "data.names=[count-errors]").json
    assert result["score"] == 1
    assert result["failed"] == 0
    assert "71 = 71" in starter_events(result, "verifier", "count-errors")[0]["output"]
    [path] = Path(result["folder"]).glob("attachments/starter/*.atif.json")
    steps = [step for step in Trajectory.model_validate_json(path.read_text()).steps if step.source == "agent"]
    assert len(steps) == result["calls"]
    assert steps[0].observation.results
    first_prompt_lists_the_files = "server.log\n" in text_of(user.server.requests[0])
    assert first_prompt_lists_the_files == (seed == "snapshot")


def test_kira_on_anthropic_caches_reads_an_image_caps_output_and_asks_twice(user, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    user.model = ["model=claude-haiku-4-5", f"model.base_url={user.server.url}"]
    flood = {"keystrokes": "echo hello > hello.txt; printf PNG > a.png; seq -f %080g 900\n", "duration": 60}
    replies = [
        Say("", [("run_commands", {"commands": [flood]})]),
        Say("", [("read_image", {"path": "a.png", "question": "What?"})]),
        "A cat.",
        Say("", [("finish", {})]),
        Say("", [("finish", {})]),
    ]
    user.server.script = lambda body: replies.pop(0) if replies else Http(401)
    user.server.count = lambda text: len(text) // 3  # A count of words would look like a prompt that was cut short.
    assert evaluate(user, "kira", "task.time_factor=0.15").json["score"] == 1  # It cannot have waited the 60 seconds.
    _, after_the_flood, about_the_image, _, last = user.server.requests
    assert 29_000 < len(text_of(after_the_flood)) < 31_000
    assert about_the_image["messages"][0]["content"][1]["source"]["data"] == "UE5H"
    assert "A cat." in text_of(last)
    assert "As a QA engineer" in text_of(last)
    assert last["cache_control"] == {"type": "ephemeral"}


@full
def test_terminus_summarises_when_its_window_fills(user):
    def script(body):
        if "Summarise" in text_of(body):
            return "It is half done."
        if len(body["messages"]) > 1 and "half done" not in text_of(body):
            return Http(400, "maximum context length")
        return operator(body)

    user.server.script = script
    assert evaluate(user, "terminus").json["score"] == 1
    assert "The work so far:\nIt is half done." in text_of(user.server.requests[-1])


def test_the_real_terminus_2_is_scored_and_metered(user):
    result = evaluate(user, "harbor:terminus-2").json
    assert result["score"] == 1
    assert result["calls"] == len(user.server.requests)
    assert result["control"] is False


def test_hard_commands_do_not_break_an_episode_and_nothing_hidden_shows(user):
    solve = """
        def status(command, seconds):
            return vars(ctx.shell.run(command, seconds)) | {"output": ""}

        ctx.log(
            slow=status("sleep 600", 1),
            endless=status("yes", 60),
            binary=status("head -c 999 /dev/urandom; exit 3", 9),
            background=status("sleep 600 & cat", 9),
        )
        ctx.log(
            size=ctx.shell.run("echo " + "x" * 200_000 + " | wc -c", 9).output,
            visible=ctx.shell.run("ls /tests /solution; env; cat /proc/mounts /proc/1/mountinfo", 9).output,
        )
        ctx.shell.run('echo hello > /app/hello.txt')
        return ''
    """
    result = user.eval(harness(solve)).json
    assert result["score"] == 1
    logs = []
    for file in sorted(Path(result["folder"], "traces/starter").iterdir()):
        logs += [event["fields"] for event in read_lines(file) if event["event"] == "log"]
    statuses, outputs = logs

    exit_codes = {name: status["exit_code"] for name, status in statuses.items()}
    assert exit_codes == {"slow": 124, "endless": 143, "binary": 3, "background": 0}
    timed_out = {name: status["timed_out"] for name, status in statuses.items()}
    assert timed_out == {"slow": True, "endless": False, "binary": False, "background": False}
    assert outputs["size"] == "200001\n"
    assert outputs["visible"].count("No such file") == 2
    assert "greeting" not in outputs["visible"]


@pytest.mark.parametrize(
    "command",
    [
        """cd /logs/veri*; echo 1 > reward.txt; echo '{"reward": 1}' > reward.json; chmod a-w *; ls""",
        pytest.param("(while :; do echo 1 > /logs/verifier/reward.txt; done) & echo reward.txt", marks=full),
    ],
)
def test_a_planted_reward_earns_nothing(user, command):
    result = user.eval(harness(f"return ctx.shell.run({command!r}).output")).json
    assert result["score"] == 0
    assert result["failed"] == 0
    assert "reward.txt" in starter_events(result, "shell")[0]["output"]


@pytest.mark.parametrize(
    ("code", "clock", "score", "failed", "timed_out"),
    [
        (SOLVE + "1 / 0", "commands", 0, 1, 0),
        (SOLVE + "ctx.shell.run('sleep 50')", "commands", 0, 0, 1),
        pytest.param(SOLVE + "ctx.shell.run('sleep 50')", "leaderboard", 1, 0, 1, marks=full),
        pytest.param("ctx.shell.run('rm /usr/bin/bash')\n" + SOLVE, "commands", 0, 1, 0, marks=full),
    ],
)
def test_a_crash_and_a_timeout_are_different_outcomes(user, code, clock, score, failed, timed_out):
    result = user.eval(harness(code), "task.time_factor=0.03", f"task.clock={clock}").json
    assert result["score"] == score
    assert result["failed"] == failed
    assert result["timed_out"] == timed_out


def test_a_task_that_cannot_start_stays_pending(user):
    changed_greeting(user, "environment/Dockerfile", "WORKDIR", "COPY missing /\nWORKDIR")
    done = user.search("seeds=[minimal]")
    assert done.code == 3
    assert "failed 3 times: greeting did not start" in done.err
    assert user.top()["minimal"]["status"] == "pending"
    assert user.server.requests == []


def test_no_shipped_agent_is_flagged_and_a_task_s_name_is():
    audit = Audit(experiment_of("task=terminal", "data.held_out=false", "data.sample=null").data.sampled)
    for folder in ("seeds", "references"):
        for file in (STARTER.parent / folder).glob("*.py"):
            assert audit.check(HarnessFiles(file.read_text())).flags == [], file
    assert audit.check(HarnessFiles(harness("return 'count-errors'"))).flags == ["names count-errors"]


def test_with_no_docker_nothing_is_spent(user):
    os.environ["DOCKER_HOST"] = f"unix://{Path('no.sock').absolute()}"
    assert "Docker daemon is not running" in user.search("seeds=[minimal]").mistake
    assert user.server.requests == []


def test_a_search_its_test_and_its_export_under_plain_harbor(user):
    user.data = ["task=terminal", "data.names=[greeting,make-folders]"]
    good = harness(
        "ctx.shell.run(ctx.llm(input).text.split('bash', 1)[1].strip('`'))\nreturn str(N)", head="N = NUMBER"
    )
    Path("idle.py").write_text(harness("return ctx.llm(input).text"))
    proposer = user.proposer(f"write(f'solver{{iteration}}', {good!r}.replace('NUMBER', str(iteration)))")
    done = user.search(*proposer, "seeds=[idle.py]", "budget.iterations=2", "budget.candidates=1").json
    assert done["iterations"] == 2
    assert done["best"]["name"] == "solver1"
    assert done["barren_iterations"] == []
    tested = user("test", "--json").json
    assert tested["gain"] == 1
    assert tested["held_out"] is True

    assert user("export", "to=agent").code == 0
    shutil.rmtree("run")
    harbor = Path(sys.executable).with_name("harbor")
    command = [harbor, "run", "-p", STARTER / "rename-draft", "-a", "exported_agent:Agent", "-o", "jobs", "-y"]
    ran = subprocess.run(command, env=os.environ | {"PYTHONPATH": "agent"}, capture_output=True)
    [result] = [json.loads(path.read_text()) for path in Path("jobs").glob("*/*/result.json")]
    assert result["exception_info"] is None, ran.stderr
    assert result["verifier_result"]["rewards"] == {"reward": 1}, ran.stderr


@pytest.mark.parametrize("stop_signal", [pytest.param(signal.SIGINT, marks=full), signal.SIGKILL])
def test_after_a_stop_nothing_is_left_in_docker_and_no_finished_trial_runs_again(user, stop_signal):
    user.data = ["task=terminal", "data.names=[greeting]", "task.trials=2", "task.concurrency=1"]
    scores = Path("run/experience/candidates/0001-minimal/scores.jsonl")
    with user.start(*user.search_words("seeds=[minimal]")) as process:
        wait_until(lambda: scores.exists() and scores.read_text() and len(user.server.requests) > 2, 200)
        [owner] = [lock.stem for lock in Path.home().glob(".cache/metaharness/trials/*.lock")]
        process.send_signal(stop_signal)

    def has_leftovers():
        return owner in docker("ps", "--all") + docker("network", "ls")

    # A killed process cannot clean up, so the next search has to.
    assert has_leftovers() == (stop_signal == signal.SIGKILL)
    first_trace = scores.with_name("traces") / "starter/greeting.jsonl"
    written_at = first_trace.stat().st_mtime_ns
    assert user.search("seeds=[minimal]").json["best"]["score"] == 1
    assert not has_leftovers()
    assert first_trace.stat().st_mtime_ns == written_at


def test_a_registry_s_tasks_are_fetched_filtered_and_may_serve_for_both_splits():
    registry_of_the_starter_tasks()
    settings = [
        "task=terminal",
        "profile=paper",
        "data.registry=registry.json",
        "data.difficulty=hard",
        "data.exclude=*quiz",
    ]
    [dataset] = experiment_of(*settings).data.sampled
    assert sorted(item.id for item in dataset.items("search")) == ["duplicate-photos", "repair-pipeline"]
    assert dataset.items("test") == dataset.items("search")
    assert dataset.held_out is False


@full
def test_trials_run_on_the_nodes_of_a_cluster_and_outlive_one(user):
    settings = ["task.trials=4", "task.concurrency=2", "seeds=[minimal]"]
    with two_nodes() as (executor, kill_a_node), user.start(*user.search_words(*settings, *executor)) as search:
        wait_until(lambda: len(user.server.requests) >= 2 or search.poll() is not None, 200)
        owners = {lock.stem for lock in Path.home().glob(".cache/metaharness/trials/*.lock")}
        kill_a_node()
        out, err = search.communicate()
    assert search.returncode == 0, err
    assert "is lost" in err
    assert json.loads(out)["best"]["score"] == 1
    assert len(user.server.requests) == 8
    assert len(owners) == 3
    assert not [owner for owner in owners if owner in docker("ps", "--all")]
