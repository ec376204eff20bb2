"""Replay each solution's arithmetic in code, repair slips, and vote with better evidence.

The traces write equations with units and across several lines, which the old checker could
not read. Read those too, and carry a corrected result through the later steps at no token
cost. In the one failure, both attempts just repeated a given number and one admitted that
its result made no sense. So discount echoes and self-doubt more, along with results that
are computed but never used. Token confidence settles close votes. Prompts stay short and
without shots, leaving the budget for further attempts.
"""

import math
import re
from collections import defaultdict

from metaharness.harness import Context, ModelError

BUDGET = 885
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
MULTIPLES = {"twice": 2, "double": 2, "doubled": 2, "triple": 3, "tripled": 3, "thrice": 3}
WORDS = dict(zip("two three four five six seven eight nine ten".split(), range(2, 11)))
UNIT = re.compile(r"(?<=[\d)])(?:\s+|\s*/\s*)[A-Za-z]{2,}(?:(?:\s+|\s*/\s*)[A-Za-z]{2,})*")
NOT_UNIT = re.compile(
    r"\b(?:of|and|times|plus|minus|more|less|than|half|twice|percent|dozens?|hundred"
    r"|thousand|million|billion|remainder|squared)\b",
    re.I,
)
DOUBT = re.compile(
    r"(?:n't|not) make sense|(?:be|is|was|made) an? (?:mistake|error)|contradict"
    r"|not possible|impossible|cannot be (?:negative|determined)|not enough information",
    re.I,
)


def plain(text):
    """Turn LaTeX and money notation into plain arithmetic."""
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}", r" \1", text)
    text = re.sub(r"(?<=\d)(?:,\\!|\{,\}|\\,|,)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\(\((\d+)\)/\((\d+)\)\)", r"(\1/\2)", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d) x (?=[\d$])", "*", text.replace("**", ""))
    text = re.sub(r"\\div|÷", "/", text).replace("−", "-")
    return re.sub(r"\\left|\\right|\\?\$|\\[()\[\],!;]", "", text)


def values(text):
    """The numbers in a text, reading a/b as one number."""
    found = []
    for top, bottom in re.findall(rf"((?:(?<![\w)])-)?{NUM})(?:/({NUM}))?", text):
        found.append(float(top) / (float(bottom or 1) or 1))
    return found


def mentioned(text, words):
    found = {float(n) for n in re.findall(NUM, text)}
    return found | {words[w] for w in re.findall(r"[a-z]+", text.lower()) if w in words}


def whole(value):
    return abs(value - round(value)) < 1e-6


def final_number(text, question):
    if "\\boxed{" in text:
        found = values(text.rsplit("\\boxed{", 1)[1].split("}")[0].split("=")[-1])
        if found:
            return found[0]
    for line in reversed(text.splitlines()):
        if not values(line):
            continue
        sentence = ([s for s in re.split(r"(?<=[.!?])\s+", line) if values(s)] or [line])[-1]
        if "=" in sentence:
            result = values(sentence.rsplit("=", 1)[1])
            if result:
                return result[0]
        found, given = values(sentence), values(question)
        return ([v for v in found if v not in given] or found)[-1]
    return None


def chains(text):
    """Each chain a = b = c as a list, joining lines that continue the one before."""
    found = []
    for line in text.splitlines():
        if "=" not in line:
            continue
        line = re.sub(r"^\s*(?:[-*•]|\d+[.)])\s+(?=[A-Za-z\d(])", "", line)
        parts = [part.strip(" \t&\\") for part in line.split("=")]
        if found and parts[0] in ("", found[-1][0]):
            found[-1] += parts[1:]
        else:
            found.append(parts)
    return found


def calculate(expr):
    """The value of a purely numeric calculation, or None."""
    if not re.fullmatch(r"[\d.\s()+*/-]{3,150}", expr) or "**" in expr:
        return None
    if not re.search(r"[\d)]\s*[-+*/]", expr) or re.search(r"[\d)]\s*\(", expr):
        return None
    try:  # only digits, brackets and the four operators get here
        return float(eval(expr, {"__builtins__": {}}))
    except Exception:
        return None


