"""Retry a visibly faulty reply only if the problem is short, where a retry is cheap and more often helps. Parents: 6

The parent's 22 retries cost 15 tokens an example for 4 fixes, and the long problems take most of those tokens for 1 of the
fixes. This retries only prompts of up to 70 tokens (about the mean), lets a percentage count as used through its complement,
and ignores ordinals. The limit was picked on stored replies, so expect about a point under the parent, for 12% fewer tokens.
"""

import ast
import operator
import re

NUM = r"\d+(?:,\d{3})*(?:\.\d+)?"
NUMBER = re.compile(rf"(?<![\w.])-?{NUM}")
OPS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def numbers(text):
    return [float(n.replace(",", "")) for n in NUMBER.findall(text)]


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def calculate(node):
    if isinstance(node, ast.Constant):
        return float(node.value)
    return OPS[type(node.op)](calculate(node.left), calculate(node.right))


def left_side(text):
    """The value of the plain arithmetic that ends `text`, or None if there is any doubt how to read it."""
    text = re.sub(r"(?<=\d),(?=\d{3})|\$", "", text).replace("×", "*").replace("÷", " / ")
    text = re.sub(r"(?<=[\d)]) x (?=[\d(])", " * ", text)
    found = re.search(r"[\d(][\d.+\-*/() ]*$", text)
    if not found:
        return None
    before, expression = text[: found.start()], found.group().strip()
    if before.strip() and not re.search(r"(?:[:,]|[A-Za-z]{2}) +$", before):
        return None
    clause = re.sub(r"\d+(?:st|nd|rd|th)\b", "", re.split(r"[:,]|\bso\b", before)[-1])
    if re.search(r"[\d+*/%]| [-x] |\b(?:of|times|plus|minus|half|twice) +$", clause) or re.search(r"/.*/", expression):
        return None
    try:
        tree = ast.parse(expression, mode="eval").body
        return calculate(tree) if isinstance(tree, ast.BinOp) else None
    except (SyntaxError, ValueError, TypeError, KeyError, AttributeError, ArithmeticError):
        return None


def repair(text, problem):
    """Redo each `arithmetic = number`, and carry a corrected result through the rest of the solution."""
    known, done = set(numbers(problem)), 0
    while found := re.compile(rf"= *\$?({NUM})").search(text, done):
        done, rest = found.end(), text[found.end() :]
        if re.match(r"[^\n,.]*=|[%\w]| *[-+*/×÷(:]| x | \d", rest):
            continue
        stated = float(found[1].replace(",", ""))
        value = left_side(re.split(r"[=\n]", text[: found.start()])[-1])
        whole = value is not None and value >= 0 and abs(value - round(value)) < 1e-9
        if whole and abs(value - stated) > 1e-6 and stated not in known:
            rest = re.sub(rf"(?<![\w.]){NUM}", lambda m: show(value) if numbers(m[0]) == [stated] else m[0], rest)
            head = text[: found.start(1)] + show(value)
            text, done, stated = head + rest, len(head), value
        known.add(stated)
    return text


def final_number(text, problem):
    """The boxed number, or else the last line's result, passing over numbers that only echo the question."""
    if "\\boxed{" in text:
        box = text.rsplit("\\boxed{", 1)[1].replace("{,}", ",").replace("\\!", "").split("}")[0]
        found = numbers(box)
        return found[0] if len(found) == 1 and "frac" not in box else None
    lines = [line for line in text.splitlines() if numbers(line)]
    if not lines or "frac" in lines[-1].rsplit("=", 1)[-1]:
        return None
    line = lines[-1]
    tail = numbers(line.rsplit("=", 1)[-1])
    if "=" in line and tail:
        return tail[0]
    found, given = numbers(line), numbers(problem)
    return ([n for n in found if n not in given] or found)[-1]


def boxed(text, value):
    return text if value is None else f"{text}\n\nThe answer is \\boxed{{{show(value)}}}."


def unused(text, problem):
    """How many of the problem's numbers take no part in any calculation."""
    used = {abs(n) for line in text.splitlines() if "=" in line for n in numbers(line)}
    given = numbers(re.sub(r"\b\d+(?:st|nd|rd|th)\b", "", problem))  # Ordinals are seldom quantities.
    shares = {n for part in re.findall(rf"({NUM}) ?(?:%|percent)", problem) for n in numbers(part)}
    used |= {n for n in shares if used & {100 - n, 100 + n}}
    return sum(not used & {n, n / 100, 1 + n / 100, round(1 - n / 100, 6)} for n in set(given))


def doubtful(text):
    return bool(re.search(r"cannot|can't|not possible|error in|round(?:ed)? (?:down|up)|approximately", text))


def attempt(messages, problem, room, ctx):
    """Make one call. `faults` weighs the signs of a wrong solution, and is 0 if there are none."""
    reply = ctx.llm(messages, max_tokens=max(1, min(400, room)), logprobs=True)
    text = repair(reply.text, problem)
    value, finished = final_number(text, problem), reply.finish_reason != "length"
    faults = 5 * (not finished) + 2 * doubtful(text) + 1.5 * min(unused(text, problem), 2)
    faults += 10 if value is None else 2 * (not value.is_integer()) + 2 * (value <= 0)
    logprobs = [t["logprob"] for t in reply.logprobs or []] or [-99.0]
    total, mean = sum(logprobs), sum(logprobs) / len(logprobs)
    ctx.log(value=value, faults=faults, mean_logprob=mean, sum_logprob=total)
    spent = reply.prompt_tokens + reply.completion_tokens
    return {"text": text, "value": value, "faults": faults, "prompt": reply.prompt_tokens, "spent": spent}


class Harness:
    def solve(self, input, ctx):
        bare = [{"role": "system", "content": input}]
        best = attempt(bare, input, 875 - ctx.count_tokens(bare), ctx)
        again = [{"role": "system", "content": "Solve step by step."}, {"role": "user", "content": input}]
        room = 875 - best["spent"] - ctx.count_tokens(again)
        if best["faults"] and best["prompt"] <= 70 and room >= 120:
            best = min(best, attempt(again, input, room, ctx), key=lambda t: t["faults"])
        return boxed(best["text"], best["value"])
