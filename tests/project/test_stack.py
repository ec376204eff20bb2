"""Tests of the make targets that run on Docker Compose. Only the endpoints, data and budget differ from real use."""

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
from scripted import Say, Server, replies_so_far, text_of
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
STACK_URLS = ("GPT_OSS_20B_URL", "GPT_OSS_120B_URL", "EMBEDDINGS_URL")  # The servers that the stack can start itself.
HOSTED_URLS = ("OPENAI_BASE_URL", "GEMINI_BASE_URL")
# This prints "reached" if it can connect. Its own text is in capitals, so a quote of the command is not taken for that.
REACH = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 3); print('REACHED'.lower())"
BETTER = harness("return ctx.llm('Think. ' + input).text")
H100 = "NVIDIA H100 80GB HBM3, 81559, 580.95.05, 9.0"
PARTS = ["set-up", "seeds", "proposer", "candidate", "test", "report"]

pytestmark = pytest.mark.xdist_group("docker")


@pytest.fixture
def stack():
    """Start the stack in a copy of the checkout, and yield a scripted server on the network of the stack's models."""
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
            lines += [f"{name}={server.url}/v1" for name in STACK_URLS + HOSTED_URLS]
            Path(".env").write_text("\n".join(lines) + "\n")
            server.address = address
            server.host_and_port = f"{address} {server.port}"
            yield server
    finally:
        make("down")


def make(*words):
    """Run make, check that it succeeds, and return all that it printed."""
    done = subprocess.run(["make", "-s", *words], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr[-3000:]
    return done.stdout + done.stderr


def script(server, frozen_model, candidate, containers):
    """Return a script that plays both models. The proposer looks around its container, and then writes `candidate`.

    The dict `containers` is filled with Docker's description of each proposer container, and its "conversation".
    """
    connect = f'python -c "{REACH}" {server.host_and_port}'
    look_around = f"{connect}; id -u; env; ls /var/run/docker.sock {Path('.env').absolute()}"
    commands = [look_around, f"cat > outbox/better.py <<'END'\n{candidate}END"]

    def answer(body):
        is_from_the_proposer = any(tool.get("name") == "Bash" for tool in body.get("tools") or ())
        if not is_from_the_proposer:
            return frozen_model(body)
        for container_id in docker("ps", "-q", "--filter", f"network={PROJECT}_proposer").split():
            [description] = json.loads(docker("inspect", container_id))
            containers[container_id] = description | {"conversation": text_of(body)}
        turn = replies_so_far(body)
        if turn >= len(commands):
            return "Done."
        return Say("", [("Bash", {"command": commands[turn]})])

    return answer


def test_math_by_the_paper_s_profile(stack):
    for split in ("search", "test"):
        rows = [{"problem": f"Halve {number}, {split}.", "answer": f"{number}/2"} for number in range(1, 9)]
        write_lines(f"sums/{split}.jsonl", rows)
    write_lines("sums/corpus.jsonl", [{"problem": "Halve a cake.", "solution": "Cut it."}])

    def frozen_model(body):
        number = re.findall(r"Halve (\d+)", text_of(body))[-1]
        denominator = 2 if "Think." in text_of(body) else 3
        return rf"\boxed{{\frac{{{number}}}{{{denominator}}}}}"

    containers = {}
    stack.script = script(stack, frozen_model, BETTER, containers)
    searched = make("search", "TASK=math", "PROFILE=paper", "DATA=file", "ARGS=data.path=sums budget.iterations=2")
    assert "Estimate: " in searched
    assert re.search(r"better +100.0%", searched)
    assert {body["model"] for body in stack.requests} == {"openai/gpt-oss-20b", "claude-opus-4-6"}

    assert len(containers) >= 2
    for container in containers.values():
        assert "reached" not in container["conversation"]
        assert "dummy-key" not in container["conversation"]
        assert not container["Config"]["User"].startswith("0")
        assert all("/workspace" in mount["Source"] for mount in container["Mounts"])
    assert any(re.search("unreachable|Permission", container["conversation"]) for container in containers.values())
    [image] = {container["Image"] for container in containers.values()}

    def reaches_the_server(network):
        """Connect from a plain container. It has no supervisor, so only the network can block the connection."""
        command = ["docker", "run", "--rm", "--network", f"{PROJECT}_{network}", image, "python", "-c", REACH]
        return subprocess.run([*command, *stack.host_and_port.split()], capture_output=True).returncode == 0

    assert reaches_the_server("models")
    assert not reaches_the_server("proposer")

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
    """Pretend that the machine has these GPUs, and give the stack's servers an image that forwards to `server`."""
    put_on_the_path("nvidia-smi", f"printf '{listing}'")
    lines = Path(".env").read_text().splitlines(keepends=True)
    Path(".env").write_text("".join(line for line in lines if not line.startswith(STACK_URLS)))
    stand_in = f"""
    image: {PROJECT}-proposer
    entrypoint: [python, /stand_in_vllm.py]
    init: true
    volumes: [./tests/stand_in_vllm.py:/stand_in_vllm.py:ro]
    environment: {{UPSTREAM: {server.host_and_port}}}
    healthcheck: {{interval: 1s}}
    ports: !reset []
    deploy: !reset null
"""
    services = "".join(f"  {name}:{stand_in}" for name in ("gpt-oss-120b", "gpt-oss-20b", "embeddings"))
    Path("docker-compose.override.yml").write_text(f"services:\n{services}")


def how_it_started(service):
    """Return the arguments and the environment variables that a stand-in server was started with."""
    return json.loads(docker("logs", f"{PROJECT}-{service}-1").splitlines()[0])


def smoke(task, *settings):
    """Run `make smoke`, check that it projects the cost, and return the detail of each part that passed."""
    printed = make("smoke", f"TASK={task}", "PROFILE=paper", f"ARGS={' '.join(settings)}")
    print(printed)
    assert re.search(r"It should cost between \$[\d,.]+ and \$[\d,.]+, and its held-out test", printed)
    return dict(re.findall(r"^passed +(\S+) +(.*)", printed, re.MULTILINE))


@pytest.mark.full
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
    candidate = harness("while True: ctx.llm(input)")
    stack.script = script(stack, lambda body: no_commands if body.get("tools") else keep_going, candidate, {})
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
            url = watching.stdout.readline().strip()
            assert b"few_shot_2" in urllib.request.urlopen(f"{url}facts").read()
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
    candidate = harness("ctx.llm(input)\nreturn ctx.shell.run('echo hello > hello.txt').output")
    give_up = json.dumps({"analysis": "", "plan": "", "commands": [], "task_complete": True})
    stack.script = script(
        stack, lambda body: Say("", [("finish", {})]) if body.get("tools") else give_up, candidate, {}
    )
    searched = make(
        "search", "TASK=terminal", "DATA=starter", "ARGS=data.names=[greeting] task.trials=1 budget.iterations=1"
    )
    assert re.search(r"better +100.0%", searched)
    assert "not held out" in make("test-heldout", "ARGS=test.trials=1 test.also=[]")
