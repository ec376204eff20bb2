"""The one reader of numbers, in the ways that people and models write them. Every grader uses it."""

import re
import unicodedata
from fractions import Fraction

_DASHES = re.compile("[\u2010-\u2014\u2212\ufe63\uff0d]")
_FULL_WIDTH_DIGITS = {ord("０") + digit: str(digit) for digit in range(10)}
_FULL_WIDTH_POINT = re.compile(r"(?<=\d)．(?=\d)")
_SUPERSCRIPT = re.compile("⁻?[⁰¹²³⁴-⁹]+")
_POWER_OF_A_UNIT = re.compile(r"(?<=[A-Za-z])\}?\^(?:[23]|\{[23]\})(?!\d)")
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_MAX_BITS = 10_000  # Python refuses to print a number that is much longer.
_SPACE_IN_A_NUMBER = re.compile(r"(?<=\d)(?:\\[,;: ]|[~\u00a0\u2007\u2009\u202f])+ ?(?=\d|\\[dt]?frac)")
_VULGAR_FRACTION = re.compile("(?P<whole>\\d ?)?(?P<fraction>[\u00bc-\u00be\u2150-\u215e])")
_LATEX_FRACTION = re.compile(
    r"""
    (?P<whole> \d[ ]? )?
    \\[dtc]?frac \s*
    (?: \{ \s* (?P<top>-?\d[\d,.]*) \s* \} | (?P<top_digit>\d) ) \s*
    (?: \{ \s* (?P<bottom>-?\d[\d,.]*) \s* \} | (?P<bottom_digit>\d) )
    """,
    re.VERBOSE,
)
_UNDERSCORE_EMPHASIS = re.compile(r"(?<![\w}\\])(?P<marks>_{1,3})(?P<content>[^_\n]{1,80})(?P=marks)(?!\w)")

NUMBER = re.compile(
    r"""
    (?<![A-Za-z0-9_.])
    (?P<sign> (?<![)\]}]) - [$€£¥]? | [$€£¥] - )?       # After a bracket, a dash subtracts.
    (?P<whole>
        [1-9]\d{0,2} (?: ,\d{3} )+ (?!\d)               # 1,250
      | [1-9]\d? (?: ,\d\d )+ ,\d{3} (?!\d)             # 1,25,000, as in India
      | [1-9]\d{0,2} (?: [ '’]\d{3} )+ (?![\d/])        # 1 250, and 1'250 as in Switzerland
      | \d+
      | (?=\.\d)                                        # .5
    )
    (?:
        [ ] (?P<top>\d+) / (?P<bottom>\d+) (?!\.?\d)    # 3 1/4
      | (?P<decimals> \.\d+ )?
        (?: [eE] (?P<exponent> [-+]?\d{1,3} ) \b
          | [ ]? (?: \\times | \\cdot | [×x*] ) [ ]? 10 \^ \{? (?P<power> [-+]?\d{1,3} ) (?!\d) \}?
          | \^ (?P<brace>\{)? (?P<own_power> -?\d{1,3} ) (?(brace) \} | (?!\.?\d) )
          | (?: / | [ ]/[ ] ) (?P<divisor> \d+ (?:,\d{3}(?!\d))* (?:\.\d+)? )
        )?
    )
    (?: [ ] (?P<scale> thousand | million | billion | trillion ) \b )?
    """,
    re.VERBOSE,
)
_DECIMAL_COMMA_BEFORE = re.compile(r"\d,$")


def in_plain_digits(text: str) -> str:
    """Return a text in which signs, digits and the separators of thousands are written in ASCII."""
    text = _DASHES.sub("-", text).translate(_FULL_WIDTH_DIGITS).replace("\u2044", "/")
    text = _FULL_WIDTH_POINT.sub(".", text)
    text = _SUPERSCRIPT.sub(_spell_out_superscript, text)
    text = text.replace("{,}", ",").replace(r",\!", ",")
    text = _UNDERSCORE_EMPHASIS.sub(r"\g<content>", text)
    text = _SPACE_IN_A_NUMBER.sub(" ", text)
    return _VULGAR_FRACTION.sub(_spell_out_vulgar_fraction, text)


