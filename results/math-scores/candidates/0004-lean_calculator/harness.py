"""One call with a very short system message, then a calculator check in code.

Parents: 1
About 51 of zero_shot's 108 prompt tokens are overhead, much of it apparently the template's default system message.
A short instruction in its place should save about 30%. No shots: a random one did harm (38% against 52%,
with shorter replies). Replies may run past 300 tokens, the final number is read in code if there is no box, and slips
in written arithmetic are recomputed and carried to the answer, at no token cost.
"""

import re

LIMIT = 880  # Under the 900 tokens that an example may use.
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
EQUATION = re.compile(rf"([\d.()+*/ -]+)= *(-?{NUM})(?!\d|\.\d| *[-+*/^%(\d]|[a-zA-Z\\])")


def plain(text):
    """Turn LaTeX and money into plain arithmetic."""
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\text\{[^{}\d]*\}|\\left|\\right|\\[,!; ]|\*\*", " ", text)
    text = re.sub(r"\\?\$", "", text).replace("\\%", "%")
    text = re.sub(r"\\[()\[\]]", "\n", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d )x(?= \d)", "*", text)
    return re.sub(r"\\div|÷", "/", text)


def numbers(text):
    return [float(n) for n in re.findall(NUM, text)]


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def calculate(expression):
    """The value of plain arithmetic, or None."""
    tokens = re.findall(rf"{NUM}|\S", expression)[::-1]

    def atom():
        token = tokens.pop()
        if token != "(":
            return float(token)
        value = total()
        if tokens.pop() != ")":
            raise ValueError
        return value

    def product():
        value = atom()
        while tokens and tokens[-1] in "*/":
            value = value * atom() if tokens.pop() == "*" else value / atom()
        return value

    def total():
        value = product()
        while tokens and tokens[-1] in "+-":
            value = value + product() if tokens.pop() == "+" else value - product()
        return value

    try:
        value = total()
    except (ValueError, IndexError, ZeroDivisionError):
        return None
    return None if tokens else value


def final(text, problem):
    """The number that a solution ends on, or None."""
    text = plain(text)
    if "\\boxed{" in text:
        box = re.match(r"([^{}]*)\}", text.rsplit("\\boxed{", 1)[1])
        if not box:
            return None
        value, found = calculate(box[1]), re.findall(rf"-?{NUM}", box[1])
        return value if value is not None else float(found[0]) if len(found) == 1 else None
    lines = [line for line in text.splitlines() if numbers(line)]
    if not lines:
        return None
    found = [float(n) for n in re.findall(rf"-?{NUM}", lines[-1].rsplit("=", 1)[-1])]
    given = numbers(plain(problem))
    return ([n for n in found if n not in given] or found or [None])[-1]


def repair(text, answer, problem):
    """Redo the written arithmetic, and carry corrected values on to the answer."""
    text, given, fixed = plain(text), numbers(plain(problem)), {}
    for match in EQUATION.finditer(text):
        left, stated = match[1].strip(), float(match[2])
        before = text[: match.start()]
        if before and before[-1] not in "\n=:" and not (before[-1].isalpha() and match[1][0] == " "):
            continue
        if re.search(r"(?:\d[^=:\n]*|\b(?:of|times|half|twice))$", before.rsplit("\n", 1)[-1]):
            continue  # Perhaps only the tail of a longer expression.
        value = calculate(left)
        if value is None or len(numbers(left)) < 2:
            continue
        carried = calculate(re.sub(NUM, lambda n: show(fixed.get(float(n[0]), float(n[0]))), left))
        decimals = len(match[2].partition(".")[2])
        rounded = abs(value - stated) < (10**-decimals if abs(value - round(value, decimals)) > 1e-9 else 1e-9)
        rescaled = any(abs(value * k - stated) < 1e-9 for k in (100, 60, -1))
        if carried is None or rescaled or (rounded and carried == value):
            fixed.pop(stated, None)
        elif stated not in given:
            fixed[stated] = carried
    new = fixed.get(answer)
    if new is not None and new >= 0 and abs(new - round(new)) < 1e-4:
        return float(round(new))
    return answer


def read(text, problem):
    answer = final(text, problem)
    return None if answer is None else repair(text, answer, problem)


def finish(text, answer):
    return text if answer is None else f"{text}\n\nThe answer is \\boxed{{{show(answer)}}}."


def chat(system, user):
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


class Harness:
    def solve(self, input, ctx):
        prompt = chat("Solve step by step.", input)
        text = ctx.llm(prompt, max_tokens=max(1, min(520, LIMIT - ctx.count_tokens(prompt)))).text
        return finish(text, read(text, input))
