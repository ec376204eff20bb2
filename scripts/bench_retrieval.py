"""Times the building and searching of a corpus of the paper's size, and compares it with rank-bm25 and plain bm25s.

    python scripts/bench_retrieval.py [ROWS]

Problems and solutions are spliced from the open corpus's real ones. The queries are IMO-AnswerBench's. Each part runs
in a process of its own, so that its memory is measured alone. The two other libraries need about 12 GB of memory, and
the corpus needs 3 GB of disk.
"""

import asyncio
import os
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean
from typing import Any

from metaharness.reporter import SilentReporter
from metaharness.retrieval.build import Batch, Recipe, build
from metaharness.retrieval.corpus import Corpus, Filter
from metaharness.retrieval.store import Entry, Store
from metaharness.retrieval.tokens import tokenize
from metaharness.tasks.math.published import FILES

PAPER_ROWS = 535_356
REAL_SOURCES = ("gsm8k_train", "math_test", "aime_to_2023", "omni_math")
BATCH_ROWS = 2000
SOLUTION_CHARACTERS = 5000  # The corpus keeps this much of a solution.

TOP_K = 20
QUERY_COUNT = 400
RANK_BM25_QUERY_COUNT = 10  # It takes seconds for each query, so it gets fewer.

# The names of the two figures that the other libraries are compared with.
QUERY_MS = "query ms"
QUERY_MS_ON_RANK_BM25_QUERIES = f"query ms, the {RANK_BM25_QUERY_COUNT} of rank-bm25"

# Measurements, by the name under which they are printed.
Figures = dict[str, float]


@cache
def queries() -> list[str]:
    return [entry.problem for entry in FILES["answerbench"].entries()]


@dataclass(frozen=True)
class SplicedSource:
    """A source of any number of corpus entries, each made from two real ones."""

    size: int

    @property
    def identity(self) -> int:
        return self.size

    def batches(self, checkpoint: Any) -> Iterator[Batch]:
        real_entries: list[Entry] = []
        for name in REAL_SOURCES:
            real_entries.extend(FILES[name].entries())
        rng = random.Random(0)
        for start in range(0, self.size, BATCH_ROWS):
            entries = []
            for _ in range(min(BATCH_ROWS, self.size - start)):
                first, second = rng.sample(real_entries, 2)
                problem = splice(first.problem, second.problem)
                solution = splice(first.solution, second.solution)
                entries.append(replace(first, problem=problem, solution=solution))
            yield entries, None  # There is no checkpoint, since this build is never resumed.


