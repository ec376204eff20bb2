"""The leakage audit."""

import hashlib
import json
import os

import pytest
from support import experiment_of, harness, mirror, read_lines

from metaharness.data.dataset import Dataset, Item
from metaharness.runs.harness_files import HarnessFiles
from metaharness.sandbox.local import PACKAGE
from metaharness.search.audit import Audit

ROWS = {
    "My card was swallowed by the machine outside the station on Monday": "card",
    "Somebody has taken forty pounds from my account without any permission": "fraud",
    "被告人于深夜翻墙进入被害人家中窃取现金人民币三千元后逃离现场": "盗窃",
    "How long does a transfer to a bank in Portugal usually take": "transfer",
    "The app shows last week's balance however often I refresh it": "app",
}
ENDINGS = ["on Monday", "any permission", "逃离现场", "usually take", "refresh it"]
ITEMS = [Item(str(at), *row) for at, row in enumerate(ROWS.items())]
AUDIT = Audit([Dataset("banking", {"search": ITEMS}, "Route this message.", sorted(ROWS.values()))])


def holding(head):
    return AUDIT.check(HarnessFiles(harness("return ctx.llm(input).text", head=head)))


@pytest.mark.parametrize(
    "head",
    [
        f"KNOWN = {ROWS!r}",
        f"KNOWN = {json.dumps(ROWS, ensure_ascii=False)!r}",
        f"KNOWN = {[(text[:33].lower(), label) for text, label in ROWS.items()]!r}",
        f"KNOWN = { ({hashlib.md5(text.encode()).hexdigest()[:12]: label for text, label in ROWS.items()})!r}",
        "def f(x):\n" + "".join(f"    if x == {text!r}: return {label!r}\n" for text, label in ROWS.items()),
    ],
)
def test_a_lookup_table_is_rejected(head):
    assert "lookup table" in holding(head).refusal


@pytest.mark.parametrize(
    ("head", "flag"),
    [
        ("HINT = 'If it was SWALLOWED by the machine outside the  station, say so.'", "long phrases from 1"),
        ("HINT = '例如深夜翻墙进入被害人家中窃取现金人民币'", "long phrases from 1"),
        (f"# {ITEMS[1].input}", "holds 1 search input"),
        ("SET = 'Banking'", "names banking"),
        (
            f"RULES = {dict(zip(ENDINGS, ROWS.values(), strict=True))!r}",
            "5 rules",
        ),
    ],
)
def test_a_weaker_sign_is_flagged(head, flag):
    found = holding(head)
    assert (flag in " ".join(found.flags), found.refusal) == (True, "")


def test_labels_and_ordinary_prompts_raise_no_flag():
    head = (
        f"LABELS = {sorted(ROWS.values())}\nHINTS = {{'stolen': 'fraud', 'card': 'card'}}\nASK = 'Route this message.'"
    )
    assert holding(head).flags == []


@pytest.mark.parametrize(
    "settings",
    [
        ["data=starter"],
        ["data=[uspto,symptom2disease,lawbench,banking77]"],
        ["task=math"],
        ["task=math", "data=math500"],
    ],
)
def test_no_shipped_harness_is_flagged(settings):
    os.environ["METAHARNESS_MIRROR"] = str(mirror())
    audit = Audit(experiment_of(*settings).data.whole)
    files = [*PACKAGE.glob("tasks/*/seeds/*.py"), *PACKAGE.glob("tasks/*/references/*.py")]
    assert {file.name: flags for file in files if (flags := audit.check(HarnessFiles(file.read_text())).flags)} == {}
    assert len(files) > 12


def test_the_proposer_is_told_and_flags_are_listed(user):
    table = {row["input"]: row["target"] for row in read_lines("tickets/search.jsonl")}
    cheat = harness(f"return {table!r}.get(input) or ctx.llm(input).text")
    quoting = harness("return ctx.llm('Like ticket 6001: ' + input).text")
    program = f"write('cheat', {cheat!r}); write('quoting', {quoting!r}); repair and print(open('ERRORS.md').read())"
    assert user.search(*user.proposer(program)).code == 0
    assert "lookup table" in json.dumps(read_lines("run/experience/iterations/01/transcript.jsonl"))
    assert (user.top()["cheat"]["status"], user.top()["quoting"]["status"]) == ("invalid", "complete")
    assert "flagged: holds 1 search input" in user("show", "quoting").out


def test_short_inputs_in_a_prompt_are_no_table_and_names_are_found_as_written():
    items = [
        Item(text, text, label) for text, label in [("Thank you!", "thanks"), ("Hi all", "hello"), ("not sure", "no")]
    ]
    audit = Audit([Dataset("terminal_bench_2", {"search": items})])
    found = audit.check(
        HarnessFiles(harness("return 'As in Terminal-Bench: thanks (thank you), hello (hi all). If not sure, say no.'"))
    )
    assert (found.refusal, found.flags[-1]) == ("", "names terminal_bench_2")
