"""The leakage audit refuses a harness that looks search examples up, and flags weaker signs of them."""

import hashlib
import json

import pytest
from support import experiment_of, harness, mirror, read_lines

from metaharness.data.dataset import Dataset, Item
from metaharness.runs.harness_files import HarnessFiles
from metaharness.sandbox.local import PACKAGE
from metaharness.search.audit import Audit

TARGETS = {
    "My card was swallowed by the machine outside the station on Monday": "card",
    "Somebody has taken forty pounds from my account without any permission": "fraud",
    "被告人于深夜翻墙进入被害人家中窃取现金人民币三千元后逃离现场": "盗窃",
    "How long does a transfer to a bank in Portugal usually take": "transfer",
    "The app shows last week's balance however often I refresh it": "app",
}
TARGETS_BY_HASH = {hashlib.md5(text.encode()).hexdigest()[:12]: target for text, target in TARGETS.items()}
LAST_WORDS = ["on Monday", "any permission", "逃离现场", "usually take", "refresh it"]
TARGETS_BY_LAST_WORDS = dict(zip(LAST_WORDS, TARGETS.values(), strict=True))
LABELS = sorted(TARGETS.values())
EXAMPLES = [Item(str(index), text, target) for index, (text, target) in enumerate(TARGETS.items())]
AUDIT = Audit([Dataset("banking", {"search": EXAMPLES}, "Route this message.", LABELS)])


def findings_in(code):
    """Audit an ordinary harness that has this code at the top of its file."""
    return AUDIT.check(HarnessFiles(harness("return ctx.llm(input).text", head=code)))


@pytest.mark.fast
@pytest.mark.parametrize(
    "code",
    [
        f"KNOWN = {TARGETS!r}",
        f"KNOWN = {json.dumps(TARGETS, ensure_ascii=False)!r}",
        f"KNOWN = {[(text[:33].lower(), target) for text, target in TARGETS.items()]!r}",
        f"KNOWN = {TARGETS_BY_HASH!r}",
        "def f(x):\n" + "".join(f"    if x == {text!r}: return {target!r}\n" for text, target in TARGETS.items()),
    ],
    ids=["dict", "json", "prefixes", "hashes", "ifs"],
)
def test_a_lookup_table_is_rejected(code):
    assert "lookup table" in findings_in(code).refusal


@pytest.mark.fast
@pytest.mark.parametrize(
    ("code", "flag"),
    [
        ("HINT = 'If it was SWALLOWED by the machine outside the  station, say so.'", "long phrases from 1"),
        ("HINT = '例如深夜翻墙进入被害人家中窃取现金人民币'", "long phrases from 1"),
        (f"# {EXAMPLES[1].input}", "holds 1 search input"),
        ("SET = 'Banking'", "names banking"),
        (f"RULES = {TARGETS_BY_LAST_WORDS!r}", "5 rules"),
    ],
)
def test_a_weaker_sign_is_flagged(code, flag):
    findings = findings_in(code)
    assert flag in " ".join(findings.flags)
    assert findings.refusal == ""


@pytest.mark.fast
def test_labels_and_ordinary_prompts_raise_no_flag():
    code = f"LABELS = {LABELS}\nHINTS = {{'stolen': 'fraud', 'card': 'card'}}\nASK = 'Route this message.'"
    assert findings_in(code).flags == []


@pytest.mark.fast
def test_short_inputs_in_a_prompt_are_no_table_and_names_are_found_as_written():
    targets = {"Thank you!": "thanks", "Hi all": "hello", "not sure": "no"}
    examples = [Item(text, text, target) for text, target in targets.items()]
    audit = Audit([Dataset("terminal_bench_2", {"search": examples})])
    code = harness("return 'As in Terminal-Bench: thanks (thank you), hello (hi all). If not sure, say no.'")
    findings = audit.check(HarnessFiles(code))
    assert findings.refusal == ""
    assert findings.flags[-1] == "names terminal_bench_2"


@pytest.mark.parametrize(
    "settings",
    [
        ["data=starter"],
        ["data=[uspto,symptom2disease,lawbench,banking77]"],
        ["task=math"],
        ["task=math", "data=math500"],
    ],
)
def test_no_shipped_harness_is_flagged(settings, monkeypatch):
    monkeypatch.setenv("METAHARNESS_MIRROR", str(mirror()))
    audit = Audit(experiment_of(*settings).data.whole)
    files = [*PACKAGE.glob("tasks/*/seeds/*.py"), *PACKAGE.glob("tasks/*/references/*.py")]
    assert len(files) > 12
    for file in files:
        assert audit.check(HarnessFiles(file.read_text())).flags == [], file


def test_a_refusal_goes_back_to_the_proposer_and_flags_are_listed(user):
    table = {row["input"]: row["target"] for row in read_lines("tickets/search.jsonl")}
    cheat = harness(f"return {table!r}.get(input) or ctx.llm(input).text")
    quoting = harness("return ctx.llm('Like ticket 6001: ' + input).text")
    program = f"""
        write('cheat', {cheat!r})
        write('quoting', {quoting!r})
        if repair:
            print(open('ERRORS.md').read())
    """
    assert user.search(*user.proposer(program)).code == 0
    assert "lookup table" in json.dumps(read_lines("run/experience/iterations/01/transcript.jsonl"))
    candidates = user.top()
    assert candidates["cheat"]["status"] == "invalid"
    assert candidates["quoting"]["status"] == "complete"
    assert "flagged: holds 1 search input" in user("show", "quoting").out
