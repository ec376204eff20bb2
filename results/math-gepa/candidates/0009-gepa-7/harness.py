"""Add a short executed program as an independent voter, and order the calls adaptively.

In the traces two prose attempts used up the budget, so no third vote was cast, and
they made the same mistake nearly word for word. A program should be shorter and err
differently. A clean first answer is checked by a program, with prose breaking ties;
a suspect one is retried in prose first. Calls unlikely to change the vote are skipped.
learn picks the program prompt on corpus problems, or drops it if the model is bad at it.
One wrong attempt computed a quantity and then forgot it, so that is discounted too.
"""

import ast
import math
import re

from metaharness.harness import ModelError

BUDGET = 885
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
EQUATION = re.compile(rf"([\d(][\d. +\-*/()]*)= *(-?{NUM})")
DOUBT = re.compile(
    r"mistake|contradict|not possible|impossible|make sense|re-?evaluate|"
    r"cannot be|can't be|not enough information|an error|inconsistent",
    re.I,
)
ROUNDING = re.compile(r"\bround(?:ed|ing)? (?:up|down|to|it|this)|approx|≈|nearest", re.I)
FENCE = "`" * 3
STOP = [f"\n{FENCE}\n"]
BANNED = (ast.While, ast.Import, ast.ImportFrom, ast.Attribute, ast.ClassDef, ast.LShift)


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


def repair(text, given):
    """Correct unambiguous arithmetic slips and carry the corrections forward."""
    position, fixed = 0, set()
    for _ in range(40):
        m = EQUATION.search(text, position)
        if not m:
            break
        position = m.end()
        before, after = text[: m.start()], text[m.end() :]
        if re.search(r"(?:[\w.:]|[+\-*/^%{}] *|\b(?:of|times|[a-z]) +)$", before[-20:]):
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


def forgets_result(text, given, value):
    """Whether some line computes a quantity that is never mentioned again."""
    lines = text.splitlines()
    for i, line in enumerate(lines):
        head, _, tail = line.rpartition("=")
        found = re.findall(NUM, tail)
        if len(found) != 1 or "%" in tail or not re.search(r"[+\-*/] *\d", head):
            continue
        result = float(found[0])
        if result != value and result not in given:
            if result not in numbers("\n".join(lines[i + 1 :])):
                return True
    return False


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
        if n > 2 and not any(
            abs(form - u) < 1e-9
            for form in (n, n / 100, 1 + n / 100, 1 - n / 100)
            for u in used
        )
    ]
    return weight * 0.7 ** min(len(missing), 2)


def assess_prose(reply, problem):
    given = numbers(plain(problem))
    text = plain(reply.text)
    used = numbers(text)
    text, repaired = repair(text, given)
    value = final_value(text, given)
    weight = plausibility(value, given, used)
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        weight *= 0.05
    if DOUBT.search(text):
        weight *= 0.4
    if not ROUNDING.search(problem):
        if ROUNDING.search(text) or re.search(r"\d\.\d{3,}", text):
            weight *= 0.45
    if forgets_result(text, given, value):
        weight *= 0.6
    if repaired:
        weight *= 0.85
    weight *= 1 - min(reply.completion_tokens or 0, 400) / 2500
    return text if repaired else reply.text, value, weight


def program_prompt(style, problem):
    if style == "function":
        return f"{problem}\nWrite a Python function solution() that computes this. No comments."
    demo = "Ann buys 3 pens at $2 each. What is her change from $10?"
    code = "pens = 3\ncost = pens * 2\nchange = 10 - cost\nprint(change)"
    return [
        {"role": "system", "content": "Solve in Python."},
        {"role": "user", "content": demo},
        {"role": "assistant", "content": f"{FENCE}python\n{code}\n{FENCE}"},
        {"role": "user", "content": problem},
    ]


def short_range(*args):
    steps = range(*args)
    if len(steps) > 400:
        raise ValueError("loop too long")
    return steps


def run(code, given):
    """Run a plain arithmetic program and return the number it gives."""
    tree = ast.parse(code)
    nodes = list(ast.walk(tree))
    if any(isinstance(n, BANNED) for n in nodes) or code.count("**") > 1:
        raise ValueError("not plain arithmetic")
    if code.count("range(") > 2:
        raise ValueError("too many loops")
    printed = []
    allowed = {f.__name__: f for f in (abs, min, max, sum, len, round, int, float, str)}
    allowed.update(
        range=short_range, ceil=math.ceil, floor=math.floor,
        print=lambda *args, **_: printed.append(" ".join(map(str, args))),
    )
    scope = {"__builtins__": allowed, "__name__": "__main__"}
    exec(compile(tree, "<solution>", "exec"), scope)
    if not printed:
        functions = [n.name for n in tree.body if isinstance(n, ast.FunctionDef)]
        if functions:
            printed.append(str(scope[functions[-1]]()))
        else:
            last = [n for n in tree.body if isinstance(n, ast.Assign)][-1]
            printed.append(str(scope[last.targets[0].id]))
    return float(final_value(plain("\n".join(printed)), given))


