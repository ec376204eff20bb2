"""The paper's studies compare optimisers, compare views, and test harnesses on data sets that they have not met."""

import csv
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from scripted import text_of
from scripted_optimisers import prepare_improving_search, repeating
from support import mirror


def test_compare_gives_each_optimiser_the_same_evaluations(user, mind):
    _search, *arguments = user.search_words(*prepare_improving_search(mind), "budget.iterations=1")
    table = {row["name"]: row for row in user("compare", *arguments).json["table"]}
    assert list(table) == ["meta-harness", "best_of_n", "puct", "gepa", "openevolve"]
    assert {row["evaluations"] for row in table.values()} == {1}
    assert table["meta-harness"]["held_out"] == 1
    assert table["best_of_n"]["we_matched_it_after"] == 1
    assert table["best_of_n"]["best"] == user.top("run/best_of_n-seed0")["best_of_n-1"]["score"]
    assert table["best_of_n"]["best"] < 1
    texts_in_the_plot = set(ElementTree.parse("run/best-so-far.svg").getroot().itertext())
    assert set(table) < texts_in_the_plot


def test_the_ablation_runs_each_view_over_seeds(user):
    program = f"""
        sees_traces = any(pathlib.Path().rglob('traces'))
        write('new', {repeating(9)!r} if sees_traces else {repeating(1)!r})
    """
    _search, *arguments = user.search_words(*user.proposer(program), "seeds=[zero_shot]", "study.seeds=[0,1]")
    arguments.remove("--json")
    assert re.search(r"full +2 +2 +100.0% +100.0% +2", user("ablation", *arguments).out)
    table = list(csv.DictReader(Path("run/table.csv").read_text("utf-8-sig").splitlines()))
    assert [row["name"] for row in table] == ["scores", "summaries", "full"]
    assert [row["above_zero_shot"] for row in table] == ["0", "0", "2"]


def test_unseen_sets_have_their_own_training_and_a_missing_one_is_shown(user, monkeypatch):
    monkeypatch.setenv("METAHARNESS_MIRROR", str(mirror()))
    assert user.search("seeds=[few_shot_2,nearest_neighbour]").code == 0
    user.server.requests.clear()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "datasets", None)  # Three of the sets need this library.
        result = user("test-ood", "ood.examples=8", "--json").json
    assert set(result["missing"]) == {"amazon_reviews", "scitail", "tweeteval_hate"}
    assert len(user.server.requests) == 48
    assert not any("red" in text_of(body).split() for body in user.server.requests)  # It is a label of the tickets.

    control = result["harnesses"][1]
    scores = [control[name] for name in ("scicite", "finer", "phrasebank", "goemotions", "banking77", "ag_news")]
    assert control["scitail"] == "missing"
    assert control["mean of 6 of 9"] == pytest.approx(sum(scores) / 6)
    assert sum(scores) > 1
