"""The journal's typed events, and candidates that are sets of files."""

import json
import tarfile
from pathlib import Path

import pytest
from support import ROOT

from metaharness.runs import events
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.history import History
from metaharness.runs.journal import Journal, read_lines
from metaharness.runs.records import Outcome, Proposal, Result
from metaharness.runs.run import Run
from metaharness.runs.views import copy_view

pytestmark = pytest.mark.fast

ONE_FILE = HarnessFiles("class Harness: pass\n")
THREE_FILES = HarnessFiles(ONE_FILE.source, {"prompts/route.txt": "Route this.\n", "rules.py": "LIMIT = 1\n"})
RESULT = Result.of([Outcome("set", "0001", 1, 1.0, False, 1, 10, 2, 0)])
TURN = events.ProposerTurn(proposer="agent", confined=True, cost={"calls": 1}, files_read=["SKILL.md"])
EVENTS = [
    events.Started(["seed=1"], "landlock", False, {"python": "3.11"}),
    events.Proposed(0, {1: Proposal("seed", ONE_FILE, "file", flags=[], parents=[])}),
    events.Evaluated(1, RESULT, 0.5),
    events.Asked(1, "/turn"),
    events.Proposed(
        1,
        {
            2: Proposal("a", THREE_FILES, "ask", flags=[], parents=[]),
            3: Proposal("b", ONE_FILE, "ask", flags=[], parents=[]),
        },
        TURN,
    ),
    events.RacedOut(2, "behind", 0.7),
    events.Stopped([3], "the cap"),
    events.HeldOutOpened(1, 1),
]


@pytest.fixture
def run():
    run = Run(Path("run"))
    for event in EVENTS:
        run.record(event)
    return run


@pytest.mark.parametrize("event", EVENTS, ids=lambda event: type(event).__name__)
def test_an_event_comes_back_as_it_was_stored(event):
    assert events.from_line(json.loads(json.dumps(events.to_line(event, 1.5)))) == event


def test_the_state_follows_from_the_journal_alone(run):
    Path("copy").mkdir()
    Path("copy/journal.jsonl").write_bytes(Path("run/journal.jsonl").read_bytes())
    copy = Run(Path("copy"))
    assert [candidate.status for candidate in copy.candidates.values()] == ["complete", "partial", "stopped"]
    assert copy.experience.candidates() == run.experience.candidates()
    assert copy.iterations[1].turn == TURN
    assert not copy.priced


def test_an_evaluation_after_the_test_outdates_it(run):
    assert not run.searched_since_test
    run.record(events.Evaluated(3, RESULT, 0.9))
    assert History(run.path).searched_since_test


def test_an_event_of_a_later_release_is_passed_over(run):
    Journal(Path("run/journal.jsonl")).append({"event": "invented", "seconds": 9})
    assert History(run.path).candidates == run.candidates


def test_every_event_that_a_release_stored_is_known():
    for number, path in enumerate((ROOT / "tests/releases").rglob("*.tar.xz")):
        with tarfile.open(path) as archive:
            journals = [member for member in archive if member.name.endswith("journal.jsonl")]
            archive.extractall(str(number), journals, filter="data")
    lines = [line for journal in Path().rglob("journal.jsonl") for line in read_lines(journal)]
    assert len({line["event"] for line in lines}) >= 4
    assert all(events.from_line(line) for line in lines)


def test_a_candidate_keeps_all_of_its_files_in_every_view(run):
    assert run.experience.files(run.candidates[2]) == THREE_FILES
    copy_view(run.experience.path, Path("view"), "scores", hard_links=False)
    assert HarnessFiles.read_from(Path("view/candidates/0002-a")) == THREE_FILES


def test_a_change_in_any_file_makes_another_candidate_and_shows_in_the_diff(run):
    assert THREE_FILES.fingerprint() != ONE_FILE.fingerprint()
    assert THREE_FILES.identity != ONE_FILE.identity
    change = run.experience.diff(run.candidates[1], run.candidates[2])["code"]
    assert "+++ 0002-a/prompts/route.txt" in change
    assert "+LIMIT = 1" in change
