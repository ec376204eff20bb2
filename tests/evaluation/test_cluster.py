"""Tests of `executor=ray`, on a real cluster."""

import json
import socket
from pathlib import Path

from cluster import two_nodes
from support import harness, tickets, wait_until, without_times

NOSY = """
    try:
        return open(LABELS).read()
    except PermissionError:
        return ctx.llm(input).text
"""


def scores(run):
    """Return the text of each candidate's `scores.jsonl`, by the name of its folder."""
    return {
        path.parent.name: without_times(path.read_text())
        for path in Path(run).glob("experience/candidates/*/scores.jsonl")
    }


def test_a_node_killed_in_mid_evaluation_loses_nothing_and_counts_nothing_twice(user, monkeypatch):
    tickets("tickets", search=60)
    labels = Path("tickets/search.jsonl").absolute()
    Path("nosy.py").write_text(harness(NOSY, learn="ctx.llm('ticket 1')", head=f"LABELS = '{labels}'"))
    settings = ["seeds=[few_shot_2,nosy.py]", "budget.iterations=1", "model.concurrency=4"]
    local = user.search(*settings, "run=local").json
    paid = len(user.server.requests)

    monkeypatch.setenv("METAHARNESS_CACHE", "another")
    user.server.delay = 0.1
    with two_nodes() as (executor, kill_a_node), user.start(*user.search_words(*settings, *executor)) as search:
        wait_until(lambda: len(user.server.requests) > paid + 20 or search.poll() is not None, 120)
        kill_a_node()
        out, err = search.communicate()
    assert search.returncode == 0, err
    assert "on 2 Ray nodes" in err
    assert "is lost" in err
    assert scores("run") == scores("local")
    assert json.loads(out)["spent"] == local["spent"]
    assert len(user.server.requests) == 2 * paid


def test_a_cluster_that_is_not_there_is_reported_at_once(user):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        _, port = unused.getsockname()
        assert "ray start" in user.search("executor=ray", f"executor.address=127.0.0.1:{port}").mistake
