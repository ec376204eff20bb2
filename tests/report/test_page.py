"""The views of a saved report, in a real browser, on a classification run."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from browser import browsing, cells, expect_heading, fits_its_window, go_to, rows_of, saved_report
from playwright.sync_api import expect
from scipy.stats import binomtest
from scripted import COLOURS, colour_model
from support import harness, tickets, write_lines

from metaharness.report.page import facts
from metaharness.report.words import percent
from metaharness.runs import events
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.history import History
from metaharness.runs.records import Proposal
from metaharness.runs.run import Run

# This text would act as a script or as markup wherever it was not escaped.
HOSTILE = "</script><img src=x onerror=alert(1)>"
PRICE = ["model.price.input=100", "model.price.output=200"]


def repeating(times, hypothesis):
    """Return a harness that the scripted model answers the better, the more `times` it shows the ticket."""
    return harness(f"return ctx.llm(f'{{input}} ' * {times}).text.split()[0]", head=repr(hypothesis))


@pytest.fixture
def tested_run(user):
    """Search and test. The seeds are 1 and 2, `three` is made from 1, and the winner `nine` is made from `three`."""
    tickets("tickets", search=30, test=40, select=12)
    user.server.script = lambda body: f"{colour_model(body)}\n{HOSTILE}"
    three = repeating(3, "Say it three times.\nParents: 1")
    nine = repeating(9, f"Say it nine times. {HOSTILE}\nParents: three")
    program = f"""
        print({HOSTILE!r})
        write('three', {three!r}) if iteration == 1 else write('nine', {nine!r})
    """
    settings = [*user.proposer(program), "budget.iterations=2", "budget.candidates=1", "racing=false", *PRICE]
    user.searched = user.search(*settings).json
    user.tested = user("test", "test.votes=0", "--json").json
    assert user.tested["verdict"] == "gain"
    assert user.tested["baseline"] == "few_shot_2"


def test_the_overview_says_what_ran_what_won_and_what_each_sum_covers(user, tested_run):
    with browsing(saved_report(user)) as page:
        expect_heading(page, "Verdict: gain.")
        expect(page).to_have_title("Overview · run · metaharness")
        expect(page.locator("#state")).to_contain_text("Finished and tested")
        expect(page.locator("#set-up")).to_contain_text("scripted")
        expect(page.locator("#set-up")).to_contain_text("tickets: 9 train, 30 search, 12 select, 40 test")
        expect(page.locator("[data-key=verdict] a")).to_have_text(["nine", "few_shot_2"])
        expect(page.locator(".command")).to_have_text("metaharness export run to=winner")

        names = cells(page, "Candidates", "candidate")
        expect(names.first).to_contain_text("nine ★ winner")
        expect(names.filter(has_text="baseline")).to_contain_text("few_shot_2")
        for tested in user.tested["candidates"]:
            row = rows_of(page, "Candidates").filter(has_text=tested["name"])
            expect(row.locator('[data-key="test score"]')).to_have_text(f"{tested['score']:.1%}")
            expect(row.locator('[data-key="select score"]')).to_have_text(f"{tested['select_score']:.1%}")
        shares = [right / 80 for right in range(81)]  # Among them are ties, such as 56.25%.
        assert page.evaluate("shares => shares.map(percent)", shares) == [percent(share) for share in shares]
        page.get_by_role("button", name="id", exact=True).click()
        expect(cells(page, "Candidates", "id")).to_have_text(["1", "2", "3", "4"])

        sums = [user.searched["spent"]["usd"], user.tested["spent_by"]["model"]["usd"]]
        totals = page.locator("tr.total")
        expect(totals.locator('[data-key="spent on"]')).to_have_text(
            ["The search", "Selection and the test", "The whole run"]
        )
        shown = [float(text.removeprefix("$")) for text in totals.locator("[data-key=dollars]").all_inner_texts()]
        assert shown == pytest.approx([*sums, sum(sums)], abs=0.005)

        descent = page.get_by_role("list", name="Descent").get_by_role("listitem")
        expect(descent.locator("a:first-child").filter(has_not_text="iteration")).to_have_text(
            ["zero_shot", "three", "nine", "few_shot_2"]
        )
        expect(descent.nth(2)).to_have_attribute("aria-level", "3")
        expect(descent.nth(2)).to_contain_text(HOSTILE)
        assert page.locator("img").count() == 0


def test_a_point_names_itself_and_opens_its_candidate(user, tested_run):
    with browsing(saved_report(user)) as page:
        plot = page.get_by_role("group", name="Score against cost")
        tooltip = page.get_by_role("tooltip")
        expect(plot.locator("line.interval")).to_have_count(4)
        plot.locator("a.leader .reach").hover()
        expect(tooltip).to_have_text(
            re.compile(r"4 nine\ssearch score 100.0% \(\d\d\.\d to 100.0\)\s18 context tokens")
        )
        for axis, name in [("usd", "dollars"), ("seconds", "seconds"), ("tokens", "tokens")]:
            page.get_by_label("Score against", exact=True).select_option(axis)
            expect(plot.locator(".axes")).to_contain_text(f"{name} for each example")
        page.get_by_label("Best so far against").select_option("usd")
        expect(page.get_by_role("group", name="Best so far")).to_contain_text("dollars spent on the search")

        page.get_by_label("Best so far against").select_option("evaluations")
        page.get_by_label("Best so far against").press("Tab")
        expect(tooltip).to_contain_text("4 nine")
        page.keyboard.press("ArrowLeft")
        expect(tooltip).to_contain_text("3 three")
        page.keyboard.press("Enter")
        expect_heading(page, "three")
        expect(page.locator("h1")).to_be_focused()
        expect(tooltip).to_be_hidden()


def test_a_candidate_opens_against_the_right_one_and_its_answers_can_be_filtered(user, tested_run):
    change = user("diff", "few_shot_2", "nine", "--json").json
    misses = user("failures", "three", "--json").json
    with browsing(saved_report(user) + "#candidate/4") as page:
        expect(page).to_have_title("nine (candidate 4) · run · metaharness")
        expect(page.locator("#comparison")).to_contain_text("Against few_shot_2")
        expect(page.locator("#comparison")).to_contain_text(f"it fixed {len(change['fixed'])} and broke 0")
        expect(page.locator(".line.added").first).to_contain_text(HOSTILE)
        page.get_by_role("button", name="Fixed").click()
        expect(cells(page, "Answers", "example")).to_have_text(change["fixed"])
        expect(cells(page, "Answers", "score").first).to_have_text("✓ pass↑ fixed")

        go_to(page, "candidate/3")
        expect(page.locator("#comparison")).to_contain_text("Against zero_shot")
        page.get_by_label("Compare with").select_option("4")
        page.get_by_role("button", name="Broken").click()
        for column in ("input", "target", "answer"):
            expect(cells(page, "Answers", column)).to_have_text([miss[column] for miss in misses])
        expect(cells(page, "Answers", "score").first).to_contain_text("✗ fail")

        red_misses = [miss["input"] for miss in misses if miss["target"] == "red"]
        red = rows_of(page, "Confusion").filter(has=page.get_by_role("button", name="red"))
        expect(red).to_contain_text(f"{len(red_misses)} of 10green ({len(red_misses)})")
        red.get_by_role("button").click()
        expect(cells(page, "Answers", "input")).to_have_text(red_misses)
        page.get_by_label("Search the examples").press_sequentially(red_misses[-1].upper())
        expect(cells(page, "Answers", "input")).to_have_text(red_misses[-1:])
        expect(page.get_by_label("Search the examples")).to_be_focused()

        go_to(page, "candidate/1")
        expect_heading(page, "zero_shot")
        expect(page.get_by_label("Compare with")).to_have_value("none")
        expect(page.locator(".file")).to_contain_text("class Harness")


def test_a_trace_stands_beside_the_other_s_and_the_keyboard_leads_through_them(user, tested_run):
    fixed = user("diff", "few_shot_2", "nine", "--json").json["fixed"]
    with browsing(saved_report(user) + "#candidate/4?show=fixed") as page:
        first_link = page.get_by_role("link", name=fixed[0])
        first_link.focus()
        scrolled = page.evaluate("scrollY")
        page.keyboard.press("Enter")
        expect(page.locator(".result h2")).to_have_text(["✓ pass · nine", "✗ fail · few_shot_2"])
        expect(page.locator(".steps").first.locator(".reply")).to_contain_text(HOSTILE)
        expect(page.locator(".steps").first).to_contain_text(re.compile(r"18 tokens in, \d+ out · [\d.]+ s · \$0\.00"))
        expect(page.locator(".steps").first).to_contain_text("max_tokens=4096 · temperature=0")
        assert page.locator("img").count() == 0

        page.get_by_role("link", name="Next").focus()
        for example in fixed[1:3]:
            page.keyboard.press("Enter")
            expect_heading(page, example)
            expect(page.get_by_role("link", name="Next")).to_be_focused()
        expect(page.get_by_role("navigation", name="Examples")).to_contain_text(f"3 of {len(fixed)} fixed")

        page.evaluate("history.go(-3)")
        expect(first_link).to_be_focused()
        assert scrolled > 0
        assert page.evaluate("scrollY") == scrolled


def test_every_view_fits_a_phone_in_the_dark_and_a_bad_link_leads_home(user, tested_run):
    headings = {
        "candidate/4/1": "nine",  # The first release's link to a comparison.
        "trace/4/file%2F0001": "nine on file/0001",
        "iteration/2": "Iteration 2: command",
        "": "Verdict",
    }
    with browsing(saved_report(user), viewport={"width": 400, "height": 800}, color_scheme="dark") as page:
        titles = set()
        for view, heading in headings.items():
            go_to(page, view)
            expect_heading(page, heading)
            assert fits_its_window(page), view
            titles.add(page.title())
        assert len(titles) == len(headings)
        expect(page.locator("body")).to_have_css("background-color", "rgb(18, 22, 28)")

        bad_links = ["candidate/99", "candidate/", "candidate/4?against=99", "trace/4/file%2", "trace/4/file%2F00"]
        for view in [*bad_links, "trace/4", "trace/4/file%2F0001.trial7", "iteration/9", "cand", "constructor"]:
            go_to(page, view)
            expect_heading(page, "Not found")
            page.get_by_role("link", name="Go to the overview").click()
            expect_heading(page, "Verdict")


def test_with_no_room_for_traces_the_page_holds_no_example(user, tested_run):
    with browsing(saved_report(user, "trace_mb=0") + "#candidate/4") as page:
        expect(rows_of(page, "Answers")).to_have_count(30)
        page.get_by_role("link", name="file/0001").click()
        expect(page.locator(".steps").first).to_contain_text("larger trace_mb")
        addresses = page.evaluate("[...document.querySelectorAll('[type=\"text/plain\"]')].map(part => part.id)")
        parts = page.evaluate("async all => JSON.stringify(await Promise.all(all.map(unpack)))", addresses)
        assert "class Harness" in parts
        assert "ticket 6" not in parts


def test_a_winning_seed_is_compared_with_nothing_and_no_axis_goes_below_zero(user):
    user.server.script = lambda body: "no idea"
    assert user.search(*user.proposer(f"write('nine', {repeating(9, 'Longer.')!r})")).code == 0
    assert user("test", "--json").json["winner"] == "zero_shot"
    with browsing(saved_report(user)) as page:
        expect(page.locator("[data-key=verdict] .lead a")).to_have_text("zero_shot")
        expect(page.locator("main")).to_contain_text("did better than the best seed. To export zero_shot")
        ticks = page.locator(".axes text").all_text_contents()
        assert "0%" in ticks
        assert [tick for tick in ticks if tick.startswith("-")] == []
        page.locator("[data-key=verdict] a").click()
        expect_heading(page, "zero_shot ★ winner baseline")
        expect(page.get_by_label("Compare with")).to_have_value("none")


def test_without_a_winner_the_verdict_leads_to_the_failed_cases(user):
    user.server.script = lambda body: "green"
    write_lines("cases.jsonl", [{"input": "ticket 3", "target": "red"}])
    assert user.search("data.must_pass=cases.jsonl").code == 0
    assert user("test", "--json").json["verdict"] == "no winner"
    with browsing(saved_report(user)) as page:
        expect_heading(page, "no winner")
        page.locator("[data-key=verdict] a").click()
        expect(cells(page, "Must-pass cases", "input")).to_have_text(["ticket 3"])
        rows_of(page, "Must-pass cases").get_by_role("link").click()
        expect(page.locator(".result")).to_contain_text("✗ fail")

    Path("red.py").write_text(harness("ctx.llm(input)\nreturn 'red'"))
    assert user.search("seeds=[red.py]").code == 0
    with browsing(saved_report(user)) as page:
        expect(page.locator("[data-key=verdict]")).to_contain_text("The search has gone on since this test.")
        expect(page.locator(".command")).to_have_text("metaharness test run")


def test_a_winner_that_was_dropped_is_no_longer_the_one_to_ship(user, tested_run):
    assert user("drop", "nine").code == 0
    with browsing(saved_report(user)) as page:
        expect(page.locator("[data-key=verdict]")).to_contain_text("You have dropped the winner")
        expect(page.locator(".command")).to_have_text("metaharness test run")
        expect(cells(page, "Candidates", "candidate").filter(has_text="★")).to_contain_text("three ★ leader")


def test_odd_values_stay_as_they_were_and_namesakes_are_told_apart(user):
    logging = "ctx.log(big=2**70 + 1, chat=[{'role': 'user', 'content': ['my own text ' * 9]}])\n"
    sources = [harness(logging + f"return 'Label {number}' + ctx.llm(input).text[:0]") for number in (1, 2)]
    assert user.search(*user.proposer(f"write('twin', {sources!r}[iteration - 1])"), "budget.iterations=2").code == 0
    with browsing(saved_report(user) + "#candidate/4") as page:
        expect_heading(page, "0004-twin")
        expect(page.locator("#comparison")).to_contain_text("Against 0003-twin")
        expect(cells(page, "Confusion", "taken for").first).to_have_text("“Label 2” (2)")
        page.get_by_role("link", name="file/0001").click()
        expect(page.locator(".steps").first).to_contain_text(str(2**70 + 1))
        expect(page.locator(".steps").first).to_contain_text("my own text")


def test_a_score_has_wilson_s_interval_in_which_a_repeated_text_counts_once(user):
    rows = [{"input": f"ticket {number}", "target": COLOURS[number % 3]} for number in range(6000, 6012)]
    write_lines("tickets/search.jsonl", rows * 4)
    score = user.search("seeds=[zero_shot]").json["best"]["score"]
    assert 0 < score < 1
    [candidate] = facts.gather(History(Path("run")), is_live=False)["candidates"]
    expected = binomtest(round(12 * score), 12).proportion_ci(method="wilson")
    assert candidate["scores"]["search"]["interval"] == pytest.approx(tuple(expected))


def test_a_large_run_puts_only_a_page_of_its_answers_on_screen(user):
    tickets("tickets", search=120)
    assert user.search("seeds=[zero_shot]").code == 0
    run = Run(Path("run"))
    seed = run.candidates[1]
    for number in range(2, 21):  # Each is made from the one before.
        shutil.copytree(run.experience.folder(seed), run.experience.folder(replace(seed, id=number)))
        proposal = Proposal(seed.name, HarnessFiles(f"# {number}"), origin="file", parents=[number - 1])
        run.add_candidates(number - 1, [proposal], events.ProposerTurn(proposer="command"))
        run.record(events.Evaluated(number, seed.search_result, usd=0))
    with browsing(saved_report(user), viewport={"width": 400, "height": 800}) as page:
        expect(rows_of(page, "Candidates")).to_have_count(20)
        assert fits_its_window(page)
        go_to(page, "candidate/20")
        expect(rows_of(page, "Answers")).to_have_count(50)
        for _ in range(2):
            page.get_by_role("button", name="Next page").click()
        expect(rows_of(page, "Answers")).to_have_count(20)
        page.get_by_role("link", name="file/0110").click()
        page.locator("h1").filter(has_text="file/0110").get_by_role("link").click()
        expect(page.locator("main")).to_contain_text("101 to 120 of 120 examples")
        scrolled = page.evaluate("scrollY")
        assert scrolled > 0
        page.evaluate("scrollBy(0, 300)")
        page.reload()
        expect(rows_of(page, "Answers")).to_have_count(20)
        assert page.evaluate("scrollY") == scrolled + 300
