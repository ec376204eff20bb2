"""Replay each solution's arithmetic, repair slips, and vote by how well the steps connect.

In the traces a wrong attempt passed as clean although it computed a value and never used it,
two attempts agreed while ignoring a given number, and a tie went to whichever came first.
The old checker also skipped equations with units or labels, which the model often writes.
So keep the short zero-shot prompts and get more from the replies: read through units, carry
corrected arithmetic to the answer, discount unused results and unused quantities given in
words, break ties by log probability, and let a cut-off attempt back an answer it has reached.
"""

import math
import re
from collections import defaultdict

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
MULTIPLES = {"twice": 2, "double": 2, "doubled": 2, "triple": 3, "tripled": 3, "thrice": 3}
WORDS = dict(zip(
    "two three four five six seven eight nine ten eleven twelve".split(), range(2, 13)))
# Words that change a value, so that dropping them would change the equation.
SCALES = re.compile(
    r"\b(?:dozens?|hundred|thousand|million|billion|half|twice|double|triple|percent|times"
    r"|plus|minus|divided|less|more|squared|average|remainder|pairs?|mod|and|from)\b", re.I)
UNITS = re.compile(
    r"\b(second|minute|hour|day|week|month|year|cent|dollar|quarter|dime|nickel|inch|feet"
    r"|foot|yard|ounce|pound|gram|kg|cm|meter|km|ml|liter)(?:e?s)?\b")


def plain(text):
    """Turn LaTeX and money notation into plain arithmetic."""
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}", r" \1", text)
    text = re.sub(r"(?<=\d)(?:,\\!|\{,\}|\\,|,)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\(\((\d+)\)/\((\d+)\)\)", r"(\1/\2)", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d) x (?=[\d$])", "*", text.replace("**", ""))
    text = re.sub(r"\\div|÷", "/", text).replace("−", "-").replace("\\%", "%")
    return re.sub(r"\\left|\\right|\\?\$|\\[()\[\],!;]|&", "", text)


def values(text):
    """The numbers in a text, reading a/b as one number."""
    pairs = re.findall(rf"((?:(?<![\w)])-)?{NUM})(?:/({NUM}))?", text)
    return [float(top) / (float(bottom or 1) or 1) for top, bottom in pairs]


def mentioned(text, words):
    found = {round(float(n), 6) for n in re.findall(NUM, text)}
    return found | {words[w] for w in re.findall(r"[a-z]+", text.lower()) if w in words}


def calculate(expr):
    if not re.fullmatch(r"[\d.\s()+*/-]{3,200}", expr):
        return None
    if "**" in expr or "//" in expr or re.search(r"[\d)]\s*\(", expr):
        return None
    try:  # only digits, brackets and the four operators get here
        value = float(eval(expr, {"__builtins__": {}}))
    except Exception:
        return None
    return value if math.isfinite(value) else None


def expression(left):
    """The bare arithmetic before an equals sign, or None if it is unsafe to read."""
    left = re.sub(r"\([A-Za-z][A-Za-z '-]+\)", " ", left)
    left = re.sub(r"(?<=[A-Za-z]{2})/[A-Za-z]{2,}|(?<=\d)/[A-Za-z]{2,}| per [A-Za-z]+", "", left)
    left = re.split(r":\s|,\s|\.\s|\b(?:is|are|has|have|was|be)\b", left)[-1].strip()
    if SCALES.search(left):
        return None
    if "+" in left or "-" in left:
        if len(set(UNITS.findall(left.lower()))) > 1:
            return None
    left = re.sub(r"^(?:[A-Za-z']{2,}\s+)+", "", left)
    left = re.sub(r"(?<=[\d)%])(?:\s+[A-Za-z']{2,})+", "", left).strip()
    if not re.match(r"[\d(.]", left) or not re.search(r"[\d)]\s*[-+*/]", left):
        return None
    if re.fullmatch(r"\(?\d+/\d+\)?", left):  # may be a fraction being converted
        top, bottom = map(int, re.findall(r"\d+", left))
        if top < bottom:
            return None
    return left if calculate(left) is not None else None


def equations(lines):
    """(line number, expression, stated result) for each numeric equation."""
    steps, carried = [], None
    for row, line in enumerate(lines):
        line = re.sub(r"^\s*[-*•]\s+", "", line)
        line = re.sub(r"\\boxed\{([^{}]*)\}", r"\1", line)
        parts = line.split("=")
        if len(parts) < 2:
            continue
        # Join "a = 2 + 3" with a following "a = 5" or "= 5".
        label = parts[0].strip()
        if carried and label in ("", carried[0]):
            parts[0] = carried[1]
        carried = (label or (carried[0] if carried else ""), parts[-1])
        for left, right in zip(parts, parts[1:]):
            stated = re.fullmatch(rf"\s*(-?{NUM})(?:\s+\(?[A-Za-z]{{2,}}[^\d]*|[.,\s]*)", right)
            expr = expression(left) if stated and not SCALES.search(right) else None
            if expr:
                steps.append((row, expr, stated[1]))
    return steps


def replay(steps, given):
    """Map wrong results to right ones, carrying corrections into later steps."""
    fixes, slipped = {}, False

    def corrected(match):
        value = float(match[0])
        return f"({fixes[value]:.10f})" if value in fixes and value not in given else match[0]

    for _, expr, stated in steps:
        true, said = calculate(re.sub(NUM, corrected, expr)), float(stated)
        if true is None:
            continue
        whole = abs(true - round(true)) < 1e-6
        tolerance = 0.011 if whole else 0.06 if "." in stated else 1
        if abs(true - said) >= tolerance:
            fixes[said], slipped = true, True
        else:
            fixes.pop(said, None)
    return fixes, slipped


