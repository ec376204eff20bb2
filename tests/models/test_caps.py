"""Whatever may have been billed is counted, so a cap holds."""

import pytest
from scripted import CutOff, Http, text_of
from support import harness, tickets

ONE_CALL = harness("return ctx.llm(input).text")
A_CENT_A_TOKEN = ["model.price.input=10000", "model.price.output=10000"]


LOST_REPLIES = {"cut": CutOff(), "bad": Http(200, '{"choices": [{"mess'), "502": Http(502), "504": Http(504)}
WITHOUT_USAGE = {
    "late error": Http(200, '{"choices": [{"error": {"code": 500}}]}'),
    "all reasoning": Http(200, '{"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}'),
}


@pytest.mark.parametrize(
    ("provider", "fault"),
    [("openai", fault) for fault in LOST_REPLIES | WITHOUT_USAGE] + [("anthropic", fault) for fault in LOST_REPLIES],
)
def test_a_reply_that_is_lost_counts_at_its_worst_case(user, monkeypatch, provider, fault):
    if provider == "anthropic":
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
        user.model = ["model=anthropic", f"model.base_url={user.server.url}"]
    user.server.script = lambda body: (LOST_REPLIES | WITHOUT_USAGE)[fault]
    done = user.search(*A_CENT_A_TOKEN, "seeds=[zero_shot]", "model.max_tokens=100", "budget.usd=7").json
    generated_usd = sum(0.01 * (len(text_of(body).split()) + body["max_tokens"]) for body in user.server.requests)
    assert done["stopped_at"] == "budget.usd=7"
    assert generated_usd <= done["spent"]["usd"] <= 7


@pytest.mark.parametrize(("template_tokens", "cap"), [(80, 60), (3000, 900)])
def test_the_cap_holds_whatever_the_chat_template_adds(user, template_tokens, cap):
    tickets("tickets", search=128)
    user.server.count = lambda text: len(text.split()) + template_tokens
    user.server.delay = 0.1
    stopped = user.eval(ONE_CALL, *A_CENT_A_TOKEN, "model.max_tokens=1", "model.concurrency=128", f"budget.usd={cap}")
    billed_usd = sum(0.01 * (user.server.count(text_of(body)) + 1) for body in user.server.requests)
    assert stopped.code == 3
    assert 0.8 * cap < billed_usd <= cap


def test_an_agent_cannot_pass_the_cap_with_a_second_limit(user, mind):
    proposer = user.proposer("think(1, max_tokens=1, max_completion_tokens=900000)")
    done = user.search(*proposer, *mind.openai, "budget.tokens=100000").json
    assert done["stopped_at"] == "budget.tokens=100000"
    assert mind.requests == []