def numbers_in(text: str) -> list[Fraction | None]:
    """Return the value of each number in a text. It is None for one that is unclear, such as `3,5` or `1/0`."""
    plain = _in_plain_notation(text)
    values: list[Fraction | None] = []
    for match in NUMBER.finditer(plain):
        if values and _DECIMAL_COMMA_BEFORE.search(plain, max(0, match.start() - 2), match.start()):
            values[-1] = None
        else:
            values.append(_value_of_match(match))
    return values


def value_of(text: str) -> Fraction | None:
    """Return the value of a text that is one number and nothing else, such as `1,250`, `3 1/4` or `\\frac{3}{4}`."""
    match = NUMBER.fullmatch(_in_plain_notation(text).strip().removeprefix("+"))
    return _value_of_match(match) if match else None


def without_inner_spaces(formula: str) -> str:
    """Rewrite each number with a space in it, such as `7 250` or `3 1/4`, which an algebra parser takes for two."""

    def rewrite(match: re.Match[str]) -> str:
        value = _value_of_match(match)
        is_an_argument = re.search(r"(\\[a-z]+ ?|\^)$", formula[: match.start()])  # As in `\frac 1 200` or `x^2 1/3`.
        if value is None or is_an_argument or not (match["top"] or " " in match["whole"]):
            return match.group()
        if value.denominator == 1:
            return str(value)
        return rf"{'-' if value < 0 else ''}\frac{{{abs(value.numerator)}}}{{{value.denominator}}}"

    formula = in_plain_digits(formula)
    return NUMBER.sub(rewrite, formula)


def _in_plain_notation(text: str) -> str:
    text = _POWER_OF_A_UNIT.sub("", in_plain_digits(text).replace(r"\$", "$"))
    return _LATEX_FRACTION.sub(_spell_out_latex_fraction, text)


def _spell_out_superscript(match: re.Match[str]) -> str:
    exponent = unicodedata.normalize("NFKC", match.group()).replace("\u2212", "-")
    return f"^{{{exponent}}}"


def _spell_out_vulgar_fraction(match: re.Match[str]) -> str:
    fraction = unicodedata.normalize("NFKC", match["fraction"]).replace("\u2044", "/")
    return f"{match['whole'].strip()} {fraction}" if match["whole"] else fraction


def _spell_out_latex_fraction(match: re.Match[str]) -> str:
    top = match["top"] or match["top_digit"]
    bottom = match["bottom"] or match["bottom_digit"]
    sign = "-" if top.startswith("-") != bottom.startswith("-") else ""
    fraction = f"{sign}{top.removeprefix('-')}/{bottom.removeprefix('-')}"
    if sign and match.string.endswith("-", 0, match.start()):
        return match.group()  # Two signs are left to algebra.
    return f"{match['whole'].strip()} {fraction}" if match["whole"] else fraction


def _value_of_match(match: re.Match[str]) -> Fraction | None:
    try:
        value = Fraction((re.sub(r"\D", "", match["whole"]) or "0") + (match["decimals"] or ""))
        if match["top"]:
            part = Fraction(int(match["top"]), int(match["bottom"]))
            if part >= 1:
                return None  # `2 5/3` is no mixed number.
            value += part
        value *= Fraction(10) ** int(match["exponent"] or match["power"] or 0)
        value **= int(match["own_power"] or 1)
        value /= Fraction((match["divisor"] or "1").replace(",", ""))
        value *= _SCALES.get(match["scale"], 1)
    except (ValueError, ZeroDivisionError):  # Python refuses a number of thousands of digits.
        return None
    if max(value.numerator, value.denominator).bit_length() > _MAX_BITS:
        return None
    return -value if match["sign"] else value
