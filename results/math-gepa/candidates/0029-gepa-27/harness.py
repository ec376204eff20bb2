"""Replay each solution's arithmetic in code, repair slips, and vote with stricter checks.

In the traces the model writes equations with units in them, or spreads one over several
lines, and the old checker could read neither. Both wrong solutions reached a fraction and
rounded it, which also went unnoticed. So parse those forms, carry any corrected result through
to the answer at no token cost, and discount attempts that round, go negative, or drop a
computed result. The two main prompts stay as they were. Further calls are made only when they
have room to finish and a chance to change the vote.
"""

import re
from collections import defaultdict, namedtuple

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
MULTIPLES = {"twice": 2, "double": 2, "doubled": 2, "triple": 3, "tripled": 3, "thrice": 3}
WORDS = dict(zip("two three four five six seven eight nine ten".split(), range(2, 11)))
STATED = re.compile(rf"\s*(-?{NUM})(?:\s+[A-Za-z]{{2,}}[^\d+*]*|\s*[.,]\s.*|[.,\s]*)")
Step = namedtuple("Step", "expr stated true slip later")


def plain(text):
    """Turn LaTeX and money notation into plain arithmetic."""
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}", r" \1", text)
    text = re.sub(r"(?<=\d)(?:,\\!|\{,\}|\\,|,)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\(\((\d+)\)/\((\d+)\)\)", r"(\1/\2)", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=[\w%)]) x (?=[\d$])", " * ", text.replace("**", ""))
    text = re.sub(r"\\div|÷", "/", text)
    text = re.sub(r"\\approx|≈", "=", text).replace("\\%", "%").replace("−", "-")
    return re.sub(r"\\left|\\right|\\?\$|\\[()\[\],!;]", "", text)


def values(text):
    """The numbers in a text, reading a/b as one number."""
    pairs = re.findall(rf"((?:(?<![\w)])-)?{NUM})(?:/({NUM}))?", text)
    return [float(top) / (float(bottom or 1) or 1) for top, bottom in pairs]


def mentioned(text, words=()):
    found = {float(n) for n in re.findall(NUM, text)}
    return found | {words[w] for w in re.findall(r"[a-z]+", text.lower()) if w in words}


def whole(value):
    return abs(value - round(value)) < 1e-6


def calculate(expr):
    if not re.fullmatch(r"[\d.\s()+*/-]{3,200}", expr) or "**" in expr:
        return None
    try:  # only digits, brackets and the four operators get here
        return float(eval(expr, {"__builtins__": {}}))
    except Exception:
        return None


def expression(left):
    """The arithmetic before an equals sign, without units; empty if it is ambiguous."""
    s = re.split(r"[:,;]|\.\s|\b(?:is|are|has|have|was|be)\b", left)[-1]
    s = re.sub(r"^\s*[-*•]\s+|['’]s\b|\([A-Za-z'’ ]{3,}\)", "", s)
    s = re.sub(r"(?<=[A-Za-z])\s*/\s*(?=[A-Za-z])", " per ", s)
    s = re.sub(r"(?<=[%)])\s*of\s+(?=\d)", " * ", s)
    s = re.sub(rf"({NUM})\s*%", lambda m: f"{float(m[1]) / 100:g}", s)
    if re.search(r"\d[a-z]|\b[b-z]\b|half|twice|dozen|hundred|thousand|illion|percent", s, re.I):
        return ""
    s = re.sub(r"^[A-Za-z\s]+", "", s)
    s = re.sub(r"(?<=[\d)])\s+[A-Za-z][A-Za-z ]*", " ", s).strip()
    if not re.match(r"[\d(]", s) or not re.search(r"[\d)]\s*[-+*/]", s):
        return ""
    if re.search(rf"[\d)]\s*\(|[-+*/]\s*[-+*/]|/\s*{NUM}\s*/", s):
        return ""
    return s


def equations(text):
    """Lines with an equals sign, joining those that continue the same equation."""
    lines, previous = [], None
    for line in text.splitlines():
        if "=" not in line:
            if line.strip():
                previous = None
            continue
        label, rest = line.split("=", 1)
        label = label.strip().lower()
        if previous is not None and label in ("", previous):
            lines[-1] += " =" + rest
        else:
            lines.append(line)
            previous = label
    return lines


def is_slip(left, expr, stated, true):
    """Whether a result is false, allowing for rounding and silent changes of unit."""
    value = float(stated)
    tolerance = 0.011 if whole(true) else 0.06 if "." in stated else 1
    if abs(true - value) < tolerance:
        return False
    if re.search(r"[-+]", expr) and re.search(r"\b(?:minute|cent|inch|ounce)", left):
        return False
    return not any(
        abs(true * k - value) < 1e-6 or abs(value * k - true) < 1e-6
        for k in (12, 60, 100, 1000)
    )


