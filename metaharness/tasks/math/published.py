"""Public files of math problems, each at a pinned address, and how its rows become entries."""

import csv
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from metaharness.data.download import download
from metaharness.grading.math_answers import final_answer
from metaharness.retrieval.store import Entry

Row = dict[str, Any]

_TOPIC_SYNONYMS = {"Counting & Probability": "Combinatorics", "Number theory": "Number Theory"}


@dataclass(frozen=True)
class Published:
    """One public file of problems, as CSV, JSON or JSON Lines."""

    address: str
    sha256: str
    to_entry: Callable[[Row], Entry]
    repair: tuple[str, str] | None = None  # A known fault in the file's text, and what it should say.

    def rows(self) -> list[Row]:
        text = download(self.address, self.sha256).read_text("utf-8")
        if self.repair:
            fault, correction = self.repair
            text = text.replace(fault, correction)
        if self.address.endswith(".csv"):
            return list(csv.DictReader(io.StringIO(text), strict=True))
        if text.startswith("["):
            return list(json.loads(text))
        return [json.loads(line) for line in text.strip().split("\n")]

    def entries(self) -> list[Entry]:
        return [self.to_entry(row) for row in self.rows()]


def topic(path: str) -> str:
    """Return the subject in a path such as `Mathematics -> Discrete Mathematics -> Combinatorics`."""
    steps = [step.strip() for step in path.split("->") if "Mathematics" not in step]
    subject = steps[0] if steps else ""
    return _TOPIC_SYNONYMS.get(subject, subject)


def from_omni_math(row: Row) -> Entry:
    return Entry(
        problem=row["problem"],
        solution=row["solution"],
        answer=row["answer"],
        source="Omni-MATH",
        topic=topic(row["domain"][0]) if row["domain"] else "",
        difficulty=row["difficulty"],
    )


def _from_gsm8k(row: Row) -> Entry:
    solution = re.sub(r"<<.*?>>", "", row["answer"])  # These are notes for a calculator.
    steps, _, answer = solution.rpartition("####")
    answer = answer.strip().replace(",", "")
    return Entry(
        problem=row["question"],
        solution=rf"{steps}The answer is \boxed{{{answer}}}.",
        answer=answer,
        source="GSM8K",
        topic="Arithmetic",
        difficulty=0.5,
    )


def _from_math(row: Row) -> Entry:
    return Entry(
        problem=row["problem"],
        solution=row["solution"],
        answer=row.get("answer") or final_answer(row["solution"]),
        source="MATH",
        topic=topic(row.get("type") or row["subject"]),
        difficulty=float(str(row["level"])[-1]),  # A level is written as 3 or as "Level 3".
    )


def _from_aime(row: Row) -> Entry:
    return Entry(
        problem=row["problem"],
        solution=row.get("solution") or row.get("reference_solution") or "",
        answer=str(row.get("answer") or row["expected_answer"]),
        source="AIME",
        difficulty=row.get("difficulty"),
    )


def _from_olympiadbench(row: Row) -> Entry:
    return Entry(
        problem=row["question"],
        solution=row["solution"][0],
        answer=row["final_answer"][0],
        source="OlympiadBench",
        topic=topic(row["subfield"]),
    )


def _from_svamp(row: Row) -> Entry:
    answer = 5 if row["ID"] == "chal-680" else row["Answer"]  # Its text and equation give 5, and the file says 1.
    body = row["Body"].strip().removesuffix(".")
    return Entry(problem=f"{body}. {row['Question']}", solution="", answer=f"{answer:.15g}", source="SVAMP")


def _from_imo_bench(row: Row) -> Entry:
    solution = ""
    if "Solution" in row:  # Only the proofs have one.
        solution = f"{row['Solution']}\n\nGrading guidelines:\n{row['Grading guidelines']}"
    return Entry(
        problem=row["Problem"],
        solution=solution,
        answer=row["Short Answer"].strip(),
        source="IMO-Bench",
        topic=topic(row["Category"]),
    )


