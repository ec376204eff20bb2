"""Recompute each solution's arithmetic in code, carry corrections to the answer, then vote.

In the traces nearly every equation has units or labels in it, so the old check read almost
none, and a false sum passed as clean in two agreeing attempts. Now equations are read through
their units, a wrong result is corrected, and the later steps are recomputed at no token cost.
Attempts count for less if they needed repair, ignore given numbers or drop their own results.
One third attempt was cut off and wasted, so a retry is made only if it is likely to fit.
"""

import ast
import operator
import re
from collections import defaultdict

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
MULTIPLES = {"twice": 2, "double": 2, "doubled": 2, "triple": 3, "tripled": 3, "thrice": 3}
WORDS = dict(zip("two three four five six seven eight nine ten".split(), range(2, 11)))
OPS = {ast.Add: operator.add, ast.Sub: operator.sub,
       ast.Mult: operator.mul, ast.Div: operator.truediv}
# Words that change a value, so that they cannot be dropped like a unit.
VERBAL = re.compile(
    r"\b(?:half|twice|double|triple|thirds?|quarters?|dozens?|hundred|thousand|million|billion"
    r"|percent|plus|minus|divided|multiplied|squared|cubed|remainder|sqrt|am|pm)\b", re.I)
MEASURES = re.compile(
    r"\b(second|minute|hour|day|week|month|year|inch|feet|foot|yard|cent|dollar|ounce|pound)"
    r"(?:e?s)?\b")
CONVERSIONS = (12, 60, 100, 1000)


def plain(text):
    """Turn LaTeX and money notation into plain arithmetic."""
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}", r" \1", text)
    text = re.sub(r"(?<=\d)(?:,\\!|\{,\}|\\,|,)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\(\((\d+)\)/\((\d+)\)\)", r"(\1/\2)", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=[\w)%]) x (?=[\d$])", " * ", text.replace("**", ""))
    text = re.sub(r"\\div|÷", " / ", text).replace("\\%", "%").replace("−", "-")
    return re.sub(r"\\left|\\right|\\?\$|\\[()\[\],!;]|&(?==)", "", text)


def values(text):
    """The numbers in a text, reading a/b as one number."""
    pairs = re.findall(rf"((?:(?<![\w)])-)?{NUM})(?:/({NUM}))?", text)
    return [float(top) / (float(bottom or 1) or 1) for top, bottom in pairs]


def unnumbered(text):
    """The text without list markers and step numbers."""
    return re.sub(r"(?m)^[ \t#]*(?:Step \d+[:.]?|\d+[.)](?=\s)|[-*•](?=\s))", "", text)


def unlabelled(text):
    """The text without bracketed remarks and the denominators of units."""
    text = re.sub(r"\(\s*[A-Za-z]{2}[^()+*=]*\)", " ", text)
    return re.sub(r"/\s*[A-Za-z]{2,}", " ", text)


def expression(left):
    """The arithmetic just before an equals sign, or None unless it is unambiguous."""
    clause = re.split(r":(?!\d)|,|\.\s|\b(?:is|are|has|have|had|was|were|be)\b", left)[-1]
    start = re.search(r"[\d(]|\.\d", clause)
    if not start or VERBAL.search(clause):
        return None
    lead, body = clause[:start.start()], clause[start.start():]
    if re.search(r"[-+*/^{\\]|\bof\s*$", lead):
        return None
    if re.search(r"\d[A-Za-z]|\b[A-Za-z]\b", body):  # algebra
        return None
    if "*" not in body and "/" not in body and len(set(MEASURES.findall(body))) > 1:
        return None  # a sum of different units
    if "%" in body and re.search(r"[-+]", body):
        return None
    body = re.sub(rf"({NUM})\s*%", r"(\1/100)", re.sub(r"%\s*of\b", "% *", body))
    body = re.sub(r"[A-Za-z]{2,}", " ", body).strip()
    if " / " in body:
        body = re.sub(rf"({NUM}/{NUM})", r"(\1)", body)
    if re.fullmatch(r"[\d.\s()+*/-]{3,200}", body) and re.search(r"[-+*/]", body):
        return body
    return None


def calculate(expr, fixes):
    """An expression's value, with corrected numbers put in, or None."""
    def walk(node):
        if isinstance(node, ast.Constant):
            return fixes.get(node.value, float(node.value))
        if isinstance(node, ast.BinOp):
            return OPS[type(node.op)](walk(node.left), walk(node.right))
        raise ValueError("not plain arithmetic")

    try:
        return round(walk(ast.parse(expr, mode="eval").body), 6)
    except (SyntaxError, ValueError, TypeError, KeyError, ArithmeticError):
        return None


def whole(value):
    return abs(value - round(value)) < 1e-4


