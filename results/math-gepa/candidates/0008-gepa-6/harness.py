"""Keep the checked vote, but make the deciding third attempt fit in the budget.

In the observed failure two attempts disagreed and the third was cut off, so it
cast no useful vote. Later calls now use a tiny system message in place of any
default one, and when too little room is left for prose, the third attempt is a
short program that is evaluated here. Token confidence helps settle split votes.
The traces write units inside most equations, which hid them from the arithmetic
repair, so it now reads those too. Stop once two sound attempts agree.
"""

import ast
import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 888
PROSE_ROOM = 175
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
EQUATION = re.compile(rf"([\d(][\d. +\-*/()]*)= *(-?{NUM})")
UNIT = r"(?:[ /][A-Za-z]{2,}){0,4}"
WITH_UNITS = re.compile(rf"{NUM}{UNIT}(?: [+\-*/] {NUM}{UNIT})+(?= = )")
SCALING = re.compile(
    r"\b(?:dozens?|hundred|thousand|million|percent|half|twice|times|of|and|"
    r"plus|minus|squared|cubed|cents?|am|pm)\b",
    re.I,
)
DOUBT = re.compile(
    r"mistake|contradict|not possible|impossible|make sense|re-?evaluate|"
    r"cannot be|can't be|not enough information|an error",
    re.I,
)
ROUNDING = re.compile(r"\bround(?:ed|ing)? (?:up|down|to|it|this)|approx|≈|nearest", re.I)
FUNCTIONS = {f.__name__: f for f in (abs, float, int, len, max, min, round, sum)}
NODES = (
    ast.Module, ast.Assign, ast.AugAssign, ast.Expr, ast.Name, ast.Constant,
    ast.BinOp, ast.UnaryOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv,
    ast.Mod, ast.unaryop, ast.expr_context, ast.Call, ast.keyword, ast.List,
    ast.Tuple, ast.FunctionDef, ast.arguments, ast.arg, ast.Return,
    ast.JoinedStr, ast.FormattedValue, ast.If, ast.IfExp, ast.Compare, ast.cmpop,
)


def plain(text):
    text = text.replace("\\$", "").replace("$", "").replace("**", "")
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\[dt]?frac\{([\d.]+)\}\{([\d.]+)\}", r"(\1/\2)", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d )x(?= \d)", "*", text)
    text = re.sub(r"\\div|÷", "/", text)
    text = re.sub(r"\\[()\[\],]|\\left|\\right", " ", text)
    return re.sub(r" {2,}", " ", text)


def numbers(text):
    return {float(n) for n in re.findall(NUM, text)}


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def calculate(expr):
    """The value of a purely numeric expression with an operator, or None."""
    expr = expr.strip()
    if not re.fullmatch(r"[\d. +\-*/()]{3,120}", expr) or not re.search(r"[+\-*/]", expr):
        return None
    if re.search(r"\*\*|//|[\d)] *\(", expr):
        return None
    try:
        return float(eval(expr, {"__builtins__": {}}))
    except Exception:
        return None


def drop_units(match):
    """Strip units from an expression, unless they may affect its value."""
    expr = match[0]
    if SCALING.search(expr):
        return expr
    if re.search(r" [+\-] ", expr):
        units = {u.rstrip("s") for u in re.findall(rf"{NUM}({UNIT})", expr) if u}
        if len(units) > 1:
            return expr
    return re.sub(r"[ /][A-Za-z]{2,}", "", expr)


def repair(text, given):
    """Correct unambiguous arithmetic slips and carry the corrections forward."""
    text = WITH_UNITS.sub(drop_units, text)
    position, fixed = 0, set()
    for _ in range(40):
        m = EQUATION.search(text, position)
        if not m:
            break
        position = m.end()
        before, after = text[: m.start()], text[m.end() :]
        if re.search(r"(?:[\w.:]|[+\-*/^%{}] *|\b(?:of|times|[a-z]) +)\Z", before[-20:]):
            continue
        if re.match(
            rf"[A-Za-z:]| *(?:[+\-*/^%(\d\\]|percent|with|remainder|R\b)|{UNIT} (?:[+\-*/]|and \d)",
            after,
        ):
            position = m.start(2)  # the right side may begin the next equation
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


def last_number(text, given):
    found = [float(n) for n in re.findall(SIGNED, text)]
    # A closing sentence often repeats a given number after the answer.
    found = [n for n in found if n not in given] or found
    return found[-1] if found else None


def final_value(text, given):
    boxes = re.findall(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}", text)
    boxes = [b for b in boxes if re.search(r"\d", b)]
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
    return last_number(last, given)


def plausibility(value, given, used):
    weight = 1.0
    if abs(value - round(value)) > 1e-6:
        weight *= 0.15
    if value < 0:
        weight *= 0.15
    if value == 0:
        weight *= 0.4
    if value in given:
        weight *= 0.7
    missing = [
        n for n in given
        if n > 2 and not any(abs(u - v) < 1e-9 for u in used for v in (n, n / 100, 1 + n / 100))
    ]
    return weight * 0.7 ** min(len(missing), 2)


