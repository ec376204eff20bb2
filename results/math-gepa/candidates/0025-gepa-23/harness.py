"""Check each solution in code, retry with short reworded prompts, and take a weighted vote.

In the traces the model solves well without examples, but its one failure skipped a stated
quantity, and it often leaves out the box or puts units in it. So spend the 900 tokens on
further attempts instead of shots. An attempt counts for less if it ignores given numbers,
miscalculates, is cut off, or ends on an implausible value. Stop when two attempts agree or
a clean one cannot be outvoted within the budget, and box the bare number. The first reply
also gets more room, since even an easy solution came close to the default 300 tokens.
"""

import re
from collections import defaultdict

from metaharness.harness import Context, ModelError

BUDGET = 885
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
MULTIPLES = {"twice": 2, "double": 2, "doubled": 2, "triple": 3, "tripled": 3, "thrice": 3}
WORDS = dict(zip("two three four five six seven eight nine ten".split(), range(2, 11)))


def plain(text):
    """Turn LaTeX and money notation into plain arithmetic."""
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}", r" \1", text)
    text = re.sub(r"(?<=\d)(?:,\\!|\{,\}|\\,|,)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\(\((\d+)\)/\((\d+)\)\)", r"(\1/\2)", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d) x (?=[\d$])", "*", text.replace("**", ""))
    text = re.sub(r"\\div|÷", "/", text)
    return re.sub(r"\\left|\\right|\\?\$|\\[()\[\],!;]", "", text)


def values(text):
    """The numbers in a text, reading a/b as one number."""
    found = []
    for top, bottom in re.findall(rf"((?:(?<![\w)])-)?{NUM})(?:/({NUM}))?", text):
        found.append(float(top) / (float(bottom or 1) or 1))
    return found


def final_number(text, question):
    if "\\boxed{" in text:
        found = values(text.rsplit("\\boxed{", 1)[1].split("}")[0])
        if found:
            return found[0]
    for line in reversed(text.splitlines()):
        if not values(line):
            continue
        sentence = [s for s in re.split(r"(?<=[.!?])\s+", line) if values(s)][-1]
        if "=" in sentence:
            result = values(sentence.rsplit("=", 1)[1])
            if result:
                return result[0]
        found, given = values(sentence), values(question)
        return ([v for v in found if v not in given] or found)[-1]
    return None


def miscalculates(text):
    """Whether some purely numeric equation is false, allowing for rounding."""
    for line in text.splitlines():
        parts = line.split("=")
        for left, right in zip(parts, parts[1:]):
            expr = re.split(r":|,|\b(?:is|are|has|have|was|be)\b", left)[-1].strip()
            stated = re.fullmatch(rf"\s*(-?{NUM})(?:\s+[A-Za-z]{{2,}}[^\d]*|[.,\s]*)", right)
            if not stated or "**" in expr:
                continue
            if not re.fullmatch(r"[\d.\s()+*/-]{3,100}", expr):
                continue
            if not re.search(r"[\d)]\s*[-+*/]", expr) or re.search(r"[\d)]\s*\(", expr):
                continue
            try:  # only digits, brackets and the four operators get here
                true = float(eval(expr.lstrip("- ") if expr.startswith("- ") else expr,
                                  {"__builtins__": {}}))
            except Exception:
                continue
            whole = abs(true - round(true)) < 1e-6
            tolerance = 0.011 if whole else 0.06 if "." in stated[1] else 1
            if abs(true - float(stated[1])) >= tolerance:
                return True
    return False


def mentioned(text, words):
    found = {float(n) for n in re.findall(NUM, text)}
    return found | {words[w] for w in re.findall(r"[a-z]+", text.lower()) if w in words}


def ignored(text, question):
    """How many given quantities never appear in a calculation."""
    given = mentioned(re.sub(r"\d+:\d\d|\d+(?:st|nd|rd|th)\b|\d+/\d+", "", question), MULTIPLES)
    given |= {WORDS[w] for w in re.findall(r"(\w+) times", question.lower()) if w in WORDS}
    work = "\n".join(line for line in text.splitlines() if "=" in line) or text
    used = {round(v, 6) for v in mentioned(work, {**WORDS, **MULTIPLES})}
    missing = 0
    for value in given - {0, 1}:
        forms = (value, value / 100, 1 + value / 100, 1 - value / 100)
        missing += not any(round(form, 6) in used for form in forms)
    return missing


def assess(reply, question):
    """A reply's answer, and the weight of its vote."""
    text = plain(reply.text)
    answer = final_number(text, question)
    if answer is None:
        return None, 0.0
    weight = 0.6 ** min(ignored(text, question), 3)
    if reply.finish_reason == "length":
        weight *= 0.05
    if miscalculates(text):
        weight *= 0.35
    if abs(answer - round(answer)) > 1e-6:
        weight *= 0.2
    if answer <= 0:
        weight *= 0.2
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
        votes, solutions = defaultdict(float), {}
        left, overhead, fallback = BUDGET, 50, ""

        for attempt, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = left - size - overhead
            if attempt and room < 100:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 450)))
            except ModelError:
                break
            overhead = max(0, reply.prompt_tokens - size)
            cost = reply.prompt_tokens + reply.completion_tokens
            left -= cost
            fallback = fallback or reply.text

            answer, weight = assess(reply, question)
            ctx.log(attempt=attempt, answer=answer, weight=weight, left=left)
            if answer is None:
                continue
            votes[answer] += weight  # ties go to the earlier attempt
            solutions.setdefault(answer, reply.text)
            best = max(votes.values())
            if best > 1:
                break
            # Only two further attempts that agree could outvote a clean one.
            if best == 1 and (len(votes) == 1 and attempt or not attempt and left < 1.6 * cost):
                break

        if not votes:
            return fallback
        answer = max(votes, key=votes.get)
        number = f"{answer:.6f}".rstrip("0").rstrip(".")
        solution = solutions[answer].replace("\\boxed", "")
        return f"{solution}\n\nThe answer is \\boxed{{{number}}}"