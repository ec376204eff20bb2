"""Takes the final answer out of a solution, and settles the comparisons that need no algebra."""

import re
from fractions import Fraction

_BOX = re.compile(r"\\(?:boxed|fbox)(?![a-zA-Z])\s*")
_BETWEEN_BOXES = re.compile(r"(?:[\s,;$]|\\[()\[\],; ]|\\q?quad|\\text\{|\}|and|or){0,20}")
_SAID = re.compile(r"(?i)####|answer\W{0,3}(?:is|:)\W{0,2}?:?(?=[\s*$\\\d-])")
_NUMBER = re.compile(r"(?<![\w.])(?:(?<![)\]}])-\$?)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:/\d+)?")
# The first sign of a formula is not that of a price: its closing one follows no space, and no digit follows that.
_FORMULA_OR_NUMBER = re.compile(
    rf"\$\$[^$]{{1,300}}\$\$|(?<!\\)\$(?:\\\$|[^$\n]){{1,300}}(?<![\s\\])\$(?!\d)"
    rf"|\\\(.{{1,300}}?\\\)|\\\[.{{1,300}}?\\\]|{_NUMBER.pattern}"
)
_TEXT = re.compile(r"\\(?:text(?:bf|it|rm|normal)?|mbox|mathrm)\s*\{([^{}]*)\}")
_UNIT = re.compile(
    r"(?<=[\d})])\s+(?!.*(?:illion|thousand|hundred|factorial|squared|cubed))"
    r"(?:(?:[A-Za-z]{3,}|[cmk]m|kg|ft|in|sq|m(?=\^))\.?[\s/]*){1,3}(?:\^\{?[23]\}?)?$"
)
_PROSE = re.compile(
    r"(?i)(?<![\\a-z])(?![pb]?matrix)(?:[a-z]{5,}|all|any|are|even|for|if|is|no|not|odd|of|some|such|the|when|with)\b"
)
_BEYOND_RULES = re.compile(r"\\[lc]?dots|\.\.\.|\\underbrace|!!|\\mathbb|\\begin\{cases|\\equiv|\\pmod|\\mid\b")
LONGEST = 2000  # Characters of a final answer.


def final_answer(solution: str) -> str:
    """The last box, or the last row of boxes. With no box, what follows "The answer is", or else the last formula."""
    text = solution.rpartition("</think>")[2].partition("<think>")[0].replace("\u2212", "-")
    if openings := list(_BOX.finditer(text)):
        return _last_boxes(text, openings)
    *before, after = _SAID.split(text)
    line = after.strip(" \n*:").partition("\n")[0]
    if before or (line == after.strip(" \n*:") and not re.search(r"=.*=|[A-Za-z]{2,} [A-Za-z]{2,}", line)):
        said = tidy(re.split(r"\.\s", line)[0])
        if (said and not _PROSE.search(said)) or said.isalpha():
            return said
        if before and (first := _FORMULA_OR_NUMBER.search(line)):
            return first[0]
    *_, last = None, *_FORMULA_OR_NUMBER.finditer(text)
    return last[0].rpartition("=")[2].strip(" $") if last else ""


def _last_boxes(text: str, openings: list[re.Match[str]]) -> str:
    found: list[str] = []
    next_start = None
    for opening in reversed(openings[-20:]):
        content, end = _group(text, opening.end())
        if next_start is not None and not (end <= next_start and _BETWEEN_BOXES.fullmatch(text, end, next_start)):
            break
        if not content:  # The reply was cut off in its last box, so an earlier one is not its last word.
            break
        found, next_start = [content, *found], opening.start()
    return ", ".join(dict.fromkeys(found))


def _group(text: str, start: int) -> tuple[str, int]:
    if not text.startswith("{", start):
        bare = re.match(r"[^\s$]*", text[start : start + LONGEST])
        assert bare
        return bare[0], start + bare.end()
    depth = 0
    for brace in re.compile(r"\\.|[{}]", re.DOTALL).finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return text[start + 1 : brace.start()].strip(), brace.end()
    return "", len(text)


def tidy(answer: str) -> str:
    """Without what does not change its value: delimiters, emphasis, spacing, units and a final full stop."""
    text = answer.replace("\u2212", "-").replace("{,}", ",").replace(r"\approx", "=")
    text = re.sub(r"\\?\$|(?<!\\)\\[()\[\]]|\*\*|\\!|\\displaystyle|\^\s*\{?\\circ\}?|°|\\degree", "", text)
    text = re.sub(r"(?<=\d)(?:\\,(?=\d{3}\b)|\^\{?\\(?:text|mathrm)\{(?:st|nd|rd|th)\}\}?)", "", text)
    text = re.sub(r"(?<!\\)\\[,;: ]|~|\\q?quad", " ", text)
    text = re.sub(r"(?<=[\d}])\s*\\(?:text|mbox|mathrm)\s*\{\s*[mgsLh]\s*\}(?:\^\{?[23]\}?)?\s*$", "", text)
    text = _TEXT.sub(
        lambda match: match[1] if match.string[: match.start()].endswith(("_", "_{")) else f" {match[1]} ", text
    )
    text = re.sub(r"\s*,?\s+(?:and|or)\s+", ", ", " ".join(text.split()))
    if (box := _BOX.match(text)) and (inner := _group(text, box.end()))[1] == len(text):
        text = inner[0]
    text = text.removesuffix(".").strip()
    return _UNIT.sub("", text) if not _PROSE.search(_UNIT.sub("", text)) else text


def plain_number(text: str) -> Fraction | None:
    if not re.fullmatch(r"[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d+|/0*[1-9]\d*)?", text):
        return None
    return Fraction(text.replace(",", ""))


def word(text: str) -> str | None:
    """An answer such as `Yes`, `east` or `(C)`."""
    match = re.fullmatch(
        r"\(\s*([A-E])\s*\)|([A-E]|[Nn][Oo]|[A-Za-z]*[aeiou][A-Za-z]{2,}|[A-Za-z]+[aeiouy][a-z])", text
    )
    return (match[1] or match[2]).casefold() if match else None


def is_beyond_rules(gold: str) -> bool:
    """A sentence, a pattern or a set in words. `gold` is tidy."""
    return (
        not gold or len(gold) > LONGEST or (not word(gold) and bool(_PROSE.search(gold) or _BEYOND_RULES.search(gold)))
    )


def settled(gold: str, answer: str) -> bool | None:
    """Whether two tidy answers are equal, if that is plain."""
    if not answer or len(answer) > LONGEST:
        return False
    if answer == gold or (word(gold) and word(gold) == word(answer)):
        return True
    numbers = plain_number(gold), plain_number(answer)
    if numbers[0] is None or numbers[1] is None:
        return None
    rounded = "/" in gold + answer and "." in gold + answer  # 0.3333333 may stand for 1/3.
    return None if rounded or ("," in gold and "," in answer and numbers[0] != numbers[1]) else numbers[0] == numbers[1]


def ballot(solution: str) -> str:
    """Equal for final answers that are the same number, or are written alike."""
    answer = tidy(final_answer(solution)[: LONGEST + 1])
    return "".join(answer.split()) if (number := plain_number(answer)) is None else str(number)
