"""The verdict is not fooled by the data or by a changed model, and it says what undermines it."""

import json
import shutil
import zlib
from pathlib import Path

import pytest
from scripted import COLOURS, Http, text_of
from support import harness, read_lines, tickets, wait_until, write_lines

PLAIN = harness("return ctx.llm(input).text")
REWORDED = harness("return ctx.llm(f'Now: {input}').text")


def ticket_in(body):
    return int(text_of(body).split()[-1])


def right_on(share):
    """Return a model that is right on this share of the tickets, whatever else the prompt says."""

    def script(body):
        number = ticket_in(body)
        return COLOURS[number % 3] if zlib.crc32(str(number).encode()) % 100 < 100 * share else "grey"

    return script


def search_with(user, proposal, *settings, seed=PLAIN):
    Path("seed.py").write_text(seed)
    done = user.search("seeds=[seed.py]", *user.proposer(f"write('new', {proposal!r})"), "racing=false", *settings)
    assert done.code == 0, done.err


def everywhere(user):
    """Return the verdict's text, the report and the export's card."""
    texts = [user("test").out]
    assert user("report", "to=report.html").code == 0
    assert user("export", "to=winner").code == 0
    return [*texts, Path("report.html").read_text(), Path("winner/README.md").read_text()]


def test_repeated_texts_count_once(user):
    rows = [{"input": f"ticket {number}", "target": COLOURS[number % 3]} for number in range(9000, 9010)]
    write_lines("tickets/test.jsonl", rows * 8)
    user.server.script = lambda body: right_on("Now" in text_of(body) or ticket_in(body) > 9002)(body)
    search_with(user, REWORDED)
    result = user("test", "--json").json
    assert result["gain"] == pytest.approx(0.3)
    assert result["verdict"] == "no clear gain"
    assert result["distinct_inputs"] == 10


@pytest.mark.parametrize("second_run", ["run", "another"])
def test_a_model_that_changes_between_two_tests_gives_no_gain(user, second_run):
    tickets("tickets", search=20, test=60)
    user.server.script = right_on(0.3)
    Path("seed.py").write_text(PLAIN)
    assert user.search("seeds=[seed.py]").code == 0
    assert user("test").code == 0

    user.server.script = right_on(0.9)
    search_with(user, REWORDED, f"run={second_run}")
    tested = user("test", second_run, "--json")
    assert tested.json["winner"] == "new"
    assert tested.json["gain"] == 0
    assert "measures everything afresh" in tested.err


def test_results_of_which_no_sample_can_be_checked_are_measured_afresh(user):
    user.server.script = lambda body: "" if "ticket" in text_of(body) else "OK"
    Path("seed.py").write_text(PLAIN)
    assert user.search("seeds=[seed.py]").code == 0
    assert user("test").code == 0
    user.server.script = lambda body: right_on(1)(body) if "ticket" in text_of(body) else "OK"
    search_with(user, REWORDED)
    assert user("test", "--json").json["gain"] == 0


def test_a_spell_of_errors_on_the_baseline_makes_no_gain_and_is_tried_again(user):
    user.server.script = lambda body: right_on("Now" in text_of(body))(body)
    search_with(user, REWORDED)

    def failing_on_the_baseline(body):
        if text_of(body).startswith("ticket"):
            return Http(500)
        return right_on(1)(body) if "ticket" in text_of(body) else "OK"

    user.server.script = failing_on_the_baseline
    tested = user("test", "test.votes=0")
    assert "Verdict: no clear gain." in tested.out
    assert "The provider kept failing on 12 examples of seed" in tested.out
    user.server.script = right_on(1)
    assert [tested["score"] for tested in user("test", "--json").json["candidates"]] == [1, 1]


def test_the_baseline_of_an_unchanged_model_is_not_paid_for_again(user):
    tickets("tickets", test=60)
    user.server.script = lambda body: right_on(1 if "Now" in text_of(body) else 0.3)(body)
    Path("seed.py").write_text(PLAIN)
    assert user.search("seeds=[seed.py]").code == 0
    assert user("test").code == 0
    search_with(user, REWORDED)
    user.server.requests.clear()
    assert user("test", "test.votes=0", "--json").json["verdict"] == "gain"
    assert len(user.server.requests) == 60 + 20


def test_a_repeated_test_makes_20_calls_and_says_if_the_replies_differ(user):
    tickets("tickets", test=60)
    user.server.script = lambda body: right_on(1 if "Now" in text_of(body) else 0.3)(body)
    search_with(user, REWORDED)
    first = user("test", "--json").json
    user.server.script = lambda body: "changed"
    user.server.requests.clear()
    assert "20 of 20 replies differ" in user("test").out
    assert len(user.server.requests) == 20
    assert user("test", "--json").json["gain"] == first["gain"]
    assert user("test", "test.fresh=true", "--json").json["gain"] == 0


def test_a_model_that_changes_during_an_interruption_meets_both_alike(user):
    tickets("tickets", test=90)
    user.server.script = lambda body: right_on("Now" in text_of(body))(body)
    search_with(user, REWORDED)
    user.server.script = right_on(0)
    assert user("test", "model.max_tokens=4096", "budget.tokens=4500", "model.concurrency=2").code == 3
    user.server.script = right_on(1)
    result = user("test", "budget.tokens=null", "--json").json
    assert result["verdict"] == "no clear gain"
    assert 0 < result["candidates"][0]["score"] < 1


