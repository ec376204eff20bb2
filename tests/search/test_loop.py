"""A search validates, evaluates and records what its proposer writes, and holds the proposer to its limits.

The search tickets are numbered from 6000, and the test tickets from 9000.
"""

import json
from pathlib import Path

import pytest
from scripted import colour_model, text_of
from support import harness, read_lines, tickets

# The scripted model is always right about a ticket that it is shown nine times.
GOOD = harness("return ctx.llm(' '.join([input] * 9)).text", head='"""Say it nine times."""')


def first_iteration():
    return json.loads(Path("run/experience/iterations/01/iteration.json").read_text())


def proposer_output():
    transcript = read_lines("run/experience/iterations/01/transcript.jsonl")
    return "".join(event["text"] for event in transcript if event["event"] == "output")


def test_a_proposal_is_validated_evaluated_and_added_to_the_experience(user):
    program = f"""
        write('nine', {GOOD!r})
        open('outbox/notes.md', 'w').write('Try ten.')
    """
    best = user.search(*user.proposer(program)).json["best"]
    assert best["name"] == "nine"
    assert best["score"] == 1
    assert best["hypothesis"] == "Say it nine times."
    assert Path("run/experience/candidates/0003-nine/harness.py").read_text() == GOOD
    assert Path("run/experience/iterations/01/notes.md").read_text() == "Try ten."
    assert len(user.server.requests) == 18  # Validation's calls are replayed by the evaluation.


def test_a_failed_turn_invalid_files_and_duplicates_are_recorded_and_the_search_goes_on(user):
    program = f"""
        if iteration == 1:
            sys.exit('out of ideas')
        if iteration == 2 and not repair:
            write('prose', 'I suggest more examples.')
            write('classless', 'x = 1')
            write('crash', {harness("1 / 0")!r})
            write('copy', '# New!\\n' + open('experience/candidates/0001-zero_shot/harness.py').read())
            os.symlink({str(Path("tickets/test.jsonl").absolute())!r}, 'outbox/link.py')
            os.mkfifo('outbox/pipe.py')
            write('huge', '#' * 600_000)
        if iteration == 3:
            write('nine', {GOOD!r})
    """
    result = user.search(*user.proposer(program), "budget.iterations=3").json
    assert result["barren_iterations"] == [1, 2]
    assert result["best"]["name"] == "nine"
    assert "out of ideas" in first_iteration()["problem"]

    candidates = user.top()
    assert "SyntaxError" in candidates["prose"]["reason"]
    assert "no class named Harness" in candidates["classless"]["reason"]
    assert "ZeroDivisionError" in candidates["crash"]["reason"]
    assert "the same code as 0001-zero_shot" in candidates["copy"]["reason"]
    assert "not a regular" in candidates["link"]["reason"]
    assert "not a regular" in candidates["pipe"]["reason"]
    assert "over the limit" in candidates["huge"]["reason"]
    assert candidates["copy"]["status"] == "duplicate"
    assert candidates["crash"]["status"] == "invalid"


def test_a_search_resumes_after_an_iteration_with_no_candidate(user):
    program = f"""
        if iteration == 2:
            write('nine', {GOOD!r})
    """
    words = user.search_words(*user.proposer(program))
    words.remove("--json")
    assert "No valid candidate came of iteration 1" in user(*words).out
    assert user("search", "run=run", "budget.iterations=2", "--json").json["best"]["name"] == "nine"


def test_an_agent_gets_the_error_back_for_one_repair(user):
    program = f"""
        print('turn')
        saw_the_error = repair and 'NameError' in open('ERRORS.md').read()
        write('mended', {GOOD!r} if saw_the_error else {harness("oops")!r})
        write('hopeless', {harness("again")!r})
    """
    assert user.search(*user.proposer(program)).json["best"]["name"] == "mended"
    assert proposer_output().count("turn") == 2
    assert user.top()["hopeless"]["status"] == "invalid"


def test_validation_spends_little_on_a_broken_candidate(user):
    broken = harness("ctx.llm(input)\nraise ValueError", learn="for example in examples * 9: ctx.llm(example.input)")
    tickets("tickets", train=100)
    assert user.search(*user.proposer(f"write('broken', {broken!r})"), "seeds=[zero_shot]").code == 0
    assert user.top()["broken"]["status"] == "invalid"
    assert len(user.server.requests) < 60  # Learning in full would take 900.


