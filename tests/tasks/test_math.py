"""Tests of the math task: its retrieval, its judge, its data sets and its test on other models."""

import json
import os
import re
from contextlib import closing
from pathlib import Path

import pytest
from scripted import Server, text_of
from support import config_of, events, experiment_of, harness, mirror, trace, write_lines

from metaharness.config.data import RunData
from metaharness.config.experiment import Experiment
from metaharness.config.objects import build_test_models
from metaharness.search.budget import dollar_cap

SOLVED = [
    {"problem": "Zorp 2 with 3.", "solution": "To zorp is to multiply: 6.", "topic": "Algebra", "difficulty": 2},
    {"problem": "Count the ways to seat guests.", "solution": "Use a factorial.", "source": "book", "difficulty": 7},
    {"problem": "A triangle has a circle.", "solution": "Chase angles." * 50, "topic": "Geometry"},
    {"problem": "zorp  10 with 11 ,please", "solution": "LEAK 110"},
    {"problem": "ZORP 50 WITH 51, PLEASE.", "solution": "LEAK 2550"},
]


def zorp_model(body):
    """Answer correctly only if the prompt shows the solution that explains what it is to zorp."""
    left, right = map(int, re.findall(r"Zorp (\d+) with (\d+)", text_of(body))[-1])
    answer = left * right if "To zorp is" in text_of(body) else left + right
    return rf"So \boxed{{{answer}}}."


@pytest.fixture
def user(user):
    for split, numbers in {"search": range(10, 14), "test": range(50, 62)}.items():
        rows = ({"problem": f"Zorp {n} with {n + 1}, please.", "answer": n * (n + 1)} for n in numbers)
        write_lines(f"sums/{split}.jsonl", rows)
    write_lines("sums/corpus.jsonl", SOLVED)
    user.data = [
        "task=math",
        "data=file",
        "data.path=sums",
        "embedder=openai",
        f"embedder.base_url={user.server.url}/v1",
    ]
    user.server.script = zorp_model
    return user


def test_retrieval_helps_and_the_corpus_never_shows_a_problem_under_evaluation(user):
    done = user.search("seeds=[zero_shot,bm25_1,dense_1,random_5]", "budget.iterations=1")
    candidates = user.top()
    assert candidates["zero_shot"]["score"] == 0
    assert candidates["bm25_1"]["score"] == 1
    assert candidates["dense_1"]["score"] == 1
    assert candidates["random_5"]["score"] == 1
    assert "2 more are masked" in done.err
    masked = json.loads(Path("run/private/decontamination.json").read_text())
    assert [overlap["problem"] for overlap in masked] == ["file/search/0001", "file/test/0001"]
    assert user("test", "test.also=[four_routes]", "--json").json["candidates"][-1]["name"] == "four_routes"
    assert "LEAK" not in json.dumps(user.server.requests)
    assert user.server.embedded.count(SOLVED[1]["problem"]) == 1


@pytest.mark.parametrize(
    ("call", "ids"),
    [
        ("search('factorial', 5, field='solution')", [1]),
        ("search('zorp the triangle', 5, topic='geometry')", [2]),
        ("search('zorp the triangle', 5, source=['book'])", [1]),
        ("search('seat guests', 5, method='dense', min_difficulty=1)", [1, 0]),
        ("sample(5, max_difficulty=2)", [0]),
        ("sample(5, min_solution_length=100)", [2]),
        ("search('unheard', 5)", []),
    ],
)
def test_filters_and_the_trace_of_a_retrieval(user, call, ids):
    result = user.eval(harness(f"ctx.log(ids=[hit.id for hit in ctx.corpus.{call}])\nreturn ''")).json
    assert events(result, "log")[0]["fields"]["ids"] == ids
    hits = events(result, "retrieval")[0]["hits"]
    assert [hit["solution"] for hit in hits] == [SOLVED[entry_id]["solution"] for entry_id in ids]


def test_a_wrong_filter_is_the_harness_s_error(user):
    assert "filters.level" in events(user.eval(harness("ctx.corpus.sample(1, level=3)")).json, "error")[0]["text"]


def test_samples_differ_by_example_and_not_by_run(user):
    code = harness("return str([ctx.corpus.sample(1)[0].id for _ in range(9)])")

    def two_answers():
        result = user.eval(code).json
        return [trace(result, example)[-1]["answer"] for example in ("0001", "0002")]

    first = two_answers()
    again = two_answers()
    assert again == first
    assert first[0] != first[1]


def test_a_folder_without_a_corpus_has_an_empty_one(user):
    os.remove("sums/corpus.jsonl")
    result = user("eval", "dense_5", *user.data, *user.model, "--json").json
    assert result["failed"] == 0
    assert events(result, "retrieval")[0]["hits"] == []