def test_results_are_reused_only_under_the_limits_that_made_them(user):
    twice = harness("ctx.llm(input)\nreturn ctx.llm(input).text")
    user.server.script = right_on(1)
    search_with(user, twice, seed=harness("ctx.llm(input)\nreturn 'grey'"))
    assert user("test", "--json").json["gain"] == 1
    assert user("test", "budget.example_calls=1", "--json").json["gain"] == 0
    assert user("test", "--json").json["gain"] == 1


def test_a_test_on_the_search_s_own_texts_says_so_everywhere(user):
    shutil.copy("tickets/search.jsonl", "tickets/test.jsonl")
    assert user.search().code == 0
    for text in everywhere(user):
        assert "not held out" in text
        assert "6 of the 6 test inputs are also in the search split" in text
    assert user("test", "--json").json["held_out"] is False


def test_a_partial_overlap_comes_with_the_gain_on_the_rest(user):
    write_lines("tickets/test.jsonl", read_lines("tickets/test.jsonl") + read_lines("tickets/search.jsonl"))
    user.server.script = lambda body: right_on("Now" in text_of(body) and ticket_in(body) < 9000)(body)
    search_with(user, REWORDED)
    result = user("test", "--json").json
    assert result["overlap"] == {"search": 6}
    assert result["gain_on_unseen"]["mean"] == 0


def test_a_constant_answer_is_named_with_the_majority_rate_everywhere(user):
    for start, split in enumerate(["train", "search", "test"]):
        numbers = range(100 * start, 100 * start + 30)
        write_lines(
            f"tickets/{split}.jsonl", ({"input": f"ticket {n}", "target": "red" if n % 10 else "blue"} for n in numbers)
        )
    search_with(user, harness("ctx.llm(input)\nreturn 'red'"))
    for text in everywhere(user):
        assert "majority rate is 90.0%" in text
        assert "are constant" in text
        assert "it is plain code" in text
    result = user("test", "--json").json
    assert result["constant_answers"]
    assert result["without_model"]["score"] == pytest.approx(0.9)


def test_a_winner_that_needs_the_model_is_not_plain_code_and_the_check_is_free(user):
    user.server.script = lambda body: right_on("Now" in text_of(body))(body)
    search_with(user, REWORDED)
    user.server.requests.clear()
    tested = user("test", "test.votes=0")
    assert "With every reply of the model empty, new scores 0.0% in place of 100.0%." in tested.out
    assert len(user.server.requests) == 2 * 12


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_vote_s_real_cost_and_temperature_are_given(user, monkeypatch, provider):
    if provider == "anthropic":
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
        user.model = ["model=anthropic", f"model.base_url={user.server.url}"]
    user.server.script = lambda body: right_on("Now" in text_of(body))(body)
    search_with(user, harness("if int(input[-4:]) % 2: ctx.llm(input)\nreturn ctx.llm(f'Now: {input}').text"))
    text = user("test").out
    assert "it takes 3.0 calls and 9 tokens, where the winner takes 1.5 and 6" in text
    assert "same compute" not in text
    assert ("takes no temperature" in text) == (provider == "anthropic")


def test_the_drop_is_also_given_beyond_the_seed_s_own(user):
    def script(body):
        is_right = ticket_in(body) < 9000 and ("Now" in text_of(body) or ticket_in(body) % 2)
        return right_on(is_right)(body)

    user.server.script = script
    search_with(user, REWORDED)
    assert "The best seed had a drop of 50.0 points, so 50.0 are beyond the seed's own." in user("test").out


def test_a_test_of_only_the_winner_still_has_the_vote_if_that_is_asked_for(user):
    user.server.script = lambda body: right_on(1 if "Now" in text_of(body) else 0.5)(body)
    search_with(user, harness("ctx.llm(input)\nreturn ctx.llm('Now ' + input).text"))
    assert user("test", "test.winner_only=true", "--json").json["same_compute"] is None
    assert user("test", "test.winner_only=true", "test.votes=3", "--json").json["same_compute"]["samples"] == 3


def test_a_setting_that_the_estimate_names_tests_only_the_winner_and_the_baseline(user):
    Path("dear.py").write_text(harness("ctx.llm('word ' * 50 + input)\nreturn 'grey'"))
    user.server.script = lambda body: right_on(1 if "Now" in text_of(body) else 0.5)(body)
    search_with(user, REWORDED, "seeds=[seed.py,dear.py]")
    user.server.requests.clear()
    result = user("test", "test.winner_only=true", "--json").json
    assert {candidate["name"] for candidate in result["candidates"]} == {"new", "seed"}
    assert len(user.server.requests) == 2 * 12
    assert "test.winner_only=true" in user("test").err


def test_interrupted_tests_and_the_one_that_finishes_them_are_one_opening(user):
    assert user.search().code == 0
    user.server.delay = 30
    for _ in range(2):
        requests_before = len(user.server.requests)
        with user.start("test") as process:
            wait_until(lambda before=requests_before: len(user.server.requests) > before)
            process.kill()
    user.server.delay = 0
    assert user("test", "--json").json["opened"] == 1


def test_runs_that_test_at_once_are_all_counted(user):
    for name in ("a", "b", "c"):
        assert user.search(f"run={name}").code == 0
    processes = [user.start("test", name, "--json") for name in ("a", "b", "c")]
    counts = [json.loads(process.communicate()[0])["opened"] for process in processes]
    assert max(counts) == 3