_IMO = "google-deepmind/superhuman/a02069ef66dbae4c5b0713ba0dc144a35375558f/imobench"
_OMNI = "KbsdJames/omni-math-rule/4793415ef37d31c9cdb4e5b82dbe172f76f8cf08"
_GSM8K = "openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data"
_AIME = "agentica-project/deepscaler/95ef74ffee001cce89463f2d61dfdce1d03576c1/deepscaler/data"

FILES = {
    "answerbench": Published(
        address=f"{_IMO}/answerbench_v2.csv",
        sha256="275877a9d988d85278fad3a5f8a41d7f83393a60bf259531ec0a5161e6b21cf9",
        to_entry=_from_imo_bench,
        repair=('\n,"$Y(x)=A+', '\n","$Y(x)=A+'),  # The problem of algebra-036 lacks its closing quote.
    ),
    "proofbench": Published(
        address=f"{_IMO}/proofbench_v2.csv",
        sha256="aa8b813dbd4068137e3d165e5da228f6e0e1cc85a91c37883e1791b954e43af0",
        to_entry=_from_imo_bench,
    ),
    "omni_math": Published(
        address=f"{_OMNI}/omni_math_rule.jsonl",
        sha256="d566d5b5a9865a04b507fdc4c0669cf0ff391748e13f190ecc925e78b584b172",
        to_entry=from_omni_math,
    ),
    "olympiadbench": Published(
        address="QwenLM/Qwen2.5-Math/a45202bd16f1ec06f433442dc1152d0074773465/evaluation/data/olympiadbench/test.jsonl",
        sha256="bb8c1e38a16ea9eacb77530315a674d883f267fbff79183effc53681b4fcc416",
        to_entry=_from_olympiadbench,
    ),
    "math500": Published(
        address=f"{_OMNI}/evaluation/data/math/test.jsonl",
        sha256="35dc41080a3680858b27fa7e0533d2d547825316fc5dafe5d316f4ccc5a06132",
        to_entry=_from_math,
    ),
    "math_test": Published(
        address="iiis-ai/cumulative-reasoning/26c939b54b72f9a083a7594347d665c660a3023c/CR-Agent/data/math/test.json",
        sha256="3371949f33dd702d04b43fddd7d53a028de0aaca0e76abb1b875a050297b3aa4",
        to_entry=_from_math,
    ),
    "gsm8k_train": Published(
        address=f"{_GSM8K}/train.jsonl",
        sha256="17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465",
        to_entry=_from_gsm8k,
    ),
    "gsm8k_test": Published(
        address=f"{_GSM8K}/test.jsonl",
        sha256="3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
        to_entry=_from_gsm8k,
    ),
    "aime_to_2023": Published(
        address=f"{_AIME}/train/aime.json",
        sha256="78f1b9bae6d00794b43e79a5842917f7ef4e355d9b705743c61f255f3c7c5d49",
        to_entry=_from_aime,
    ),
    "aime_2024": Published(
        address=f"{_AIME}/test/aime.json",
        sha256="03fd341fee10fb71cf906be4eb3042081f314c4d16077489e41f9375085d20d2",
        to_entry=_from_aime,
    ),
    "aime_2025": Published(
        address="NVIDIA-NeMo/Skills/8b18f3992854bcb668095228a146e214c567b370/nemo_skills/dataset/aime25/test.txt",
        sha256="b672f9c6660b68dd42f5fc705b17405f24eaa9991c98991d63463c6b683468a8",
        to_entry=_from_aime,
    ),
    "svamp": Published(
        address="arkilpatel/SVAMP/689d7ccac74b9983a2ac7cc3b264f441b99e7c53/SVAMP.json",
        sha256="5be77703a6d891ae476d7c082787ad361392aa02453b132516cdd5f4e7934e3e",
        to_entry=_from_svamp,
    ),
}
