"""The corpus at the paper's size, beside rank-bm25 and plain bm25s.

    python scripts/bench_retrieval.py [ROWS]

Problems and solutions are spliced from the open corpus's real ones. The queries are IMO-AnswerBench's. Each part runs
in a process of its own, so that its memory is its own. It needs about 12 GB, for the peers, and 3 GB of disk.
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


@cache
def queries() -> list[str]:
    return [entry.problem for entry in FILES["answerbench"].entries()]


@dataclass(frozen=True)
class Spliced:
    size: int

    @property
    def identity(self) -> int:
        return self.size

    def batches(self, checkpoint: Any) -> Iterator[Batch]:
        real = [e for name in ("gsm8k_train", "math_test", "aime_to_2023", "omni_math") for e in FILES[name].entries()]
        draw = random.Random(0)

        def splice(head: str, tail: str) -> str:
            return f"{head[: len(head) // 2].rpartition(' ')[0]} {tail[len(tail) // 2 :].partition(' ')[2]}"

        def entry(a: Entry, b: Entry) -> Entry:
            return replace(a, problem=splice(a.problem, b.problem), solution=splice(a.solution, b.solution))

        for start in range(0, self.size, 2000):
            yield [entry(*draw.sample(real, 2)) for _ in range(min(2000, self.size - start))], None


def mean_ms(search: Callable[[str], Any], count: int) -> float:
    def timed(query: str) -> float:
        start = time.perf_counter()
        search(query)
        return 1000 * (time.perf_counter() - start)

    search(queries()[-1])
    return fmean(map(timed, queries()[:: len(queries()) // count]))


def peak_mb(who: int = resource.RUSAGE_SELF) -> float:
    return resource.getrusage(who).ru_maxrss / 1024


def building(rows: int) -> tuple[Path, dict[str, float]]:
    start = time.perf_counter()
    corpus = Corpus(asyncio.run(build(Recipe({"spliced": Spliced(rows)}, 5000), SilentReporter())), SilentReporter())
    corpus.decontaminate({str(at): text for at, text in enumerate(queries())})
    figures = {"seconds": time.perf_counter() - start, "kept": len(corpus), "host MB": peak_mb()}
    return corpus.folder, figures | {"indexer MB": peak_mb(resource.RUSAGE_CHILDREN)}


def ours(folder: Path) -> dict[str, float]:
    queries()
    start = time.perf_counter()
    corpus = Corpus(folder, SilentReporter())
    corpus.bm25("a first query", 20, "problem", Filter())
    figures = {"open, seconds": time.perf_counter() - start}
    hard = Filter(source=("Omni-MATH", "AIME"), min_difficulty=4, max_solution_length=4000)
    return figures | {
        "query ms": mean_ms(lambda query: corpus.bm25(query, 20, "problem", Filter()), 400),
        "query ms, the 10 of rank-bm25": mean_ms(lambda query: corpus.bm25(query, 20, "problem", Filter()), 10),
        "filtered ms": mean_ms(lambda query: corpus.bm25(query, 20, "problem", hard), 400),
        "over solutions ms": mean_ms(lambda query: corpus.bm25(query, 20, "solution", Filter()), 400),
        "host MB": peak_mb(),
    }


def peers(folder: Path) -> dict[str, float]:
    import bm25s
    from rank_bm25 import BM25Okapi

    documents = [[*map(sys.intern, tokenize(text))] for text in Store(folder).texts("problem")]
    figures = {}
    for backend in ["numpy"] + ["numba"] * bool(find_spec("numba")):
        index = bm25s.BM25(backend=backend)
        index.index(documents, show_progress=False)
        retrieve = index.retrieve
        figures[f"bm25s ({backend})"] = mean_ms(lambda q, r=retrieve: r([tokenize(q)], k=20, show_progress=False), 400)
    okapi = BM25Okapi(documents)
    return figures | {"rank-bm25": mean_ms(lambda query: okapi.get_top_n(tokenize(query), documents, 20), 10)}


def apart(work: Callable[[Any], Any], argument: Any) -> Any:
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(work, argument).result()


def show(title: str, figures: dict[str, float]) -> None:
    print(f"{title}: " + "; ".join(f"{name} {value:,.2f}" for name, value in figures.items()), flush=True)


def main(rows: int) -> None:
    _, tenth = apart(building, rows // 10)
    show(f"building {rows // 10:,}", tenth)
    folder, whole = apart(building, rows)
    show(f"building {rows:,}", whole | {"times a tenth's time": whole["seconds"] / tenth["seconds"]})
    show("ours", own := apart(ours, folder))
    show("peers, query ms", others := apart(peers, folder))
    same = {name: own["query ms, the 10 of rank-bm25" if name == "rank-bm25" else "query ms"] for name in others}
    show("times faster than", {name: ms / same[name] for name, ms in others.items()})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["METAHARNESS_CACHE"]:
        main(int(sys.argv[1]) if sys.argv[1:] else 535_356)
