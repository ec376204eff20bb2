"""What holds for any input: of the frontier, the journal, the splitter and the worker's protocol."""

import asyncio
import json
import os
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import harness

from metaharness.data import splits
from metaharness.data.dataset import Item
from metaharness.evaluation.connection import connected, spawn_worker
from metaharness.evaluation.job import Job
from metaharness.evaluation.limits import HarnessFailure
from metaharness.evaluation.wire import Pipe
from metaharness.runs.journal import Journal, read_lines
from metaharness.runs.records import Candidate, Result, frontier
from metaharness.runs.trace import Trace
from metaharness.sandbox.base import Policy
from metaharness.sandbox.local import best_available

seeded = settings(derandomize=True, database=None, deadline=None)
texts = st.text(st.characters() | st.sampled_from('\n\r\0\x85\u2028 "\\\ud800'))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
entries = st.dictionaries(texts, values, max_size=3)


def as_json(value):
    """JSON joins two surrogates that stand together."""
    return json.loads(json.dumps(value))


@seeded
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 5))))
def test_the_frontier_is_the_undominated_points(points):
    results = [Result(score / 5, {}, 5, 1, 0, 0, 5, context, 0, 0, 0) for score, context in points]
    found = frontier(Candidate(id, "c", 0, "file", status="complete", result=each) for id, each in enumerate(results))
    undominated = {a for a in points if not any(b != a and b[0] >= a[0] and b[1] <= a[1] for b in points)}
    assert [points[each.id] for each in found] == sorted(undominated, reverse=True)


@seeded
@given(st.lists(entries, max_size=4), st.floats(0, 1), entries)
def test_a_journal_that_is_cut_anywhere_keeps_its_whole_lines_and_goes_on(written, share, later):
    with tempfile.TemporaryDirectory() as folder:
        journal, ends = Journal(Path(folder, "journal.jsonl"), sync=False), []
        for entry in written:
            journal.append(entry)
            ends.append(journal.path.stat().st_size)
        cut = round(share * journal.path.stat().st_size)
        os.truncate(journal.path, cut)
        kept = [entry for entry, end in zip(written, ends, strict=True) if end <= cut]
        assert read_lines(journal.path) == as_json(kept)
        Journal(journal.path, sync=False).append(later)
        assert read_lines(journal.path) == as_json([*kept, later])


def items_of(rows):
    return [Item(f"{at:04}", text, label) for at, (text, label) in enumerate(rows)]


spellings = st.sampled_from(["text {}", "Text  {}.", " TEXT {} "])
rows = st.lists(st.tuples(st.builds(str.format, spellings, st.integers(0, 40)), st.sampled_from("abc")), max_size=60)


@seeded
@given(rows, st.integers(0, 9), st.randoms())
def test_a_split_holds_each_row_once_keeps_equal_texts_together_and_ignores_the_order(rows, seed, chance):
    def homes(rows):
        split = splits.split(items_of(rows), seed)
        assert Counter((item.input, item.target) for items in split.values() for item in items) == Counter(rows)
        return {(splits.normalise(item.input), name) for name, items in split.items() for item in items}

    found = homes(rows)
    assert len(found) == len({text for text, _ in found})
    assert homes(chance.sample(rows, len(rows))) == found


@seeded
@given(st.lists(st.integers(1, 60), min_size=1, max_size=5), st.integers(0, 9))
def test_a_split_holds_each_label_in_about_its_share(sizes, seed):
    items = items_of((f"{label} {n}", str(label)) for label, size in enumerate(sizes) for n in range(size))
    for part in splits.split(items, seed).values():
        counts = Counter(item.target for item in part)
        for label, size in enumerate(sizes):
            share = size / len(items)
            assert abs(counts[str(label)] - share * len(part)) <= 1 + share * len(sizes)


@seeded
@given(st.lists(st.binary(min_size=1, max_size=20) | st.just(b"\n"), max_size=20))
def test_a_pipe_gives_the_same_lines_however_they_arrive(chunks):
    pipe, lines = Pipe(*os.pipe()), []
    for chunk in chunks:
        os.write(pipe.outgoing, chunk)
        lines += pipe.read()
    os.close(pipe.incoming)
    os.close(pipe.outgoing)
    assert [*lines, pipe.unfinished_line] == b"".join(chunks).split(b"\n")


# It has the host echo its input, or else writes it, as bytes, straight to the host.
ECHO = harness(
    """
    kind, body = json.loads(input)
    if kind == "echo":
        return json.dumps(ctx.tools.echo(body))
    ctx._ask.__self__.pipe.write(bytes.fromhex(body))
    os._exit(0)
    """,
    head="import json, os",
)


@pytest.fixture(scope="module")
def solve_together():
    async def echo(call):
        return call["arguments"][0]

    async def solve(order):
        job = Job(Trace(None), {"tools": echo}, 60, 1)
        return await worker.run(job, "solve", input=json.dumps(order), seed=0)

    async def together(orders):
        return await asyncio.gather(*map(solve, orders), return_exceptions=True)

    with closing(asyncio.new_event_loop()) as loop:
        opening = connected(loop.run_until_complete(spawn_worker(best_available(), Policy())))
        worker = loop.run_until_complete(opening.__aenter__())
        task = {"instruction": "", "labels": []}
        loop.run_until_complete(worker.run(Job(Trace(None), {}, 60), "load", source=ECHO, task=task, seed=0))
        yield lambda orders: loop.run_until_complete(together(orders))
        loop.run_until_complete(opening.__aexit__(None, None, None))


forgeries = st.builds(b'%s%d {"value": "0"}'.__mod__, st.tuples(st.sampled_from([b"", b"\n"]), st.integers(0, 200)))
noise = st.binary(max_size=40) | forgeries | values.map(lambda value: json.dumps([value]).encode())


@settings(seeded, max_examples=40)
@given(st.lists(st.tuples(st.just("echo"), values) | st.tuples(st.just("noise"), noise.map(bytes.hex)), max_size=5))
def test_each_job_gets_its_own_answer_whatever_its_neighbours_write(solve_together, orders):
    for (kind, body), answer in zip(orders, solve_together(orders), strict=True):
        if kind == "echo":
            assert json.loads(answer) == as_json(body)
        else:
            assert isinstance(answer, HarnessFailure)
