"""Times evaluation against a scripted server, with the sandbox, traces and cache on. `make bench` runs it.

    python scripts/bench_throughput.py PEER_PYTHON [PART ...]

PEER_PYTHON has Inspect AI installed. The parts are filling, small, peer, standalone, scaling and commands,
and by default all of them run. The server shares this machine's cores with what is measured.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from scripted import Server  # noqa: E402

BARE_HARNESS = "class Harness:\n    def solve(self, input, ctx):\n        return ctx.llm(input).text\n"
TFIDF_HARNESS = """from metaharness.harness import TextIndex
class Harness:
    def learn(self, examples, ctx):
        self.memory = examples
        self.index = TextIndex([example.input for example in examples])
    def solve(self, input, ctx):
        nearest = [self.memory[position] for position in self.index.search(input, 5)]
        return ctx.llm("".join(f"{example.input}\\n{example.target}\\n" for example in nearest) + input).text
"""
HARNESSES = {"bare": BARE_HARNESS, "TF-IDF": TFIDF_HARNESS}
# It takes turns between a standalone export and the same request through the SDK alone.
STANDALONE_SCRIPT = """import statistics, sys, time
import openai, shipped
client = openai.OpenAI(base_url=sys.argv[1], api_key="none")
request = dict(model="scripted", messages=[{"role": "user", "content": "a ticket"}], temperature=0, max_tokens=4096)
def milliseconds(call):
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)
calls = [lambda: shipped.solve("a ticket", client), lambda: client.chat.completions.create(**request)]
pairs = [[milliseconds(call) for call in calls] for _ in range(1000)]
ours, sdk = map(statistics.median, zip(*pairs))
print(f"a standalone export: {ours:.2f} ms a call, the SDK alone {sdk:.2f}: {ours / sdk:.2f} times")
"""
PEER_SCRIPT = """import sys
from inspect_ai import Task, eval
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import exact
task = Task(dataset=json_dataset("data/search.jsonl"), scorer=exact())
[log] = eval(task, "openai-api/own/scripted", sys.argv[1], max_connections=64, display="none")
assert log.results.completed_samples == 2000
"""
# It proposes five copies of the bare harness. Each gets a mark of its own, so that none is a duplicate.
PROPOSER_SCRIPT = f"""import os
for number in range(5):
    mark = f"MARK = {{number}}, {{os.environ['METAHARNESS_ITERATION']}}"
    open(f"outbox/c{{number}}.py", "w").write({BARE_HARNESS!r} + mark)
