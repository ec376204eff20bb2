"""Building, masking and searching a corpus."""

import asyncio
import json
import math
import os
import random
import signal
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from rank_bm25 import BM25Okapi
from support import mirror, wait_until, write_lines

from metaharness.reporter import SilentReporter
from metaharness.retrieval.build import Recipe, build
from metaharness.retrieval.corpus import Corpus, Filter
from metaharness.retrieval.store import Entry
from metaharness.retrieval.tokens import squashed, tokenize
from metaharness.tasks.math import corpora
from metaharness.tasks.math.published import FILES

WORDS = [a + b + c for a in "bcdfghjk" for b in "aeiou" for c in "lmnprstvwz"]


@dataclass
class Given:
    entries: list
    identity = "given"
    size = 0

    def batches(self, checkpoint):
        yield self.entries, None


def opened(**sources):
    return closing(Corpus(asyncio.run(build(Recipe(sources), SilentReporter())), SilentReporter()))


def texts(count, seed):
    draw, weights = random.Random(seed), [1 / rank for rank in range(1, len(WORDS) + 1)]
    return [" ".join(draw.choices(WORDS, weights, k=draw.randint(8, 40))) for _ in range(count)]


def test_latex_stays_whole_and_its_spellings_meet():
    assert tokenize(r"$\dfrac{x^2}{a_{n+1}} \leq 3.5$") == [r"\frac", "x", "^{2}", "a", "_{n+1}", r"\le", "3.5"]
    assert tokenize(r"\left( X^{2} \right)") == tokenize("x^2")


def test_bm25_ranks_as_rank_bm25_does_given_the_same_idf():
    problems = texts(5000, 0)
    reference = BM25Okapi([tokenize(text) for text in problems])
    for word in reference.idf:
        holders = sum(word in counts for counts in reference.doc_freqs)
        reference.idf[word] = math.log(1 + (len(problems) - holders + 0.5) / (holders + 0.5))
    with opened(given=Given([Entry(text, "s", difficulty=at % 10) for at, text in enumerate(problems)])) as corpus:
        for query in texts(15, 1):
            scores = reference.get_scores(tokenize(query)) / (reference.k1 + 1)
            for least in (0, 8):
                hits = corpus.bm25(query, 5, "problem", Filter(min_difficulty=least))
                allowed = scores[np.arange(len(scores)) % 10 >= least]
                assert [hit["score"] for hit in hits] == pytest.approx(sorted(allowed)[::-1][:5], rel=1e-4)
                assert [hit["score"] for hit in hits] == pytest.approx(scores[[hit["id"] for hit in hits]], rel=1e-4)


def test_masking_finds_what_comparing_every_pair_finds():
    problems, draw = texts(1500, 2), random.Random(3)
    near = [" ".join(draw.sample(words, len(words) - draw.randint(0, 4))) for words in map(str.split, problems[:60])]
    sets = [set(text.split()) for text in problems]
    alike = {at for q in map(set, map(str.split, near)) for at, s in enumerate(sets) if len(s & q) / len(s | q) >= 0.8}
    with opened(given=Given([Entry(text, "s") for text in problems])) as corpus:
        assert {overlap.entry for overlap in corpus.decontaminate(dict(enumerate(near)))} == alike
        assert 30 < len(alike) < 60
        found = [hit for query in near for hit in corpus.bm25(query, 3, "problem", Filter())]
        assert alike.isdisjoint(hit["id"] for hit in [*found, *corpus.sample(1500, 0, Filter())])


def test_the_real_overlaps_are_found_and_respaced_copies_too():
    os.environ["METAHARNESS_MIRROR"] = str(mirror())
    with opened(**{name: corpora.Listed(name) for name in ("math_test", "aime_to_2023", "omni_math")}) as corpus:
        held = [entry.problem for name in ("math500", "olympiadbench") for entry in FILES[name].entries()]
        respaced = [text.upper().replace(" ", "  \n").replace("+", " + ") for text in held]
        corpus.decontaminate(dict(enumerate(respaced)))
        left = {squashed(hit["problem"]) for hit in corpus.sample(10_000, 0, Filter())}
        assert left.isdisjoint(map(squashed, held))
        assert 8000 < len(corpus) < 8796 - 500


