"""Two prose attempts, then a short evaluated program when they do not settle it.

In the traces the third prose attempt repeated the others' mistake, rambled, or ran
out of tokens. A few Python assignments are shorter, have exact arithmetic and should
fail differently, so they take its place. The checks also let through an attempt that
gave up (a stray coefficient was boxed) and ignored spelled-out numbers. Fix both,
and use token confidence to separate prose attempts that look equally sound.
"""

import ast
import math
import operator
import re

from metaharness.harness import Context, ModelError

BUDGET = 888
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
EQUATION = re.compile(rf"([\d(][\d. +\-*/()]*)= *(-?{NUM})")
DOUBT = re.compile(
    r"mistake|contradict|not possible|impossible|make sense|re-?evaluate|"
    r"can(?:not|'t) (?:be|have)|an error",
    re.I,
)
GAVE_UP = re.compile(
    r"(?:cannot|can't|unable to) (?:be )?(?:determine|solve)|no solution|"
    r"(?:enough|additional|more|insufficient) information",
    re.I,
)
ROUNDING = re.compile(r"\bround(?:ed|ing)? (?:up|down|to|it|this)|approx|≈|nearest", re.I)
MONEY = re.compile(r"\$|dollar")

UNITS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen "
    "fourteen fifteen sixteen seventeen eighteen nineteen"
).split()
TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()
WORDS = {w: i + 1 for i, w in enumerate(UNITS)}
WORDS.update({w: 10 * (i + 2) for i, w in enumerate(TENS)})
SPELLED = re.compile(
    rf"\b(?:(?:{'|'.join(TENS)})[- ](?:{'|'.join(UNITS[:9])})|{'|'.join(UNITS[1:] + TENS)})\b"
    r"(?![- ](?:third|fourth|quarter|fifth|sixth|seventh|eighth|ninth|tenth|"
    r"hundred|thousand|million|and a half))",
    re.I,
)

FENCE = "`" * 3
SHOT = [
    {
        "role": "user",
        "content": "Al buys 3 pens at $2 each and pays $10. What is his change?\nSolve in Python.",
    },
    {
        "role": "assistant",
        "content": f"{FENCE}python\npens = 3\npen_price = 2\ntotal_cost = pens * pen_price\n"
        f"change = 10 - total_cost\nprint(change)\n{FENCE}",
    },
]
OPS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: math.pow,
}
FUNCTIONS = {
    "int": int, "float": float, "abs": abs, "min": min, "max": max, "sum": sum,
    "len": len, "ceil": math.ceil, "floor": math.floor,
    "round": lambda x, places=0: round(x, int(places)),
}


def digits(text):
    return SPELLED.sub(lambda m: str(sum(WORDS[w] for w in re.split("[- ]", m[0].lower()))), text)


def plain(text):
    text = text.replace("\\$", "").replace("$", "").replace("**", "")
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\[dt]?frac\{([\d.]+)\}\{([\d.]+)\}", r"(\1/\2)", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d )x(?= \d)", "*", text)
    text = re.sub(r"\\div|÷", "/", text)
    return re.sub(r"\\[()\[\]]|\\left|\\right", " ", text)


def numbers(text):
    return {float(n) for n in re.findall(NUM, text)}


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def evaluate(node, env):
    """The value of an arithmetic syntax tree; anything else raises."""
    if isinstance(node, ast.Constant):
        return float(node.value)
    if isinstance(node, ast.Name):
        return env[node.id]
    if isinstance(node, ast.BinOp):
        return OPS[type(node.op)](evaluate(node.left, env), evaluate(node.right, env))
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -evaluate(node.operand, env)
    if isinstance(node, (ast.List, ast.Tuple)):
        return [evaluate(item, env) for item in node.elts]
    if isinstance(node, ast.Call):
        name = node.func.attr if isinstance(node.func, ast.Attribute) else node.func.id
        return FUNCTIONS[name](*[evaluate(arg, env) for arg in node.args])
    raise ValueError("not arithmetic")


def calculate(expr):
    """The value of a purely numeric expression with an operator, or None."""
    expr = expr.strip()
    if not re.fullmatch(r"[\d. +\-*/()]{3,120}", expr) or not re.search(r"[+\-*/]", expr):
        return None
    if re.search(r"\*\*|//|[\d)] *\(", expr):
        return None
    try:
        return float(evaluate(ast.parse(expr, mode="eval").body, {}))
    except Exception:
        return None


def run(body, env):
    """What straight-line code prints or returns, or else last assigns."""
    last = printed = None
    for node in body:
        if isinstance(node, ast.FunctionDef):
            return run(node.body, env)
        if isinstance(node, ast.Return):
            return evaluate(node.value, env)
        if isinstance(node, ast.Assign):
            last = env[node.targets[0].id] = evaluate(node.value, env)
        elif isinstance(node, ast.AugAssign):
            name = node.target.id
            last = env[name] = OPS[type(node.op)](env[name], evaluate(node.value, env))
        elif isinstance(node, ast.Expr):
            for arg in getattr(node.value, "args", []):
                try:
                    printed = evaluate(arg, env)
                except Exception:
                    pass
        elif not isinstance(node, (ast.Import, ast.ImportFrom)):
            raise ValueError("not straight-line code")
    return last if printed is None else printed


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


