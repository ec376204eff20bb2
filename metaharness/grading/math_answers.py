"""Takes the final answer out of a solution, and settles the comparisons that need no algebra."""

import re
from collections.abc import Sequence

from metaharness.grading import numbers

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
      \#\#\#\# (?! [ *]* (?: [a-z]{2} | \d+[.)][ ] ) .* \n \s* \S )    # But not a heading of Markdown.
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
    """
    + r"| (?<![A-Za-z]\^) (?<![A-Za-z]\^\{)"  # The 2 in `24 m^2` is no number of its own.
    + numbers.NUMBER.pattern,
    re.VERBOSE,
)
_END_OF_SENTENCE = re.compile(r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)\.\s|\n")
_BOLD = re.compile(r"\*\*(?P<content>[^*\n]{1,100})\*\*")
_AMOUNT_OF_MONEY = re.compile(r"[$€£¥]\s?\d|.?[\d,.]+ (dollars|euros|cents)\b")
_NUMBERED_STEP = re.compile(r"1[.)] +\S")
_EXPLANATION = re.compile(r"\W*(explanation|reason|because|since|check|to check|note|this is|that is)", re.IGNORECASE)
# Words before a number, or two words in a row, make a sentence of what would otherwise be a formula.
_SENTENCE = re.compile(r"(?<![\\\w])(?!(?:sin|cos|tan|log|exp|ln|mod|pi)\b)[A-Za-z]{2,}:? +(?:[A-Za-z]{2,}|[-€£¥]?\d)")
# Two numbers with only a space between them. They are no product, and no sum.
_NUMBERS_SIDE_BY_SIDE = re.compile(r"(?<![\w^.{}])(?<![a-z] )\d+(?:\.\d+)? +\d")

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
    formula or number. Of several numbers in a closing sentence, it is the one that the last calculation gave.
    """
    after_thinking = solution.rpartition("</think>")[2].partition("<think>")[0]
    text = after_thinking.replace("\u2212", "-")
    box_openings = list(_BOX.finditer(text))
    if box_openings:
        return _last_boxes(text, box_openings)
    text = numbers.in_plain_digits(text)
    stated = _stated_answer(text)
    if stated:
        return stated
    formulas = list(_FORMULA_OR_NUMBER.finditer(text))
    if not formulas:
        return ""
    sentence_start = max((end.end() for end in _END_OF_SENTENCE.finditer(text, 0, formulas[-1].start())), default=0)
    in_last_sentence = [formula for formula in formulas if formula.start() >= sentence_start]
    if "=" in text[sentence_start:]:
        return _result_of(formulas[-1])
    return _repeated_result(in_last_sentence, working=text[:sentence_start]) or _result_of(formulas[-1])


def _repeated_result(formulas: Sequence[re.Match[str]], working: str) -> str:
    """Return the number in a conclusion that the last calculation gave, as in "= 60. So it is 60 miles in 4 weeks"."""
    _, equals_sign, right_hand_side = working.rpartition("=")
    results = numbers.numbers_in(right_hand_side.partition("\n")[0]) if equals_sign else []
    for formula in formulas:
        if results and results[0] is not None and numbers.value_of(_result_of(formula)) == results[0]:
            return _result_of(formula)
    return ""


def _result_of(formula: re.Match[str]) -> str:
    """Return a number, or the right-hand side of a formula."""
    _, _, right_hand_side = formula.group().rpartition("=")
    return right_hand_side.strip(" $")


