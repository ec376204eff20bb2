"""Solve until two attempts agree, and rank by data flow, votes and confidence.

Most misses passed the old checks after one call, although they left a quantity
out of the calculations or abandoned an intermediate result. Checking the
equations for both should pick better among attempts, with mean log probability
breaking ties. A lower reply cap stops a runaway attempt from starving the retry.
"""

import re

from metaharness.harness import Context, ModelError

BUDGET = 885
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?<![\w)])-?{NUM}"
WORDS = dict(zip("three four five six seven eight nine ten".split(), range(3, 11)))


def clean(text):
    text = re.sub(r"\\?\$|\*\*|\\[!,()\[\]]|\\left|\\right", "", text)
    text = re.sub(r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\[dt]?frac\{([\d.]+)\}\{([\d.]+)\}", r"(\1/\2)", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d) x (?=\d)", "*", text)
    return re.sub(r"\\div|÷", "/", text).strip()


def numbers(text):
    found = {float(n) for n in re.findall(NUM, text)}
    return found | {WORDS[w] for w in re.findall(r"[a-z]+", text.lower()) if w in WORDS}


def final_answer(text):
    """The final answer as a plain number, or None."""
    if "\\boxed{" in text:
        box = text.rsplit("\\boxed{", 1)[1]
        match = re.match(rf"\s*(-?{NUM})\s*(?:\}}|\\?%|\\text)", box)
        return float(match[1]) if match else None
    line = text.rsplit("\n", 1)[-1]
    closing = [float(n) for n in re.findall(SIGNED, line)]
    if not closing or re.search(r"\d[/:]\d", line.rsplit("=", 1)[-1]):
        return None
    results = re.findall(rf"=\s*(-?{NUM})", text)
    if results and float(results[-1]) in closing:
        return float(results[-1])
    return closing[-1]


def bad_arithmetic(text):
    """Whether an unambiguous, purely numeric equation is false."""
    for line in text.splitlines():
        parts = line.split("=")
        for left, right in zip(parts, parts[1:]):
            expr = re.search(r"(?:^|:|\bis|\bare)\s*([\d(][\d.+*/() -]*)$", left)
            result = re.match(rf"\s*(-?{NUM})[A-Za-z .,]*$", right)
            if not expr or not result:
                continue
            source = expr[1].strip()
            if not re.search(r"[-+*/]", source) or re.search(r"\*\*|[\d)]\s*\(", source):
                continue
            try:  # only digits, brackets and basic operators reach this point
                value = float(eval(source, {"__builtins__": {}}))
            except (SyntaxError, TypeError, ValueError, ArithmeticError):
                continue
            tolerance = 10 ** -len(result[1].partition(".")[2])
            if abs(value - float(result[1])) >= tolerance:
                return True
    return False


MULTIPLIERS = {
    r"\b(?:twice|doubl\w+)\b": {2, 0.5},
    r"\b(?:half|halved)\b": {2, 0.5, 1.5, 50, 30},
    r"\b(?:thrice|tripl\w+)\b": {3},
    r"\bdozens?\b": {12, 6},
}


def equations(text):
    """The lines that calculate something, without their step labels."""
    text = re.sub(r"(?im)\bstep \d+|^\s*\d+[.)]\s", "", text)
    return [
        line for line in text.splitlines()
        if "=" in line or re.search(r"\d\s*[-+*/]\s*\d", line)
    ]


def abandoned(lines, answer):
    """How many computed values feed neither a later equation nor the answer."""
    unused = set()
    for line in lines:
        unused -= numbers(line)
        left, equals, right = line.rpartition("=")
        result = re.fullmatch(rf"\s*({NUM})[A-Za-z .,%]*", right)
        if equals and result and re.search(r"[-+*/]\s*\(?\d", left):
            unused.add(float(result[1]))
    return len(unused - {answer})


def doubt(reply):
    """Mean negative log probability, or a neutral value if unavailable."""
    values = [t["logprob"] for t in reply.logprobs or [] if t.get("logprob") is not None]
    return min(-sum(values) / len(values), 0.6) if values else 0.25


def assess(problem, reply):
    """Return (answer, penalty); a penalty of zero means nothing looks wrong."""
    if reply.finish_reason == "length":
        return None, 8.0
    problem, text = clean(problem), clean(reply.text)
    answer = final_answer(text)
    given = numbers(problem)
    penalty = 1.5 * bad_arithmetic(text)
    if answer is None:
        penalty += 2.5
    elif answer <= 0:
        penalty += 2.5
    elif not answer.is_integer():
        penalty += 2.0
    elif answer in given:
        penalty += 0.6
    lines = equations(text)
    used = numbers("\n".join(lines) or text)
    penalty += 0.7 * min(abandoned(lines, answer), 2)
    for pattern, forms in MULTIPLIERS.items():
        if re.search(pattern, problem, re.I) and not forms & used:
            penalty += 0.8
    missing = [
        n for n in given - {1}
        if not any(
            abs(form - u) < 1e-6
            for form in (n, n / 100, 1 + n / 100, 1 - n / 100)
            for u in used
        )
    ]
    return answer, penalty + min(len(missing), 2)


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            f"{input}\nLet's think step by step.",
            f"{input}\n{ctx.task.instruction}",
        ]
        left, overhead, candidates = BUDGET, 50, []
        for prompt in prompts:
            size = ctx.count_tokens(prompt)
            room = min(400, left - size - overhead)
            if candidates and room < 130:
                break
            if candidates and room < 0.8 * min(c[4] for c in candidates):
                if any(c[1] == 0 for c in candidates):
                    break  # a clean solution exists, and a retry would be cut off
            try:
                reply = ctx.llm(prompt, max_tokens=max(room, 1), logprobs=True)
            except ModelError:
                break
            overhead = max(0, reply.prompt_tokens - size)
            left -= reply.prompt_tokens + reply.completion_tokens
            answer, penalty = assess(input, reply)
            agrees = answer is not None and any(answer == c[0] for c in candidates)
            tiebreak = 4 * doubt(reply) + (0.15 if candidates else 0)
            candidates.append((answer, penalty, reply.text, tiebreak, reply.completion_tokens))
            if agrees and penalty < 2:
                break
        if not candidates:
            return ""

        def rank(candidate):
            votes = sum(c[0] is not None and c[0] == candidate[0] for c in candidates)
            return candidate[1] + candidate[3] - 1.2 * votes

        answer, _, text, *_ = min(candidates, key=rank)
        ctx.log(candidates=[c[:2] for c in candidates], chosen=answer)
        if answer is None or "\\boxed{" in text:
            return text
        return f"{text}\n\n\\boxed{{{answer:.15g}}}"
