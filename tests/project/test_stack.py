"""Our user's own commands, through compose. Only the endpoints, the data and the budget are others."""

import json
import os
import re
import subprocess
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest
from hub import Hub
from releases import unpack
from scripted import Say, Server, text_of
from support import (
    copy_of_the_checkout,
    docker,
    harness,
    mirror,
    need_docker,
    put_on_the_path,
    registry_of_the_starter_tasks,
    write_lines,
)

PROJECT = "metaharness-test"
SCRIPTED = ["GPT_OSS_20B_URL", "GPT_OSS_120B_URL", "EMBEDDINGS_URL", "OPENAI_BASE_URL", "GEMINI_BASE_URL"]
REACH = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 3); print('REACHED'.lower())"
BETTER = harness("return ctx.llm('Think. ' + input).text")
H100 = "NVIDIA H100 80GB HBM3, 81559, 580.95.05, 9.0"
PARTS = ["set-up", "seeds", "proposer", "candidate", "test", "report"]

pytestmark = pytest.mark.xdist_group("docker")


@pytest.fixture
def stack():
    """A clone, and a scripted server on the network that the runner shares with the models."""
    need_docker()
    os.chdir(copy_of_the_checkout("clone"))
    os.environ.update(COMPOSE_PROJECT_NAME=PROJECT, METAHARNESS_MIRROR=str(mirror()))
    try:
        make("up", "MODEL=anthropic")  # That needs no server.
        address = docker("network", "inspect", f"{PROJECT}_models", "-f", "{{(index .IPAM.Config 0).Gateway}}").strip()
        with closing(Server(host=address)) as server:
            lines = [
                "PROFILE=paper",
                "ANTHROPIC_API_KEY=dummy-key",
                "OPENAI_API_KEY=dummy-key",
                f"ANTHROPIC_BASE_URL={server.url}",
            ]
            Path(".env").write_text("\n".join([*lines, *(f"{name}={server.url}/v1" for name in SCRIPTED), ""]))
            server.address = address
            server.probe = f"{address} {server.port}"
            yield server
    finally:
        make("down")


