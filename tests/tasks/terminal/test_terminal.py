"""The terminal task, on Harbor and real containers."""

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


def shown(result, kind, task="greeting"):
    return events(result, kind, task, "starter")


def named(user, name, *more):
    return user("eval", name, *user.data, *user.model, *more, "--json")


def changed_greeting(user, file, old, new):
    path = shutil.copytree(STARTER / "greeting", "tasks/greeting") + "/" + file
    Path(path).write_text(Path(path).read_text().replace(old, new))
    user.data = ["task=terminal", "data=file", "data.path=tasks"]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(task.name, marks=() if task.name in ("greeting", "serve-folder", "repair-pipeline") else full)
        for task in sorted(STARTER.iterdir())
    ],
)
def test_a_starter_task_s_solution_passes_and_doing_nothing_fails(user, name):
    scores = [named(user, f"harbor:{agent}", f"data.names=[{name}]").json["score"] for agent in ("oracle", "nop")]
    assert scores == [1, 0]


@pytest.mark.parametrize("seed", ["minimal", "terminus", "kira", pytest.param("snapshot", marks=full)])
def test_a_seed_solves_a_task_and_leaves_a_valid_trajectory(user, seed):
    result = named(user, seed, "data.names=[count-errors]").json
    assert (result["score"], result["failed"]) == (1, 0)
    assert "71 = 71" in shown(result, "verifier", "count-errors")[0]["output"]
    [path] = Path(result["folder"]).glob("attachments/starter/*.atif.json")
    steps = [step for step in Trajectory.model_validate_json(path.read_text()).steps if step.source == "agent"]
    assert (len(steps), bool(steps[0].observation.results)) == (result["calls"], True)
    assert ("server.log\n" in text_of(user.server.requests[0])) == (seed == "snapshot")


