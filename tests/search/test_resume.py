"""Stopping a search, and going on with it."""

import json
import os
import random
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from scripted import Http, Server
from support import User, harness, tickets, wait_until, write_lines

SETTINGS = ["budget.iterations=2", "model.concurrency=3"]
_reference = {}


def experience(run):
    files = (file for file in Path(run, "experience").rglob("*") if file.is_file())
    return {str(file.relative_to(run)): file.read_bytes() for file in files}


def stored_replies():
    if not Path("run/run.json").exists():
        return 0
    with closing(sqlite3.connect("run/private/calls.sqlite")) as ledger:
        return ledger.execute("SELECT SUM(calls) FROM calls").fetchone()[0] or 0


@pytest.fixture
def uninterrupted(user, tmp_path, monkeypatch):
    if not _reference:
        with monkeypatch.context() as patch:
            patch.setenv("METAHARNESS_CACHE", str(tmp_path / "other-cache"))
            _reference["ended"] = user.search(*SETTINGS, "run=whole").json
        _reference["files"] = experience("whole")
        user.server.requests.clear()
    return _reference


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.full] * (seed >= 3)) for seed in range(20)])
def test_killed_at_a_random_point_it_resumes_to_the_same_result(user, uninterrupted, seed):
    chance, calls = random.Random(seed), uninterrupted["ended"]["spent"]["calls"]
    point, pause = chance.randrange(-3, calls - 6), chance.choice([0, 0.01, 0.05, 0.2]) * chance.random()
    user.server.delay = 0.1
    with user.start(*user.search_words(*SETTINGS)) as process:
        wait_until(lambda: Path("run").exists() and len(user.server.requests) > point)
        time.sleep(pause)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    time.sleep(0.2)  # For requests that were on the wire.
    finished, sent = stored_replies(), len(user.server.requests)
    assert sent - finished <= 3
    user.server.delay = 0
    assert user.search(*SETTINGS).json == uninterrupted["ended"] | {"run": "run"}
    assert experience("run") == uninterrupted["files"]
    assert len(user.server.requests) - sent == calls - finished


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stops_cleanly_and_says_how_to_resume(user, how):
    user.server.delay = 30
    with user.start(*user.search_words(), start_new_session=True) as process:
        wait_until(lambda: user.server.requests)
        assert "Another process" in user.search().mistake
        os.killpg(process.pid, how)
        out, err = process.communicate(timeout=20)
    assert (process.returncode, out, "Traceback" in err) == (130, "", False)
    assert err.endswith("To resume: metaharness search run=run\n")
    user.server.delay = 0
    assert user("search", "run=run", "--json").json["best"]["status"] == "complete"


def test_an_interrupted_proposer_starts_again_and_its_spend_stays_counted(user):
    program = f"""
        import time
        assert not os.listdir('outbox')
        write('half', {harness("return ctx.llm(input).text")!r})
        think(99)
        time.sleep(2)
    """
    settings = [*user.proposer(program), *(f"proposer.{each}" for each in user.model)]
    with user.start(*user.search_words(*settings)) as process:
        wait_until(lambda: len(user.server.requests) == 13)
        time.sleep(0.5)
        process.kill()
    assert user.search(*settings).json["spent"]["calls"] == len(user.server.requests) == 20
    assert json.loads(Path("run/experience/iterations/01/iteration.json").read_text())["cost"]["tokens"] == 200


def test_the_same_command_finds_its_run_and_a_larger_budget_extends_it(user):
    words = [word for word in user.search_words() if word != "run=run"]
    first, paid = user(*words).json, len(user.server.requests)
    assert (user(*words).json, len(user.server.requests)) == (first, paid)
    more = user(*words, "budget.iterations=1").json
    assert (more["run"], more["iterations"]) == (first["run"], 1)
    assert user(*words, "seed=1").json["run"] != first["run"]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("model.name=other", "name=scripted"),
        ("data=starter", "other data"),
        ("task.protocol=online", "protocol=offline"),
    ],
)
def test_resuming_with_another_set_up_is_refused(user, change, named):
    assert user.search().code == 0
    before = Path("run/run.json").read_text()
    assert named in user("search", "run=run", change).mistake
    assert Path("run/run.json").read_text() == before


def test_changed_data_is_refused_by_search_and_by_test(user):
    assert user.search().code == 0
    write_lines("tickets/test.jsonl", [{"input": "ticket 1", "target": "green"}])
    assert "other data" in user.search().mistake
    assert "other data" in user("test").mistake


def test_a_run_resumes_from_another_folder_with_its_server_moved_and_no_cache(user, tmp_path, monkeypatch, capfd):
    Path("mine.py").write_text(harness("return ctx.llm(input).text", learn="ctx.llm('study')"))
    assert user.search("seeds=[mine.py]").code == 0
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.setenv("METAHARNESS_CACHE", str(tmp_path / "empty"))
    with closing(Server()) as moved:
        assert user("search", "run=../work/run", User(moved, capfd).model[-1]).code == 0
        assert user("test").code == 0
        assert Counter(body["messages"][0]["content"].split()[0] for body in moved.requests) == {"ticket": 12}


def test_a_later_default_does_not_change_a_stored_run(user):
    assert user.search("model.max_tokens=77").code == 0
    header = json.loads(Path("run/run.json").read_text())
    header["overrides"].remove("model.max_tokens=77")  # As if 77 had been the default then.
    Path("run/run.json").write_text(json.dumps(header))
    assert user("test").code == 0
    assert user.server.requests[-1]["max_tokens"] == 77


def test_experience_is_rebuilt_from_a_journal_with_a_torn_last_line(user):
    assert user.search().code == 0
    before = experience("run")
    Path("run/experience/index.jsonl").unlink()
    with Path("run/journal.jsonl").open("a") as journal:
        journal.write('{"event": "evalu')
    assert user.search().code == user.search().code == 0
    assert experience("run") == before


def test_a_newer_format_is_refused(user):
    assert user.search().code == 0
    Path("run/run.json").write_text('{"format": 99}')
    assert "upgrade" in user("top").mistake


def test_a_full_disk_gets_one_line_and_loses_nothing(user):
    tickets("tickets", search=12)
    assert user.search("seeds=[zero_shot]").code == 0
    full = Path("run/experience/candidates/0002-few_shot_2/traces/file/0009.jsonl")
    full.parent.mkdir(parents=True)
    full.symlink_to("/dev/full")
    assert "No space left on device: free some space" in user.search("model.concurrency=1").mistake
    full.unlink()
    assert user.search().json["spent"]["calls"] == len(user.server.requests) == 24


def test_a_finished_turn_is_not_paid_for_again_when_its_validation_is_cut_off(user, mind):
    settings = [*user.proposer(f"think(9); write('new', {harness('return ctx.llm(input * 2).text')!r})"), *mind.openai]
    user.server.script = lambda body: Http(401) if len(user.server.requests) > 12 else "red"
    assert user.search(*settings).code == 3
    user.server.script = lambda body: "red"
    assert (user.search(*settings).code, user.top()["new"]["status"], len(mind.requests)) == (0, "complete", 1)
