"""Takes the final answer out of a solution, and settles the comparisons that need no algebra."""

import re
from fractions import Fraction

MAX_ANSWER_CHARACTERS = 2000
_MAX_BOXES = 20  # In one row of boxes.

_BOX = re.compile(r"\\(?:boxed|fbox)(?![a-zA-Z])\s*")
_BRACE_OR_ESCAPE = re.compile(r"\\.|[{}]", re.DOTALL)

# What may stand between two boxes that together make one answer.
_BETWEEN_BOXES = re.compile(
    r"""
    (?: [\s,;$]
      | \\[()\[\],;\ ]      # A formula's delimiter, or a LaTeX space.
      | \\q?quad
      | \\text\{ | \}
      | and | or
    ){0,20}
    """,
    re.VERBOSE,
)

# What announces an answer: "The answer is", "Answer:", or the "####" of GSM8K.
_ANSWER_MARKER = re.compile(
    r"""
      \#\#\#\#
    | answer \W{0,3} (?:is|:) \W{0,2}? :? (?=[\s*$\\\d-])
    """,
    re.VERBOSE | re.IGNORECASE,
)

_FORMULA_OR_NUMBER = re.compile(
    r"""
      \$\$ [^$]{1,300} \$\$
    # In $...$, no space comes before the closing sign and no digit after it. So two prices do not make a formula.
    | (?<!\\)\$ (?:\\\$|[^$\n]){1,300} (?<![\s\\])\$(?!\d)
    | \\\( .{1,300}? \\\)
    | \\\[ .{1,300}? \\\]
    | (?<![\w.])                                        # A number:
      (?: (?<![)\]}]) -\$? )?                           # its sign, unless that subtracts from a bracket,
      (?: \d{1,3}(?:,\d{3})+(?!\d) | \d+ | (?=\.\d) )   # its whole part, as in 1,250 or 1250 or .5,
      (?:\.\d+)? (?:/\d+)?                              # its decimals and its denominator.
    """,
    re.VERBOSE,
)

_PLAIN_NUMBER = re.compile(
    r"""
    [-+]?
    (?: [1-9]\d{0,2}(?:,\d{3})+ | \d+ | (?=\.\d) )  # The whole part, as in 1,250 or 1250 or .5.
    (?: \.\d+ | /0*[1-9]\d* )?                      # Decimals, or a denominator that is not zero.
    """,
    re.VERBOSE,
)

# A word needs a vowel, which tells it from a product of variables such as `xyz`.
_CHOICE_OR_WORD = re.compile(
    r"""
      \( \s* (?P<choice>[A-E]) \s* \)
    | (?P<word> [A-E] | [Nn][Oo] | [A-Za-z]*[aeiou][A-Za-z]{2,} | [A-Za-z]+[aeiouy][a-z] )
    """,
    re.VERBOSE,
)

_DECORATION = re.compile(
    r"""
      \\?\$ | (?<!\\)\\[()\[\]]             # A dollar sign, or a formula's delimiter.
    | \*\* | \\! | \\displaystyle           # Emphasis and layout.
    | \^\s*\{?\\circ\}? | ° | \\degree
    """,
    re.VERBOSE,
)
_THOUSANDS_SPACE = r"\\,(?=\d{3}\b)"
_ORDINAL_SUFFIX = r"\^\{?\\(?:text|mathrm)\{(?:st|nd|rd|th)\}\}?"
_LATEX_SPACE = re.compile(r"(?<!\\)\\[,;: ]|~|\\q?quad")
_TEXT_COMMAND = re.compile(r"\\(?:text(?:bf|it|rm|normal)?|mbox|mathrm)\s*\{(?P<content>[^{}]*)\}")

# A final unit of one letter, as in `5\text{ m}^2`. Only its text command tells it from a variable.
_ONE_LETTER_UNIT = re.compile(
    r"""
    (?<=[\d}]) \s*
    \\(?:text|mbox|mathrm) \s* \{ \s* [mgsLh] \s* \}
    (?: \^\{?[23]\}? )? \s* $
    """,
    re.VERBOSE,
)

# Up to three final words after a number, as in `12 square feet` or `3 cm^2`.
_UNIT = re.compile(
    r"""
    (?<=[\d})]) \s+
    (?! .* (?:illion|thousand|hundred|factorial|squared|cubed) )    # These words change the value.
    (?: (?: [A-Za-z]{3,} | [cmk]m | kg | ft | in | sq | m(?=\^) ) \.? [\s/]* ){1,3}
    (?: \^\{?[23]\}? )? $
    """,
    re.VERBOSE,
)

# A word of English: a long one, or a common short one.
_PROSE = re.compile(
    r"""
    (?<![\\a-z]) (?![pb]?matrix)    # It is not a LaTeX command or environment.
    (?: [a-z]{5,} | all|any|are|even|for|if|is|no|not|odd|of|some|such|the|when|with ) \b
    """,
    re.VERBOSE | re.IGNORECASE,
)

# Notation for patterns, sets, cases and congruences, which the algebra library cannot compare.
_UNSUPPORTED_NOTATION = re.compile(
    r"""
      \\[lc]?dots | \.\.\. | \\underbrace | !!
    | \\mathbb | \\mid\b | \\begin\{cases
    | \\equiv | \\pmod
    """,
    re.VERBOSE,
)


def final_answer(solution: str) -> str:
    """Return a solution's final answer, or an empty string if it has none.

    That is its last box, or last row of boxes. With no box, it is what follows "The answer is", or else the last
    formula or number.
    """
    after_thinking = solution.rpartition("</think>")[2].partition("<think>")[0]
    text = after_thinking.replace("\u2212", "-")
    box_openings = list(_BOX.finditer(text))
    if box_openings:
        return _last_boxes(text, box_openings)
    stated = _stated_answer(text)
    if stated:
        return stated
    formulas = list(_FORMULA_OR_NUMBER.finditer(text))
    if not formulas:
        return ""
    right_hand_side = formulas[-1].group().rpartition("=")[2]
    return right_hand_side.strip(" $")