def final_value(text, given):
    boxes = re.findall(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}", text)
    if boxes:
        last = boxes[-1].split("=")[-1]
        value = calculate(last)
        if value is not None:
            return value
    else:
        lines = [line for line in text.splitlines() if re.search(r"\d", line)]
        if not lines:
            return None
        sentences = re.split(r"(?<=[.!?]) +", lines[-1])
        last = [s for s in sentences if re.search(r"\d", s)][-1].split("=")[-1]
    found = [float(n) for n in re.findall(SIGNED, last)]
    # A closing sentence often repeats a given number after the answer.
    found = [n for n in found if n not in given] or found
    return found[-1] if found else None


def plausibility(value, given, used):
    weight = 1.0
    if abs(value - round(value)) > 1e-6:
        weight *= 0.15
    if value < 0:
        weight *= 0.1
    if value == 0:
        weight *= 0.3
    if value in given:
        weight *= 0.7
    missing = [n for n in given if n > 2 and not {n, n / 100, (100 + n) / 100} & used]
    return weight * 0.7 ** min(len(missing), 2)


def confidence(reply):
    try:
        values = [token["logprob"] for token in reply.logprobs]
        return min(1.2, max(0.75, math.exp(1.5 * (sum(values) / len(values) + 0.2))))
    except Exception:
        return 1.0


def assess_prose(reply, problem):
    given = numbers(digits(plain(problem)))
    original = plain(reply.text)
    text, repaired = repair(original, given)
    value = final_value(text, given)
    weight = plausibility(value, given, numbers(digits(original))) * confidence(reply)
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        weight *= 0.05
    if GAVE_UP.search(text[-250:]):
        weight *= 0.03
    if DOUBT.search(text):
        weight *= 0.4
    if not ROUNDING.search(problem):
        if ROUNDING.search(text) or re.search(r"\d\.\d{3,}", text):
            weight *= 0.45
        elif "." not in show(value) and re.search(r"= *\d+\.\d*[1-9]", text):
            if not MONEY.search(problem) and not re.search(r"\d\.\d|%", problem):
                weight *= 0.85  # a fraction appeared in a whole-number problem
    if repaired:
        weight *= 0.85
    weight *= 1 - min(reply.completion_tokens or 0, 400) / 2500
    return text if repaired else reply.text, value, weight


def assess_program(reply, problem):
    code = reply.text
    if FENCE in code:
        code = re.sub(r"^(?:python|py)\b", "", code.split(FENCE)[1])
    code = code.strip()
    value = float(run(ast.parse(code).body, {}))
    used = numbers(re.sub(r"#.*", "", code))
    weight = 0.62 * plausibility(value, numbers(digits(plain(problem))), used)
    if reply.finish_reason == "length" and "print(" not in code:
        weight *= 0.1
    if re.search(r"//|\bint\(", code):
        weight *= 0.8
    return code, value, weight


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        problem = re.sub(r" {2,}", " ", input.strip())
        ask = {"role": "user", "content": f"{digits(problem)}\nSolve in Python."}
        plans = [
            (f"{ctx.task.instruction}\n\nProblem: {problem}", assess_prose, 90),
            (f"{problem}\nLet's think step by step.", assess_prose, 110),
            (SHOT + [ask], assess_program, 55),
        ]
        spent, overhead = 0, 40  # room for the chat template, until it is measured
        attempts, votes, fallback = [], {}, ""
        for i, (prompt, assess, least) in enumerate(plans):
            if isinstance(prompt, str):
                size, options = ctx.count_tokens(prompt), {"logprobs": True}
            else:
                size = ctx.count_tokens("\n".join(m["content"] for m in prompt)) + 14
                options = {"stop": [FENCE + "\n"]}
            room = BUDGET - spent - size - overhead
            if room < (least if i else 1):
                continue
            limit = min(room, 380)
            try:
                reply = ctx.llm(prompt, max_tokens=limit, **options)
            except ModelError:
                spent += size + overhead
                continue
            prompt_tokens = reply.prompt_tokens or size + overhead
            spent += prompt_tokens + (reply.completion_tokens or limit)
            overhead = max(0, prompt_tokens - size) + 2
            fallback = fallback or reply.text
            try:
                text, value, weight = assess(reply, problem)
            except Exception:  # no usable number
                continue
            if i == 0:
                weight *= 1.04
            key = show(value)
            attempts.append((key, weight, text))
            votes[key] = votes.get(key, 0.0) + weight
            if i and votes[key] > 1.25:
                break
        if not attempts:
            return fallback
        ctx.log(votes=str(votes), spent=spent)
        key, _, text = max(attempts, key=lambda a: (votes[a[0]], a[1]))
        return f"{text}\n\n\\boxed{{{key}}}"