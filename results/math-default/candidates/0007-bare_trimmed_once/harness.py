"""One call, on the bare problem with its padding trimmed: the cheap end of the frontier. Parents: 6

The parent's first call alone solves 68 of 120 for 66 tokens, and its retry buys 4 more for 15. This drops the retry, and
trims about 2 more tokens by general rules: doubled spaces, a few filler words, and an opening sentence that holds no
quantity. Expect about 55% for about 64 tokens. The effect of trimming on accuracy is untested.
"""

import ast
import operator
import re

NUM = r"\d+(?:,\d{3})*(?:\.\d+)?"
NUMBER = re.compile(rf"(?<![\w.])-?{NUM}")
OPS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def numbers(text):
    return [float(n.replace(",", "")) for n in NUMBER.findall(text)]


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def calculate(node):
    if isinstance(node, ast.Constant):
        return float(node.value)
    return OPS[type(node.op)](calculate(node.left), calculate(node.right))


def left_side(text):
    """The value of the plain arithmetic that ends `text`, or None if there is any doubt how to read it."""
    text = re.sub(r"(?<=\d),(?=\d{3})|\$", "", text).replace("×", "*").replace("÷", " / ")
    text = re.sub(r"(?<=[\d)]) x (?=[\d(])", " * ", text)
    found = re.search(r"[\d(][\d.+\-*/() ]*$", text)
    if not found:
        return None
    before, expression = text[: found.start()], found.group().strip()
    if before.strip() and not re.search(r"(?:[:,]|[A-Za-z]{2}) +$", before):
        return None
    clause = re.sub(r"\d+(?:st|nd|rd|th)\b", "", re.split(r"[:,]|\bso\b", before)[-1])
    if re.search(r"[\d+*/%]| [-x] |\b(?:of|times|plus|minus|half|twice) +$", clause) or re.search(r"/.*/", expression):
        return None
    try:
        tree = ast.parse(expression, mode="eval").body
        return calculate(tree) if isinstance(tree, ast.BinOp) else None
    except (SyntaxError, ValueError, TypeError, KeyError, AttributeError, ArithmeticError):
        return None


def repair(text, problem):
    """Redo each `arithmetic = number`, and carry a corrected result through the rest of the solution."""
    known, done = set(numbers(problem)), 0
    while found := re.compile(rf"= *\$?({NUM})").search(text, done):
        done, rest = found.end(), text[found.end() :]
        if re.match(r"[^\n,.]*=|[%\w]| *[-+*/×÷(:]| x | \d", rest):
            continue
        stated = float(found[1].replace(",", ""))
        value = left_side(re.split(r"[=\n]", text[: found.start()])[-1])
        whole = value is not None and value >= 0 and abs(value - round(value)) < 1e-9
        if whole and abs(value - stated) > 1e-6 and stated not in known:
            rest = re.sub(rf"(?<![\w.]){NUM}", lambda m: show(value) if numbers(m[0]) == [stated] else m[0], rest)
            head = text[: found.start(1)] + show(value)
            text, done, stated = head + rest, len(head), value
        known.add(stated)
    return text


def final_number(text, problem):
    """The boxed number, or else the last line's result, passing over numbers that only echo the question."""
    if "\\boxed{" in text:
        box = text.rsplit("\\boxed{", 1)[1].replace("{,}", ",").replace("\\!", "").split("}")[0]
        found = numbers(box)
        return found[0] if len(found) == 1 and "frac" not in box else None
    lines = [line for line in text.splitlines() if numbers(line)]
    if not lines or "frac" in lines[-1].rsplit("=", 1)[-1]:
        return None
    line = lines[-1]
    tail = numbers(line.rsplit("=", 1)[-1])
    if "=" in line and tail:
        return tail[0]
    found, given = numbers(line), numbers(problem)
    return ([n for n in found if n not in given] or found)[-1]


def boxed(text, value):
    return text if value is None else f"{text}\n\nThe answer is \\boxed{{{show(value)}}}."


QUANTITY = re.compile(
    r"\d|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty|thirty|forty|fifty|sixty"
    r"|seventy|eighty|ninety|hundred|thousand|million|dozen|half|halves|halved|third|quarter|fourth|fifth|sixth|tenth"
    r"|first|second|last|once|twice|thrice|doubl\w+|tripl\w+|quadrupl\w+|pair|couple|single|both|each|every\w*|per|all"
    r"|same|equal\w*|even\w*|split|share\w*|divide\w*|rest|remain\w+|than|only|another|other|also|no|not|none|free"
    r"|\w*day|daily|week\w*|month\w*|year|hour|minute|and|as)s?\b",
    re.I,
)
WORDY = [
    (r"\b(?:a total of|in order(?= to\b)|currently) ", ""),
    (r"(?<=\d)\.00\b", ""),
    (r"\b(?:is|are) able to\b", "can"),
]


def trim(problem):
    """Drop padding, and an opening sentence that only introduces a person, whose name is handed on."""
    text = " ".join(problem.split())
    for pattern, short in WORDY:
        text = re.sub(pattern, short, text)
    parts = re.split(r"(?<=[a-z]{3}[.!])(?<!Mrs\.) (?=[A-Z])", text, maxsplit=1)
    name = re.match(r"((?:(?:Mr|Mrs|Ms|Dr)\. )?[A-Z][a-z]+) [a-z]+(?:s|ed)\b", text)
    if len(parts) < 2 or not name or name[1] in ("There", "It", "The", "This", "An", "He", "She"):
        return text
    opening, rest = parts
    if QUANTITY.search(opening) or re.search(r"\b(?:it|they|them|these|those)\b", rest.split(". ")[0], re.I):
        return text
    if rest.startswith(name[1]):
        return rest
    return re.sub(r"^(?:He|She)\b", name[1], rest) if re.match(r"(?:He|She)\b", rest) else text


class Harness:
    def solve(self, input, ctx):
        messages = [{"role": "system", "content": trim(input)}]
        room = max(1, min(400, 875 - ctx.count_tokens(messages)))
        text = repair(ctx.llm(messages, max_tokens=room, logprobs=True).text, input)
        return boxed(text, final_number(text, input))
