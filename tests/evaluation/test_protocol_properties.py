"""The protocol between the host and a worker holds, whatever bytes a harness writes and however they arrive."""

import asyncio
import json
import os
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import json_values, seeded, through_json
from support import harness

from metaharness.evaluation.connection import connected, spawn_worker
from metaharness.evaluation.job import Job
from metaharness.evaluation.limits import HarnessFailure
from metaharness.evaluation.wire import Pipe
from metaharness.runs.trace import Trace
from metaharness.sandbox.base import Policy
from metaharness.sandbox.local import best_available


@pytest.mark.fast
@seeded
@given(st.lists(st.binary(min_size=1, max_size=20) | st.just(b"\n"), max_size=20))
def test_a_pipe_gives_the_same_lines_however_they_arrive(chunks):
    pipe = Pipe(*os.pipe())
    lines = []
    for chunk in chunks:
        os.write(pipe.outgoing, chunk)
        lines += pipe.read()
    os.close(pipe.incoming)
    os.close(pipe.outgoing)
    assert [*lines, pipe.unfinished_line] == b"".join(chunks).split(b"\n")


# For the input ["echo", value], this harness has the host echo the value. For ["noise", hex], it writes those bytes
# straight to the host, and ends without an answer.
ECHO_OR_NOISE = harness(
    """
    kind, body = json.loads(input)
    if kind == "echo":
        return json.dumps(ctx.tools.echo(body))
    ctx._ask.__closure__[0].cell_contents.__self__.pipe.write(bytes.fromhex(body))
    os._exit(0)
    """,
    head="import json, os",
)


@pytest.fixture(scope="module")
def solve_together():
    """Give a function that solves several inputs at once in one worker, and returns each one's answer or failure."""

    async def echo(call):
        return call["arguments"][0]

    async def solve(input):
        job = Job(Trace(None), {"tools": echo}, seconds=60, max_actions=1)
        return await worker.run(job, "solve", input=json.dumps(input), seed=0)

    async def solve_all(inputs):
        return await asyncio.gather(*map(solve, inputs), return_exceptions=True)

    with closing(asyncio.new_event_loop()) as loop:
        connection = connected(loop.run_until_complete(spawn_worker(best_available(), Policy())))
        worker = loop.run_until_complete(connection.__aenter__())
        task = {"instruction": "", "labels": []}
        loading = Job(Trace(None), {}, seconds=60)
        loop.run_until_complete(worker.run(loading, "load", source=ECHO_OR_NOISE, task=task, seed=0))
        yield lambda inputs: loop.run_until_complete(solve_all(inputs))
        loop.run_until_complete(connection.__aexit__(None, None, None))


def forged_answer(line_start, job_number):
    return line_start + f'{job_number} {{"value": "0"}}'.encode()


forged_answers = st.builds(forged_answer, st.sampled_from([b"", b"\n"]), st.integers(0, 200))
stray_json = json_values.map(lambda value: json.dumps([value]).encode())
noise = st.binary(max_size=40) | forged_answers | stray_json
echo_inputs = st.tuples(st.just("echo"), json_values)
noise_inputs = st.tuples(st.just("noise"), noise.map(bytes.hex))


@settings(seeded, max_examples=40)
@given(st.lists(echo_inputs | noise_inputs, max_size=5))
def test_each_job_gets_its_own_answer_whatever_its_neighbours_write(solve_together, inputs):
    for (kind, body), answer in zip(inputs, solve_together(inputs), strict=True):
        if kind == "echo":
            assert json.loads(answer) == through_json(body)
        else:
            assert isinstance(answer, HarnessFailure)
