"""Vote over up to three short zero-shot solutions, with a calculator and sanity checks.

In the traces the model reasons well unaided but can misread a problem, ignores
the box, and uses only a third of the token allowance. So spend the rest on
differently worded attempts rather than on examples, and stop once two agree.
Code repairs plain arithmetic slips at no token cost. Cut-off, negative and
fractional answers, and solutions that ignore given numbers, get weaker votes.
The winning answer is boxed by the harness.
"""

import ast
import operator
import re

from metaharness.harness import ModelError

LIMIT = 900
NUM = r"(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)"
OPS = {ast.Add: operator.add, ast.Sub: operator.sub,
       ast.Mult: operator.mul, ast.Div: operator.truediv}


def value(text):
    return float(text.replace(",", ""))


def numbers(text):
    return {value(n) for n in re.findall(NUM, text)}


def show(x):
    return f"{x:.6f}".rstrip("0").rstrip(".")


def evaluate(node):
    if isinstance(node, ast.Constant):
        return float(node.value)
    if isinstance(node, ast.BinOp):
        return OPS[type(node.op)](evaluate(node.left), evaluate(node.right))
    raise ValueError("not arithmetic")


def calculate(text):
    """The value of a plain calculation with optional units, or None."""
    if re.search(r"\b(of|times|half|twice|plus|minus|dozens?|percent)\b", text, re.I):
        return None
    text = re.sub(r"\\times|\\cdot|×", "*", text)
    text = re.sub(r"\\div|÷", " / ", text)
    text = re.sub(r"\\?\$|\\[(\[]", "", text)
    text = re.sub(r"(?<=\d),(?=\d{3})", "", text)
    text = re.sub(r"/?\b[A-Za-z][A-Za-z'-]+", " ", text)
    text = re.sub(r"\(\s*\)", "", text).lstrip(" ,").strip()
    text = re.sub(rf"({NUM}/{NUM})", r"(\1)", text)
    if not re.fullmatch(r"[\d\s.+*/()-]+", text):
        return None
    try:
        tree = ast.parse(text, mode="eval").body
        return evaluate(tree) if isinstance(tree, ast.BinOp) else None
    except Exception:
        return None


def repair(text, problem):
    """Correct clear slips, and carry the corrections through later steps."""
    seen, fixes, out = numbers(problem), {}, []

    def swap(match):
        v = value(match.group())
        return show(fixes[v]) if v in fixes else match.group()

    for original in text.split("\n"):
        parts = original.split("=")
        changed = False
        for i, raw in enumerate(parts):
            part = re.sub(NUM, swap, raw)
            m = re.match(rf"\s*\\?\$?({NUM})", raw)
            if i and m and not re.search(
                r"^[A-Za-z(]|[-+*/×÷%^]|\d|\\(?:times|cdot|div|frac)", raw[m.end():]
            ):
                left = parts[i - 1].split(":")[-1]
                right, said = calculate(left), value(m.group(1))
                if right is not None and right >= 0:
                    # Leave rounding and unit conversions alone.
                    divides = re.search(r"/|÷|\\div", left)
                    rounded = divides or said == round(right)
                    slip = abs(right - said) >= (1 if rounded else 0.011)
                    near = 0.6 * said < right < 1.6 * said
                    if (changed and right != said) or (slip and near):
                        part = raw[:m.start(1)] + show(right) + raw[m.end(1):]
                        if said not in seen:
                            fixes[said] = right
            changed = part != raw
            parts[i] = part
            seen |= numbers(part)
        out.append("=".join(parts))
    return "\n".join(out)


def final_answer(text, given):
    text = re.sub(r"\\?\$|\\[,!]", "", text).replace("{,}", ",")
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)
    pattern = rf"(?<![\w)])(-?{NUM})(?:/({NUM}))?"

    def read(s):
        return [value(a) / ((value(b) or 1) if b else 1) for a, b in re.findall(pattern, s)]

    for marker in ("\\boxed", "####", "he answer is"):
        if marker in text:
            found = read(text.rsplit(marker, 1)[1].strip().split("\n")[0].split("=")[-1])
            if found:
                return found[0]
    for line in reversed(text.split("\n")):
        found = read(line.split("=")[-1])
        if found:
            if "=" in line:
                return found[0]
            # A closing sentence often repeats a given number after the answer.
            return ([x for x in found if x not in given] or found)[-1]
    return None


def weight(text, answer, given, cut_off):
    w = 1.0
    if cut_off:
        w *= 0.1
    if answer < 0:
        w *= 0.2
    elif answer == 0:
        w *= 0.5
    if abs(answer - round(answer)) > 1e-4:
        w *= 0.3
    if answer in given:
        w *= 0.8
    used = numbers(text)
    missing = sum(x not in used and x / 100 not in used for x in given)
    return w * 0.85 ** min(missing, 3)


class Harness:
    def solve(self, input, ctx):
        given = numbers(input)
        attempts = [
            (f"{ctx.task.instruction}\n\nProblem: {input}", 1.1),
            (f"{input}\nLet's think step by step.", 1.0),
            ([{"role": "system", "content": "Solve in short steps."},
              {"role": "user", "content": input}], 0.9),
        ]
        spent, overhead, fallback = 0, 0, ""
        votes, solutions = {}, {}
        for prompt, trust in attempts:
            size = ctx.count_tokens(prompt)
            room = min(420, LIMIT - spent - size - overhead - 16)
            if spent and room < 70:
                continue
            try:
                reply = ctx.llm(prompt, max_tokens=max(room, 1))
            except ModelError:
                break
            spent += reply.prompt_tokens + reply.completion_tokens
            overhead = max(overhead, reply.prompt_tokens - size)
            text = reply.text
            fallback = fallback or text
            try:
                text = repair(text, input)
            except Exception:
                pass
            answer = final_answer(text, given)
            if answer is None:
                continue
            key = show(answer)
            cut_off = reply.finish_reason == "length"
            votes[key] = votes.get(key, 0) + trust * weight(text, answer, given, cut_off)
            if key not in solutions:
                solutions[key] = text.replace("\\boxed", "")
            if votes[key] > 1.2:
                break
        ctx.log(votes=votes, spent=spent)
        if not votes:
            return fallback
        best = max(votes, key=votes.get)
        return f"{solutions[best]}\n\nThe answer is \\boxed{{{best}}}."