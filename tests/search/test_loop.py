"""The search, its proposers and its history."""

import json
from pathlib import Path

import pytest
from scripted import text_of
from support import harness, read_lines, tickets

from metaharness.report.terminal import left, print_table, right

GOOD = harness("return ctx.llm(' '.join([input] * 9)).text", head='"""Say it nine times."""')


def account(number=1):
    return json.loads(Path(f"run/experience/iterations/{number:02}/iteration.json").read_text())


def printed(number=1):
    transcript = read_lines(f"run/experience/iterations/{number:02}/transcript.jsonl")
    return "".join(event["text"] for event in transcript if event["event"] == "output")


def test_tune_writes_real_harnesses_and_finds_more_shots_help(user):
    tickets("tickets", train=40, search=20)
    done = user.search("budget.iterations=4", "racing=false")
    assert "not the paper's proposer" in done.err
    assert [each["status"] for each in user.top().values()] == ["complete"] * 10
    assert done.json["best"]["score"] > user.top()["few_shot_2"]["score"]
    code = user("show", done.json["best"]["id"], "--json").json["source"]
    assert user.eval(code).json["score"] == done.json["best"]["score"]


def test_tune_explores_any_declared_constant_and_says_when_none_is_left(user):
    head = "from typing import Annotated\nfrom metaharness.harness import Range\nTIMES: Annotated[int, Range(1, 3)] = 1"
    Path("mine.py").write_text(harness("return ctx.llm(f'{input} ' * TIMES).text", head=head))
    assert user.search("seeds=[mine.py]", "budget.iterations=2").json["barren_iterations"] == [2]
    assert sorted(each["context_tokens"] for each in user.top().values()) == [2, 4, 6]
    assert "no more untried values" in account(2)["problem"]


def test_tune_with_nothing_to_tune_is_refused_before_spending(user):
    assert "constant to tune" in user.search("seeds=[zero_shot]", "budget.iterations=1").mistake
    assert user.server.requests == []


def test_a_proposal_is_validated_evaluated_and_filed(user):
    best = user.search(*user.proposer(f"write('nine', {GOOD!r}); open('outbox/notes.md', 'w').write('Try ten.')")).json[
        "best"
    ]
    assert (best["name"], best["score"], best["hypothesis"]) == ("nine", 1, "Say it nine times.")
    assert Path("run/experience/candidates/0003-nine/harness.py").read_text() == GOOD
    assert Path("run/experience/iterations/01/notes.md").read_text() == "Try ten."
    assert len(user.server.requests) == 18  # Validation's calls are replayed by the evaluation.


def test_nothing_rubbish_and_duplicates_are_recorded_and_the_search_goes_on(user):
    program = f"""
        if iteration == 1: sys.exit('out of ideas')
        if iteration == 2 and not repair:
            write('prose', 'I suggest more examples.')
            write('classless', 'x = 1')
            write('crash', {harness("1 / 0")!r})
            write('copy', '# New!\\n' + open('experience/candidates/0001-zero_shot/harness.py').read())
            os.symlink({str(Path("tickets/test.jsonl").absolute())!r}, 'outbox/link.py')
            os.mkfifo('outbox/pipe.py')
            write('huge', '#' * 600_000)
        if iteration == 3: write('nine', {GOOD!r})
    """
    done = user.search(*user.proposer(program), "budget.iterations=3").json
    assert (done["barren_iterations"], done["best"]["name"]) == ([1, 2], "nine")
    assert "out of ideas" in account(1)["problem"]
    expected = {
        "prose": "SyntaxError",
        "classless": "no class named Harness",
        "crash": "ZeroDivisionError",
        "copy": "the same code as 0001-zero_shot",
        "link": "not a regular",
        "pipe": "not a regular",
        "huge": "over the limit",
    }
    top = user.top()
    assert {name: reason in top[name]["reason"] for name, reason in expected.items()} == dict.fromkeys(expected, True)
    assert (top["copy"]["status"], top["crash"]["status"]) == ("duplicate", "invalid")


def test_resumed_after_failed_proposals_it_goes_on(user):
    proposer = user.proposer(f"iteration == 2 and write('nine', {GOOD!r})")
    words = [word for word in user.search_words(*proposer) if word != "--json"]
    assert "No valid candidate came of iteration 1" in user(*words).out
    assert user("search", "run=run", "budget.iterations=2", "--json").json["best"]["name"] == "nine"


def test_an_agent_gets_the_error_back_for_one_repair(user):
    program = f"""
        print('turn')
        mended = repair and 'NameError' in open('ERRORS.md').read()
        write('mended', {GOOD!r} if mended else {harness("oops")!r})
        write('hopeless', {harness("again")!r})
    """
    assert user.search(*user.proposer(program)).json["best"]["name"] == "mended"
    assert (printed().count("turn"), user.top()["hopeless"]["status"]) == (2, "invalid")


def test_validation_spends_little_on_a_broken_candidate(user):
    broken = harness("ctx.llm(input)\nraise ValueError", learn="for e in examples * 9: ctx.llm(e.input)")
    tickets("tickets", train=100)
    assert user.search(*user.proposer(f"write('broken', {broken!r})"), "seeds=[zero_shot]").code == 0
    assert user.top()["broken"]["status"] == "invalid"
    assert len(user.server.requests) < 60  # Learning in full would take 900.