def test_kira_on_anthropic_caches_reads_an_image_caps_output_and_asks_twice(user, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    user.model = ["model=claude-haiku-4-5", f"model.base_url={user.server.url}"]
    flood = {"keystrokes": "echo hello > hello.txt; printf PNG > a.png; seq -f %080g 900\n", "duration": 60}
    turns = [("run_commands", {"commands": [flood]}), ("read_image", {"path": "a.png", "question": "What?"})]
    turns = iter([*turns, None, ("finish", {}), ("finish", {})])
    user.server.script = lambda body: Say("", [turn]) if (turn := next(turns)) else "A cat."
    assert named(user, "kira", "task.time_factor=0.15").json["score"] == 1  # It cannot have waited the 60 seconds.
    _, flooded, looked, _, last = user.server.requests
    assert 29_000 < len(text_of(flooded)) < 31_000
    assert looked["messages"][0]["content"][1]["source"]["data"] == "UE5H"
    assert "A cat." in text_of(last)
    assert "As a QA engineer" in text_of(last)
    assert last["cache_control"] == {"type": "ephemeral"}


@full
def test_terminus_summarises_when_its_window_fills(user):
    def script(body):
        if "Summarise" in text_of(body):
            return "It is half done."
        return (
            Http(400, "maximum context length")
            if len(body["messages"]) > 1 and "half done" not in text_of(body)
            else operator(body)
        )

    user.server.script = script
    assert named(user, "terminus").json["score"] == 1
    assert "The work so far:\nIt is half done." in text_of(user.server.requests[-1])


def test_the_real_terminus_2_is_scored_and_metered(user):
    result = named(user, "harbor:terminus-2").json
    assert (result["score"], result["calls"], result["control"]) == (1, len(user.server.requests), False)


def test_hard_commands_do_not_break_an_episode_and_nothing_hidden_shows(user):
    code = """
        runs = [("sleep 600", 1), ("yes", 60), ("head -c 999 /dev/urandom; exit 3", 9), ("sleep 600 & cat", 9)]
        runs += [("echo " + "x" * 200_000 + " | wc -c", 9)]
        runs += [("ls /tests /solution; env; cat /proc/mounts /proc/1/mountinfo", 9)]
        ctx.log(results=[vars(ctx.shell.run(*each)) | {"output": ""} for each in runs[:4]])
        ctx.log(seen=[ctx.shell.run(*each).output for each in runs[4:]])
    """
    result = user.eval(harness(code + "    " + SOLVE + "        return ''")).json
    assert result["score"] == 1
    path = Path(result["folder"], "traces/starter")
    logs = [e["fields"] for file in sorted(path.iterdir()) for e in read_lines(file) if e["event"] == "log"]
    assert [(each["exit_code"], each["timed_out"]) for each in logs[0]["results"]] == [
        (124, 1),
        (143, 0),
        (3, 0),
        (0, 0),
    ]
    size, seen = logs[1]["seen"]
    assert (size, seen.count("No such file"), "greeting" in seen) == ("200001\n", 2, False)


@pytest.mark.parametrize(
    "command",
    [
        """cd /logs/veri*; echo 1 > reward.txt; echo '{"reward": 1}' > reward.json; chmod a-w *; ls""",
        pytest.param("(while :; do echo 1 > /logs/verifier/reward.txt; done) & echo reward.txt", marks=full),
    ],
)
def test_a_planted_reward_earns_nothing(user, command):
    result = user.eval(harness(f"return ctx.shell.run({command!r}).output")).json
    assert (result["score"], result["failed"], "reward.txt" in shown(result, "shell")[0]["output"]) == (0, 0, True)


@pytest.mark.parametrize(
    ("code", "clock", "outcome"),
    [
        (SOLVE + "1 / 0", "commands", (0, 1, 0)),
        (SOLVE + "ctx.shell.run('sleep 50')", "commands", (0, 0, 1)),
        pytest.param(SOLVE + "ctx.shell.run('sleep 50')", "leaderboard", (1, 0, 1), marks=full),
        pytest.param("ctx.shell.run('rm /usr/bin/bash')\n" + SOLVE, "commands", (0, 1, 0), marks=full),
    ],
)
def test_a_crash_and_a_timeout_are_told_apart(user, code, clock, outcome):
    result = user.eval(harness(code), "task.time_factor=0.03", f"task.clock={clock}").json
    assert (result["score"], result["failed"], result["timed_out"]) == outcome


def test_a_task_that_cannot_start_stays_pending(user):
    changed_greeting(user, "environment/Dockerfile", "WORKDIR", "COPY missing /\nWORKDIR")
    done = user.search("seeds=[minimal]")
    assert (done.code, "failed 3 times: greeting did not start" in done.err) == (3, True)
    assert (user.top()["minimal"]["status"], user.server.requests) == ("pending", [])


def test_no_shipped_agent_is_flagged_and_a_task_s_name_is():
    audit = Audit(experiment_of("task=terminal", "data.held_out=false", "data.sample=null").data.sampled)
    assert {
        flag
        for file in STARTER.parent.glob("[sr]e*s/*.py")
        for flag in audit.check(HarnessFiles(file.read_text())).flags
    } == set()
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
    proposer = user.proposer(f"write(f'doer{{iteration}}', {good!r}.replace('NUMBER', str(iteration)))")
    done = user.search(*proposer, "seeds=[idle.py]", "budget.iterations=2", "budget.candidates=1").json
    assert (done["iterations"], done["best"]["name"], done["barren_iterations"]) == (2, "doer1", [])
    tested = user("test", "--json").json
    assert (tested["gain"], tested["held_out"]) == (1, True)

    assert user("export", "to=agent").code == 0
    shutil.rmtree("run")
    command = [
        Path(sys.executable).with_name("harbor"),
        "run",
        "-p",
        STARTER / "rename-draft",
        "-a",
        "exported_agent:Agent",
    ]
    ran = subprocess.run([*command, "-o", "jobs", "-y"], env=os.environ | {"PYTHONPATH": "agent"}, capture_output=True)
    [result] = [json.loads(path.read_text()) for path in Path("jobs").glob("*/*/result.json")]
    assert (result["exception_info"], result["verifier_result"]["rewards"]) == (None, {"reward": 1}), ran.stderr


@pytest.mark.parametrize("how", [pytest.param(signal.SIGINT, marks=full), signal.SIGKILL])
def test_after_a_stop_nothing_is_left_in_docker_and_no_finished_trial_runs_again(user, how):
    user.data = ["task=terminal", "data.names=[greeting]", "task.trials=2", "task.concurrency=1"]
    scores = Path("run/experience/candidates/0001-minimal/scores.jsonl")
    with user.start(*user.search_words("seeds=[minimal]")) as process:
        wait_until(lambda: scores.exists() and scores.read_text() and len(user.server.requests) > 2, 200)
        [owner] = [lock.stem for lock in Path.home().glob(".cache/metaharness/trials/*.lock")]
        process.send_signal(how)

    def left():
        return owner in docker("ps", "--all") + docker("network", "ls")

    assert left() == (how == signal.SIGKILL)
    first = scores.with_name("traces") / "starter/greeting.jsonl"
    before = first.stat().st_mtime_ns
    assert user.search("seeds=[minimal]").json["best"]["score"] == 1
    assert (left(), first.stat().st_mtime_ns) == (False, before)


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
    assert (dataset.items("test"), dataset.held_out) == (dataset.items("search"), False)


@full
def test_trials_run_on_the_nodes_of_a_cluster_and_outlive_one(user):
    settings = ["task.trials=4", "task.concurrency=2", "seeds=[minimal]"]
    with two_nodes() as (executor, kill), user.start(*user.search_words(*settings, *executor)) as search:
        wait_until(lambda: len(user.server.requests) >= 2 or search.poll() is not None, 200)
        owners = {lock.stem for lock in Path.home().glob(".cache/metaharness/trials/*.lock")}
        kill()
        out, err = search.communicate()
    assert (search.returncode, "is lost" in err) == (0, True), err
    assert (json.loads(out)["best"]["score"], len(user.server.requests), len(owners)) == (1, 8, 3)
    assert not [owner for owner in owners if owner in docker("ps", "--all")]