def test_a_proof_is_not_graded_without_a_judge_and_is_judged_apart_with_one(user):
    proof = {"problem": "Prove that Zorp 1 with 1 is odd.", "answer": "", "solution": "By the SECRET lemma."}
    write_lines("sums/search.jsonl", [proof, {"problem": "Zorp 2 with 2, now", "answer": "4"}])
    without_judge = user("eval", "zero_shot", *user.data, *user.model, "--json")
    assert without_judge.json["examples"] == 1
    assert without_judge.json["score"] == 1
    assert "Not graded: 1 search" in without_judge.err

    replies = iter(["Let me think.", "Verdict: correct, it claims.\n**Verdict: incorrect**"])
    with closing(Server(lambda body: next(replies))) as judge:
        settings = ["task.judge=openai", "task.judge.name=judge", f"task.judge.base_url={judge.url}/v1"]
        done = user.search(*settings, "seeds=[zero_shot]").json
    assert done["best"]["score"] == 0.5
    assert done["best"]["calls"] == 2
    assert done["spent_by"]["judge"]["calls"] == 2
    assert "SECRET" in text_of(judge.requests[0])
    assert "SECRET" not in json.dumps(user.server.requests)
    assert len(events({"folder": "run/experience/candidates/0001-zero_shot"}, "judge")) == 2


def test_the_table_of_models_with_one_that_has_no_key(user):
    def always_right(body):
        return zorp_model({"messages": [{"content": f"To zorp is {text_of(body)}"}]})

    assert user.search("seeds=[zero_shot,bm25_1]").code == 0
    with closing(Server(always_right)) as wise:
        models = f"test.models=[{{name:wise,base_url:'{wise.url}/v1'}},gemini-3-flash]"
        done = user("test", models, "test.trials=3", "--json")
        assert len(wise.requests) == 2 * 12 * 3
        table = user("test", models, "test.trials=3").out
    assert done.err.index("GEMINI_API_KEY is not set") < done.err.index("bm25_1 on scripted")
    bm25, zero_shot = done.json["transfer"]["harnesses"]
    assert zero_shot["scores"] == {"scripted": 0, "wise": 1, "gemini-3-flash-preview": None}
    assert bm25["mean"] == 1
    assert bm25["change"] == 0.5
    low, high = bm25["interval"]
    assert 0 < low < 0.5
    assert high > 0.5
    assert re.search(r"bm25_1 +100.0% +100.0% +missing +100.0% +\+50.0", table)


@pytest.mark.parametrize(
    ("problem", "route", "hits_requested"),
    [
        ("A triangle has a circumcircle.", "geometry", 1),
        ("In how many ways can we colour a grid?", "combinatorics", 20),
        ("Find each prime that divides 91.", "number theory", 12),
        ("Solve x + 1 = 2.", "the rest", 10),
    ],
)
def test_the_reference_takes_four_routes(user, problem, route, hits_requested):
    write_lines("sums/search.jsonl", [{"problem": problem, "answer": 1}])
    user.server.script = lambda body: "1"
    result = user("eval", "four_routes", *user.data, *user.model, "--json").json
    assert events(result, "log")[0]["fields"] == {"route": route}
    assert events(result, "retrieval")[0]["k"] == hits_requested
    assert result["score"] == 1


@pytest.mark.parametrize(
    ("name", "search_size", "test_size"),
    [
        ("starter", 96, 192),
        ("one_step", 72, 144),
        ("gsm8k", 250, 1319),
        ("svamp", 250, 500),
        ("math500", 250, 500),
        ("imo_answerbench", 160, 240),
        ("paper data.arxivmath=[]", 250, 160),
    ],
)
def test_the_public_sets(name, search_size, test_size):
    os.environ["METAHARNESS_MIRROR"] = str(mirror())
    [dataset] = experiment_of(*f"task=math data={name}".split()).data.whole
    assert len(dataset.items("search")) == search_size
    assert len(dataset.items("test")) == test_size
    targets = {item.target for items in dataset.splits.values() for item in items}
    assert "Algebra" not in targets
    if name == "imo_answerbench":
        assert r"$Y(x)=A+\frac{B}{x}-x$" in targets


def test_the_paper_s_profile_names_its_five_models_and_a_judge():
    experiment = Experiment.build(config_of("task=math", "profile=paper"), RunData([], [], []))
    models = [experiment.model, *build_test_models(experiment.settings, experiment.model)]
    assert len({model.settings.name for model in models}) == 5
    assert dollar_cap(experiment.settings.budget, dict(enumerate([*models, *experiment.task.models.values()])))
    assert experiment.task.identity["judge"]
    assert "merged" in experiment.settings.corpus["sources"]
