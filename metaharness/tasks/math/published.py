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


@dataclass(frozen=True)
class Published:
    address: str
    sha256: str
    entry: Callable[[Row], Entry]
    repair: tuple[str, str] = ("", "")  # A known fault in the file, and what it should say.

    def rows(self) -> list[Row]:
        text = download(self.address, self.sha256).read_text("utf-8").replace(*self.repair)
        if self.address.endswith(".csv"):
            return list(csv.DictReader(io.StringIO(text), strict=True))
        return list(json.loads(text) if text.startswith("[") else map(json.loads, text.strip().split("\n")))

    def entries(self) -> list[Entry]:
        return [self.entry(row) for row in self.rows()]


def topic(path: str) -> str:
    """The subject in a path such as `Mathematics -> Discrete Mathematics -> Combinatorics`."""
    steps = [step.strip() for step in path.split("->") if "Mathematics" not in step]
    subject = steps[0] if steps else ""
    return {"Counting & Probability": "Combinatorics", "Number theory": "Number Theory"}.get(subject, subject)


def omni_math(row: Row) -> Entry:
    subject = topic(next(iter(row["domain"] or ()), ""))
    return Entry(row["problem"], row["solution"], row["answer"], "Omni-MATH", subject, row["difficulty"])


def _gsm8k(row: Row) -> Entry:
    steps, _, answer = re.sub(r"<<.*?>>", "", row["answer"]).rpartition("####")
    answer = answer.strip().replace(",", "")
    return Entry(row["question"], rf"{steps}The answer is \boxed{{{answer}}}.", answer, "GSM8K", "Arithmetic", 0.5)


def _math(row: Row) -> Entry:
    answer, level = row.get("answer") or final_answer(row["solution"]), float(str(row["level"])[-1])
    return Entry(row["problem"], row["solution"], answer, "MATH", topic(row.get("type") or row["subject"]), level)


def _aime(row: Row) -> Entry:
    solution, answer = row.get("solution") or row.get("reference_solution"), row.get("answer") or row["expected_answer"]
    return Entry(row["problem"], solution or "", str(answer), "AIME", "", row.get("difficulty"))


def _olympiadbench(row: Row) -> Entry:
    return Entry(row["question"], row["solution"][0], row["final_answer"][0], "OlympiadBench", topic(row["subfield"]))


def _svamp(row: Row) -> Entry:
    answer = 5 if row["ID"] == "chal-680" else row["Answer"]  # Its text and equation give 5, and the file says 1.
    return Entry(f"{row['Body'].strip().removesuffix('.')}. {row['Question']}", "", f"{answer:.15g}", "SVAMP")


def _imo(row: Row) -> Entry:
    guided = f"{row['Solution']}\n\nGrading guidelines:\n{row['Grading guidelines']}" if "Solution" in row else ""
    return Entry(row["Problem"], guided, row["Short Answer"].strip(), "IMO-Bench", topic(row["Category"]))


_IMO = "google-deepmind/superhuman/a02069ef66dbae4c5b0713ba0dc144a35375558f/imobench"
_OMNI = "KbsdJames/omni-math-rule/4793415ef37d31c9cdb4e5b82dbe172f76f8cf08"
_GSM8K = "openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data"
_AIME = "agentica-project/deepscaler/95ef74ffee001cce89463f2d61dfdce1d03576c1/deepscaler/data"

FILES = {
    "answerbench": Published(
        f"{_IMO}/answerbench_v2.csv",
        "275877a9d988d85278fad3a5f8a41d7f83393a60bf259531ec0a5161e6b21cf9",
        _imo,
        ('\n,"$Y(x)=A+', '\n","$Y(x)=A+'),  # The problem of algebra-036 lacks its closing quote.
    ),
    "proofbench": Published(
        f"{_IMO}/proofbench_v2.csv", "aa8b813dbd4068137e3d165e5da228f6e0e1cc85a91c37883e1791b954e43af0", _imo
    ),
    "omni_math": Published(
        f"{_OMNI}/omni_math_rule.jsonl", "d566d5b5a9865a04b507fdc4c0669cf0ff391748e13f190ecc925e78b584b172", omni_math
    ),
    "olympiadbench": Published(
        "QwenLM/Qwen2.5-Math/a45202bd16f1ec06f433442dc1152d0074773465/evaluation/data/olympiadbench/test.jsonl",
        "bb8c1e38a16ea9eacb77530315a674d883f267fbff79183effc53681b4fcc416",
        _olympiadbench,
    ),
    "math500": Published(
        f"{_OMNI}/evaluation/data/math/test.jsonl",
        "35dc41080a3680858b27fa7e0533d2d547825316fc5dafe5d316f4ccc5a06132",
        _math,
    ),
    "math_test": Published(
        "iiis-ai/cumulative-reasoning/26c939b54b72f9a083a7594347d665c660a3023c/CR-Agent/data/math/test.json",
        "3371949f33dd702d04b43fddd7d53a028de0aaca0e76abb1b875a050297b3aa4",
        _math,
    ),
    "gsm8k_train": Published(
        f"{_GSM8K}/train.jsonl", "17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465", _gsm8k
    ),
    "gsm8k_test": Published(
        f"{_GSM8K}/test.jsonl", "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14", _gsm8k
    ),
    "aime_to_2023": Published(
        f"{_AIME}/train/aime.json", "78f1b9bae6d00794b43e79a5842917f7ef4e355d9b705743c61f255f3c7c5d49", _aime
    ),
    "aime_2024": Published(
        f"{_AIME}/test/aime.json", "03fd341fee10fb71cf906be4eb3042081f314c4d16077489e41f9375085d20d2", _aime
    ),
    "aime_2025": Published(
        "NVIDIA-NeMo/Skills/8b18f3992854bcb668095228a146e214c567b370/nemo_skills/dataset/aime25/test.txt",
        "b672f9c6660b68dd42f5fc705b17405f24eaa9991c98991d63463c6b683468a8",
        _aime,
    ),
    "svamp": Published(
        "arkilpatel/SVAMP/689d7ccac74b9983a2ac7cc3b264f441b99e7c53/SVAMP.json",
        "5be77703a6d891ae476d7c082787ad361392aa02453b132516cdd5f4e7934e3e",
        _svamp,
    ),
}
