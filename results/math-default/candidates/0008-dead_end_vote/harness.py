"""A gated vote that also spots dead-end steps, and breaks ties with the bare problem asked question first. Parents: 5, 6

Stored replies that work out a result and never use it were right 7 times in 47, so that now counts as a fault. The summed
logprob of the first reply (AUC 0.76) ends the vote more often than 5's gate did. The third voter of 5 wrote long replies
that were often cut off; the bare problem led by its question draws short ones (4 probes on misses of 6: 1 fixed). With
5's voters this rule simulates to 74 of 120 for 165 tokens, which is within noise of the parents; the new voter is untested.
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
    return sum(not used & {n, n / 100, 1 + n / 100, round(1 - n / 100, 6)} for n in set(numbers(problem)))


def doubtful(text):
    return bool(re.search(r"cannot|can't|not possible|error in|round(?:ed)? (?:down|up)|approximately", text))


def dead_ends(text):
    """How many intermediate results are worked out and then never calculated with."""
    lines = [line for line in text.splitlines() if "=" in line]
    count = 0
    for at, line in enumerate(lines[:-1]):
        result = numbers(line.rsplit("=", 1)[1])
        if len(result) == 1 and len(numbers(line)) > 2:
            later = {abs(n) for rest in lines[at + 1 :] for n in numbers(rest)}
            count += result[0] not in later
    return count


def question_first(problem):
    last = re.split(r"(?<=[.!?])\s+", problem.strip())[-1]
    asked = re.search(r"\b(?:how|what|calculate|find|determine)\b.*", last, re.I)
    question = asked[0] if asked else last
    return f"{question[:1].upper()}{question[1:]} {problem}"


def attempt(messages, problem, room, ctx):
    """Make one call. `faults` weighs the signs of a wrong solution, and is 0 if there are none."""
    reply = ctx.llm(messages, max_tokens=max(1, min(400, room)), logprobs=True)
    text = repair(reply.text, problem)
    value, finished = final_number(text, problem), reply.finish_reason != "length"
    faults = 5 * (not finished) + 2 * doubtful(text) + 1.5 * (min(unused(text, problem), 2) + min(dead_ends(text), 2))
    faults += 10 if value is None else 2 * (not value.is_integer()) + 2 * (value <= 0)
    logprobs = [t["logprob"] for t in reply.logprobs or []] or [-99.0]
    total, mean = sum(logprobs), sum(logprobs) / len(logprobs)
    ctx.log(value=value, faults=faults, mean_logprob=mean, sum_logprob=total)
    spent = reply.prompt_tokens + reply.completion_tokens
    return {"text": text, "value": value, "faults": faults, "total": total, "mean": mean, "spent": spent}


class Harness:
    def solve(self, input, ctx):
        prompts = [
            [{"role": "system", "content": input}],
            [{"role": "user", "content": f"{ctx.task.instruction}\n\nProblem: {input}"}],
            [{"role": "system", "content": question_first(input)}],
        ]
        left, tried = 895, []

        def votes(one):
            return sum(t["value"] == one["value"] and t["faults"] < 5 for t in tried)

        for messages in prompts:
            room = left - ctx.count_tokens(messages) - 25  # The margin covers the template's default system message.
            if tried and room < 110:
                break
            new = attempt(messages, input, room, ctx)
            left -= new["spent"]
            tried.append(new)
            sure = len(tried) == 1 and new["total"] > -8
            if any(votes(t) > 1 or (sure and not t["faults"]) for t in tried):
                break
        best = max(tried, key=lambda t: 2 * votes(t) - t["faults"] + 5 * max(t["mean"], -0.25))
        return boxed(best["text"], best["value"])
