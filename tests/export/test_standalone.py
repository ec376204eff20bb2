"""`export standalone=true`: a package that runs without metaharness."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from scripted import Http, text_of
from support import DOWNLOADS, harness

AWKWARD = harness(
    learn="""
        self.counts = collections.defaultdict(lambda: 0)
        offset = len(examples)
        self.shift = lambda number: number + offset
        self.index = TextIndex([example.input for example in examples])
        MEMORY.extend(examples)
        self.hint = ctx.llm("a hint").text
    """,
    solve="""
        self.current = input
        shots = "".join(f"{MEMORY[position].input}\\n" for position in self.index.search(input, 2))
        ctx.log(shots=shots)
        ctx.llm(f"{self.hint} {self.shift(1)} {shots}", stop="x", max_tokens=9)
        return f"{self.current}: " + ctx.llm(input, choices=ctx.task.labels).text
    """,
    head="import collections\nfrom metaharness.harness import TextIndex\nMEMORY = []",
)


def export(user, code, *overrides):
    Path("mine.py").write_text(code)
    user.search("seeds=[mine.py]", *overrides).json  # noqa: B018
    return user("export", "run", "candidate=1", "to=shipped", "standalone=true")


def run_python(code, server, python=sys.executable):
    environment = {"OPENAI_BASE_URL": f"{server.url}/v1", "ANTHROPIC_BASE_URL": server.url}
    environment |= {"OPENAI_API_KEY": "dummy-key", "ANTHROPIC_API_KEY": "dummy-key"}
    done = subprocess.run([python, "-c", textwrap.dedent(code)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_it_answers_where_only_the_sdk_is_installed_and_sends_the_same_requests(user, server):
    assert export(user, AWKWARD).code == 0
    assert "model-written code in your process, with no sandbox" in Path("shipped/README.md").read_text()
    searched = list(server.requests)
    server.requests.clear()
    Path("shipped").rename("renamed")

    uv = Path(sys.executable).with_name("uv")
    for words in (["venv", "-p", sys.executable], ["pip", "install", "-r", "renamed/requirements.txt"]):
        subprocess.run([uv, *words, "-q"], env=os.environ | DOWNLOADS, check=True)
    code = """
        import importlib.util, renamed
        assert importlib.util.find_spec("metaharness") is None
        print(renamed.solve("ticket 6001"))
    """
    assert run_python(code, server, ".venv/bin/python").startswith("ticket 6001: ")
    assert len(server.requests) == 2, "it does not learn again"
    for request in server.requests:
        assert request in searched


def test_it_is_safe_under_threads_async_and_fork(user, server):
    assert export(user, AWKWARD).code == 0
    server.delay = 0.3
    server.most_in_flight = 0
    code = """
        import asyncio, concurrent.futures, multiprocessing, openai, shipped
        tickets = [f"ticket {number}" for number in range(24)]

        async def solve_all(client):
            return await asyncio.gather(*(shipped.asolve(ticket, client) for ticket in tickets))

        with_async = asyncio.run(solve_all(openai.AsyncOpenAI()))
        with_threads = list(concurrent.futures.ThreadPoolExecutor(12).map(shipped.solve, tickets))
        with_forks = multiprocessing.get_context("fork").Pool(4).map(shipped.solve, tickets[:4])
        assert [answer.partition(":")[0] for answer in with_threads] == tickets
        assert with_async == with_threads
        assert with_forks == with_threads[:4]
    """
    run_python(code, server)
    assert server.most_in_flight > 12


def test_a_harness_that_changes_its_state_starts_afresh_for_each_call(user, server):
    code = harness("self.seen.append(input)\nreturn ctx.llm(str(self.seen)).text", learn="self.seen = []")
    assert export(user, f"import os, numpy as np, rapidfuzz\n{code}").code == 0
    assert [line.partition("==")[0] for line in Path("shipped/requirements.txt").read_text().split()] == [
        "openai",
        "numpy",
        "rapidfuzz",
    ]
    # With no variable set, it calls the server that it was scored on.
    run_python("import os, shipped; os.environ.clear(); shipped.solve('a'); shipped.solve('b')", server)
    assert text_of(server.requests[-1]) == "['b']"


def test_it_works_with_anthropic_s_sdk(user, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    user.model = ["model=anthropic", f"model.base_url={server.url}"]
    assert (
        export(
            user,
            harness(
                "return ctx.llm([{'role': 'system', 'content': 'Be kind.'}, {'role': 'user', 'content': input}]).text"
            ),
        ).code
        == 0
    )
    assert Path("shipped/requirements.txt").read_text() == "anthropic\n"
    searched = [{name: value for name, value in body.items() if name != "stream"} for body in server.requests]
    assert run_python("import shipped; print(shipped.solve('ticket 6001'))", server) in ("red", "green", "blue")
    assert server.requests[-1] in searched


def test_it_adapts_to_a_server_that_refuses_a_parameter_and_passes_on_other_refusals(user, server):
    code = harness(
        "try:\n    return ctx.llm(input).text\nexcept ModelError:\n    return 'refused'",
        head="from metaharness.harness import ModelError",
    )
    assert export(user, code).code == 0

    def script(body):
        for name in ("max_tokens", "temperature"):
            if name in body:
                return Http(400, json.dumps({"error": {"message": f"Unsupported parameter: '{name}'"}}))
        return Http(400) if text_of(body) == "bad" else str(body["max_completion_tokens"])

    server.script = script
    assert run_python("import shipped; print(shipped.solve('a'), shipped.solve('bad'))", server) == "4096 refused"


def test_the_host_never_unpickles_the_state(user):
    marker = Path("unpickled").absolute()
    head = f"class Trap:\n    def __reduce__(self):\n        return open, ({str(marker)!r}, 'w')"
    code = harness("return ctx.llm(input).text", learn="self.trap = Trap()", head=head)
    assert "PermissionError" in export(user, code).mistake
    assert not marker.exists()
    assert not Path("shipped").exists()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            harness("return ctx.llm(input).text or ctx.embed([input])"),
            "uses ctx.embed, which a standalone export cannot carry",
        ),
        (harness("return ctx.llm(input).text", "self.lock = threading.Lock()", "import threading"), "cannot be saved"),
        (harness("return ctx.llm(input + __name__).text"), "it sends another prompt"),
    ],
)
def test_what_cannot_be_carried_is_refused_by_name(user, code, message):
    assert message in export(user, code).mistake
    assert not Path("shipped").exists()


@pytest.mark.parametrize("seed", ["few_shot_all", "ace", pytest.param("mce", marks=pytest.mark.full)])
def test_shipped_seeds_can_be_exported(user, server, seed):
    user.search(f"seeds=[{seed}]", "task.protocol=online").json  # noqa: B018
    assert "cannot be imported" in user("export", "run", "to=my-export", "standalone=true").mistake
    assert "would hide" in user("export", "run", "to=openai", "standalone=true").mistake
    assert user("export", "run", "to=shipped", "standalone=true").code == 0
    assert run_python("import shipped; print(shipped.solve('ticket 6001'))", server) in ("red", "green", "blue")
