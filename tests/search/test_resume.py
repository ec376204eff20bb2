"""A search can be stopped at any point, and goes on from there without paying for anything twice."""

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
from support import harness, tickets, wait_until, without_times, write_lines

CONCURRENCY = 3
SETTINGS = ["budget.iterations=2", f"model.concurrency={CONCURRENCY}"]
KILL_SEEDS = [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 20))]
_uninterrupted = {}


def experience(run):
    """Return the content of each file in a run's experience, by its path."""
    files = [path for path in Path(run, "experience").rglob("*") if path.is_file()]
    return {str(file.relative_to(run)): without_times(file.read_text()) for file in files}


def count_stored_replies():
    if not Path("run/run.json").exists():
        return 0
    with closing(sqlite3.connect("run/private/calls.sqlite")) as ledger:
        [count] = ledger.execute("SELECT COALESCE(SUM(calls), 0) FROM calls").fetchone()
    return count


@pytest.fixture
def uninterrupted(user, tmp_path, monkeypatch):
    """Return the result and the experience of a search that nothing stopped. It runs once for all the tests."""
    if not _uninterrupted:
        with monkeypatch.context() as patch:
            patch.setenv("METAHARNESS_CACHE", str(tmp_path / "other-cache"))
            _uninterrupted["result"] = user.search(*SETTINGS, "run=whole").json
        _uninterrupted["experience"] = experience("whole")
        user.server.requests.clear()
    return _uninterrupted


@pytest.mark.parametrize("seed", KILL_SEEDS)
def test_killed_at_a_random_point_it_resumes_to_the_same_result(user, uninterrupted, seed):
    rng = random.Random(seed)
    total_calls = uninterrupted["result"]["spent"]["calls"]
    kill_after_calls = rng.randrange(-3, total_calls - 6)  # Below zero, it does not wait for the first call.
    pause = rng.choice([0, 0.01, 0.05, 0.2]) * rng.random()
    user.server.delay = 0.1
    with user.start(*user.search_words(*SETTINGS)) as process:
        wait_until(lambda: Path("run").exists() and len(user.server.requests) > kill_after_calls)
        time.sleep(pause)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    time.sleep(0.2)  # For requests that were on the wire.
    stored = count_stored_replies()
    sent = len(user.server.requests)
    assert sent - stored <= CONCURRENCY

    user.server.delay = 0
    resumed = json.dumps(user.search(*SETTINGS).json)
    assert without_times(resumed) == without_times(json.dumps(uninterrupted["result"] | {"run": "run"}))
    assert experience("run") == uninterrupted["experience"]
    assert len(user.server.requests) - sent == total_calls - stored


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stops_cleanly_and_says_how_to_resume(user, stop_signal):
    user.server.delay = 30
    with user.start(*user.search_words(), start_new_session=True) as process:
        wait_until(lambda: user.server.requests)
        assert "Another process" in user.search().mistake
        os.killpg(process.pid, stop_signal)
        out, err = process.communicate(timeout=20)
    assert process.returncode == 130
    assert out == ""
    assert "Traceback" not in err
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
    proposer_model = [f"proposer.{setting}" for setting in user.model]
    settings = [*user.proposer(program), *proposer_model]
    with user.start(*user.search_words(*settings)) as process:
        wait_until(lambda: len(user.server.requests) == 13)  # The seeds make 12 calls, and the proposer the next.
        time.sleep(0.5)
        process.kill()
    assert user.search(*settings).json["spent"]["calls"] == 20
    assert len(user.server.requests) == 20
    iteration = json.loads(Path("run/experience/iterations/01/iteration.json").read_text())
    assert iteration["cost"]["tokens"] == 200


def test_the_same_command_finds_its_run_and_a_larger_budget_extends_it(user):
    words = user.search_words()
    words.remove("run=run")
    first = user(*words).json
    calls_before = len(user.server.requests)
    assert user(*words).json == first
    assert len(user.server.requests) == calls_before

    extended = user(*words, "budget.iterations=1").json
    assert extended["run"] == first["run"]
    assert extended["iterations"] == 1
    assert user(*words, "seed=1").json["run"] != first["run"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("model.name=other", "name=scripted"),
        ("data=starter", "other data"),
        ("task.protocol=online", "protocol=offline"),
    ],
)
def test_resuming_with_other_settings_is_refused(user, change, message):
    assert user.search().code == 0
    header_before = Path("run/run.json").read_text()
    assert message in user("search", "run=run", change).mistake
    assert Path("run/run.json").read_text() == header_before


def test_changed_data_is_refused_by_search_and_by_test(user):
    assert user.search().code == 0
    write_lines("tickets/test.jsonl", [{"input": "ticket 1", "target": "green"}])
    assert "other data" in user.search().mistake
    assert "other data" in user("test").mistake


def test_a_run_resumes_from_another_folder_with_its_server_moved_and_no_cache(user, tmp_path, monkeypatch):
    Path("mine.py").write_text(harness("return ctx.llm(input).text", learn="ctx.llm('study')"))
    assert user.search("seeds=[mine.py]").code == 0
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.setenv("METAHARNESS_CACHE", str(tmp_path / "empty"))
    with closing(Server()) as moved:
        assert user("search", "run=../work/run", f"model.base_url={moved.url}/v1").code == 0
        assert user("test").code == 0
        first_words = Counter(body["messages"][0]["content"].split()[0] for body in moved.requests)
        assert first_words == {"ticket": 12}  # It answers the test split, and does not learn again.


def test_a_later_default_does_not_change_a_stored_run(user):
    assert user.search("model.max_tokens=77").code == 0
    header = json.loads(Path("run/run.json").read_text())
    header["overrides"].remove("model.max_tokens=77")  # As if 77 had been the default then.
    Path("run/run.json").write_text(json.dumps(header))
    assert user("test").code == 0
    assert user.server.requests[-1]["max_tokens"] == 77


def test_experience_is_rebuilt_from_a_journal_with_a_torn_last_line(user):
    assert user.search().code == 0
    experience_before = experience("run")
    Path("run/experience/index.jsonl").unlink()
    with Path("run/journal.jsonl").open("a") as journal:
        journal.write('{"event": "evalu')
    assert user.search().code == 0
    assert user.search().code == 0  # This one reads the journal as the first left it.
    assert experience("run") == experience_before


def test_a_newer_format_is_refused(user):
    assert user.search().code == 0
    Path("run/run.json").write_text('{"format": 99}')
    assert "upgrade" in user("top").mistake


def test_a_full_disk_gets_one_line_and_loses_nothing(user):
    tickets("tickets", search=12)
    assert user.search("seeds=[zero_shot]").code == 0
    trace = Path("run/experience/candidates/0002-few_shot_2/traces/file/0009.jsonl")
    trace.parent.mkdir(parents=True)
    trace.symlink_to("/dev/full")
    assert "No space left on device: free some space" in user.search("model.concurrency=1").mistake
    trace.unlink()
    assert user.search().json["spent"]["calls"] == 24
    assert len(user.server.requests) == 24


def test_a_finished_turn_is_not_paid_for_again_when_its_validation_is_cut_off(user, mind):
    program = f"""
        think(9)
        write('new', {harness("return ctx.llm(input * 2).text")!r})
    """
    settings = [*user.proposer(program), *mind.openai]
    user.server.script = lambda body: Http(401) if len(user.server.requests) > 12 else "red"
    assert user.search(*settings).code == 3

    user.server.script = lambda body: "red"
    assert user.search(*settings).code == 0
    assert user.top()["new"]["status"] == "complete"
    assert len(mind.requests) == 1