def _stated_answer(text: str) -> str:
    """Return what follows "The answer is", or the text itself if it is a bare answer, or else an empty string."""
    parts = _ANSWER_MARKER.split(text)
    has_marker = len(parts) > 1
    last_part = parts[-1].strip(" \n*:")
    line = last_part.partition("\n")[0]
    if not has_marker:
        has_several_lines = line != last_part
        has_working_or_words = re.search(r"=.*=|[A-Za-z]{2,} [A-Za-z]{2,}", line) or _is_chinese_with_a_number(line)
        if has_several_lines or has_working_or_words:
            return ""
    if has_marker and _opens_the_working(last_part, before=parts[-2]):
        return ""
    first_sentence = _END_OF_SENTENCE.split(line)[0]
    answer = tidy(first_sentence)
    if answer.isalpha() or (answer and not _PROSE.search(answer) and not _SENTENCE.search(answer)):
        return answer
    if not has_marker:
        return ""
    return _answer_in_sentence(first_sentence, parts[-2]) or _answer_in_sentence(line, parts[-2])


def _opens_the_working(after: str, *, before: str) -> bool:
    """Return whether an "Answer:" between these two texts is a heading, under which the solution only begins."""
    if re.search(r"(?i)\b(final|the)[\W_]*$", before):
        return False
    first_line, _, later_lines = after.partition("\n")
    if not re.search(r"\d", later_lines) or _EXPLANATION.match(later_lines):
        return False
    is_a_sentence = re.match(r"\W*[A-Za-z]{2}", first_line) and _SENTENCE.search(first_line)
    return bool(_NUMBERED_STEP.match(first_line) or is_a_sentence)


def _is_chinese_with_a_number(line: str) -> bool:
    """Chinese and Japanese put no spaces between words, so their sentences are told by their characters."""
    return bool(re.search("[\u3040-\u9fff]", line) and re.search(r"\d", line))


def _answer_in_sentence(sentence: str, working: str) -> str:
    """Return the formula or number that a sentence gives as its answer, or an empty string if it has none.

    That is the one that opens it, or else the one in bold, or the result of the `working` before it, or its only
    amount of money, or its last.
    """
    without_asides = re.sub(r"(?<!\\)\([^()]*[a-z]{2}[^()]*\)", "", sentence)
    formulas = list(_FORMULA_OR_NUMBER.finditer(without_asides))
    if not formulas:
        return ""
    opens_the_sentence = not re.search(r"\w", without_asides[: formulas[0].start()])
    starts_a_sum = re.match(r"\s*[-+*/×=]\s", without_asides[formulas[0].end() :])
    if opens_the_sentence and not starts_a_sum:
        return formulas[0].group()
    for bold in _BOLD.finditer(without_asides):
        in_bold = list(_FORMULA_OR_NUMBER.finditer(bold["content"]))
        if len(in_bold) == 1:
            return _result_of(in_bold[0])
    repeated = "" if "=" in sentence else _repeated_result(formulas, working)
    if repeated:
        return repeated
    amounts = [formula for formula in formulas if _AMOUNT_OF_MONEY.match(without_asides, max(0, formula.start() - 1))]
    return _result_of(amounts[0] if len(amounts) == 1 else formulas[-1])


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
        contents.insert(0, re.sub(r"^-\s+", "-", content))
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


def is_plain_number(text: str) -> bool:
    """Return whether a text is a number in its usual form, such as `1,250`, `-.5` or `2/3`."""
    return _PLAIN_NUMBER.fullmatch(text) is not None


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
    gold_number = numbers.value_of(gold)
    answer_number = numbers.value_of(answer)
    if gold_number is None or answer_number is None:
        return False if _NUMBERS_SIDE_BY_SIDE.search(numbers.without_inner_spaces(answer)) else None
    if gold_number == answer_number:
        return True
    if re.search("/|frac", gold + answer) and "." in gold + answer:  # 0.3333333 may stand for 1/3.
        return None
    if "," in gold and "," in answer:  # 100,200 and 200,100 may be the same pair.
        return None
    return False


def ballot(solution: str) -> str:
    """Return what a solution votes for. Final answers that are the same number, or are written alike, vote together."""
    answer = tidy(final_answer(solution)[: MAX_ANSWER_CHARACTERS + 1])
    number = numbers.value_of(answer)
    if number is None:
        return "".join(answer.split())
    return str(number)
