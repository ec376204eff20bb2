"""Two prose attempts, a compact program as tie-breaker, and sharper sanity checks.

In both failures the two prose attempts disagreed and left no room for a third.
A few lines of Python need far fewer tokens, have exact arithmetic and should err
differently, so they replace the third attempt. The traces also showed a fraction
read as its denominator, a given number mentioned but never calculated with, and
equations split over lines, which the repair could not see. Handle all three, and
discount attempts that compute a result and then drop it.
"""

import ast
import math
import operator
import re

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
EQUATION = re.compile(rf"([\d(][\d. +\-*/()]*)= *(-?{NUM})")
CHAIN = re.compile(r"^([^=\n]+)=([^\n]+)\n\1=", re.M)
DOUBT = re.compile(
    r"mistake|contradict|not possible|impossible|make sense|re-?evaluate|"
    r"cannot be|can't be|not enough information|an error",
    re.I,
)
ROUNDING = re.compile(r"\bround(?:ed|ing)? (?:up|down|to|it|this)|approx|≈|nearest", re.I)
PROGRAM_SHOT = [
    {"role": "system", "content": "Solve in Python."},
    {"role": "user", "content": "Ann buys 4 bags of 6 figs and eats 5. How many are left?"},
    {"role": "assistant", "content": "bought = 4 * 6\nleft = bought - 5\nprint(left)"},
]
OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
}
FUNCTIONS = {
    "int": lambda x: int(round(x, 6)),
    "float": float,
    "round": round,
    "abs": abs,
    "min": min,
    "max": max,
    "sum": sum,
    "len": len,
    "ceil": math.ceil,
    "floor": math.floor,
}


def plain(text):
    text = text.replace("\\$", "").replace("$", "").replace("**", "")
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\[dt]?frac\{([\d.]+)\}\{([\d.]+)\}", r"(\1/\2)", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d )x(?= \d)", "*", text)
    text = re.sub(r"\\div|÷", "/", text)
    return re.sub(r"\\[()\[\]]|\\left|\\right", " ", text)


def join_chains(text):
    """Turn consecutive lines with the same left side into one chained equation."""
    for _ in range(5):
        text = CHAIN.sub(r"\1=\2 =", text)
    return text


def numbers(text):
    return {float(n) for n in re.findall(NUM, text)}


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def evaluate(node, env):
    """Interpret an arithmetic expression; raise on anything else."""
    if isinstance(node, ast.Constant) and isinstance(node.value, (int, float)):
        return node.value
    if isinstance(node, ast.Name):
        return env[node.id]
    if isinstance(node, ast.BinOp):
        return OPERATORS[type(node.op)](evaluate(node.left, env), evaluate(node.right, env))
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -evaluate(node.operand, env)
    if isinstance(node, (ast.List, ast.Tuple)):
        return [evaluate(item, env) for item in node.elts]
    if isinstance(node, ast.Call):
        name = getattr(node.func, "id", None) or node.func.attr
        return FUNCTIONS[name](*[evaluate(arg, env) for arg in node.args])
    raise ValueError("not arithmetic")


def calculate(expr):
    """The value of a purely numeric expression with an operator, or None."""
    expr = expr.strip()
    if not re.fullmatch(r"[\d. +\-*/()]{3,120}", expr) or not re.search(r"[+\-*/]", expr):
        return None
    try:
        return float(evaluate(ast.parse(expr, mode="eval").body, {}))
    except Exception:
        return None


def repair(text, given):
    """Correct unambiguous arithmetic slips and carry the corrections forward."""
    position, fixed = 0, set()
    for _ in range(40):
        m = EQUATION.search(text, position)
        if not m:
            break
        position = m.end()
        before, after = text[: m.start()], text[m.end() :]
        if re.search(r"(?:[\w.:]|[+\-*/^%{}] *|\b(?:of|times|[a-z]) +)\Z", before[-20:]):
            continue
        if re.match(r"[A-Za-z:]| *(?:[+\-*/^%(\d\\]|percent|with|remainder|R\b)", after):
            continue
        value, claimed = calculate(m[1]), float(m[2])
        if value is None or value <= 0 or claimed <= 0 or abs(value - claimed) < 1e-6:
            continue
        if not numbers(m[1]) & fixed:
            places = len(m[2].partition(".")[2])
            if abs(value - claimed) < 10**-places - 1e-9:  # only rounding
                continue
            if not 0.5 < value / claimed < 2:  # probably a change of units
                continue
        if claimed in given or claimed in numbers(before + " " + m[1]):
            continue
        new = show(value)
        after = re.sub(NUM, lambda n: new if float(n[0]) == claimed else n[0], after)
        text = text[: m.start(2)] + new + after
        position = m.start(2) + len(new)
        fixed.add(float(new))
    return text, bool(fixed)


def results(text):
    """Each line's closing result, with the position where that line ends."""
    found = []
    for m in re.finditer(rf"= *(-?{NUM})[^=\d\n+*/]*$", text, re.M):
        found.append((float(m[1]), m.end()))
    return found


def decimal(m):
    return show(float(m[1]) / float(m[2])) if float(m[2]) else m[0]


def final_value(text, given):
    boxes = re.findall(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}", text)
    boxes = [box for box in boxes if re.search(r"\d", box)]
    if boxes:
        last = boxes[-1].split("=")[-1]
    else:
        lines = [line for line in text.splitlines() if re.search(r"\d", line)]
        if not lines:
            return None
        sentences = re.split(r"(?<=[.!?]) +", lines[-1])
        last = [s for s in sentences if re.search(r"\d", s)][-1].split("=")[-1]
    value = calculate(last)
    if value is not None:
        return value
    last = re.sub(rf"({NUM}) */ *({NUM})", decimal, last)
    found = [float(n) for n in re.findall(SIGNED, last)]
    computed = results(text)
    if computed and computed[-1][0] in found and computed[-1][0] not in given:
        return computed[-1][0]
    # A closing sentence often repeats a given number after the answer.
    found = [n for n in found if n not in given] or found
    return found[-1] if found else None


