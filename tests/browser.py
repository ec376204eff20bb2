"""Helpers for the tests of the report, which drive a real browser."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright
from support import unavailable

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")

expect.set_options(timeout=30_000)


@contextmanager
def browsing(address, **options):
    """Yield a page that shows `address`. The `options` go to Playwright's `new_page`.

    The test fails if the page raises an error, opens a dialog or asks another host for anything. Inside the block a
    command needs a process of its own, since Playwright keeps an event loop going in this thread.
    """
    faults = []

    def check_address(request):
        if not request.url.startswith(("file:", "http://127.0.0.1:")):
            faults.append(request)

    if not CHROMIUM:
        unavailable("there is no Chromium on PATH")
    with sync_playwright() as driver:
        # The path of Chromium's socket must be short.
        browser = driver.chromium.launch(executable_path=CHROMIUM, env={**os.environ, "TMPDIR": "/tmp"})
        page = browser.new_page(**options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", check_address)
        page.goto(address)
        yield page
        browser.close()
    assert faults == []


def saved_report(user, *overrides):
    """Write the latest run's report, and return its address."""
    return Path(user("report", *overrides, "--json").json["file"]).absolute().as_uri()


def go_to(page, view):
    """Follow a link such as `candidate/3`, as if it were pasted into the same tab."""
    page.evaluate("view => { location.hash = view }", view)


def rows_of(page, table):
    """Return the locator of the rows in the table that has this name."""
    return page.get_by_role("table", name=table, exact=True).locator("tbody tr")


def cells(page, table, column):
    """Return the locator of the cells in one column of a table."""
    return rows_of(page, table).locator(f'td[data-key="{column}"]')


def expect_heading(page, text):
    expect(page.locator("h1")).to_contain_text(text)


def fits_its_window(page):
    """Return whether the page can be read without scrolling sideways."""
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