def confidence(reply):
    """A mild factor around 1, from the mean log probability of the tokens."""
    try:
        values = [t["logprob"] for t in reply.logprobs]
        return min(1.25, max(0.7, math.exp(2 * (sum(values) / len(values) + 0.2))))
    except Exception:
        return 1.0


def assess(reply, problem):
    given = numbers(plain(problem))
    text = plain(reply.text)
    used = numbers(text)
    text, repaired = repair(text, given)
    value = final_value(text, given)
    if value is None:
        return None
    weight = plausibility(value, given, used)
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        weight *= 0.05
    if DOUBT.search(text):
        weight *= 0.4
    if not ROUNDING.search(problem):
        if ROUNDING.search(text) or re.search(r"\d\.\d{3,}", text):
            weight *= 0.45
    if repaired:
        weight *= 0.85
    weight *= 1 - min(reply.completion_tokens or 0, 400) / 2500
    return text if repaired else reply.text, value, weight


def assess_program(reply, problem):
    """Evaluate loop-free arithmetic code; anything else casts no vote."""
    given = numbers(plain(problem))
    block = re.search(r"```(?:python|py)?\n(.*?)(?:```|\Z)", reply.text, re.S)
    code = block[1] if block else reply.text
    cut = reply.finish_reason == "length" and reply.text.count("```") < 2
    if cut:
        code = code.rpartition("\n")[0]
    code = re.sub(r"(?m)^import math *$", "", code).strip()
    code = re.sub(r"\bmath\.(?=ceil|floor)", "", code)
    tree = ast.parse(code)
    if not all(isinstance(node, NODES) for node in ast.walk(tree)):
        return None
    printed = []
    scope = {
        "__builtins__": FUNCTIONS,
        "__name__": "__main__",
        "ceil": math.ceil,
        "floor": math.floor,
        "print": lambda *args, **kwargs: printed.append(" ".join(map(str, args))),
    }
    exec(compile(tree, "<solution>", "exec"), scope)
    weight = 0.55
    if printed:
        value = last_number(plain(printed[-1]), given)
    else:
        last = tree.body[-1]
        if isinstance(last, ast.FunctionDef):
            value = scope[last.name]()
        elif isinstance(last, ast.Assign):
            value = scope[last.targets[0].id]
        else:
            value = eval(compile(ast.Expression(last.value), "<solution>", "eval"), scope)
        if cut:
            weight = 0.2
    value = float(value)
    if not re.search(r"[\w)] *[+\-*/] *[\w(]", re.sub(r"#.*", "", code)):
        weight *= 0.2  # a bare guess
    return code, value, weight * plausibility(value, given, numbers(code))


def chat(system, user):
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        problem = re.sub(r" {2,}", " ", input.strip())
        plans = [
            (None, f"{ctx.task.instruction}\n\nProblem: {problem}"),
            ("You are a helpful assistant.", f"{problem}\nLet's think step by step."),
            ("Be concise.", f"{problem}\nShow each calculation briefly."),
        ]
        spent, fallback = 0, ""
        attempts, votes, support = [], {}, {}

        def prepare(system, user):
            # An upper estimate of the prompt's cost, with the chat template.
            if system is None:
                return user, ctx.count_tokens(user) + 40
            prompt = chat(system, user)
            size = max(ctx.count_tokens(prompt), ctx.count_tokens(f"{system}\n{user}") + 14)
            return prompt, size + excess

        excess = 0
        for i, plan in enumerate(plans):
            prompt, size = prepare(*plan)
            program = i > 0 and BUDGET - spent - size < PROSE_ROOM
            if program:
                prompt, size = prepare(
                    "Reply with code only.",
                    f"{problem}\nWrite short Python, without comments, that prints the answer.",
                )
            limit = min(BUDGET - spent - size, 360)
            if limit < (45 if i else 1):
                break
            options = {"stop": ["\n```\n"]} if program else {"logprobs": True}
            try:
                reply = ctx.llm(prompt, max_tokens=limit, **options)
            except ModelError:
                spent += size
                continue
            prompt_tokens = reply.prompt_tokens or size
            excess += max(0, prompt_tokens - size)
            spent += prompt_tokens + (reply.completion_tokens or limit)
            fallback = fallback or reply.text
            try:
                text, value, weight = (assess_program if program else assess)(reply, problem)
            except Exception:  # no usable answer
                text = None
            if text is not None:
                key = show(value)
                support[key] = support.get(key, 0.0) + weight
                if not program:
                    weight *= confidence(reply) * (1.04, 1.0, 0.92)[i]
                votes[key] = votes.get(key, 0.0) + weight
                attempts.append((key, weight, text))
                if support[key] > 1.1:
                    break
            if program:
                break
        ctx.log(votes=str(votes), spent=spent)
        if not attempts:
            return fallback
        key, _, text = max(attempts, key=lambda a: (votes[a[0]], a[1]))
        return f"{text}\n\n\\boxed{{{key}}}"