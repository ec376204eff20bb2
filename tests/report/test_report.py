"""The report works in a real browser, and its table and plots can be saved in other formats."""

import csv
import json
import os
import shutil
import signal
import threading
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect, sync_playwright
from scripted import colour_model
from support import harness, unavailable

# This text would act as a formula, a script, a table cell, a link or math wherever it was not escaped.
HOSTILE = "=</script><img src=x onerror=alert(1)>|[a](b) $x$"
GOOD = harness("return ctx.llm(f'{input} ' * 9).text.split()[0]", head=repr(HOSTILE))
PRICE = ["model.price.input=1", "model.price.output=2"]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture
def page():
    """Give a browser page. The test fails if it raises an error, opens a dialog or asks another host for anything."""
    faults = []

    def check_address(request):
        if not request.url.startswith(("file:", "http://127.0.0.1:")):
            faults.append(request)

    if not CHROMIUM:
        unavailable("there is no Chromium on PATH")
    with sync_playwright() as driver:
        # The path of Chromium's socket must be short.
        browser = driver.chromium.launch(executable_path=CHROMIUM, env={**os.environ, "TMPDIR": "/tmp"})
        page = browser.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", check_address)
        yield page
        browser.close()
    assert faults == []


def run_in_a_process(user, *words):
    """Run a command and return its JSON. It cannot run in this thread, where Playwright keeps an event loop going."""
    with user.start(*words) as process:
        out, err = process.communicate()
    assert process.returncode == 0, err
    return json.loads(out)


@pytest.fixture
def finished_search(user):
    user.server.script = lambda body: f"{colour_model(body)} {HOSTILE}"
    program = f"""
        print({HOSTILE!r})
        write('nine', {GOOD!r})
    """
    assert user.search(*user.proposer(program), *PRICE).code == 0


def test_the_page_leads_from_the_verdict_to_a_trace_and_text_stays_text(user, finished_search, page):
    verdict = run_in_a_process(user, "test", "test.votes=0", "--json")["verdict"]
    page.goto(Path(user("report", "--json").json["file"]).absolute().as_uri())
    expect(page.locator("h1")).to_have_text(f"Verdict: {verdict}.")
    expect(page.locator(".verdict")).to_contain_text("Spent: ")
    for label in ("evaluations", "dollars", "frontier", "seed"):
        expect(page.locator("svg")).to_contain_text(label)

    page.get_by_role("link", name="nine").click()
    page.get_by_label("Compare with").select_option("1")
    fixed = user("diff", "1", "nine", "--json").json["fixed"]
    expect(page.locator("main")).to_contain_text(f"Fixed {len(fixed)}{''.join(fixed)}Broke 0")
    expect(page.locator(".code .good").first).to_contain_text(HOSTILE)
    page.get_by_role("link", name="file/0001").last.click()
    expect(page.locator(".turn.assistant pre")).to_have_text(f"red {HOSTILE}")
    assert page.locator("img").count() == 0

    page.get_by_role("link", name="run").click()
    page.get_by_role("link", name="Iteration 1").click()
    expect(page.locator(".turn pre")).to_have_text(HOSTILE)


def test_watching_follows_a_run(user, page):
    may_reply = threading.Event()

    def reply_when_allowed(body):
        may_reply.wait(120)
        return "red"

    run_in_a_process(user, *user.search_words("seeds=[zero_shot]"))
    with user.start("report", "--watch") as server:
        url = server.stdout.readline().strip()
        page.goto(url)
        expect(page.locator("h1")).to_have_text("No verdict yet.", timeout=60_000)
        user.server.script = reply_when_allowed
        with user.start(*user.search_words()) as search:
            page.get_by_role("link", name="few_shot_2").click(timeout=60_000)
            expect(page.locator("p.quiet").last).to_contain_text("pending")
            may_reply.set()
            assert search.wait(60) == 0
        page.get_by_role("link", name="file/0002").last.click()
        expect(page.locator(".turn").first).to_contain_text("ticket 6001")
        assert page.request.get(url, headers={"Host": "elsewhere.test"}).status == 403
        server.send_signal(signal.SIGTERM)


def test_the_table_and_the_plots_export(user, finished_search):
    for suffix in ("md", "csv", "json", "svg"):
        assert user("report", f"to=out.{suffix}").code == 0
    assert json.loads(Path("out.json").read_text())[0]["hypothesis"] == HOSTILE
    first_row = next(csv.DictReader(Path("out.csv").read_text("utf-8-sig").splitlines()))
    assert first_row["hypothesis"] == f"'{HOSTILE}"
    assert r"\<img src=x onerror=alert(1)\>\|\[a\](b) \$x\$ |" in Path("out.md").read_text()
    assert "frontier" in "".join(ElementTree.parse("out.svg").getroot().itertext())

    Path("mine.csv").write_text("text,label")
    assert "not a report" in user("report", "to=mine.csv").mistake
    assert user("report", "to=out.csv").code == 0  # An earlier report may be overwritten.
    assert ".html" in user("report", "to=out.pdf").mistake