def replay(text, question):
    """Whether a step is false, corrections by stated value, and results never used."""
    given = mentioned(question, {**WORDS, **MULTIPLES})
    wrong, fixes, unused = False, {}, set()

    def corrected(match):
        value = float(match[0])
        return f"({fixes[value]:.8f})" if value in fixes and value not in given else match[0]

    for parts in chains(text):
        unused -= mentioned(" ".join(parts), {})
        for left, right in zip(parts, parts[1:]):
            stated = re.fullmatch(rf"(-?{NUM})(?:\s+[A-Za-z]{{2,}}[^\d]*|[.,\s]*)", right)
            raw = re.split(r":|,|\b(?:is|are|has|have|was|be)\b", left)[-1].strip()
            if not stated or NOT_UNIT.search(raw):
                continue
            expr = UNIT.sub("", raw).strip()
            true, said = calculate(expr), float(stated[1])
            if true is None:
                continue
            tolerance = 0.011 if whole(true) else 0.06 if "." in stated[1] else 1
            slip = abs(true - said) >= tolerance
            if slip and expr != raw and not (true and 0.6 < said / true < 1.6):
                continue  # may be a change of units rather than a slip
            wrong = wrong or slip
            redone = calculate(re.sub(NUM, corrected, expr))
            if redone is not None and (slip or abs(redone - true) > 1e-6):
                fixes[said] = redone
            else:
                fixes.pop(said, None)
            if said > 1 and said not in given:
                unused.add(said)
    return wrong, fixes, unused


def ignored(text, question):
    """How many given quantities never appear in a calculation."""
    given = mentioned(re.sub(r"\d+:\d\d|\d+(?:st|nd|rd|th)\b|\d+/\d+", "", question), MULTIPLES)
    given |= {WORDS[w] for w in re.findall(r"(\w+) times", question.lower()) if w in WORDS}
    work = "\n".join(line for line in text.splitlines() if "=" in line) or text
    used = {round(v, 6) for v in mentioned(work, {**WORDS, **MULTIPLES}) | set(values(work))}
    missing = 0
    for value in given - {0, 1}:
        forms = (value, value / 100, 1 + value / 100, 1 - value / 100)
        missing += not any(round(form, 6) in used for form in forms)
    return missing


def plausibility(answer, question):
    weight = 1.0 if whole(answer) else 0.15
    if answer <= 0:
        weight *= 0.15
    if answer in values(question):
        weight *= 0.8 if answer <= 5 else 0.5  # small numbers coincide by chance
    return weight


def assess(reply, question):
    """The answers that a reply supports, each with the weight of its vote."""
    text = plain(reply.text)
    answer = final_number(text, question)
    if answer is None:
        return []
    wrong, fixes, unused = replay(text, question)
    weight = 0.6 ** min(ignored(text, question), 3)
    if reply.finish_reason == "length":
        weight *= 0.05
    if DOUBT.search(text):
        weight *= 0.3
    if unused - {answer}:
        weight *= 0.7
    options = [(answer, 0.35 if wrong else 1.0)]
    if answer in fixes and abs(fixes[answer] - answer) > 1e-6:
        options = [(answer, 0.25), (fixes[answer], 0.8)]
    return [(round(a, 6), weight * share * plausibility(a, question)) for a, share in options]


def confidence(reply):
    """A mild factor from the mean log probability, or a constant if there is none."""
    try:
        scores = [max(token["logprob"], -5.0) for token in reply.logprobs]
        return math.exp(1.5 * sum(scores) / len(scores))
    except (AttributeError, KeyError, TypeError, ZeroDivisionError):
        return 0.7


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            f"{input}\nLet's think step by step.",
            f"{input}\nSolve in short steps, using each given fact.",
        ]
        question = plain(input)
        votes, ranks, solutions = defaultdict(float), defaultdict(float), {}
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

            try:
                options = assess(reply, question)
            except (ArithmeticError, ValueError):
                options = []
            sure = confidence(reply)
            ctx.log(attempt=attempt, options=options, confidence=sure, left=left)
            for answer, weight in options:
                votes[answer] += weight
                ranks[answer] += weight * sure * 0.95**attempt
                solutions.setdefault(answer, reply.text)

            best = max(votes.values(), default=0)
            if best > 1:
                break
            # A clean first attempt stands when two more would not fit.
            if best == 1 and not attempt and left < 1.6 * cost:
                break

        if not ranks:
            return fallback
        answer = max(ranks, key=ranks.get)
        number = f"{answer:.6f}".rstrip("0").rstrip(".")
        solution = solutions[answer].replace("\\boxed", "")
        return f"{solution}\n\nAfter checking the arithmetic, the answer is \\boxed{{{number}}}"