"""A corpus is built, searched with BM25, and has its copies of held-out problems masked."""

import asyncio
import math
import random
import signal
import sqlite3
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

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

WORDS = [first + vowel + last for first in "bcdfghjk" for vowel in "aeiou" for last in "lmnprstvwz"]


@dataclass
class ListSource:
    """A source for a corpus that gives its entries in one batch."""

    entries: list
    identity = "list"
    size = 0

    def batches(self, checkpoint):
        yield self.entries, None


def open_corpus(sources):
    folder = asyncio.run(build(Recipe(sources), SilentReporter()))
    return closing(Corpus(folder, SilentReporter()))


def random_texts(count, seed):
    """Return texts in which, as in a language, a few words are common and most are rare."""
    rng = random.Random(seed)
    weights = [1 / rank for rank in range(1, len(WORDS) + 1)]
    return [" ".join(rng.choices(WORDS, weights, k=rng.randint(8, 40))) for _ in range(count)]


@pytest.mark.fast
def test_latex_stays_whole_and_its_spellings_give_the_same_tokens():
    assert tokenize(r"$\dfrac{x^2}{a_{n+1}} \leq 3.5$") == [r"\frac", "x", "^{2}", "a", "_{n+1}", r"\le", "3.5"]
    assert tokenize(r"\left( X^{2} \right)") == tokenize("x^2")


def test_bm25_ranks_as_rank_bm25_does_given_the_same_idf():
    problems = random_texts(5000, seed=0)
    reference = BM25Okapi([tokenize(problem) for problem in problems])
    for word in reference.idf:
        with_word = sum(word in counts for counts in reference.doc_freqs)
        reference.idf[word] = math.log(1 + (len(problems) - with_word + 0.5) / (with_word + 0.5))

    entries = [Entry(problem, "s", difficulty=index % 10) for index, problem in enumerate(problems)]
    with open_corpus({"list": ListSource(entries)}) as corpus:
        for query in random_texts(15, seed=1):
            expected = reference.get_scores(tokenize(query)) / (reference.k1 + 1)
            for min_difficulty in (0, 8):
                hits = corpus.bm25(query, 5, "problem", Filter(min_difficulty=min_difficulty))
                scores = [hit["score"] for hit in hits]
                is_allowed = [entry.difficulty >= min_difficulty for entry in entries]
                assert scores == pytest.approx(sorted(expected[is_allowed], reverse=True)[:5], rel=1e-4)
                assert scores == pytest.approx([expected[hit["id"]] for hit in hits], rel=1e-4)


def test_masking_finds_what_comparing_every_pair_finds():
    problems = random_texts(1500, seed=2)
    rng = random.Random(3)
    held_out = []  # Each is a problem of the corpus with its words shuffled, and up to four of them dropped.
    for problem in problems[:60]:
        words = problem.split()
        held_out.append(" ".join(rng.sample(words, len(words) - rng.randint(0, 4))))

    similar_ids = set()
    held_out_word_sets = [set(problem.split()) for problem in held_out]
    for index, problem in enumerate(problems):
        words = set(problem.split())
        if any(len(words & other) / len(words | other) >= 0.8 for other in held_out_word_sets):
            similar_ids.add(index)
    assert 30 < len(similar_ids) < 60

    with open_corpus({"list": ListSource([Entry(problem, "s") for problem in problems])}) as corpus:
        overlaps = corpus.decontaminate(dict(enumerate(held_out)))
        assert {overlap.entry for overlap in overlaps} == similar_ids
        retrieved = [hit for query in held_out for hit in corpus.bm25(query, 3, "problem", Filter())]
        assert similar_ids.isdisjoint(hit["id"] for hit in retrieved)
        assert similar_ids.isdisjoint(hit["id"] for hit in corpus.sample(1500, 0, Filter()))


def test_the_real_overlaps_are_found_and_respaced_copies_too(monkeypatch):
    monkeypatch.setenv("METAHARNESS_MIRROR", str(mirror()))
    with open_corpus({name: corpora.Listed(name) for name in ("math_test", "aime_to_2023", "omni_math")}) as corpus:
        held_out = [entry.problem for name in ("math500", "olympiadbench") for entry in FILES[name].entries()]
        respaced = [problem.upper().replace(" ", "  \n").replace("+", " + ") for problem in held_out]
        corpus.decontaminate(dict(enumerate(respaced)))
        remaining = {squashed(hit["problem"]) for hit in corpus.sample(10_000, 0, Filter())}
        assert remaining.isdisjoint(squashed(problem) for problem in held_out)
        assert 8000 < len(corpus) < 8796 - 500


def count_stored_entries():
    """Return how many entries a build has stored so far, which is 0 until its database can be read."""
    for path in Path("cache").glob("corpora/*/rows.sqlite"):
        with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database:
            return database.execute("SELECT COUNT(*) FROM entries").fetchone()[0]
    return 0


def test_a_killed_build_goes_on_and_ends_the_same(user, monkeypatch):
    rows = [{"problem": text, "solution": text[::-1]} for text in random_texts(24_000, seed=4)]
    duplicate = {"problem": rows[0]["problem"].upper(), "solution": "x"}
    unsolved = {"problem": "bare"}
    write_lines("big.jsonl", [*rows, duplicate, unsolved])
    command = ["corpus", "corpus=file", "corpus.path=big.jsonl", "--json"]
    monkeypatch.setenv("METAHARNESS_CACHE", "cache")

    with user.start(*command) as process:
        wait_until(lambda: count_stored_entries() > 0)
        process.send_signal(signal.SIGKILL)
    assert not list(Path("cache").glob("corpora/*/corpus.json"))
    assert user(*command).json["read"] == {"file": {"kept": 24_000, "duplicate": 1, "no problem or no solution": 1}}
