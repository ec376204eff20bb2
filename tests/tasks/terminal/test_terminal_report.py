"""The report of a terminal run, in a real browser."""

from browser import browsing, cells, saved_report
from operators import operator
from playwright.sync_api import expect
from support import need_docker


def test_a_terminal_trace_shows_each_command_and_the_task_s_tests(user):
    need_docker()
    user.data = ["task=terminal", "data.names=[count-errors]", "data.held_out=false"]
    user.server.script = operator
    assert user.search("seeds=[minimal]").code == 0
    with browsing(saved_report(user) + "#candidate/1") as page:
        expect(cells(page, "Answers", "score")).to_have_text("✓ pass")
        page.get_by_role("link", name="starter/count-errors").click()
        expect(page.locator(".step h3")).to_have_text(["Model call 1", "Model call 2", "The task's tests"])
        expect(page.locator(".shell").first).to_contain_text("shell · ✓ exit code 0$ echo")
        expect(page.locator(".step").nth(1)).to_contain_text("It goes on from the first")
        expect(page.locator(".shell").last).to_contain_text("71 = 71")
