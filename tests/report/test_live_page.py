"""A report says whether its run is going on, and `--watch` follows the run without disturbing the reader."""

import json
import shlex
import signal
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from browser import browsing, cells, expect_heading, go_to, rows_of, saved_report
from playwright.sync_api import expect
from scripted import Http, colour_model
from support import harness, tickets, wait_until

from metaharness.report.page import facts
from metaharness.runs.history import History

THREE_SEEDS = "seeds=[zero_shot,few_shot_2,few_shot_4]"
LONG_WINDED = f"write('long', {harness('return ctx.llm(input * 80).text')!r})"


class Gate:
    """A model that gives only as many replies as it has been allowed."""

    def __init__(self):
        self._allowed = threading.Semaphore(0)

    def allow(self, replies=1000):
        self._allowed.release(replies)

    def __call__(self, body):
        if "ticket" in json.dumps(body):  # A check of the server's health need not wait.
            self._allowed.acquire(timeout=120)
        return colour_model(body)


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.allow()


@contextmanager
def watching(user, *settings):
    """Yield the address of the report's server, and its process."""
    with user.start("report", "--watch", *settings) as server:
        yield server.stdout.readline().strip(), server
        server.send_signal(signal.SIGTERM)


def state():
    return facts.gather(History(Path("run")), is_live=False)["state"]


def test_watching_follows_a_run_and_keeps_the_reader_s_place(user, gate):
    tickets("tickets", search=30)
    assert user.search("seeds=[zero_shot]").code == 0
    user.server.script = gate
    with watching(user) as (url, _), browsing(url, viewport={"width": 900, "height": 400}) as page:
        expect_heading(page, "No verdict yet.")
        expect(page.locator("#state")).to_have_text("✓ Finished")
        expect(page.locator(".command")).to_have_text("metaharness test run")
        assert page.request.get(url, headers={"Host": "elsewhere.test"}).status == 403

        with user.start(*user.search_words("model.concurrency=1")) as search:
            expect(page.locator("#state")).to_have_text("▶ Running", timeout=60_000)
            gate.allow(10)
            expect(page.locator("[data-key=progress]")).to_have_text("10 of 30 examples")
            go_to(page, "candidate/2?against=1")
            expect(rows_of(page, "Answers")).to_have_count(10)

            whole_file = page.locator("[data-key='whole harness.py']")
            whole_file.locator("summary").click()
            example = rows_of(page, "Answers").last.get_by_role("link").inner_text()
            page.get_by_role("link", name=example).focus()
            page.evaluate("getSelection().selectAllChildren(document.activeElement.closest('tr').cells[2])")
            selected = page.evaluate("getSelection().toString()")
            top_of_code = whole_file.evaluate("box => { box.scrollIntoView(); return box.getBoundingClientRect().top }")

            gate.allow()
            expect(rows_of(page, "Answers")).to_have_count(30)
            expect(page.locator("#state")).to_have_text("✓ Finished")
            assert search.wait(60) == 0
        expect(whole_file).to_have_attribute("open", "")
        expect(page.get_by_role("link", name=example)).to_be_focused()
        assert selected.startswith("ticket 6")
        assert page.evaluate("getSelection().toString()") == selected
        assert whole_file.bounding_box()["y"] == pytest.approx(top_of_code, abs=2)


def test_answers_that_racing_brings_out_of_order_move_no_row(user, gate):
    tickets("tickets", search=30)
    assert user.search().code == 0
    winning = harness("return ctx.llm(f'{input} ' * 9).text")
    settings = [*user.proposer(f"write('nine', {winning!r})"), "model.concurrency=1"]
    user.server.script = gate
    gate.allow(15)
    with user.start(*user.search_words(*settings)), watching(user) as (url, _), browsing(url + "#candidate/3") as page:
        expect(rows_of(page, "Answers").nth(7)).to_be_visible(timeout=60_000)
        first_examples = cells(page, "Answers", "example").all_inner_texts()
        gate.allow()
        expect(rows_of(page, "Answers")).to_have_count(30)
        all_examples = cells(page, "Answers", "example").all_inner_texts()
    assert all_examples[: len(first_examples)] == first_examples
    assert all_examples != sorted(all_examples)