def _stated_answer(text: str) -> str:
    """Return what follows "The answer is", or the text itself if it is a bare answer, or else an empty string."""
    parts = _ANSWER_MARKER.split(text)
    has_marker = len(parts) > 1
    last_part = parts[-1].strip(" \n*:")
    line = last_part.partition("\n")[0]
    if not has_marker:
        has_several_lines = line != last_part
        has_working_or_words = re.search(r"=.*=|[A-Za-z]{2,} [A-Za-z]{2,}", line)
        if has_several_lines or has_working_or_words:
            return ""
    first_sentence = re.split(r"\.\s", line)[0]
    answer = tidy(first_sentence)
    if answer.isalpha() or (answer and not _PROSE.search(answer)):
        return answer
    first_formula = _FORMULA_OR_NUMBER.search(line)
    if has_marker and first_formula:
        return first_formula.group()
    return ""


def _last_boxes(text: str, openings: list[re.Match[str]]) -> str:
    """Return the contents of the last box and of those that stand right before it, joined by commas."""
    contents: list[str] = []
    next_box_start = None
    for opening in reversed(openings[-_MAX_BOXES:]):
        content, end = _command_argument(text, opening.end())
        if next_box_start is not None:
            is_adjacent = end <= next_box_start and _BETWEEN_BOXES.fullmatch(text, end, next_box_start)
            if not is_adjacent:
                break
        if not content:  # The reply was cut off in its last box, so an earlier box is not its final answer.
            break
        contents.insert(0, content)
        next_box_start = opening.start()
    return ", ".join(dict.fromkeys(contents))


def _command_argument(text: str, start: int) -> tuple[str, int]:
    """Return the argument of a LaTeX command that begins at `start`, and where it ends. An unclosed one is empty."""
    if not text.startswith("{", start):
        unbraced = re.match(r"[^\s$]*", text[start : start + MAX_ANSWER_CHARACTERS])
        assert unbraced
        return unbraced.group(), start + unbraced.end()
    depth = 0
    for token in _BRACE_OR_ESCAPE.finditer(text, start):
        if token.group() == "{":
            depth += 1
        elif token.group() == "}":
            depth -= 1
        if depth == 0:
            return text[start + 1 : token.start()].strip(), token.end()
    return "", len(text)


def tidy(answer: str) -> str:
    """Remove what does not change an answer's value: delimiters, emphasis, spacing, units and a final full stop."""
    text = answer.replace("\u2212", "-").replace("{,}", ",").replace(r"\approx", "=")
    text = _DECORATION.sub("", text)
    text = re.sub(rf"(?<=\d)(?:{_THOUSANDS_SPACE}|{_ORDINAL_SUFFIX})", "", text)
    text = _LATEX_SPACE.sub(" ", text)
    text = _ONE_LETTER_UNIT.sub("", text)
    text = _TEXT_COMMAND.sub(_unwrap_text_command, text)
    text = " ".join(text.split())
    text = re.sub(r"\s*,?\s+(?:and|or)\s+", ", ", text)

    box = _BOX.match(text)
    if box:
        content, end = _command_argument(text, box.end())
        if end == len(text):
            text = content
    text = text.removesuffix(".").strip()

    without_unit = _UNIT.sub("", text)
    if _PROSE.search(without_unit):  # The last words of a sentence are not a unit.
        return text
    return without_unit


def _unwrap_text_command(command: re.Match[str]) -> str:
    is_subscript = command.string[: command.start()].endswith(("_", "_{"))
    return command["content"] if is_subscript else f" {command['content']} "


def plain_number(text: str) -> Fraction | None:
    """Return the value of a text such as `1,250`, `-.5` or `2/3`, or None if it is anything else."""
    if not _PLAIN_NUMBER.fullmatch(text):
        return None
    return Fraction(text.replace(",", ""))


def word(text: str) -> str | None:
    """Return an answer such as `Yes`, `east` or `(C)` as one word in lower case, or None if it is anything else."""
    match = _CHOICE_OR_WORD.fullmatch(text)
    if match is None:
        return None
    return (match["choice"] or match["word"]).casefold()


def needs_judge(gold: str) -> bool:
    """Return whether no rule can grade against this tidied target, as with a sentence, a pattern or a set in words."""
    if not gold or len(gold) > MAX_ANSWER_CHARACTERS:
        return True
    if word(gold):
        return False
    return bool(_PROSE.search(gold) or _UNSUPPORTED_NOTATION.search(gold))


def equal_without_algebra(gold: str, answer: str) -> bool | None:
    """Return whether two tidied answers are equal, or None if it takes algebra to tell."""
    if not answer or len(answer) > MAX_ANSWER_CHARACTERS:
        return False
    if answer == gold or (word(gold) and word(gold) == word(answer)):
        return True
    gold_number = plain_number(gold)
    answer_number = plain_number(answer)
    if gold_number is None or answer_number is None:
        return None
    if "/" in gold + answer and "." in gold + answer:  # 0.3333333 may stand for 1/3.
        return None
    if "," in gold and "," in answer and gold_number != answer_number:  # 100,200 and 200,100 may be the same pair.
        return None
    return gold_number == answer_number


def ballot(solution: str) -> str:
    """Return what a solution votes for. Final answers that are the same number, or are written alike, vote together."""
    answer = tidy(final_answer(solution)[: MAX_ANSWER_CHARACTERS + 1])
    number = plain_number(answer)
    if number is None:
        return "".join(answer.split())
    return str(number)