def read_steps(text):
    lines, steps = equations(text), []
    for i, line in enumerate(lines):
        parts = line.split("=")
        for j, (left, right) in enumerate(zip(parts, parts[1:])):
            stated, expr = STATED.fullmatch(right), expression(left)
            true = calculate(expr) if stated else None
            if true is None:
                continue
            later = mentioned(" ".join([right[stated.end(1):], *parts[j + 2:], *lines[i + 1:]]))
            slip = is_slip(left, expr, stated[1], true)
            steps.append(Step(expr, float(stated[1]), true, slip, later))
    return steps


def replay(steps, given):
    """Map each result that a slip affects to its corrected value."""
    fixes = {}

    def corrected(match):
        value = float(match[0])
        return f"({fixes[value]:.10f})" if value in fixes and value not in given else match[0]

    for step in steps:
        expr = re.sub(NUM, corrected, step.expr)
        value = calculate(expr) if step.slip or expr != step.expr else None
        if value is None:
            fixes.pop(step.stated, None)
        else:
            fixes[step.stated] = value
    return fixes


def final_number(text, given, steps):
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
        found = values(sentence)
        new = [v for v in found if v not in given]
        if steps and steps[-1].stated in (new or found):
            return steps[-1].stated
        return (new or found)[-1]
    return None


def ignored(text, question):
    """How many given quantities never appear in a calculation."""
    given = mentioned(re.sub(r"\d+:\d\d|\d+(?:st|nd|rd|th)\b|\d+/\d+", "", question), MULTIPLES)
    given |= {WORDS[w] for w in re.findall(r"(\w+) times", question.lower()) if w in WORDS}
    work = "\n".join(equations(text)) or text
    used = {round(v, 6) for v in mentioned(work, {**WORDS, **MULTIPLES})}
    missing = 0
    for value in given - {0, 1}:
        forms = (value, value / 100, 1 + value / 100, 1 - value / 100)
        missing += not any(round(form, 6) in used for form in forms)
    return missing


def plausibility(answer, given):
    weight = 1.0 if whole(answer) else 0.12
    if answer <= 0:
        weight *= 0.15
    if answer in given:
        weight *= 0.8
    return weight


def assess(reply, question):
    """The answers that a reply supports, each with the weight of its vote."""
    text, given = plain(reply.text), values(question)
    steps = read_steps(text)
    answer = final_number(text, given, steps)
    if answer is None:
        return []

    weight = 0.6 ** min(ignored(text, question), 3)
    if reply.finish_reason == "length":
        weight *= 0.05
    if not re.search(r"[=+*/]", text):  # no working shown
        weight *= 0.4
    if any(s.true < 0 for s in steps):
        weight *= 0.6
    if any(s.stated != answer and abs(s.stated) not in s.later for s in steps[:-1]):
        weight *= 0.7  # a result was computed and then dropped
    rounded = any(not whole(s.true) and abs(s.true - answer) < 1 for s in steps[-1:])
    if rounded and whole(answer):
        weight *= 0.6 if re.search(r"nearest|\bround", question.lower()) else 0.35
    elif any(not whole(s.true * 1000) for s in steps):
        weight *= 0.7  # a division that does not come out

    options = [(answer, weight)]
    if any(s.slip for s in steps):
        options = [(answer, weight * 0.3)]
        repaired = replay(steps, given).get(answer)
        if repaired is not None:
            options.append((repaired, weight * 0.65))
    return [(round(a, 6), w * plausibility(a, given)) for a, w in options]


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            f"{input}\nLet's think step by step.",
            f"{input}\nSolve in short steps, using each given fact.",
        ]
        question = plain(input)
        votes, solutions, lengths = defaultdict(float), {}, []
        left, overhead, fallback = BUDGET, 50, ""

        for attempt, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = left - size - overhead
            if attempt and room < max(100, 0.5 * min(lengths)):
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 450)))
            except ModelError:
                break
            overhead = max(0, reply.prompt_tokens - size)
            cost = reply.prompt_tokens + reply.completion_tokens
            left -= cost
            lengths.append(reply.completion_tokens)
            fallback = fallback or reply.text

            try:
                options = assess(reply, question)
            except (ArithmeticError, ValueError):
                options = []
            ctx.log(attempt=attempt, options=options, left=left)
            for answer, weight in options:
                votes[answer] += weight  # ties go to the earlier attempt
                solutions.setdefault(answer, reply.text)

            best, second = (sorted(votes.values(), reverse=True) + [0, 0])[:2]
            if attempt and best - second >= 0.9:
                break
            # Only two further attempts that agree could outvote a clean one.
            if not attempt and best >= 1 and left < 1.7 * cost:
                break

        if not votes:
            return fallback
        answer = max(votes, key=votes.get)
        number = f"{answer:.6f}".rstrip("0").rstrip(".")
        solution = solutions[answer].replace("\\boxed", "")
        return f"{solution}\n\nThe answer is \\boxed{{{number}}}"