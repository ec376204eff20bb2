"""Compares two answers with math-verify. As a program it reads `[gold, answer]` lines, and prints `true` or `false`.

It runs in the sandbox, from where this package's tasks cannot be imported, so it stands alone.
"""

import json
import logging
import re
import signal
import sys
from contextlib import suppress
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from latex2sympy2_extended.math_normalization import NormalizationConfig
from math_verify import grader

# math-verify's own parser reads R - r as 0 and 2m as 2, so we call the one beneath it.
_NORMALISE = NormalizationConfig(basic_latex=True, units=False, malformed_operators=True, nits=True, boxed="none")
_CONVERT = ConversionConfig(lowercase_symbols=False)
_NEARLY_EQUAL = grader.sympy_numeric_eq
_PERCENT = re.compile(r"\s*\\?%")


def read(text: str) -> list[Any]:
    """Each thing that it may mean: `100,200` is a number or a pair, and `50%` is 50 or a half."""
    spellings = {re.sub(r"(?<=\d),(?=\d{3}(?!\d))", comma, text) for comma in ("", ", ")}
    if re.search(r"[(\[]|\\\{|,(?!\d{3}(?!\d))", text):
        spellings = {text.replace(",", ", ")}
    spellings = {_PERCENT.sub(factor, each) for each in spellings for factor in ("", r" \\cdot \\frac{1}{100}")}
    meanings = []
    for spelling in sorted(spellings):
        with suppress(Exception):  # The parser raises plain Exception.
            meanings.append(latex2sympy(spelling, normalization_config=_NORMALISE, conversion_config=_CONVERT))
    return meanings


def equal(gold: str, answer: str) -> bool:
    if "%" in gold and "%" in answer:
        gold, answer = _PERCENT.sub("", gold), _PERCENT.sub("", answer)
    if len({base[1] for each in (gold, answer) if (base := re.fullmatch(r"[\d.]+_\{?(\d+)\}?", each))}) > 1:
        return False  # The parser drops a number's base.
    return bool(grader.verify(read(gold), read(answer), allow_set_relation_comp=True, timeout_seconds=None))


def _equal_in_proportion(a: Any, b: Any, *precision: int) -> bool:
    """The library takes any two tiny numbers as equal, and any two huge ones that are close."""
    if not _NEARLY_EQUAL(a, b, *precision):
        return False
    if not all(isinstance(each, sympy.Expr) and each.is_number and each.is_finite is not False for each in (a, b)):
        return True
    a, b = a.doit(), b.doit()
    if a.is_Rational and b.is_Rational:
        return bool(a == b)
    tolerance = 1e-5 if a.has(sympy.Float) or b.has(sympy.Float) else 1e-40
    return bool(abs((a - b).evalf(60)) <= tolerance * max(abs(a.evalf(60)), abs(b.evalf(60))))


if __name__ == "__main__":
    logging.disable()
    grader.sympy_numeric_eq = _equal_in_proportion
    print("ready", flush=True)
    for line in sys.stdin:
        # CPU time, so that a busy machine changes no score. Its signal ends the process even inside C code.
        signal.setitimer(signal.ITIMER_VIRTUAL, float(sys.argv[1]))
        print(json.dumps(equal(*json.loads(line))), flush=True)