def test_the_proposer_changes_no_score_and_sees_no_test_result(user):
    assert user.search().code == user("test").code == 0
    scores = Path("run/experience/candidates/0001-zero_shot/scores.jsonl").absolute()
    before = scores.read_text()
    program = f"""
        import metaharness
        graders = metaharness.__path__[0] + '/grading/rules.py'
        for path, mode in [
            ({str(scores)!r}, 'w'), ('experience/candidates/0001-zero_shot/scores.jsonl', 'w'), (graders, 'a'),
            ('experience/index.jsonl', 'a'), ('../private/test/report.json', 'r'), ('../journal.jsonl', 'r'),
            ({str(Path("tickets/test.jsonl").absolute())!r}, 'r'),
        ]:
            try: open(path, mode)
            except PermissionError: print('denied')
        print('search traces:', subprocess.getoutput('grep -rl "ticket 600" . | wc -l'))
        print('test traces:', subprocess.getoutput('grep -rlE "ticket 900|verdict" . | wc -l'))
    """
    assert user.search(*user.proposer(program)).code == 0
    assert printed() == "denied\n" * 7 + "search traces: 12\ntest traces: 0\n"
    assert scores.read_text() == before


def test_the_history_commands_work_inside_the_proposer_s_sandbox(user):
    commands = ["top", "frontier", "show 2", "diff zero_shot 2", "failures 1"]
    program = (
        f"for c in {commands}: print(subprocess.getoutput(f'metaharness {{c}} --json; metaharness {{c}} >/dev/null'))"
    )
    assert user.search(*user.proposer(program)).code == 0
    top, frontier, show, diff, failures = map(json.loads, printed().splitlines())
    assert (top, frontier, diff) == tuple(user(*each.split(), "--json").json for each in [*commands[:2], commands[3]])
    assert "class Harness" in show["source"]
    assert len(failures) == round(6 * (1 - user.top()["zero_shot"]["score"])) > 0
    assert "+SHOTS" in diff["code"]


def test_a_proposer_is_stopped_at_its_timeout_and_its_files_are_kept(user):
    proposer = user.proposer(f"write('nine', {GOOD!r})\nimport time; time.sleep(600)")
    assert user.search(*proposer, "proposer.timeout=3").json["best"]["name"] == "nine"
    assert "proposer.timeout=3" in account()["problem"]


def test_a_proposer_s_model_is_metered_under_the_one_budget(user, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    program = """
        print(os.environ['OPENAI_API_KEY'], flush=True)
        while True: think(500, model='dearer')
    """
    model = [f"proposer.{setting}" for setting in [*user.model, "model.max_tokens=10"]]
    done = user.search(*user.proposer(program), *model, "model.max_tokens=10", "budget.tokens=9000").json
    thoughts = [body for body in user.server.requests if "think" in text_of(body)]
    assert done["stopped_at"] == "budget.tokens=9000"
    assert 501 * len(thoughts) < done["spent"]["tokens"] <= 9000
    assert {body["model"] for body in thoughts} == {"scripted"}
    assert printed().startswith("mh-")


def test_a_control_is_listed_and_tested_but_never_wins(user):
    Path("oracle.py").write_text(harness("return ['red', 'green', 'blue'][int(input.split()[1]) % 3]"))
    assert user.search("seeds=[oracle.py,zero_shot]").json["best"]["name"] == "zero_shot"
    assert user.top()["oracle"]["control"]
    assert [each["name"] for each in user("frontier", "--json").json] == ["zero_shot"]
    assert "The control oracle, which calls no model, scores 100.0%: it beats zero_shot" in user("test").out


def test_a_seed_that_wins_is_no_clear_gain(user):
    assert user.search().code == 0
    held = user("test", "--json").json
    assert (held["winner"], held["gain"], held["verdict"]) == (held["baseline"], 0, "no clear gain")


@pytest.mark.parametrize(("holds", "verdict"), [(True, "gain"), (False, "loss")])
def test_the_winner_is_fixed_on_search_scores_and_judged_on_the_test(user, holds, verdict):
    tickets("tickets", test=45)
    code = GOOD if holds else harness("return ctx.llm(' '.join([input] * 9)).text if 'ticket 6' in input else ''")
    assert user.search(*user.proposer(f"write('new', {code!r})")).code == 0
    assert not any("ticket 90" in text_of(body) for body in user.server.requests)
    held = user("test", "run", "--json").json
    scores = {each["name"]: each["score"] for each in held["candidates"]}
    assert (held["winner"], held["verdict"]) == ("new", verdict)
    assert held["gain"] == pytest.approx(scores["new"] - scores[held["baseline"]])
    assert held["interval"][0] < held["gain"] < held["interval"][1]
    paid = len(user.server.requests)
    assert (user("test", "--json").json, len(user.server.requests)) == (held | {"opened": 2}, paid)


def test_text_from_a_model_stays_text_in_the_terminal(user):
    user.server.script = lambda body: "\x1b[2J[bold]x[/nonsense]"
    assert user.search().code == 0
    assert r"\x1b[2J[bold]x[/nonsense]" in user("failures", "1").out


def test_a_long_table_is_aligned_and_inert(capsys):
    print_table(right("id") + left("name"), [[id, "\x1b[2J"] for id in range(101)])
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[1], lines[-1]) == (" id  name", r"  0  \x1b[2J", r"100  \x1b[2J")