def recompute(text, question):
    """Corrections as {written: true}, the count of false equations, and each (result, line)."""
    fixes, errors, results = {}, 0, []
    given = set(values(question))
    for row, line in enumerate(text.splitlines()):
        parts = unlabelled(line).split("=")
        for left, right in zip(parts, parts[1:]):
            right = re.split(r"[.,;]\s", right.replace("\\boxed{", "").replace("}", ""))[0]
            match = re.fullmatch(rf"\s*(-?{NUM})(?:\s+[A-Za-z]{{2,}}[^\d+*/]*|[.,\s]*)", right)
            expr = expression(left)
            if not match or not expr or VERBAL.search(right):
                continue
            stated, true = float(match[1]), calculate(expr, {})
            if true is None:
                continue
            results.append((stated, row))
            tolerance = 0.011 if whole(true) else 0.06 if "." in match[1] else 1
            wrong = abs(true - stated) >= tolerance
            if wrong and any(abs(true * c - stated) < 1e-3 or abs(stated * c - true) < 1e-3
                             for c in CONVERSIONS):
                continue  # probably a silent change of units
            if wrong and true < 0 and abs(true + stated) < 1e-6:
                continue  # a difference written backwards
            errors += wrong
            fixed = calculate(expr, {k: v for k, v in fixes.items() if k not in given})
            if fixed is not None and (wrong or fixed != true):
                fixes[stated] = fixed
            else:
                fixes.pop(stated, None)
    return fixes, errors, results


def final_number(text, question, results):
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
        fresh = [v for v in found if v not in given]
        if not fresh and results and results[-1][0] in found:
            return results[-1][0]
        return (fresh or found)[-1]
    return None


def mentioned(text, words):
    found = {float(n) for n in re.findall(NUM, text)}
    return found | {words[w] for w in re.findall(r"[a-z]+", text.lower()) if w in words}


def ignored(text, question):
    """How many given quantities never appear in a calculation."""
    quantities = re.sub(r"\d+:\d\d|\d+(?:st|nd|rd|th)\b|\d+/\d+", "", question)
    given = mentioned(quantities, MULTIPLES)
    given |= {WORDS[w] for w in re.findall(r"(\w+) times", question.lower()) if w in WORDS}
    work = "\n".join(line for line in text.splitlines() if "=" in line) or text
    used = {round(v, 6) for v in mentioned(work, {**WORDS, **MULTIPLES}) | set(values(work))}
    missing = 0
    for value in given - {0, 1}:
        forms = (value, value / 100, 1 + value / 100, 1 - value / 100)
        missing += not any(round(form, 6) in used for form in forms)
    return missing


def drops_result(text, results, answer):
    """Whether some intermediate result is worked out and never used."""
    lines = text.splitlines()
    for value, row in results[:-1]:
        later = "\n".join(line for line in lines[row:] if "=" in line)
        if value != answer and [float(n) for n in re.findall(NUM, later)].count(abs(value)) < 2:
            return True
    return False


def assess(reply, question):
    """A reply's answer after repair, and the weight of its vote."""
    text = unnumbered(plain(reply.text))
    fixes, errors, results = recompute(text, question)
    answer = final_number(text, question, results)
    if answer is None:
        return None, 0.0
    weight = 0.6 ** min(ignored(text, question), 3)
    if drops_result(text, results, answer):
        weight *= 0.75
    if answer in fixes:
        answer = fixes[answer]
        weight *= 0.85
    elif errors:  # the correction did not reach the answer
        weight *= 0.45
    if reply.finish_reason == "length":
        weight *= 0.05
    if whole(answer):
        answer = float(round(answer))
    else:
        weight *= 0.15
    if answer <= 0:
        weight *= 0.15
    if answer in values(question):
        weight *= 0.8
    return round(answer, 6), weight


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            f"{input}\nLet's think step by step.",
            f"{input}\nSolve in short steps, using each given fact.",
        ]
        question = plain(input)
        votes, solutions, lengths = defaultdict(float), {}, []
        left, overhead, fallback, best = BUDGET, 50, "", 0.0

        for attempt, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = left - size - overhead
            if lengths:
                # With no plausible answer yet, even a tight retry is worth making.
                needed = 100 if best < 0.3 else max(100, 0.7 * min(lengths))
                if room < needed:
                    break
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 450)))
            except ModelError:
                continue
            overhead = max(0, reply.prompt_tokens - size)
            cost = reply.prompt_tokens + reply.completion_tokens
            left -= cost
            lengths.append(reply.completion_tokens)
            fallback = fallback or reply.text

            try:
                answer, weight = assess(reply, question)
            except (ArithmeticError, ValueError):  # a runaway string of digits
                continue
            ctx.log(attempt=attempt, answer=answer, weight=weight, left=left)
            if answer is None:
                continue
            votes[answer] += weight  # ties go to the earlier attempt
            solutions.setdefault(answer, reply.text)
            ranked = sorted(votes.values(), reverse=True) + [0.0]
            best = ranked[0]
            if best > 1:
                break
            # Only two other attempts that agree could outvote a clean one.
            if best == 1 and (ranked[1] < 0.2 if attempt else left < 1.8 * cost):
                break

        if not votes:
            return fallback
        answer = max(votes, key=votes.get)
        number = f"{answer:.6f}".rstrip("0").rstrip(".")
        solution = solutions[answer].replace("\\boxed", "")
        return f"{solution}\n\nAfter checking the arithmetic, the answer is \\boxed{{{number}}}"