def test_a_link_to_a_newer_candidate_works_and_a_lost_server_is_noticed(user):
    assert user.search().code == 0
    with watching(user) as (url, server), browsing(url + "#candidate/1") as page:
        expect_heading(page, "zero_shot")
        page.route("**/version", lambda route: route.fulfill(json="the same"))  # So the tab hears of no change.
        page.wait_for_function("() => shownVersion === 'the same'")
        with user.start(*user.search_words(THREE_SEEDS)) as search:
            assert search.wait(60) == 0
        go_to(page, "candidate/3")
        expect_heading(page, "few_shot_4")
        page.unroute("**/version")

        server.send_signal(signal.SIGTERM)
        expect(page.get_by_role("alert")).to_contain_text("no longer answers")
        expect(page.locator("#state")).to_contain_text("Last known: finished")
        expect_heading(page, "few_shot_4")
        page.get_by_role("link", name="file/0001").click()
        expect_heading(page, "This cannot be shown")

        _, _, *arguments = shlex.split(page.get_by_role("alert").locator(".command").inner_text())
        with watching(user, *arguments):
            expect_heading(page, "few_shot_4 on file/0001")
            expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize(
    ("sent", "title", "cause"),
    [(signal.SIGINT, "Interrupted", "Ctrl-C"), (signal.SIGKILL, "Not running", "it was killed")],
)
def test_a_saved_page_tells_a_running_search_from_one_that_was_stopped(user, gate, sent, title, cause):
    user.server.script = gate
    with user.start(*user.search_words()) as search:
        wait_until(lambda: Path("run/private/status.json").exists() and state()["total"] == 12)
        while_running = saved_report(user, "to=running.html")
        search.send_signal(sent)
        search.wait(60)
    after_stopping = saved_report(user)
    with browsing(while_running) as page:
        expect(page.locator("[data-key=state]")).to_contain_text("Running when this page was saved")
        expect(page.locator("main")).to_contain_text("No candidate has a score yet.")
        page.goto(after_stopping)
        expect(page.locator("[data-key=state] h2")).to_have_text(title)
        expect(page.locator("[data-key=state]")).to_contain_text(cause)
        _, *resuming = shlex.split(page.locator(".command").inner_text())
    gate.allow()
    assert user(*resuming).code == 0
    assert state()["title"] == "Finished"


def test_a_capped_search_names_its_cap_and_its_command_goes_further(user):
    assert user.search("budget.tokens=700", "model.max_tokens=5", *user.proposer(LONG_WINDED)).json["stopped_at"]
    assert "reached budget.tokens=700" in state()["detail"]
    assert state()["command"] == "metaharness search run=run budget.tokens=1400"

    Path("run/private/status.json").unlink()  # Without a status, as in the first release, the journal tells it.
    assert state()["command"] == "metaharness search run=run budget.tokens=1400"
    calls_before = len(user.server.requests)
    assert user(*shlex.split(state()["command"])[1:]).code == 0
    assert len(user.server.requests) > calls_before


def test_a_test_that_fails_shows_its_error_and_a_refused_command_changes_nothing(user):
    assert user.search().code == 0
    assert user.search("model.name=another").mistake
    assert state()["title"] == "Finished"

    user.server.script = lambda body: Http(401, json.dumps({"error": {"message": "The key has expired."}}))
    assert user("test", "winner.max_context=30", "test.fresh=true").code != 0
    assert state()["title"] == "Stopped by an error"
    assert "The key has expired." in state()["detail"]
    assert state()["command"] == "metaharness test run winner.max_context=30"


def test_a_capped_test_resumes_with_its_own_settings(user):
    assert user.search("model.max_tokens=5").code == 0
    stopped = user("test", "test.winner_only=true", "budget.tokens=100")
    assert stopped.err.endswith("To resume: metaharness test run test.winner_only=true budget.tokens=100\n")
    assert state()["command"] == "metaharness test run test.winner_only=true budget.tokens=200"


def test_a_run_that_has_been_asked_waits_until_it_is_told(user):
    folder = Path(user("ask", *user.data, *user.model, "run=run", "seeds=[zero_shot]", "--json").json["folder"])
    assert state()["title"] == "Waiting for a proposer"
    (folder / "outbox/mine.py").write_text(harness("return ctx.llm(input).text"))
    assert user(*shlex.split(state()["command"])[1:]).code == 0
    assert state()["title"] == "Finished"

    assert user("test").code == 0
    assert state()["title"] == "Finished and tested"
    assert user("ask", "run").code == 0
    assert state()["title"] == "Waiting for a proposer"
