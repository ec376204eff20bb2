"""Splits math text into terms for searching, and normalises it for finding copies of a problem."""

import re
import unicodedata

_TOKEN = re.compile(
    r"""
      [a-z]+
    | \d+(?:\.\d+)?
    | \\(?:mathbb|mathcal|operatorname|begin)\{[a-z]+\}   # A command that means little without its argument.
    | \\[a-z]+                                            # Any other command.
    | [_^](?:\{[^{}]{1,24}\}|\\[a-z]+|[a-z0-9])           # A power or an index.
    | [<>!%]
    | [\u3040-\u9fff]                                     # One Chinese or Japanese character.
    | [^\W\d_]+                                           # A word in any other script.
    """,
    re.VERBOSE,
)
# The term for each command that has another spelling. A command that only affects layout has an empty one.
_CANONICAL_COMMANDS = {
    **dict.fromkeys((r"\dfrac", r"\tfrac"), r"\frac"),
    **dict.fromkeys((r"\leq", r"\leqslant"), r"\le"),
    **dict.fromkeys((r"\geq", r"\geqslant"), r"\ge"),
    **dict.fromkeys((r"\ldots", r"\cdots"), r"\dots"),
    **dict.fromkeys((r"\left", r"\right", r"\displaystyle", r"\quad", r"\qquad", r"\text"), ""),
    r"\neq": r"\ne",
    r"\dbinom": r"\binom",
}
_SPACING_AND_DELIMITERS = re.compile(
    r"""
      [\s$]+
    | \\[()\[\]]   # The brackets around a formula.
    | \\[,;!]      # LaTeX's small spaces.
    """,
    re.VERBOSE,
)


def spellings(text: str) -> list[str]:
    """Return the tokens of a text as they are written, in lower case."""
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).lower())


def term(spelling: str) -> str:
    """Return the term that all spellings of a token share, such as "^{2}" for "^2", or "" for mere layout."""
    marker = spelling[0]
    if marker in "^_":
        content = "".join(spelling[1:].strip("{}").split())
        return marker + "{" + content + "}"
    return _CANONICAL_COMMANDS.get(spelling, spelling)


def tokenize(text: str) -> list[str]:
    """Return the terms of a text, in order."""
    terms = [term(spelling) for spelling in spellings(text)]
    return [name for name in terms if name]


def squashed(text: str) -> str:
    """Return only the letters and digits of a text, in lower case."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def unspaced(text: str) -> str:
    """Return a text without case, spacing or the marks around formulas. Signs stay, since they change a problem."""
    return _SPACING_AND_DELIMITERS.sub("", unicodedata.normalize("NFKC", text).casefold())
