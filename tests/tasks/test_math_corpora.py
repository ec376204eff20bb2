"""The paper's corpora are read and filtered, here from small files with the same columns as those on the hub."""

import asyncio
import json
from contextlib import closing

from support import write_lines

from metaharness.reporter import SilentReporter
from metaharness.retrieval.build import build
from metaharness.retrieval.corpus import Corpus
from metaharness.retrieval.store import Entry
from metaharness.tasks.math import corpora


def test_the_paper_s_filters_on_files_of_the_hub_s_shapes():
    numina = {"solution": "s", "answer": "1", "synthetic": False, "problem_is_valid": "Yes", "solution_is_valid": "Yes"}
    reasoning = {"generated_solution": "<think>hm</think>So.", "expected_answer": "1", "pass_rate_72b_tir": "0.0"}
    deepmath = {"final_answer": "1", "r1_solution_1": "hm</think>" + "x" * 9000, "difficulty": 5.5}
    merged = {"solution": "s", "answer": None, "dataset": "numina", "topic": "Geometry", "difficulty": 7.0}
    rows_by_layout = {
        "numina": [
            numina | {"problem": "kept", "source": "olympiads"},
            numina | {"problem": "school", "source": "cn_k12"},
            numina | {"problem": "garbled", "source": "olympiads", "problem_is_valid": "Incomplete"},
        ],
        "open_math_reasoning": [
            reasoning | {"problem": "forum", "problem_source": "aops_c6_high_school_olympiads"},
            reasoning | {"problem": "forum", "problem_source": "aops_c6_high_school_olympiads"},
            reasoning | {"problem": "benchmark", "problem_source": "MATH_training_set"},
        ],
        "deepmath": [deepmath | {"question": "deep", "topic": "Mathematics -> Algebra -> Polynomials"}],
        "merged": [merged | {"problem": "merged"}],
    }
    sources = {}
    for layout, rows in rows_by_layout.items():
        write_lines(f"hub/{layout}/train.jsonl", rows)
        sources[layout] = corpora.Hub(f"hub/{layout}", "train", layout)

    folder = asyncio.run(build(corpora.recipe(sources, 5000), SilentReporter()))
    with closing(Corpus(folder, SilentReporter())) as corpus:
        assert [corpus.store[index] for index in range(len(corpus))] == [
            Entry("kept", "s", answer="1", source="numina"),
            Entry("forum", "So.", answer="1", source="open_math_reasoning", difficulty=10),
            Entry("deep", "x" * 5000, answer="1", source="deepmath", topic="Algebra", difficulty=5.5),
            Entry("merged", "s", source="NuminaMath-1.5", topic="Geometry", difficulty=7),
        ]


def test_a_stream_goes_on_from_its_checkpoint():
    problems = [f"p{number}" for number in range(4500)]
    row = {"solution": "s", "answer": "", "dataset": "d", "topic": "", "difficulty": 1}
    write_lines("hub/merged/train.jsonl", (row | {"problem": problem} for problem in problems))
    source = corpora.Hub("hub/merged", "train", "merged")
    first_batch, checkpoint = next(source.batches(None))
    stored_checkpoint = json.loads(json.dumps(checkpoint))
    rest = [entry for batch, _ in source.batches(stored_checkpoint) for entry in batch]
    assert [entry.problem for entry in [*first_batch, *rest]] == problems