def test_a_killed_build_goes_on_and_ends_the_same(user, monkeypatch):
    rows = [{"problem": text, "solution": text[::-1]} for text in texts(24_000, 4)]
    write_lines("big.jsonl", [*rows, {"problem": rows[0]["problem"].upper(), "solution": "x"}, {"problem": "bare"}])
    words = ["corpus", "corpus=file", "corpus.path=big.jsonl", "--json"]
    monkeypatch.setenv("METAHARNESS_CACHE", "cache")

    def stored():
        for path in Path("cache").glob("corpora/*/rows.sqlite"):
            with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as db:
                return db.execute("SELECT COUNT(*) FROM entries").fetchone()[0]
        return 0

    with user.start(*words) as process:
        wait_until(stored)
        process.send_signal(signal.SIGKILL)
    assert not list(Path("cache").glob("corpora/*/corpus.json"))
    assert user(*words).json["read"] == {"file": {"kept": 24_000, "duplicate": 1, "no problem or no solution": 1}}


def test_the_paper_s_filters_on_files_of_the_hub_s_shapes():
    numina = {"solution": "s", "answer": "1", "synthetic": False, "problem_is_valid": "Yes", "solution_is_valid": "Yes"}
    reasoning = {"generated_solution": "<think>hm</think>So.", "expected_answer": "1", "pass_rate_72b_tir": "0.0"}
    deep = {"final_answer": "1", "r1_solution_1": "hm</think>" + "x" * 9000, "difficulty": 5.5}
    merged = {"solution": "s", "answer": None, "dataset": "numina", "topic": "Geometry", "difficulty": 7.0}
    files = {
        "numina": [
            numina | {"problem": "kept", "source": "olympiads"},
            numina | {"problem": "school", "source": "cn_k12"},
            numina | {"problem": "garbled", "source": "olympiads", "problem_is_valid": "Incomplete"},
        ],
        "open_math_reasoning": [
            *[reasoning | {"problem": "forum", "problem_source": "aops_c6_high_school_olympiads"}] * 2,
            reasoning | {"problem": "benchmark", "problem_source": "MATH_training_set"},
        ],
        "deepmath": [deep | {"question": "deep", "topic": "Mathematics -> Algebra -> Polynomials"}],
        "merged": [merged | {"problem": "merged"}],
    }
    for layout, rows in files.items():
        write_lines(f"hub/{layout}/train.jsonl", rows)
    recipe = corpora.recipe({name: corpora.Hub(f"hub/{name}", "train", name) for name in files}, 5000)
    with closing(Corpus(asyncio.run(build(recipe, SilentReporter())), SilentReporter())) as corpus:
        assert [corpus.store[at] for at in range(len(corpus))] == [
            Entry("kept", "s", "1", "numina"),
            Entry("forum", "So.", "1", "open_math_reasoning", "", 10),
            Entry("deep", "x" * 5000, "1", "deepmath", "Algebra", 5.5),
            Entry("merged", "s", "", "NuminaMath-1.5", "Geometry", 7),
        ]


def test_a_stream_goes_on_from_its_checkpoint():
    row = {"solution": "s", "answer": "", "dataset": "d", "topic": "", "difficulty": 1}
    write_lines("hub/merged/train.jsonl", (row | {"problem": f"p{at}"} for at in range(4500)))
    source = corpora.Hub("hub/merged", "train", "merged")
    first, checkpoint = next(source.batches(None))
    rest = [entry for batch, _ in source.batches(json.loads(json.dumps(checkpoint))) for entry in batch]
    assert [entry.problem for entry in [*first, *rest]] == [f"p{at}" for at in range(4500)]
