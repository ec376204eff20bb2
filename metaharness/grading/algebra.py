"""Compares two answers with math-verify.

As a program, it reads a JSON line `[gold, answer]` for each comparison, and prints `true` or `false`. Its argument is
the CPU seconds that one comparison may take. It runs in the sandbox, where the graders cannot be imported, so it
imports nothing from metaharness.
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
_LIBRARY_NUMERIC_EQ = grader.sympy_numeric_eq  # Saved here, because the program replaces it.

_PERCENT = re.compile(r"\s*\\?%")
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
# A bracket, or a comma that cannot separate thousands.
_SIGN_OF_A_LIST = re.compile(r"[(\[]|\\\{|,(?!\d{3}(?!\d))")
_NUMBER_WITH_BASE = re.compile(r"[\d.]+_\{?(?P<base>\d+)\}?")


def parse(text: str) -> list[Any]:
    """Return each expression that an answer may mean: `100,200` is a number or a pair, and `50%` is 50 or a half."""
    if _SIGN_OF_A_LIST.search(text):
        comma_readings = [text.replace(",", ", ")]
    else:
        comma_readings = [_THOUSANDS_COMMA.sub("", text), _THOUSANDS_COMMA.sub(", ", text)]
    readings = set()
    for reading in comma_readings:
        readings.add(_PERCENT.sub("", reading))
        readings.add(_PERCENT.sub(r" \\cdot \\frac{1}{100}", reading))
    expressions = []
    for reading in sorted(readings):
        with suppress(Exception):  # The parser raises plain Exception.
            expressions.append(latex2sympy(reading, normalization_config=_NORMALISE, conversion_config=_CONVERT))
    return expressions


def equal(gold: str, answer: str) -> bool:
    """Return whether some reading of the answer equals some reading of the target."""
    if "%" in gold and "%" in answer:
        gold = _PERCENT.sub("", gold)
        answer = _PERCENT.sub("", answer)
    gold_with_base = _NUMBER_WITH_BASE.fullmatch(gold)
    answer_with_base = _NUMBER_WITH_BASE.fullmatch(answer)
    if gold_with_base and answer_with_base and gold_with_base["base"] != answer_with_base["base"]:
        return False  # The parser drops a number's base, so it would not see the difference.
    return bool(grader.verify(parse(gold), parse(answer), allow_set_relation_comp=True, timeout_seconds=None))


def _strict_numeric_eq(first: Any, second: Any, *precision: int) -> bool:
    """Compare numbers as the library does, and then by their relative difference.

    The library alone takes any two tiny numbers as equal, and any two huge ones that are close.
    """
    if not _LIBRARY_NUMERIC_EQ(first, second, *precision):
        return False
    if not (_may_be_finite_number(first) and _may_be_finite_number(second)):
        return True
    first = first.doit()
    second = second.doit()
    if first.is_Rational and second.is_Rational:
        return bool(first == second)
    tolerance = 1e-5 if first.has(sympy.Float) or second.has(sympy.Float) else 1e-40
    difference = abs((first - second).evalf(60))
    magnitude = max(abs(first.evalf(60)), abs(second.evalf(60)))
    return bool(difference <= tolerance * magnitude)


def _may_be_finite_number(value: Any) -> bool:
    # `is_finite` is None where sympy cannot tell.
    return bool(isinstance(value, sympy.Expr) and value.is_number and value.is_finite is not False)


def main() -> None:
    cpu_seconds = float(sys.argv[1])
    logging.disable()
    grader.sympy_numeric_eq = _strict_numeric_eq
    print("ready", flush=True)
    for line in sys.stdin:
        # The timer counts CPU time, so a busy machine changes no score. Its signal ends the process even in C code.
        signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds)
        gold, answer = json.loads(line)
        print(json.dumps(equal(gold, answer)), flush=True)


if __name__ == "__main__":
    main()
