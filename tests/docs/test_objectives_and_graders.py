"""The tutorials in docs/objectives.md and docs/graders.md work as they are written there."""

import csv
import json
import re
from pathlib import Path

from scripted import text_of
from support import mirror, read_lines
from tutorials import follow


def test_banking77_on_macro_f1_with_must_pass_cases_and_a_limit_on_seconds(server, monkeypatch):
    monkeypatch.setenv("METAHARNESS_MIRROR", str(mirror()))
    intents = {"My card was stolen.": "lost_or_stolen_card", "I want to change my PIN.": "change_pin"}
    for file in mirror().glob("PolyAI-LDN/*/*/banking_data/*.csv"):
        for row in csv.DictReader(file.open(encoding="utf-8")):
            intents[" ".join(row["text"].split())] = row["category"]

    def script(body):
        """Know the intent of a message only if the prompt shows it for another."""
        last_turn = body["messages"][-1]["content"]
        message = " ".join(last_turn.rpartition("Input: ")[2].removesuffix("Answer:").split())
        intent = intents.get(message, "unknown")
        is_shown = re.search(rf"(?im)^(Answer: )?{re.escape(intent)}$", text_of(body))
        return intent if is_shown else "card_arrival"

    server.script = script
    output = follow("objectives.md", "Routing intents", server)
    assert "Racing is off" in output
    assert "cannot win: fails 2 must-pass cases" in output
    assert "Verdict: gain." in output
    assert "in macro_f1" in output


def test_extraction_with_partial_credit_and_a_judge(server):
    def script(body):
        """As the harness's model, read the first document that is shown. As the judge, give half marks."""
        text = text_of(body)
        if "RESPONSE-" in text:
            return "It is partly right. Score: 5/10"
        document = text.split("\n\n")[1]
        supplier = re.search(r"[A-Z][a-z]{6,} [A-Z][a-z]+", document).group()
        return json.dumps({"supplier": supplier, "amount": int(re.search(r"(\d+) euros", document)[1]), "reason": "?"})

    server.script = script
    output = follow("graders.md", "Extraction, with a judge", server)
    assert "Verdict: " in output
    assert "judge: " in output
    seed, *_ = read_lines(next(Path("invoices/runs").glob("*/experience/index.jsonl")))
    assert seed["failed"] == 0
    assert seed["metrics"]["reason"] == 0.5
    assert 0 < seed["metrics"]["amount"] < 1


def test_a_conversation_with_tools_that_keep_state(server):
    def script(body):
        """Understand what the customer wants, but know nothing of the rules."""
        message = re.search("Customer: (.*)", text_of(body))[1]
        wish = "change address"
        if re.search("no longer|cancel|mistake", message):
            wish = "cancel"
        elif re.search("back|refund", message):
            wish = "refund"
        return json.dumps({"answer": wish}) if "response_format" in body else wish

    server.script = script
    output = follow("graders.md", "A conversation, with state", server)
    assert "Verdict: gain." in output
    report = json.loads(next(Path("desk/runs").glob("*/private/test/report.json")).read_text())
    assert report["candidates"][0]["score"] == 1
    assert report["candidates"][0]["metrics"]["questions"] > 1