def final_number(text, question, steps):
    if "\\boxed{" in text:
        found = values(text.rsplit("\\boxed{", 1)[1].split("}")[0])
        if found:
            return found[0]
    for line in reversed(text.splitlines()):
        sentences = [s for s in re.split(r"(?<=[.!?])\s+", line) if values(s)]
        if not sentences:
            continue
        sentence = sentences[-1]
        if "=" in sentence:
            result = values(sentence.rsplit("=", 1)[1])
            if result:
                return result[0]
        found, given = values(sentence), values(question)
        new = [v for v in found if v not in given]
        if steps and float(steps[-1][2]) in (new or found):
            return float(steps[-1][2])
        return (new or found)[-1]
    return None


def coverage(lines, question):
    """A discount for given quantities that never appear in a calculation."""
    question = question.lower()
    given = mentioned(re.sub(r"\d+:\d\d|\d+(?:st|nd|rd|th)\b|\d+/\d+", "", question), MULTIPLES)
    given |= {WORDS[w] for w in re.findall(r"(\w+) times", question) if w in WORDS}
    spelled = {WORDS[w] for w in re.findall(r"[a-z]+", question) if w in WORDS} - given - {2}
    work = "\n".join(line for line in lines if "=" in line) or "\n".join(lines)
    used = mentioned(work, {**WORDS, **MULTIPLES})
    used |= {round(v, 6) for v in values(work)}

    def missing(value):
        forms = (value, value / 100, 1 + value / 100, 1 - value / 100)
        return not any(round(form, 6) in used for form in forms)

    weight = 0.55 ** min(sum(map(missing, given - {0, 1})), 3)
    if any(map(missing, spelled)):
        weight *= 0.85
    if re.search(r"\bhalf\b", question) and not any(
            v in (2, 30, 50) or v % 1 == 0.5 for v in used):
        weight *= 0.7
    return weight


def dangling(lines, steps, answer):
    """How many computed results feed neither a later calculation nor the answer."""
    unused = set()
    for row, _, stated in steps:
        value = round(abs(float(stated)), 6)
        if value in (0, 1, round(abs(answer), 6)):
            continue
        later = [line for line in lines[row + 1:] if re.search(r"=|\S\s*[+*/]|\w - \d", line)]
        same_line = [expr for other, expr, _ in steps if other == row]
        if value not in mentioned("\n".join(later + same_line), {}):
            unused.add(value)
    return len(unused)


def assess(reply, question, earlier):
    """A reply's answer, and how sound its working looks, from 0 to 1."""
    text = plain(reply.text)
    lines = text.splitlines()
    steps = equations(lines)
    answer = final_number(text, question, steps)
    if answer is None or not math.isfinite(answer):
        return None, 0.0

    weight = coverage(lines, question)
    if reply.finish_reason == "length":
        if steps and round(answer, 6) not in earlier:
            answer = float(steps[-1][2])
        weight *= 0.5 if round(answer, 6) in earlier else 0.08
    weight *= 0.65 ** min(dangling(lines, steps, answer), 2)

    fixes, slipped = replay(steps, mentioned(question, {}))
    if answer in fixes:
        fixed = fixes[answer]
        if abs(fixed - round(fixed)) < 1e-6 and fixed > 0:
            answer, weight = fixed, weight * 0.75
        else:
            weight *= 0.3
    elif slipped:
        weight *= 0.45

    if abs(answer - round(answer)) > 1e-6:
        weight *= 0.15
    if answer <= 0:
        weight *= 0.15
    if answer in values(question):
        weight *= 0.7
    return round(answer, 6), weight


def confidence(reply):
    """A mild preference for the replies that the model found likelier."""
    try:
        scores = [token["logprob"] for token in reply.logprobs]
        return math.exp(1.5 * max(-1.0, sum(scores) / len(scores)))
    except (AttributeError, KeyError, TypeError, ZeroDivisionError):
        return 0.75


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            f"{input}\nLet's think step by step.",
            f"{input}\nSolve in short steps, using each given fact.",
        ]
        question = plain(input)
        support, votes, solutions = defaultdict(float), defaultdict(float), {}
        left, overhead, fallback = BUDGET, 50, ""

        for attempt, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = left - size - overhead
            if attempt and room < 100:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 450)), logprobs=True)
            except ModelError:
                break
            overhead = max(0, reply.prompt_tokens - size)
            cost = reply.prompt_tokens + reply.completion_tokens
            left -= cost
            fallback = fallback or reply.text

            answer, weight = assess(reply, question, support)
            ctx.log(attempt=attempt, answer=answer, weight=weight, left=left)
            if answer is None:
                continue
            support[answer] += weight
            votes[answer] += weight * confidence(reply)
            solutions.setdefault(answer, reply.text)
            best = max(support.values())
            if best > 1:
                break
            # A clean answer stands if it is unopposed, or two more attempts would not fit.
            if best == 1 and (len(support) == 1 if attempt else left < 1.4 * cost):
                break

        if not votes:
            return fallback
        answer = max(votes, key=votes.get)
        number = f"{answer:.6f}".rstrip("0").rstrip(".")
        solution = solutions[answer].replace("\\boxed", "")
        return f"{solution}\n\nAfter checking the arithmetic, the answer is \\boxed{{{number}}}"