"""
METAHARNESS = [sys.executable, "-m", "metaharness"]
BYTES_PER_MB = 2**20
SECONDS_BETWEEN_MEMORY_SAMPLES = 4

CACHE_NUMBERS = count()  # Each command gets a new cache, so that no reply is replayed.
ARRIVAL_TIMES: list[float] = []  # Of the current command's requests.


def reply(request_body: dict[str, Any]) -> str:
    """Note when a request arrives, and give the same answer to all."""
    ARRIVAL_TIMES.append(time.perf_counter())
    return "refund"


SERVER = Server(reply)


@dataclass
class PeakMemory:
    total_mb: float = 0  # The proportional set size of all processes, so what forks share counts once.
    host_mb: float = 0  # The resident set size of the command's own process.


@dataclass(frozen=True)
class Timing:
    total_seconds: float
    serving_seconds: float  # From the first request to the last reply.
    memory: PeakMemory  # All zeros if it was not watched.


def time_command(*command: str, with_memory: bool = False) -> Timing:
    """Run a command with an empty cache, and return how long it took. It has to succeed."""
    environment = {
        "PATH": os.defpath,
        "HOME": os.getcwd(),
        "METAHARNESS_CACHE": f"cache{next(CACHE_NUMBERS)}",
        "OWN_API_KEY": "none",
    }
    ARRIVAL_TIMES.clear()
    SERVER.requests.clear()
    SERVER.headers.clear()
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=errors)
        memory = watch_memory(process) if with_memory else PeakMemory()
        exit_code = process.wait()
        errors.seek(0)
        assert exit_code == 0, errors.read().decode()
    serving_seconds = ARRIVAL_TIMES[-1] + SERVER.delay - ARRIVAL_TIMES[0] if ARRIVAL_TIMES else 0
    return Timing(time.perf_counter() - start, serving_seconds, memory)


def watch_memory(process: subprocess.Popen[bytes]) -> PeakMemory:
    """Sample the memory of a process and its descendants until it ends, and return the peaks."""
    peak = PeakMemory()
    while process.poll() is None:
        with suppress(psutil.Error):
            host = psutil.Process(process.pid)
            peak.host_mb = max(peak.host_mb, host.memory_info().rss / BYTES_PER_MB)
            total_bytes = sum(proportional_set_size(member) for member in [host, *host.children(recursive=True)])
            peak.total_mb = max(peak.total_mb, total_bytes / BYTES_PER_MB)
        time.sleep(SECONDS_BETWEEN_MEMORY_SAMPLES)
    return peak


def proportional_set_size(process: psutil.Process) -> int:
    try:
        return int(process.memory_full_info().pss)
    except psutil.Error:
        return 0


def write_split(split: str, size: int) -> None:
    """Write a split to `data/`. It repeats the starter examples, with a suffix that makes each input unique."""
    starter_lines = (ROOT / "metaharness/tasks/classification/starter.jsonl").read_text("utf-8").splitlines()
    starter_rows = [list(json.loads(line).values()) for line in starter_lines]
    lines = []
    for number in range(size):
        text, label, *_ = starter_rows[number % len(starter_rows)]
        lines.append(json.dumps({"input": f"{text} ({split} {number})", "target": label}) + "\n")
    Path("data").mkdir(exist_ok=True)
    Path(f"data/{split}.jsonl").write_text("".join(lines))


def prepare(harness: str, *, examples: int, at_once: int = 64, latency: float = 0) -> list[str]:
    """Write the data and `mine.py`, set the server's latency in seconds, and return the settings that use them."""
    write_split("train", 200)
    write_split("search", examples)
    Path("mine.py").write_text(harness)
    SERVER.delay = latency
    model = ["model=openai", "model.name=scripted", f"model.base_url={SERVER.url}/v1", f"model.concurrency={at_once}"]
    return ["data=file", "data.path=data", *model]


def time_eval(
    harness: str,
    isolation: str = "fork",
    *,
    examples: int,
    at_once: int = 64,
    latency: float = 0,
    with_memory: bool = False,
) -> Timing:
    settings = prepare(harness, examples=examples, at_once=at_once, latency=latency)
    return time_command(*METAHARNESS, "eval", "mine.py", *settings, f"isolation={isolation}", with_memory=with_memory)


def make_run(name: str, harness: str, *, examples: int) -> None:
    """Make a run whose only candidate is this harness."""
    settings = prepare(harness, examples=examples)
    time_command(*METAHARNESS, "search", *settings, "seeds=[mine.py]", "budget.iterations=0", f"run={name}")


def filling() -> None:
    """Print how close evaluation comes to keeping 256 requests in flight all the time."""
    cases = [("bare", "worker", 1), ("bare", "fork", 1), ("TF-IDF", "fork", 5)]
    for name, isolation, latency in cases:
        with_memory = name == "TF-IDF"
        timing = time_eval(
            HARNESSES[name], isolation, examples=2560, at_once=256, latency=latency, with_memory=with_memory
        )
        ideal_seconds = 2560 / 256 * latency
        line = (
            f"2,560 examples, 256 at once, {name}, {isolation}, {latency} s: "
            f"{ideal_seconds / timing.serving_seconds:.0%} of the ideal rate, "
            f"{ideal_seconds / timing.total_seconds:.0%} with start-up"
        )
        if with_memory:
            line += f"; {timing.memory.total_mb:,.0f} MB"
        print(line)


