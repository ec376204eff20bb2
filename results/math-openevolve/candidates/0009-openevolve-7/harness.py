"""Vote over checked solutions, repair their arithmetic, and break ties with code.

Misses drop quantities or abandon results, and checking for that helped before.
But a third prose attempt seldom fits the budget, so a short program casts the
deciding vote. Arithmetic slips are corrected at no cost in tokens.
"""

import ast
import operator
import re

from metaharness.harness import Context, ModelError

BUDGET = 885
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
WORDS = dict(zip("three four five six seven eight nine ten".split(), range(3, 11)))
MULTIPLIERS = {
    r"\b(?:twice|doubl\w+)\b": {2, 0.5},
    r"\b(?:half|halved)\b": {2, 0.5, 1.5, 50, 30},
    r"\b(?:thrice|tripl\w+)\b": {3},
    r"\bdozens?\b": {12, 6},
}
OPS = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
}
FUNCTIONS = {"int": int, "float": float, "round": round, "abs": abs, "min": min, "max": max}
ERRORS = (SyntaxError, ValueError, TypeError, LookupError, ArithmeticError)


def calculate(node, env):
    """Evaluate an arithmetic syntax tree."""
    if isinstance(node, ast.Constant) and isinstance(node.value, (int, float)):
        return node.value
    if isinstance(node, ast.Name):
        return env[node.id]
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -calculate(node.operand, env)
    if isinstance(node, ast.BinOp):
        return OPS[type(node.op)](calculate(node.left, env), calculate(node.right, env))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return FUNCTIONS[node.func.id](*(calculate(a, env) for a in node.args))
    raise ValueError("not arithmetic")


def program_answer(text):
    """What a straight-line function returns, or None."""
    env = {}
    for line in text.splitlines():
        try:
            node = ast.parse(line.strip()).body[0]
        except ERRORS:
            continue
        try:
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                env[node.targets[0].id] = calculate(node.value, env)
            elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                name = node.target.id
                env[name] = OPS[type(node.op)](env[name], calculate(node.value, env))
            elif isinstance(node, ast.Return):
                return round(float(calculate(node.value, env)), 6)
        except ERRORS:
            return None
    return None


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
    closing = [float(n) for n in re.findall(rf"(?<![\w)])-?{NUM}", line)]
    if not closing or re.search(r"\d[/:]\d", line.rsplit("=", 1)[-1]):
        return None
    results = re.findall(rf"=\s*(-?{NUM})", text)
    if results and float(results[-1]) in closing:
        return float(results[-1])
    return closing[-1]


def corrections(text, given):
    """Map miscalculated results, and those derived from them, to true values."""
    fixes = {}

    def substitute(match):
        n = float(match[0])
        return match[0] if n in given else repr(fixes.get(n, n))

    for line in text.splitlines():
        parts = line.split("=")
        for left, right in zip(parts, parts[1:]):
            expr = re.search(
                r"(?:^|:|\b(?:is|are|has|total of))\s*([\d(][\d.+*/() -]*)$", left
            )
            result = re.match(rf"\s*(-?{NUM})[A-Za-z .,]*$", right)
            if not expr or not result or not re.search(r"[-+*/]", expr[1]):
                continue
            # "6 / 2/3" divides by a fraction
            source = re.sub(r"(?<=/ )(\d+/\d+)", r"(\1)", expr[1].strip())
            try:
                tree = ast.parse(re.sub(NUM, substitute, source), mode="eval")
                value = round(float(calculate(tree.body, {})), 6)
            except ERRORS:
                continue
            if abs(value - float(result[1])) >= 10 ** -len(result[1].partition(".")[2]):
                fixes[float(result[1])] = value
    return fixes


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


def plausible(answer):
    return answer is not None and answer > 0 and answer.is_integer()


def assess(problem, reply):
    """Return (answer, penalty); zero means that nothing looks wrong."""
    if reply.finish_reason == "length":
        return None, 8.0
    problem, text = clean(problem), clean(reply.text)
    answer, given = final_answer(text), numbers(problem)
    lines = [
        line for line in re.sub(r"(?im)\bstep \d+|^\s*\d+[.)]\s", "", text).splitlines()
        if "=" in line or re.search(r"\d\s*[-+*/]\s*\d", line)
    ]
    penalty = 0.7 * min(abandoned(lines, answer), 2)
    fixes = corrections(text, given)
    if plausible(fixes.get(answer)):
        answer = fixes[answer]
        penalty += 0.3
    elif fixes:
        penalty += 1.5
    if not plausible(answer):
        penalty += 2.0 if answer is not None and answer > 0 else 2.5
    elif answer in given:
        penalty += 0.6
    used = numbers("\n".join(lines) or text)
    for pattern, forms in MULTIPLIERS.items():
        if re.search(pattern, problem, re.I) and not forms & used:
            penalty += 0.8
    missing = sum(
        not any(
            abs(form - u) < 1e-6
            for form in (n, n / 100, 1 + n / 100, 1 - n / 100)
            for u in used
        )
        for n in given - {1}
    )
    return answer, penalty + min(missing, 2)


def doubt(reply):
    """Mean negative log probability, or a neutral value if unavailable."""
    values = [t["logprob"] for t in reply.logprobs or [] if t.get("logprob") is not None]
    return min(-sum(values) / len(values), 0.6) if values else 0.25


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            f"{input}\nLet's think step by step.",
            f"{input}\n{ctx.task.instruction}",
        ]
        left, overhead, shortest = BUDGET, 50, 400
        candidates, votes = [], []  # a candidate is (answer, cost, text)
        for prompt in prompts:
            size = ctx.count_tokens(prompt)
            room = min(400, left - size - overhead)
            code = bool(candidates) and room < max(130, 0.8 * shortest)
            if code:  # prose would be cut off
                prompt = f"{input}\nWrite Python: def solution() returns the answer. No comments."
                size = ctx.count_tokens(prompt)
                room = min(220, left - size - overhead)
                if room < 60 or len(candidates) < 2 and candidates[0][1] < 2:
                    break
            try:
                reply = ctx.llm(prompt, max_tokens=max(room, 1), logprobs=True)
            except ModelError:
                break
            if code:
                answer = program_answer(reply.text)
                if plausible(answer):
                    # On its own, a program only beats clearly flawed prose.
                    candidates.append((answer, 2.6, reply.text))
                    votes.append(answer)
                break
            overhead = max(0, reply.prompt_tokens - size)
            left -= reply.prompt_tokens + reply.completion_tokens
            shortest = min(shortest, reply.completion_tokens)
            answer, penalty = assess(input, reply)
            cost = penalty + 4 * doubt(reply) + (0.15 if candidates else 0)
            candidates.append((answer, cost, reply.text))
            if answer is not None:
                votes.append(answer)
                if votes.count(answer) > 1 and penalty < 2:
                    break
        if not candidates:
            return ""
        answer, _, text = min(candidates, key=lambda c: c[1] - 1.4 * votes.count(c[0]))
        ctx.log(candidates=[c[:2] for c in candidates], chosen=answer)
        if answer is None:
            return text
        return f"{text}\n\nAfter checking, the answer is \\boxed{{{answer:.15g}}}"
