"""The report reads well for math, applications, a user's own task, agents and the runs of earlier releases."""

import re
from pathlib import Path

import pytest
from applications import GOOD_PROMPT, PLAIN_MAIN, AppUser, write_files
from browser import browsing, cells, expect_heading, go_to, rows_of, saved_report
from playwright.sync_api import expect
from releases import RELEASES, unpack
from scripted import Say, calling_tools, text_of
from support import harness, write_lines

TASK_WITH_PARTIAL_CREDIT = """\
import metaharness


def look_up(word: str) -> int:
    '''Return the number of a word.'''
    return 7


def grade(answer, example):
    return metaharness.Score(0.5 if answer == "half" else 0.25, f"It gave {answer}.", metrics={"length": len(answer)})


examples = [{"input": {"question": f"line one\\nline {number}"}, "target": "whole"} for number in range(12)]
task = metaharness.Task(examples=examples, grade=grade, tools=[look_up])
"""


def test_a_math_trace_shows_what_was_retrieved_and_a_reply_that_was_cut_off(user):
    for split, numbers in {"search": range(10, 14), "test": range(50, 54)}.items():
        write_lines(f"sums/{split}.jsonl", ({"problem": f"Zorp {n} with 2, please.", "answer": 2 * n} for n in numbers))
    write_lines("sums/corpus.jsonl", [{"problem": "Zorp 2 with 3.", "solution": "To zorp is to multiply: 6."}])

    def reply(body):
        if "To zorp is" not in text_of(body):
            return Say("Let me think", finish="length")
        number = int(re.findall(r"Zorp (\d+) with", text_of(body))[-1])
        return rf"So \boxed{{{2 * number}}}."

    user.data = ["task=math", "data=file", "data.path=sums"]
    user.server.script = reply
    assert user.search("seeds=[zero_shot,bm25_1]", "task.trials=2").code == 0
    with browsing(saved_report(user) + "#candidate/2?against=1") as page:
        expect(cells(page, "Answers", "score").first).to_contain_text("2 of 2 trials")
        expect(page.get_by_role("table", name="Confusion")).to_have_count(0)
        page.get_by_role("link", name="file/0001").click()
        retrieving = page.locator(".steps").first
        zero_shot = page.locator(".steps").last
        expect(page.locator(".result mark")).to_have_text(r"\boxed{20}")
        expect(retrieving.locator(".step").first).to_contain_text("Retrieval: 1 hit")
        retrieving.get_by_text("Its solution").click()
        expect(retrieving.get_by_text("To zorp is to multiply: 6.", exact=True)).to_be_visible()
        expect(zero_shot).to_contain_text("The reply was cut off, with max_tokens=")
        page.get_by_role("link", name="Trial 2").click()
        expect_heading(page, "file/0001.trial2")


def test_an_application_s_change_covers_several_files_and_its_calls_show_their_settings(user):
    app = AppUser(user)
    main = PLAIN_MAIN.replace('"model": model,', '"model": model, "top_p": 0.5, "made_up": 1,')
    app.write(main)
    outbox = app.ask()
    write_files(outbox / "mine", {"prompt.txt": GOOD_PROMPT, "notes/why.txt": "More tickets.\n"})
    assert app.tell()["mine"]["score"] == 1
    assert user("test", "test.votes=0", "--json").json["winner"] == "mine"
    with browsing(saved_report(user)) as page:
        expect(page.locator("#set-up")).to_contain_text("app (main:answer)")
        expect(page.locator(".command")).to_have_text("metaharness export run to=better.patch")
        page.locator("[data-key=verdict] a").first.click()
        expect(page.locator("[data-key^=change] > summary")).to_have_text(
            ["notes/why.txt (new) +1 −0", "prompt.txt +8 −1"]
        )
        expect(page.locator(".line.removed")).to_have_text("- Name the colour.")
        page.get_by_role("link", name="file/0001").click()
        expect(page.locator(".steps").first).to_contain_text("top_p=0.5")
        expect(page.locator(".steps").first).to_contain_text("The provider dropped made_up.")

        go_to(page, "candidate/1?against=2")
        expect(page.locator("[data-key^=change] > summary").first).to_have_text("notes/why.txt (deleted) +0 −1")
        go_to(page, "iteration/1")
        expect(page.locator("main")).to_contain_text("It worked through ask and tell")


def test_fractional_scores_feedback_tools_and_structured_inputs(user):
    Path("task.py").write_text(TASK_WITH_PARTIAL_CREDIT)
    Path("quarter.py").write_text(harness("ctx.llm('hello')\nreturn 'quarter'"))
    Path("half.py").write_text(harness("ctx.llm('hello')\nctx.tools.look_up('half')\nreturn 'half'"))
    user.data = ["task=custom"]
    assert user.search("seeds=[quarter.py,half.py]").code == 0
    with browsing(saved_report(user) + "#candidate/2?against=1") as page:
        expect(cells(page, "Answers", "score").first).to_have_text("◐ 0.5↑ fixed")
        expect(cells(page, "Answers", "feedback").first).to_have_text("It gave half.")
        expect(page.locator("main")).to_contain_text("length, on the search set4")
        rows_of(page, "Answers").first.get_by_role("link").click()
        expect(page.locator(".result h2")).to_have_text(["◐ 0.5 · half", "◐ 0.25 · quarter"])
        assert "line one\nline " in page.locator("[data-key=input] pre").inner_text()
        expect(page.locator(".step").filter(has_text="Tool: look_up")).to_contain_text("result7")


def test_an_agent_s_transcript_shows_its_tools_and_what_they_printed(user, mind):
    code = harness("return ctx.llm(input * 2).text", head="'Twice.'")
    mind.script = calling_tools(("shell", {"command": f"cat > outbox/twice.py <<'END'\n{code}END\necho $((6 * 7))"}))
    assert user.search("proposer=agent", *mind.openai, "budget.iterations=1", "budget.candidates=1").code == 0
    with browsing(saved_report(user)) as page:
        page.get_by_role("link", name="iteration 1").click()
        expect(page.locator("main")).to_contain_text("The proposer's model made 2 calls")
        assert code in page.locator(".message").filter(has_text="tool: shell").inner_text()
        page.get_by_text("Output: 42").click()
        expect(page.locator(".shell pre")).to_be_visible()


@pytest.mark.parametrize(
    "archive", sorted(RELEASES.glob("*/*.tar.xz")), ids=lambda archive: f"{archive.parent.name}-{archive.name}"
)
def test_the_run_of_an_earlier_release_shows_every_candidate_and_a_trace(user, archive):
    unpack(archive.parent.name, archive.name.removesuffix(".tar.xz"), user.server)
    [header] = Path().glob("**/run.json")
    candidates = user.top(header.parent)
    best = next(iter(candidates.values()))
    with browsing(saved_report(user, header.parent)) as page:
        expect(rows_of(page, "Candidates")).to_have_count(len(candidates))
        expect(page.locator("#set-up")).to_contain_text(f"{best['examples']} search")
        go_to(page, f"candidate/{best['id']}")
        expect(rows_of(page, "Answers")).to_have_count(best["examples"])
        rows_of(page, "Answers").first.get_by_role("link").click()
        expect(page.locator(".steps").first).to_contain_text("Model call 1")