def make(*words):
    done = subprocess.run(["make", "-s", *words], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    return done.stdout + done.stderr


def script(server, frozen, candidate, containers):
    look = f'python -c "{REACH}" {server.probe}; id -u; env; ls /var/run/docker.sock {Path(".env").absolute()}'
    turns = [look, f"cat > outbox/better.py <<'END'\n{candidate}END"]

    def answer(body):
        if not any(tool.get("name") == "Bash" for tool in body.get("tools") or ()):
            return frozen(body)
        done = sum(message["role"] == "assistant" for message in body["messages"])
        for id in docker("ps", "-q", "--filter", f"network={PROJECT}_proposer").split():
            containers[id] = json.loads(docker("inspect", id))[0] | {"saw": text_of(body)}
        return Say("", [("Bash", {"command": turns[done]})]) if done < len(turns) else "Done."

    return answer


def test_math_by_the_paper_s_profile(stack):
    for split in ("search", "test"):
        write_lines(
            f"sums/{split}.jsonl", ({"problem": f"Halve {n}, {split}.", "answer": f"{n}/2"} for n in range(1, 9))
        )
    write_lines("sums/corpus.jsonl", [{"problem": "Halve a cake.", "solution": "Cut it."}])

    def frozen(body):
        number = re.findall(r"Halve (\d+)", text_of(body))[-1]
        return rf"\boxed{{\frac{{{number}}}{{{2 if 'Think.' in text_of(body) else 3}}}}}"

    stack.script = script(stack, frozen, BETTER, containers := {})
    searched = make("search", "TASK=math", "PROFILE=paper", "DATA=file", "ARGS=data.path=sums budget.iterations=2")
    assert "Estimate: " in searched
    assert re.search(r"better +100.0%", searched)
    assert {body["model"] for body in stack.requests} == {"openai/gpt-oss-20b", "claude-opus-4-6"}

    assert len(containers) >= 2
    for container in containers.values():
        assert "reached" not in container["saw"]
        assert "dummy-key" not in container["saw"]
        assert not container["Config"]["User"].startswith("0")
        assert all("/workspace" in mount["Source"] for mount in container["Mounts"])
    assert any("unreachable" in each["saw"] or "Permission" in each["saw"] for each in containers.values())
    [image] = {container["Image"] for container in containers.values()}
    for network, reached in (
        ("models", True),
        ("proposer", False),
    ):  # With no supervisor, so it is the network's doing.
        probe = ["docker", "run", "--rm", "--network", f"{PROJECT}_{network}", image, "python", "-c", REACH]
        assert (subprocess.run([*probe, *stack.probe.split()], capture_output=True).returncode == 0) == reached

    tested = make("test-heldout", "ARGS=test.trials=1 test.also=[]")
    assert "Verdict: gain" in tested
    assert {"gpt-5.4-nano", "gpt-5.4-mini"} < {body["model"] for body in stack.requests}
    assert "GEMINI_API_KEY is not set" in tested
    files = [path for path in Path("runs").rglob("*") if path.is_file()]
    assert {path.stat().st_uid for path in files} == {os.getuid()}
    assert not [path for path in files if b"dummy-key" in path.read_bytes()]

    services = json.loads(docker("compose", "--profile", "*", "config", "--format", "json"))["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}


def with_stand_in_gpus(server, listing):
    """The stack's own servers start, from an image that passes their calls to the scripted one."""
    put_on_the_path("nvidia-smi", f"printf '{listing}'")
    own_servers = tuple(SCRIPTED[:3])
    lines = Path(".env").read_text().splitlines(keepends=True)
    Path(".env").write_text("".join(line for line in lines if not line.startswith(own_servers)))
    stand_in = f"""
    image: {PROJECT}-proposer
    entrypoint: [python, /stand_in_vllm.py]
    init: true
    volumes: [./tests/stand_in_vllm.py:/stand_in_vllm.py:ro]
    environment: {{UPSTREAM: {server.probe}}}
    healthcheck: {{interval: 1s}}
    ports: !reset []
    deploy: !reset null
"""
    services = "".join(f"  {name}:{stand_in}" for name in ("gpt-oss-120b", "gpt-oss-20b", "embeddings"))
    Path("docker-compose.override.yml").write_text(f"services:\n{services}")


def how_it_started(service):
    return json.loads(docker("logs", f"{PROJECT}-{service}-1").splitlines()[0])


def smoke(task, *settings):
    """The detail of each part. All of them have passed, and the bill is projected."""
    printed = make("smoke", f"TASK={task}", "PROFILE=paper", f"ARGS={' '.join(settings)}")
    print(printed)
    assert re.search(r"It should cost between \$[\d,.]+ and \$[\d,.]+, and its held-out test", printed)
    return dict(re.findall(r"^passed +(\S+) +(.*)", printed, re.MULTILINE))


def test_the_smoke_test_of_math_on_two_small_cards_with_an_older_driver(stack):
    with_stand_in_gpus(stack, "NVIDIA A2, 15356, 550.163.01, 8.6\\n" * 2)
    stack.script = script(stack, lambda body: "It is \\boxed{1}.\nVerdict: correct", BETTER, {})
    with closing(Hub(stack.address)) as hub:
        os.environ.update(HF_ENDPOINT=hub.url, GEMINI_API_KEY="dummy-key")
        solved = [{"problem": f"Halve {n} cakes.", "solution": "Cut them.", "answer": "1"} for n in range(9)]
        solved = [row | {"dataset": "cakes", "topic": "", "difficulty": 1} for row in solved]
        hub.commit("yoonholee/math-corpus-combined", "2026-01-01", solved)
        for month in ("1225", "0126"):
            hub.commit(f"MathArena/arxivmath-{month}", "2026-02-01", [{"problem": f"Is it {month}?", "answer": 1}])
        parts = smoke("math")
    assert list(parts) == ["set-up", "judge", "seeds", "proposer", "candidate", "test", "report"]
    assert "gemini-3-flash" in parts["test"]
    assert "Halve 3 cakes." in stack.embedded
    started = how_it_started("gpt-oss-20b")
    assert "--tensor-parallel-size 2" in started["arguments"]
    assert started["variables"]["VLLM_ENABLE_CUDA_COMPATIBILITY"] == "1"


@pytest.mark.full
def test_the_smoke_test_of_classification(stack):
    with_stand_in_gpus(stack, H100)
    stack.script = script(stack, lambda body: "allergy", BETTER, {})
    assert list(smoke("classification")) == PARTS
    assert "--tensor-parallel-size 1" in how_it_started("gpt-oss-120b")["arguments"]


@pytest.mark.full
def test_the_smoke_test_of_terminal_agents(stack):
    registry_of_the_starter_tasks()
    keep_going = json.dumps({"analysis": "", "plan": "", "commands": [], "task_complete": False})
    no_commands = Say("", [("run_commands", {"commands": []})])
    doer = harness("while True: ctx.llm(input)")
    stack.script = script(stack, lambda body: no_commands if body.get("tools") else keep_going, doer, {})
    assert list(smoke("terminal", "data.registry=registry.json")) == PARTS


def test_doctor_and_report_need_no_python_on_the_host(stack):
    put_on_the_path("python3", "exit 1")
    with_stand_in_gpus(stack, H100)
    checked = make("doctor", "DATA=starter")
    assert re.search(r"ok +sandbox +stack", checked)
    assert re.search(r"ok +GPU +1 x NVIDIA H100", checked)
    assert re.search(r"ok +model +openai/gpt-oss-120b, whose server the stack starts", checked)

    unpack("ebae428", "classification", stack)
    page = Path.home() / "page.html"
    make("report", f"ARGS=to={page}")
    assert "few_shot_2" in page.read_text()
    with subprocess.Popen(["make", "-s", "report", "ARGS=--watch"], stdout=subprocess.PIPE, text=True) as watching:
        try:
            assert b"few_shot_2" in urllib.request.urlopen(f"{watching.stdout.readline().strip()}facts").read()
        finally:
            docker("stop", *docker("ps", "-q", "--filter", f"name={PROJECT}-reporter").split())
    assert not Path(".venv").exists()


@pytest.mark.full
def test_classification_by_the_paper_s_profile(stack):
    stack.script = script(stack, lambda body: "allergy", BETTER, {})
    searched = make("search", "ARGS=budget.iterations=1 data.sample.search=6 data.sample.test=6")
    assert re.search(r"\d+-better: ", searched)
    assert "lawbench" in make("test-heldout")


@pytest.mark.full
def test_terminal_by_the_paper_s_profile(stack):
    doer = harness("ctx.llm(input)\nreturn ctx.shell.run('echo hello > hello.txt').output")
    give_up = json.dumps({"analysis": "", "plan": "", "commands": [], "task_complete": True})
    stack.script = script(stack, lambda body: Say("", [("finish", {})]) if body.get("tools") else give_up, doer, {})
    searched = make(
        "search", "TASK=terminal", "DATA=starter", "ARGS=data.names=[greeting] task.trials=1 budget.iterations=1"
    )
    assert re.search(r"better +100.0%", searched)
    assert "not held out" in make("test-heldout", "ARGS=test.trials=1 test.also=[]")
