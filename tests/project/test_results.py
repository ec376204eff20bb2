"""Tests of the published searches in `results/`, and of `make reproduce`, which replays them."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import reproduce
from applications import GOOD_PROMPT, AppUser
from format_misses import ends_in_number, names_only
from publish import publish
from published import RESULTS, PublishedSearch, searches
from result_pages import gain_cell, pages, write_pages
from support import DOWNLOADS, ROOT, harness, mirror, read_lines, write_lines

from metaharness.errors import UserError
from metaharness.heldout.statistics import gain_between

FRONT_PAGE = "# Results\n\n<!-- figures -->\n<!-- end -->\n"
TABLE_ROW = re.compile(r"^\|.*", re.MULTILINE)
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


def scores_in(file_name):
    return {"gsm8k": {line["example"]: line["score"] for line in read_lines(RESULTS / file_name)}}


def cell_between(scores, other):
    return gain_cell(gain_between([scores], [other]))


def test_the_figures_on_one_processor_follow_from_the_scores():
    ours = scores_in("math-default-on-zen3.jsonl")
    vote = scores_in("math-vote-on-zen3.jsonl")
    other_searches = [PublishedSearch(RESULTS / name) for name in ("math-gepa", "math-openevolve", "math-scores")]
    winners = [search.winner for search in other_searches]
    page = (RESULTS / "README.md").read_text()
    assert f"| | {cell_between(ours, vote)} |" in page
    for other in [*winners, other_searches[0].baseline]:
        scores = other.test_scores
        gains = f"{cell_between(ours, scores)} | {cell_between(scores, vote)}"
        assert f"| {other.result('test').score:.1%} | {gains} |" in page


def test_the_pages_follow_from_the_scores_and_the_whole_is_small():
    assert searches(RESULTS)
    assert {page: page.read_text() for page in pages(RESULTS)} == pages(RESULTS)
    assert sum(file.stat().st_size for file in RESULTS.rglob("*") if file.is_file()) < 5e6


@pytest.mark.parametrize(
    ("arguments", "searches_replayed"),
    [
        ("--only classification.*zero_shot --examples 5", 1),
        pytest.param("--only winner --examples 5", len(searches(RESULTS)), marks=pytest.mark.full),
    ],
)
def test_make_reproduce(real_downloads, arguments, searches_replayed):
    command = ["make", "-s", "-C", ROOT, f"PYTHON={sys.executable}", "reproduce", f"ARGS={arguments}"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(set(re.findall(r"(?m)^ok +([\w-]+)/", done.stdout))) == searches_replayed


@pytest.mark.full
def test_the_real_model_finds_altered_scores(real_downloads, capfd):
    results = Path(shutil.copytree(RESULTS, "results"))
    file = results / "classification-harnesses/candidates/0001-zero_shot/test.jsonl"
    write_lines(file, [row | {"score": 1 - row["score"]} for row in read_lines(file)])
    write_pages(results)
    assert reproduce.main(["--results", "results", "--only", "classification.*zero_shot", "--examples", "5"]) == 1
    assert re.findall(r"(?m)^(ok|FAILED) .*, (\w+): ", capfd.readouterr().out) == [("ok", "search"), ("FAILED", "test")]


def test_a_published_run_is_replayed_whole_and_no_reply_comes_from_a_cache(user, results, capfd):
    paid = len(user.server.requests)
    assert reproduce.main(["--results", str(results), "--only", "."]) == 0
    output = capfd.readouterr().out
    assert "run/the vote" in output
    assert "run/label_primed, test" in output
    assert "8 scores replayed" in output
    assert len(user.server.requests) >= 2 * paid - 2  # Checks of the server's health are not replayed.
    assert "ticket 9000" not in "".join(file.read_text() for file in results.rglob("*.*"))


def test_by_default_only_the_winner_s_test_is_replayed(results, capfd):
    assert reproduce.main(["--results", str(results)]) == 0
    assert re.findall(r"(?m)^ok +(.*?):", capfd.readouterr().out) == ["run/0003-twice, test"]


def test_an_application_is_published_as_patches_and_replayed(user, capfd):
    app = AppUser(user)
    app.write()
    app.hand_in({"prompt.txt": GOOD_PROMPT})
    assert user("test", "run").code == 0
    Path("results").mkdir()
    Path("results/README.md").write_text(FRONT_PAGE)
    winner = PublishedSearch(publish(Path("run"), Path("results"))).winner
    assert "+ticket 7" in (winner.folder / "change.patch").read_text()

    assert reproduce.main(["--results", "results"]) == 0
    assert "run/0002-mine, test: 100.0%" in capfd.readouterr().out


def test_results_in_the_first_format_give_the_tables_that_they_had():
    with tarfile.open(Path(__file__).with_name("results-format-1.tar.xz")) as archive:
        archive.extractall(filter="data")
    old_pages = pages(Path("results"))
    assert len(old_pages) == 5
    for page, text in old_pages.items():
        assert TABLE_ROW.findall(text) == TABLE_ROW.findall(page.read_text())


def test_the_front_page_says_where_a_gain_comes_from_and_what_it_cost(results):
    front_page = (results / "README.md").read_text()
    assert re.search(r"\| run \| \+33.3 \(.*\) \| 33.3% \| \+0.0 \| 33.3% → none → 33.3% \|", front_page)
    assert "| run | 1 | 1 | 1 | 6 | 12 |" in front_page


def test_a_second_search_can_share_the_test_of_the_seed(user, results):
    flip_a_score(results / "run/candidates/0001-zero_shot/test.jsonl")
    shutil.copytree("run", "again")
    again = PublishedSearch(publish(Path("again"), results, seed_from="run"))
    assert again.baseline.result("test").score > 0
    assert again.baseline.test_scores == PublishedSearch(results / "run").baseline.test_scores

    assert user.search("run=other", "seeds=[few_shot_3]", "budget.iterations=0").code == 0
    assert user("test", "other").code == 0
    with pytest.raises(UserError, match="another best seed"):
        publish(Path("other"), results, seed_from="run")


@pytest.mark.parametrize("solved_in", ["results/run/candidates/*/test.jsonl", "again/private/test/*/scores.jsonl"])
def test_a_seed_that_scored_differently_is_not_shared(results, solved_in):
    shutil.copytree("run", "again")
    for file in Path().glob(solved_in):
        write_lines(file, [line | {"score": 1.0} for line in read_lines(file)])
    with pytest.raises(UserError, match=r"by 100\.0 points, which is beyond chance"):
        publish(Path("again"), results, seed_from="run")
    assert not (results / "again").exists()


def test_the_gain_from_format_counts_only_examples_that_the_other_side_got_right(results):
    search = PublishedSearch(results / "run")
    outcomes = search.winner.outcomes("test")
    right = next(outcome for outcome in outcomes if outcome.score)
    wrong = next(outcome for outcome in outcomes if not outcome.score)
    seed = replace(search.baseline, format_misses=["/".join(right.key), "/".join(wrong.key)])
    assert search.winner.gain_from_format(seed) == pytest.approx(1 / len(outcomes))


@pytest.mark.fast
def test_what_counts_as_a_miss_by_format():
    assert ends_in_number("18", r"\boxed{x = 18 \text{ or so}}")
    assert ends_in_number("1200", r"So \boxed{12}, that is 1,200 cents.")
    assert not ends_in_number("18", r"She has 18, so \boxed{9}.")
    assert names_only("flat tyre", "Queue: Flat_Tyre.", ["flat tyre", "late fee"])
    assert not names_only("flat tyre", "flat tyre or late fee", ["flat tyre", "late fee"])


@pytest.mark.fast
def test_even_a_sample_of_five_can_fail_in_8_bits():
    assert reproduce.allowed_differences(5, in_8_bits=True) < 5


@pytest.mark.fast
def test_the_default_sample_tells_the_math_winner_from_its_seed():
    search = PublishedSearch(RESULTS / "math-default")
    winner = search.winner.test_scores["gsm8k"]
    seed = search.baseline.test_scores["gsm8k"]
    changes = [seed[example] - winner[example] for example in sorted(winner)[: reproduce.DEFAULT_EXAMPLES]]
    assert reproduce.fell_beyond_chance(changes)
    assert not reproduce.fell_beyond_chance([-1] * 12 + [1] * 6 + [0] * 82)
    assert not reproduce.fell_beyond_chance([0] * 100)


def test_the_relay_hands_over_a_prompt_and_returns_what_is_written_beside_it(user):
    command = [sys.executable, ROOT / "scripts/agent_relay.py", "turns"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as relay, ThreadPoolExecutor() as pool:

        def act_as_the_agent():
            turn = Path(relay.stdout.readline().strip())
            (turn / "reply.md").write_text(f"```python\n{TWICE}```")
            return (turn / "prompt.md").read_text()

        try:
            model = ["proposer.model=openai", "proposer.model.name=agent"]
            model.append(f"proposer.model.base_url={relay.stdout.readline().strip()}")
            prompt = pool.submit(act_as_the_agent)
            user.search("optimiser=best_of_n", "proposer=agent", *model, "budget.iterations=1", "budget.candidates=1")
        finally:
            relay.terminate()
    assert "The harness contract" in prompt.result()
    assert user.top()["best_of_n-1"]["calls"] == 12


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
