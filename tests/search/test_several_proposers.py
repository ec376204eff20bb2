"""`budget.proposers`, several open `ask` folders, `budget.patience`, `budget.examples` and the check on leads."""

import re
import shutil
from pathlib import Path

import pytest
from bench_ladder import true_gains
from scripted import text_of
from support import harness, read_lines, tickets, wait_until

NUMBERED = harness("return ctx.llm(f'{input} NUMBER').text")
NINE_TIMES = harness("return ctx.llm(f'{input} ' * 9).text")
WRITES_ITS_OWN = f"""
    import time
    print(open("SKILL.md").read().partition("## Other proposers")[2], time.time())
    time.sleep(1)
    write(f"turn-{{iteration}}", {NUMBERED!r}.replace("NUMBER", str(iteration)))
    print(time.time())
"""


def printed_in(iteration):
    return "".join(event["text"] for event in read_lines(f"run/experience/iterations/{iteration:02}/transcript.jsonl"))


def test_turns_overlap_and_each_gets_another_start(user):
    seeds = "seeds=[zero_shot,few_shot_2,few_shot_4]"
    done = user.search(*user.proposer(WRITES_ITS_OWN), seeds, "budget.proposers=3", "budget.iterations=4").json
    assert done["iterations"] == 4
    assert {user.top()[f"turn-{number}"]["iteration"] for number in range(1, 5)} == {1, 2, 3, 4}
    starts = [re.search(r"starting from `(.+?)`", printed_in(number))[1] for number in (1, 2, 3)]
    assert len(set(starts)) == 3
    assert f"Others are working from `{starts[0]}`, `{starts[1]}`" in printed_in(3)
    times = [[float(time) for time in re.findall(r"\d{10}\.\d+", printed_in(number))] for number in (1, 2)]
    assert times[1][0] < times[0][1]
    assert not list(Path("run").glob("workspace*"))


def test_the_same_code_from_two_turns_is_evaluated_once(user):
    user.search(
        *user.proposer(f"write(f't{{iteration}}', {NINE_TIMES!r})"), "budget.proposers=2", "budget.iterations=2"
    )
    assert sorted(user.top()[name]["status"] for name in ("t1", "t2")) == ["complete", "duplicate"]


def test_one_budget_holds_over_all_of_them(user, mind):
    proposer = [*user.proposer("while True: think(100, max_tokens=10)"), *mind.openai]
    done = user.search(*proposer, "budget.proposers=3", "budget.iterations=9", "budget.tokens=9000").json
    assert done["stopped_at"] == "budget.tokens=9000"
    assert 5000 < done["spent"]["tokens"] <= 9000


def test_a_kill_loses_no_finished_turn_and_no_reply(user, server):
    slow_first_turn = "import os, time\ntime.sleep(600 * (iteration == 1 and not os.path.exists(RESUMED)))\n"
    marker = Path("flags/resumed").absolute()
    marker.parent.mkdir()
    program = slow_first_turn.replace("RESUMED", repr(str(marker))) + re.sub(r"(?m)^    ", "", WRITES_ITS_OWN)
    settings = [*user.proposer(program), "budget.proposers=3", "budget.iterations=3", "racing=false"]
    server.delay = 0.3
    with user.start(*user.search_words(*settings)) as process:
        wait_until(lambda: {text_of(body)[-2:] for body in server.requests} >= {" 2", " 3"})
        process.kill()
    transcripts = [printed_in(number) for number in (2, 3)]
    marker.touch()
    assert user.search(*settings).json["iterations"] == 3
    assert [printed_in(number) for number in (2, 3)] == transcripts, "those turns are not taken again"
    assert {user.top()[f"turn-{number}"]["status"] for number in (1, 2, 3)} == {"complete"}


def test_several_folders_are_open_at_once_and_are_told_in_any_order(user):
    user.search("budget.proposers=2")
    first, second, again = (Path(user("ask", "run", "--json").json["folder"]) for _ in range(3))
    assert first != second == again
    (first / "outbox/a.py").write_text(NINE_TIMES)
    (second / "outbox/b.py").write_text(NINE_TIMES + "X = 1")
    assert [row["name"] for row in user("tell", second, "--json").json["candidates"]] == ["b"]
    assert "has been told already" in user("tell", second).mistake

    third = Path(user("ask", "run", "--json").json["folder"])
    assert (third / "experience/candidates/0003-b").is_dir()
    (third / "outbox/c.py").write_text(NINE_TIMES + "X = 2")
    told = user("tell", "run", "--json").json
    assert {row["name"] for row in told["candidates"]} == {"a", "c"}
    assert told["iterations"] == 3