def splice(first: str, second: str) -> str:
    """Join the first half of one text to the second half of another, without the words at the cuts."""
    head, _, _ = first[: len(first) // 2].rpartition(" ")
    _, _, tail = second[len(second) // 2 :].partition(" ")
    return f"{head} {tail}"


def mean_query_ms(search: Callable[[str], Any], count: int = QUERY_COUNT) -> float:
    """Return the mean milliseconds that `search` takes, over about `count` evenly spaced queries."""
    search(queries()[-1])  # The first search may load or compile something, so it is not timed.
    step = len(queries()) // count
    milliseconds = []
    for query in queries()[::step]:
        start = time.perf_counter()
        search(query)
        milliseconds.append(1000 * (time.perf_counter() - start))
    return fmean(milliseconds)


def peak_mb(who: int = resource.RUSAGE_SELF) -> float:
    """Return the peak resident memory of this process or, with RUSAGE_CHILDREN, of its largest child."""
    return resource.getrusage(who).ru_maxrss / 1024


def measure_build(rows: int) -> tuple[Path, Figures]:
    """Build and decontaminate a corpus. Return its folder, and the time and memory that this took."""
    start = time.perf_counter()
    recipe = Recipe(sources={"spliced": SplicedSource(rows)}, cut=SOLUTION_CHARACTERS)
    folder = asyncio.run(build(recipe, SilentReporter()))
    corpus = Corpus(folder, SilentReporter())
    corpus.decontaminate({str(index): query for index, query in enumerate(queries())})
    figures = {
        "seconds": time.perf_counter() - start,
        "kept": len(corpus),
        "host MB": peak_mb(),
        "indexer MB": peak_mb(resource.RUSAGE_CHILDREN),
    }
    return corpus.folder, figures


def measure_corpus(folder: Path) -> Figures:
    """Time this project's `Corpus`: opening it, and several kinds of query."""
    queries()  # They are loaded before the clock starts.
    start = time.perf_counter()
    corpus = Corpus(folder, SilentReporter())
    hard_problems = Filter(source=("Omni-MATH", "AIME"), min_difficulty=4, max_solution_length=4000)

    def search_problems(query: str) -> Any:
        return corpus.bm25(query, TOP_K, "problem", Filter())

    def search_hard_problems(query: str) -> Any:
        return corpus.bm25(query, TOP_K, "problem", hard_problems)

    def search_solutions(query: str) -> Any:
        return corpus.bm25(query, TOP_K, "solution", Filter())

    search_problems("a first query")
    return {
        "open, seconds": time.perf_counter() - start,
        QUERY_MS: mean_query_ms(search_problems),
        QUERY_MS_ON_RANK_BM25_QUERIES: mean_query_ms(search_problems, RANK_BM25_QUERY_COUNT),
        "filtered ms": mean_query_ms(search_hard_problems),
        "over solutions ms": mean_query_ms(search_solutions),
        "host MB": peak_mb(),
    }


def measure_peers(folder: Path) -> Figures:
    """Return the milliseconds a query of bm25s and of rank-bm25, on the same problems with the same tokens."""
    documents = []
    for problem in Store(folder).texts("problem"):
        documents.append([sys.intern(token) for token in tokenize(problem)])  # Equal tokens share their memory.

    figures = {"bm25s (numpy)": measure_bm25s(documents, backend="numpy")}
    if find_spec("numba"):
        figures["bm25s (numba)"] = measure_bm25s(documents, backend="numba")
    figures["rank-bm25"] = measure_rank_bm25(documents)
    return figures


def measure_bm25s(documents: list[list[str]], backend: str) -> float:
    import bm25s

    index = bm25s.BM25(backend=backend)
    index.index(documents, show_progress=False)
    return mean_query_ms(lambda query: index.retrieve([tokenize(query)], k=TOP_K, show_progress=False))


def measure_rank_bm25(documents: list[list[str]]) -> float:
    from rank_bm25 import BM25Okapi

    index = BM25Okapi(documents)
    return mean_query_ms(lambda query: index.get_top_n(tokenize(query), documents, TOP_K), RANK_BM25_QUERY_COUNT)


def in_new_process(function: Callable[[Any], Any], argument: Any) -> Any:
    """Return `function(argument)`, computed in a process of its own."""
    with ProcessPoolExecutor(max_workers=1) as pool:
        return pool.submit(function, argument).result()


def show(title: str, figures: Figures) -> None:
    listed = "; ".join(f"{name} {value:,.2f}" for name, value in figures.items())
    print(f"{title}: {listed}", flush=True)


def main(rows: int) -> None:
    _, tenth_build = in_new_process(measure_build, rows // 10)
    show(f"building {rows // 10:,}", tenth_build)
    folder, whole_build = in_new_process(measure_build, rows)
    whole_build["times a tenth's time"] = whole_build["seconds"] / tenth_build["seconds"]
    show(f"building {rows:,}", whole_build)

    corpus_figures = in_new_process(measure_corpus, folder)
    show("ours", corpus_figures)
    peer_figures = in_new_process(measure_peers, folder)
    show("peers, query ms", peer_figures)

    speedups = {}
    for peer, peer_ms in peer_figures.items():
        on_the_same_queries = QUERY_MS_ON_RANK_BM25_QUERIES if peer == "rank-bm25" else QUERY_MS
        speedups[peer] = peer_ms / corpus_figures[on_the_same_queries]
    show("times faster than", speedups)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["METAHARNESS_CACHE"] = empty_cache
        main(int(sys.argv[1]) if len(sys.argv) > 1 else PAPER_ROWS)