def assess_program(reply, problem):
    given = numbers(plain(problem))
    code = reply.text
    if FENCE in code:
        code = code.split(FENCE)[1].partition("\n")[2]
    code = re.sub(r"(?m)^ *(?:import|from) .*$", "", code)
    code = re.sub(r"\bmath\.", "", code).strip()
    value = run(code, given)
    weight = 0.7 * plausibility(value, given, numbers(code))
    if reply.finish_reason == "length" and not re.search(r"\b(?:print|return)\b", code):
        weight *= 0.05
    exact = re.sub(r"\b(?:int|ceil|floor)\(", "float(", code.replace("//", "/"))
    if exact != code:
        try:
            if abs(run(exact, given) - value) > 1e-6:  # a hidden fraction
                weight *= 0.4
        except Exception:
            pass
    return code, value, weight


def assess(kind, reply, problem):
    try:
        reader = assess_program if kind == "program" else assess_prose
        text, value, weight = reader(reply, problem)
        key = show(value)
        return {"text": f"{text}\n\n\\boxed{{{key}}}", "key": key, "weight": weight}
    except Exception:
        return {"text": reply.text, "key": None, "weight": 0.0}


def prompt_size(prompt, ctx):
    if isinstance(prompt, str):
        return ctx.count_tokens(prompt)
    return ctx.count_tokens("\n".join(m["content"] for m in prompt)) + 6 * (len(prompt) - 1)


class Harness:
    def __init__(self):
        self.style = "demo"

    def learn(self, examples, ctx):
        try:
            hits = ctx.corpus.sample(18, seed=1, source="GSM8K", max_solution_length=400)
            targets = [show(final_value(plain(str(h.answer)), set())) for h in hits]
            results = []
            for style in ("demo", "function"):
                replies = ctx.llm_many([
                    {"prompt": program_prompt(style, h.problem), "max_tokens": 200, "stop": STOP}
                    for h in hits
                ])
                right = sum(
                    assess("program", r, h.problem)["key"] == target
                    for r, h, target in zip(replies, hits, targets)
                )
                cost = sum((r.prompt_tokens or 0) + (r.completion_tokens or 0) for r in replies)
                results.append((right - cost / 600, right, style))
            usable = [r for r in results if r[1] >= 3]
            self.style = max(usable)[2] if usable else None
            ctx.log(results=str(results), style=str(self.style))
        except Exception as error:
            ctx.log(calibration_failed=repr(error))

    def solve(self, input, ctx):
        problem = re.sub(r" {2,}", " ", input.strip())
        plan = [
            ("prose", f"{ctx.task.instruction}\n\nProblem: {problem}"),
            ("prose", f"{problem}\nLet's think step by step."),
            ("program", program_prompt(self.style, problem))
            if self.style
            else ("prose", f"{problem}\nShow each calculation briefly."),
        ]
        spent, overhead = 0, 40  # room for the chat template, until it is measured
        attempts, votes = [], {}
        for i in range(3):
            kind, prompt = plan[i]
            size = prompt_size(prompt, ctx)
            room = BUDGET - spent - size - overhead
            if room < (1 if not attempts else 50 if kind == "program" else 90):
                continue
            limit = min(room, 200 if kind == "program" else 360)
            options = {"stop": STOP} if kind == "program" else {}
            try:
                reply = ctx.llm(prompt, max_tokens=limit, **options)
            except ModelError:
                spent += size + overhead
                continue
            prompt_tokens = reply.prompt_tokens or size + overhead
            spent += prompt_tokens + (reply.completion_tokens or limit)
            if isinstance(prompt, str):
                overhead = max(0, prompt_tokens - size) + 2
            attempt = assess(kind, reply, problem)
            if i == 0:
                attempt["weight"] *= 1.04
                if self.style and attempt["weight"] > 0.75:
                    plan[1], plan[2] = plan[2], plan[1]
            attempts.append(attempt)
            votes[attempt["key"]] = votes.get(attempt["key"], 0.0) + attempt["weight"]
            ranked = sorted(votes.values(), reverse=True) + [0.0]
            if i > 0 and ranked[0] - ranked[1] > 0.8:
                break
        if not attempts:
            return ""
        ctx.log(votes=str(votes), spent=spent)
        return max(attempts, key=lambda a: (votes[a["key"]], a["weight"]))["text"]