def small() -> None:
    """Print how long a small evaluation takes, start-up included."""
    for at_once in (16, 64):
        timing = time_eval(TFIDF_HARNESS, examples=130, at_once=at_once, latency=0.2)
        print(f"130 examples at 200 ms, {at_once} at once: {timing.total_seconds:.2f} s in all")


def peer(peer_python: str) -> None:
    """Print the rate of evaluation beside that of Inspect AI, on a server that answers at once."""
    timings = {
        f"{name}, {isolation}": time_eval(harness, isolation, examples=2000)
        for isolation in ("worker", "fork")
        for name, harness in HARNESSES.items()
    }
    peer_timing = time_command(peer_python, "-c", PEER_SCRIPT, f"{SERVER.url}/v1")
    for name, timing in timings.items():
        print(
            f"2,000 examples, 64 at once, no latency, {name}: "
            f"{2000 / timing.serving_seconds:.0f} a second, Inspect AI {2000 / peer_timing.serving_seconds:.0f}: "
            f"{peer_timing.serving_seconds / timing.serving_seconds:.1f} times, "
            f"{peer_timing.total_seconds / timing.total_seconds:.1f} with start-up"
        )


def standalone() -> None:
    """Print what a standalone export of the bare harness adds to a call."""
    make_run("small", BARE_HARNESS, examples=20)
    time_command(*METAHARNESS, "export", "small", "to=shipped", "standalone=true")
    subprocess.run([sys.executable, "-c", STANDALONE_SCRIPT, f"{SERVER.url}/v1"], check=True)


def scaling() -> None:
    """Print how time and memory grow with ten times the examples, and time with ten times the candidates."""
    few = time_eval(TFIDF_HARNESS, examples=1000, with_memory=True)
    many = time_eval(TFIDF_HARNESS, examples=10_000, with_memory=True)
    print(f"10,000 examples against 1,000: {many.serving_seconds / few.serving_seconds:.1f} times the time")
    print(f"the host's memory: {many.memory.host_mb:.0f} MB against {few.memory.host_mb:.0f}")

    Path("propose.py").write_text(PROPOSER_SCRIPT)
    settings = prepare(BARE_HARNESS, examples=20)
    settings += ["seeds=[mine.py]", "budget.candidates=5", "racing=false"]
    settings += ["proposer=command", "proposer.command=python propose.py"]
    short = time_command(*METAHARNESS, "search", *settings, "run=run2", "budget.iterations=2")
    long = time_command(*METAHARNESS, "search", *settings, "run=run20", "budget.iterations=20")
    print(f"100 candidates against 10: {long.total_seconds / short.total_seconds:.1f} times the time")


def commands() -> None:
    """Print the best of three times for `--help`, and for `top` on a run of 1,000 candidates."""

    def best_seconds(*arguments: str) -> float:
        return min(time_command(*METAHARNESS, *arguments).total_seconds for _ in range(3))

    make_run("large", BARE_HARNESS, examples=20)
    index = Path("large/experience/index.jsonl")
    seed = json.loads(index.read_text())
    copies = [seed | {"id": number, "score": number / 1000} for number in range(1000)]
    index.write_text("".join(json.dumps(copy) + "\n" for copy in copies))
    print(f"--help: {best_seconds('--help'):.2f} s; top on 1,000 candidates: {best_seconds('top', 'large'):.2f} s")


def main() -> None:
    peer_python = os.path.abspath(sys.argv[1])
    chosen_parts = sys.argv[2:]
    parts: dict[str, Callable[[], None]] = {
        "filling": filling,
        "small": small,
        "peer": partial(peer, peer_python),
        "standalone": standalone,
        "scaling": scaling,
        "commands": commands,
    }
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, run_part in parts.items():
            if not chosen_parts or name in chosen_parts:
                run_part()


if __name__ == "__main__":
    main()
