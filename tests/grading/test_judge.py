"""A judge's verdict is read however it is laid out, and one answer that it will not grade does not stop a run."""

import pytest
from scripted import Http, chat_response, text_of
from support import harness, trace

ECHO = harness("ctx.llm(input)\nreturn input")


def judged_by(user, script):
    user.server.script = lambda body: script(body) if "RESPONSE-" in text_of(body) else "red"
    judge = ["task.judge=openai", "task.judge.name=judge", f"task.judge.base_url={user.server.url}/v1"]
    return user.eval(ECHO, *judge, "data.grader=judge")


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("It matches.\n\n**Verdict:**\n\nCorrect", 1),
        ("Verdict: correct. Well done!\nAsk if you need more.", 1),
        ("Verdict: Correct answer is blue, so it is wrong.\nVerdict: incorrect, sadly", 0),
        ("My verdict is: not correct, since the colour differs.", 0),
        ('I must end with "Verdict: correct" or "Verdict: incorrect".\nVerdict: _incorrect_\nThat is all.', 0),
    ],
)
def test_a_verdict_is_read(user, reply, score):
    result = judged_by(user, lambda body: reply).json
    assert result["score"] == score
    assert result["ungraded"] == 0


@pytest.mark.parametrize(
    "refusal", [chat_response({"finish_reason": "content_filter"}), Http(400, "content_filter"), "I would rather not."]
)
def test_one_answer_that_the_judge_refuses_is_reported_as_not_graded(user, refusal):
    result = judged_by(user, lambda body: refusal if "6000" in text_of(body) else "Verdict: correct").json
    assert result["ungraded"] == 1
    assert result["score"] == pytest.approx(5 / 6)
    assert trace(result)[-1]["feedback"].startswith("not graded")


def test_a_judge_that_never_gives_a_verdict_stops_the_run(user):
    assert judged_by(user, lambda body: "I would rather not.").code == 3
