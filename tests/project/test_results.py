"""Tests of the published searches in `results/`, and of `make reproduce`, which replays them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import reproduce
from publish import publish
from published import RESULTS, pages, searches, write_pages
from support import DOWNLOADS, ROOT, harness, mirror, read_lines, write_lines

from metaharness.errors import UserError

FRONT_PAGE = "# Results\n\n<!-- figures -->\n<!-- end -->\n"
TWICE = harness("ctx.llm(input)\nreturn ['red', 'green', 'blue'][int(ctx.llm(input).text is not None)]")


@pytest.fixture
def real_downloads():
    """Let the test use the real local model and the public data sets."""
    os.environ.update(DOWNLOADS, METAHARNESS_MIRROR=str(mirror()))


@pytest.fixture
def results(user):
    """Run a search with a scripted model, publish it, and return the folder of results."""
    user.server.script = lambda body: "no idea"
    seeds = "seeds=[zero_shot,nearest_neighbour]"
    assert user.search(seeds, *user.proposer(f"write('twice', {TWICE!r})")).code == 0
    assert user("test", "test.also=[label_primed]").code == 0
    Path("results").mkdir()
    Path("results/README.md").write_text(FRONT_PAGE)
    publish(Path("run"), Path("results"))
    return Path("results")


def flip_a_score(file):
    first, *rest = read_lines(file)
    write_lines(file, [first | {"score": 1 - first["score"]}, *rest])


def test_the_pages_follow_from_the_scores_and_the_whole_is_small():
    assert len(searches(RESULTS)) == 4
    assert {page: page.read_text() for page in pages(RESULTS)} == pages(RESULTS)
    assert sum(file.stat().st_size for file in RESULTS.rglob("*") if file.is_file()) < 5e6


@pytest.mark.parametrize(
    ("arguments", "searches_replayed"),
    [
        ("--only 'classification-(full|tune).*winner' --examples 1", 2),
        pytest.param("--only winner --examples 10", 4, marks=pytest.mark.full),
    ],
)
def test_make_reproduce(real_downloads, arguments, searches_replayed):
    command = ["make", "-s", "-C", ROOT, f"PYTHON={sys.executable}", "reproduce", f"ARGS={arguments}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(set(re.findall(r"(?m)^ok +([\w-]+)/", done.stdout))) == searches_replayed


def test_the_real_model_finds_an_altered_score(real_downloads, capfd):
    results = Path(shutil.copytree(RESULTS, "results"))
    flip_a_score(results / "classification-tune/candidates/0001-zero_shot/test.jsonl")
    write_pages(results)
    assert reproduce.main(["--results", "results", "--only", "tune/0001", "--examples", "1"]) == 1
    assert re.findall(r"(?m)^(ok|FAILED) .*, (\w+): ", capfd.readouterr().out) == [("ok", "search"), ("FAILED", "test")]


def test_a_published_run_is_replayed_whole_and_no_reply_comes_from_a_cache(user, results, capfd):
    paid = len(user.server.requests)
    assert reproduce.main(["--results", str(results)]) == 0
    output = capfd.readouterr().out
    assert "run/the vote" in output
    assert "run/label_primed, test" in output
    assert "8 scores replayed" in output
    assert len(user.server.requests) >= 2 * paid - 2  # Checks of the server's health are not replayed.
    assert "ticket 9000" not in "".join(file.read_text() for file in results.rglob("*.*"))


def test_an_altered_page_score_or_harness_fails(results, capfd):
    def edit(file, old, new):
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new, 1))

    def drop_the_misses(file):
        write_lines(file, [row for row in read_lines(file) if row["score"]])

    winner = Path("run/candidates/0003-twice")
    vote = '"samples": 3,\n  "score": 0.'
    # Each alteration is listed under the message that it must cause.
    alterations = {
        "/README.md does not follow": lambda copy: edit(copy / "README.md", "33.3%", "43.3%"),
        "run/README.md does not follow": lambda copy: edit(copy / "run/README.md", "33.3%", "43.3%"),
        "twice, test: 33.3%": lambda copy: flip_a_score(copy / winner / "test.jsonl"),
        "twice, search: the published examples": lambda copy: drop_the_misses(copy / winner / "search.jsonl"),
        "twice, test: 0.0%": lambda copy: edit(copy / winner / "harness.py", "'green'", "'grey'"),
        "the vote: 0.0%": lambda copy: edit(copy / "run/search.json", vote, f"{vote}5"),
    }
    for number, (message, alter) in enumerate(alterations.items()):
        copy = shutil.copytree(results, Path(f"copy{number}"))
        alter(copy)
        if "README" not in message:  # Make the pages agree, so that only a replay can find the alteration.
            write_pages(copy)
        only = "0001" if "vote" in message else "winner"
        assert reproduce.main(["--results", str(copy), "--only", only]) == 1
        assert re.search(f"FAILED .*{message}", capfd.readouterr().out)


def test_a_harness_that_holds_a_row_is_not_published(user):
    row = "my card has not come in the post"
    write_lines("tickets/train.jsonl", [*read_lines("tickets/train.jsonl"), {"input": row, "target": "red"}])
    Path("pasted.py").write_text(harness("return ctx.llm('My card has not ' 'come in the post' + input).text"))
    assert user.search("seeds=[pasted.py,nearest_neighbour]").code == 0
    assert user("test").code == 0
    with pytest.raises(UserError, match="pasted holds a row"):
        publish(Path("run"), Path("results"))
    assert not Path("results").exists()