def unused(given, text):
    """How many given numbers are absent from the text, even as percentages."""
    used = {round(n, 6) for n in numbers(text)}
    return sum(
        not any(round(form, 6) in used for form in (n, n / 100, 1 + n / 100, 1 - n / 100))
        for n in given
        if n > 2
    )


def plausibility(value, given):
    weight = 1.0
    if abs(value - round(value)) > 1e-6:
        weight *= 0.15
    if value < 0:
        weight *= 0.15
    if value == 0:
        weight *= 0.4
    if value in given:
        weight *= 0.7
    if value > 2000 * max(given | {50}):
        weight *= 0.6
    return weight


def assess_prose(reply, problem):
    given = numbers(plain(problem))
    original = join_chains(plain(reply.text))
    text, repaired = repair(original, given)
    value = final_value(text, given)
    if value is None:
        return None
    weight = plausibility(value, given)
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        weight *= 0.05
    if DOUBT.search(text):
        weight *= 0.4
    if not ROUNDING.search(problem):
        if ROUNDING.search(text) or re.search(r"\d\.\d{3,}", text):
            weight *= 0.45
    working = "\n".join(
        line for line in original.splitlines() if re.search(r"[=+*/]|\d +- +\d", line)
    )
    weight *= 0.85 ** min(unused(given, original), 2)
    weight *= 0.8 ** min(unused(given, working), 2)
    if any(
        n != value and n not in given and abs(n) not in numbers(text[end:])
        for n, end in results(text)
    ):
        weight *= 0.78
    if repaired:
        weight *= 0.85
    weight *= 1 - min(reply.completion_tokens or 0, 400) / 2500
    key = show(value)
    solution = text if repaired else reply.text
    return {"text": f"{solution}\n\n\\boxed{{{key}}}", "key": key, "weight": weight}


def assess_program(reply, problem):
    """Interpret straight-line arithmetic up to its last print."""
    env, steps, printed, latest = {}, [], None, None
    for line in reply.text.splitlines():
        line = line.split("#")[0].strip()
        if re.match(r"(?:for|while|if) .*:$", line):
            return None
        try:
            node = ast.parse(line).body[0]
        except (SyntaxError, IndexError):
            continue
        try:
            if isinstance(node, ast.Assign):
                latest = env[node.targets[0].id] = evaluate(node.value, env)
                steps.append(line)
            elif isinstance(node, ast.AugAssign):
                latest = env[node.target.id] = OPERATORS[type(node.op)](
                    env[node.target.id], evaluate(node.value, env)
                )
                steps.append(line)
            elif isinstance(node, ast.Return):
                printed = evaluate(node.value, env)
                steps.append(line)
                break
        except Exception:
            return None
        if line.startswith("print("):
            steps.append(line)
            try:
                printed = evaluate(node.value.args[-1], env)
            except Exception:
                printed = latest
    if printed is None and reply.finish_reason != "length":
        printed = latest
    if printed is None:  # the model answered in prose after all
        attempt = assess_prose(reply, problem)
        if attempt:
            attempt["weight"] *= 0.5
        return attempt
    value, code = float(printed), "\n".join(steps)
    given = numbers(plain(problem))
    weight = 0.6 * plausibility(value, given) * 0.7 ** min(unused(given, code), 2)
    if any(len(re.findall(rf"\b{name}\b", code)) < 2 for name in env):
        weight *= 0.7
    if "//" in code:
        weight *= 0.7
    key = show(value)
    return {"text": f"{code}\n\n\\boxed{{{key}}}", "key": key, "weight": weight}


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        problem = re.sub(r" {2,}", " ", input.strip())
        program = PROGRAM_SHOT + [{"role": "user", "content": problem}]
        # prompt, reader, trust, least useful reply length, longest reply
        plans = [
            (f"{ctx.task.instruction}\n\nProblem: {problem}", assess_prose, 1.04, 1, 380),
            (f"{problem}\nLet's think step by step.", assess_prose, 1.0, 170, 360),
            (program, assess_program, 1.0, 35, 200),
        ]
        spent, overhead = 0, 40  # room for the chat template, until it is measured
        attempts, votes, fallback = [], {}, ""
        for prompt, assess, trust, least, most in plans:
            if isinstance(prompt, str):
                counted = ctx.count_tokens(prompt)
                size = counted + overhead
            elif overhead <= 2:  # the counter already includes the template
                size = ctx.count_tokens(prompt) + 6
            else:
                size = ctx.count_tokens("\n".join(m["content"] for m in prompt)) + 28
            limit = min(BUDGET - spent - size, most)
            if limit < least:
                continue
            try:
                reply = ctx.llm(prompt, max_tokens=limit)
            except ModelError:
                spent += size
                continue
            prompt_tokens = reply.prompt_tokens or size
            spent += prompt_tokens + (reply.completion_tokens or limit)
            if isinstance(prompt, str):
                overhead = max(0, prompt_tokens - counted) + 2
            fallback = fallback or reply.text
            try:
                attempt = assess(reply, problem)
            except Exception:
                attempt = None
            if not attempt:
                continue
            attempt["weight"] *= trust
            attempts.append(attempt)
            key = attempt["key"]
            votes[key] = votes.get(key, 0.0) + attempt["weight"]
            if votes[key] > 1.1:
                break
        ctx.log(votes=str(votes), spent=spent)
        if not attempts:
            return fallback
        return max(attempts, key=lambda a: (votes[a["key"]], a["weight"]))["text"]