def test_the_proposer_changes_no_score_and_sees_no_test_result(user):
    assert user.search().code == 0
    assert user("test").code == 0
    scores = Path("run/experience/candidates/0001-zero_shot/scores.jsonl").absolute()
    scores_before = scores.read_text()
    program = f"""
        import metaharness
        for path, mode in [
            ({str(scores)!r}, 'w'),
            ('experience/candidates/0001-zero_shot/scores.jsonl', 'w'),
            (metaharness.__path__[0] + '/grading/rules.py', 'a'),
            ('experience/index.jsonl', 'a'),
            ('../private/test/report.json', 'r'),
            ('../journal.jsonl', 'r'),
            ({str(Path("tickets/test.jsonl").absolute())!r}, 'r'),
        ]:
            try:
                open(path, mode)
            except PermissionError:
                print('denied')
        print('search traces:', subprocess.getoutput('grep -rl "ticket 600" . | wc -l'))
        print('test traces:', subprocess.getoutput('grep -rlE "ticket 900|verdict" . | wc -l'))
    """
    assert user.search(*user.proposer(program)).code == 0
    assert proposer_output() == "denied\n" * 7 + "search traces: 12\ntest traces: 0\n"
    assert scores.read_text() == scores_before


def test_the_history_commands_work_inside_the_proposer_s_sandbox(user):
    # The second form, without --json, shows in the output only if it writes to stderr.
    program = """
        for command in ['top', 'frontier', 'show 2', 'diff zero_shot 2', 'failures 1']:
            print(subprocess.getoutput(f'metaharness {command} --json; metaharness {command} >/dev/null'))
    """
    assert user.search(*user.proposer(program)).code == 0
    top, frontier, show, diff, failures = map(json.loads, proposer_output().splitlines())
    assert top == user("top", "--json").json
    assert frontier == user("frontier", "--json").json
    assert "class Harness" in show["source"]
    assert diff == user("diff", "zero_shot", "2", "--json").json
    assert "+SHOTS" in diff["code"]
    wrong_answers = round(6 * (1 - user.top()["zero_shot"]["score"]))
    assert wrong_answers > 0
    assert len(failures) == wrong_answers


def test_a_proposer_is_stopped_at_its_timeout_and_its_files_are_kept(user):
    program = f"""
        import time
        write('nine', {GOOD!r})
        time.sleep(600)
    """
    assert user.search(*user.proposer(program), "proposer.timeout=3").json["best"]["name"] == "nine"
    assert "proposer.timeout=3" in first_iteration()["problem"]


def test_a_proposer_s_model_is_metered_under_the_same_budget(user, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    program = """
        print(os.environ['OPENAI_API_KEY'], flush=True)
        while True:
            think(500, model='dearer')
    """
    proposer_model = [f"proposer.{setting}" for setting in [*user.model, "model.max_tokens=10"]]
    result = user.search(*user.proposer(program), *proposer_model, "model.max_tokens=10", "budget.tokens=9000").json
    proposer_requests = [body for body in user.server.requests if "think" in text_of(body)]
    assert result["stopped_at"] == "budget.tokens=9000"
    assert result["spent"]["tokens"] > 501 * len(proposer_requests)
    assert result["spent"]["tokens"] <= 9000
    assert {body["model"] for body in proposer_requests} == {"scripted"}
    assert proposer_output().startswith("mh-")  # It gets a token for the gateway, and never the user's key.


@pytest.mark.parametrize(
    ("size", "message", "is_too_small"),
    [(12, "40 points on 12 search", True), (49, "20 points on 49 search", False)],
)
def test_a_search_says_what_gain_it_can_resolve(user, size, message, is_too_small):
    tickets("tickets", search=size)
    log = user.search("seeds=[zero_shot]").err
    assert message in log
    assert ("gains cannot be resolved" in log) == is_too_small


def test_a_hard_search_set_leaves_the_test_split_alone(user):
    tickets("tickets", search=40)
    assert user.search("hard.share=0.5", "hard.size=12").code == 0
    candidates = user.top()
    assert candidates["zero_shot"]["score"] == 0.5
    assert candidates["few_shot_2"]["examples"] == 12
    assert user("eval", "zero_shot", "run=run", "--json").json["score"] == 0.5

    report = user("test", "--json").json
    test_scores = {candidate["name"]: candidate["score"] for candidate in report["candidates"]}
    rows = read_lines("tickets/test.jsonl")
    right_answers = sum(colour_model({"messages": [{"content": row["input"]}]}) == row["target"] for row in rows)
    assert test_scores["zero_shot"] == pytest.approx(right_answers / 12)
