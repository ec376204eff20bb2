"""Vote over zero-shot solutions, auditing each one's working at no token cost.

Often only two attempts fit, and the first wins a disagreement by default. Wrong
ones tend to drop a computed value, force a rounding or dispute the problem, so
those votes are discounted, and token confidence breaks ties. Arithmetic slips
are recomputed, and a cramped third attempt is asked to be brief so it finishes.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 885
NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d+(?:\.\d+)?|\.\d+)")
BOX = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}")


def numbers(text):
    text = re.sub(r"(?i)step \d+|^[ \t]*\d+\.[ \t]", " ", text, flags=re.M)
    text = re.sub(r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))", "", text)
    text = text.replace("\\$", "").replace("$", "")
    return [round(float(n), 6) for n in NUMBER.findall(text)]


def final_answer(text, given):
    """The concluding number, or None if the answer is not a plain number."""
    boxes = BOX.findall(text)
    if boxes:
        found = numbers(boxes[-1])
        symbolic = re.search(r"\\(?:sqrt|pi)", boxes[-1])
        return found[0] if len(found) == 1 and not symbolic else None
    sentences = [s for s in re.split(r"\n|(?<=[a-z][.!])\s+", text) if numbers(s)]
    if not sentences:
        return None
    last = sentences[-1].split("=")[-1]
    if re.search(r"frac|\d/\d", last):
        return None
    found = numbers(last) or numbers(sentences[-1])
    # Skip given quantities that the closing sentence merely repeats.
    computed = [n for part in text.split("=")[1:] for n in numbers(part)[:1]]
    if computed and computed[-1] in found:
        return computed[-1]
    return ([n for n in found if n not in given] or found)[-1]


VALUE = r"\d+(?:\.\d+)?"
UNIT = r"(?: (?!(?:of|is|are|and|or|to|times|plus|minus)\b)[A-Za-z]{2,}){0,4}"
TERM = rf"\(*{VALUE}{UNIT}\)*"
EQUATION = re.compile(
    rf"(?<![\w.])({TERM}(?: ?[-+*/] ?{TERM})+) ?= ?(-?{VALUE})(?!\w|\.\d)"
)
ROUNDING = re.compile(r"(?i)\bround(?:ed|ing)? (?:it |this )?(?:up|down|to)\b")
DOUBT = re.compile(r"(?i)make sense|mistake|not possible|contradict|inconsisten")


def plain(text):
    """Reduce LaTeX and markdown arithmetic to plain operators."""
    text = re.sub(r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r" \1", text)
    text = re.sub(r"\\d?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\?\$|\*\*|\\[()\[\],]|\\left|\\right", "", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d) x (?=\d)", " * ", text)
    text = re.sub(r"\\div|÷", " / ", text)
    return re.sub(r"[ \t]+", " ", text)


def calculate(expression, fixes):
    def operand(match):
        n = float(match.group())
        return f"({fixes.get(n, n)})"

    code = re.sub(VALUE, operand, re.sub(r"[A-Za-z]", "", expression))
    try:  # only numbers, brackets and the four operators reach this point
        return round(float(eval(code.strip(), {"__builtins__": {}})), 6)
    except (SyntaxError, ArithmeticError, TypeError, ValueError):
        return None


def equations(text):
    """Yield (expression, stated result, later text) for unambiguous equations."""
    for match in EQUATION.finditer(text):
        before = text[: match.start()].split("\n")[-1].strip().lstrip("-* ")
        after = text[match.end() :]
        if re.search(r"(?:[-+*/^()%\d]|\b(?:of|times|[b-zA-Z]))$", before):
            continue  # the tail of a longer expression
        if re.match(rf"{UNIT} ?[-+*/^%\\(\d]", after):
            continue  # the right side is not a lone number
        yield match.group(1), float(match.group(2)), after


def repair(text, answer, given):
    """Recompute arithmetic slips and carry them through to the answer."""
    fixes = {}
    for expression, stated, _ in equations(plain(text)):
        literal, value = calculate(expression, {}), calculate(expression, fixes)
        if literal is None or value is None or stated in given:
            continue
        if literal != stated:
            rounded = not literal.is_integer() and abs(literal - stated) < 1
            # A large gap is more likely a change of units than a slip.
            if rounded or not stated or not 0.5 < literal / stated < 2:
                continue
        if value == stated:
            fixes.pop(stated, None)
        else:
            fixes[stated] = value
    fixed = fixes.get(answer)
    return fixed if fixed is not None and fixed >= 0 and fixed.is_integer() else answer


def working(text):
    """The numbers on lines that do a calculation."""
    lines = [s for s in text.split("\n") if re.search(r"=|[\w)] ?[+*/] ?[\d(]", s)]
    return {abs(n) for n in numbers("\n".join(lines))}


def audit(problem, text, answer, given):
    """A discount for signs that the reasoning went astray."""
    text, weight = plain(text), 1.0
    if ROUNDING.search(text) and not re.search(r"(?i)\bround|nearest", problem):
        weight *= 0.5
    if DOUBT.search(text) and not DOUBT.search(problem):
        weight *= 0.4
    dropped = {
        stated
        for _, stated, after in equations(text)
        if stated != answer and abs(stated) not in working(after)
    }
    weight *= 0.7 ** min(2, len(dropped))
    used = working(text)
    if not used:
        return weight * 0.6
    for n in given:
        forms = (abs(n), n / 100, 1 + n / 100, 1 - n / 100)
        if n > 1 and not any(round(f, 6) in used for f in forms):
            weight *= 0.8
    return weight


def confidence(reply):
    """The geometric mean of the token probabilities, if the model gives them."""
    scores = [t["logprob"] for t in getattr(reply, "logprobs", None) or []]
    scores = [max(s, -10) for s in scores if s is not None]
    return math.exp(sum(scores) / len(scores)) if scores else 1.0


def trust(text, answer, given, truncated):
    """A vote's weight: 1 if the solution passes every check."""
    if truncated:
        return 0.05
    weight = 1.0
    if answer is None:
        weight *= 0.3
    elif answer < 0:
        weight *= 0.2
    elif not answer.is_integer():
        weight *= 0.25
    elif answer == 0 or answer in given:
        weight *= 0.8
    used = {abs(n) for n in numbers(text)}
    for n in {abs(g) for g in given}:
        forms = (n, n / 100, 1 + n / 100, 1 - n / 100)
        if n > 1 and not any(round(f, 6) in used for f in forms):
            weight *= 0.6
    return weight


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        given = set(numbers(input))
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            input + "\nLet's think step by step.",
            f"{input}\n{ctx.task.instruction}",
        ]
        left, overhead = BUDGET, 60
        attempts, votes = [], {}
        for i, prompt in enumerate(prompts):
            brief = i == 2 and left - ctx.count_tokens(prompt) - overhead < 160
            if brief:
                prompt = input + "\nShow only the calculations, step by step."
            size = ctx.count_tokens(prompt)
            room = min(450, left - size - overhead)
            if room < (90 if attempts else 1):
                break
            try:
                reply = ctx.llm(prompt, max_tokens=room, logprobs=True)
            except ModelError:
                break
            left -= reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size) + 2

            text = reply.text
            answer = final_answer(text, given)
            truncated = reply.finish_reason == "length" and not BOX.search(text)
            weight = audit(input, text, answer, given) * confidence(reply)
            fixed = repair(text, answer, given)
            if fixed != answer:
                answer, weight = fixed, weight * 0.85
            weight *= trust(text, answer, given, truncated) * (0.7 if brief else 1)
            key = ("unparsed", i) if answer is None else answer
            votes[key] = votes.get(key, 0) + weight
            attempts.append((key, weight, answer, text))
            if votes[key] > 1:  # a further attempt could not overturn this
                break

        if not attempts:
            return ""
        ctx.log(attempts=[[a[2], a[1]] for a in attempts], tokens_left=left)
        _, _, answer, text = max(attempts, key=lambda a: (votes[a[0]], a[1]))
        if answer is None:
            return text
        shown = int(answer) if answer.is_integer() else answer
        return f"{text}\n\nThe answer is \\boxed{{{shown}}}."