def test_a_tell_waits_for_another_and_a_search_closes_no_folder(user, server):
    user.search("budget.proposers=2")
    first, second = (Path(user("ask", "run", "--json").json["folder"]) for _ in range(2))
    (first / "outbox/a.py").write_text(NINE_TIMES)
    (second / "outbox/b.py").write_text(NUMBERED)
    user("search", "run=run", "budget.iterations=1")
    server.requests.clear()
    server.delay = 1
    with user.start("tell", str(first)) as process:
        wait_until(lambda: server.requests)
        assert "Waiting for another command" in user("tell", second).err
        assert process.wait() == 0
    assert {"a", "b"} <= set(user.top())


def test_every_proposer_goes_on_when_a_slow_turn_ends_a_stall(user):
    proposer = user.proposer(f"""
        import time
        print(time.time())
        time.sleep(2 * (iteration >= 3))
        if iteration == 3:
            write("better", {NINE_TIMES!r})
        print(time.time())
    """)
    user.search(*proposer, "budget.proposers=3", "budget.patience=1", "budget.iterations=5")
    fourth, fifth = ([float(time) for time in re.findall(r"\d{10}\.\d+", printed_in(number))] for number in (4, 5))
    assert fifth[0] < fourth[1]


def test_tune_takes_its_turns_one_by_one_and_so_repeats_nothing(user):
    user.search("seeds=[few_shot_4]", "budget.proposers=3", "budget.iterations=3")
    assert len(user.top()) == 7
    assert "duplicate" not in {row["status"] for row in user.top().values()}


def test_patience_ends_a_search_that_has_stalled(user):
    proposer = user.proposer(f"write('same', {NINE_TIMES!r} + f'X = {{iteration}}')")
    settings = [*proposer, "budget.iterations=9", "budget.patience=2"]
    done = user.search(*settings).json
    assert done["iterations"] == 3
    assert done["stalled"]
    assert "has not changed in 2 iterations" in user(*user.search_words(*settings)[:-1]).out


@pytest.mark.parametrize("proposers", [1, 3])
def test_a_search_never_passes_its_budget_of_examples(user, proposers):
    settings = [*user.proposer(WRITES_ITS_OWN), f"budget.proposers={proposers}", "budget.iterations=9"]
    done = user.search(*settings, "racing=false", "budget.candidates=1", "budget.examples=17").json
    assert done["iterations"] == 2
    assert done["examples_evaluated"] == 12
    assert done["out_of_examples"]
    assert "budget.examples=17 has no room" in user("ask", "run").mistake


def test_open_asks_count_towards_the_budget_of_examples(user):
    settings = [*user.data, *user.model, "seeds=[zero_shot]", "budget.candidates=1", "budget.examples=12"]
    assert user("ask", *settings, "run=run", "to=first").code == 0
    assert user("ask", "run", "to=second").code == 0
    assert "beside those that are open" in user("ask", "run", "to=third").mistake
    assert user("ask", "run", "--json").json["folder"].endswith("second")

    shutil.rmtree("second")
    assert user("ask", "run", "to=third").code == 0


def test_the_proposer_learns_only_whether_a_lead_held(user, server):
    tickets("tickets", search=30, select=30)
    fitted = harness("return ctx.llm(f'{input} ' * (9 if input < 'ticket 7' and input > 'ticket 6' else 1)).text")
    honest = harness("return ctx.llm(f'{input} ' * 6).text")
    Path("seed.py").write_text(harness("return ctx.llm(input).text"))
    proposer = user.proposer(f"""
        os.system("metaharness top; grep -rl 'ticket 120' .")
        write(*[("fitted", {fitted!r}), ("honest", {honest!r}), ("worse", {honest.replace("6", "2")!r})][iteration - 1])
    """)
    settings = [*proposer, "seeds=[seed.py]", "budget.iterations=3"]
    done = user.search(*settings, "ladder=true").json
    assert {name: row["lead_held"] for name, row in user.top().items()} == {
        "fitted": False,
        "honest": True,
        "worse": None,
        "seed": None,
    }
    assert re.search("fitted .* its lead did not hold", printed_in(2))
    assert "./" not in printed_in(3), "no file of its folder holds a select example"
    assert done["spent_by"]["selection"]["calls"] == 90
    assert not any("ticket 90" in text_of(body) for body in server.requests)

    server.requests.clear()
    assert user("test", "run", "--json").json["winner"] == "honest"
    assert len({text_of(body) for body in server.requests if "ticket 120" in text_of(body)}) <= 30, (
        "only `worse` is new"
    )
    assert "selection" not in user.search(*settings, "run=plain").json["spent_by"]


@pytest.mark.fast
def test_in_simulation_the_check_helps_a_proposer_that_overfits_and_not_one_that_does_not():
    assert true_gains(0.6, "check, heeded", 40).mean() > true_gains(0.6, "no check", 40).mean()
    assert true_gains(0, "check, heeded", 40).mean() < true_gains(0, "no check", 40).mean()
