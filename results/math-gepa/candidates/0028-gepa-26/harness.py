"""Take a checked vote among up to three short zero-shot attempts, within the 900-token limit.

The failures seen were slips in reasoning, such as a skipped step or a given number left unused. Such slips should
vary with the prompt's wording, while right answers agree. Each attempt is weighted by checks that cost no tokens: it
finished, it used the given numbers, its arithmetic holds, and its answer is a whole, non-negative number. Sampling
stops when the first attempt passes every check, or two agree. The model never boxed its answer, so the harness does.
"""

import re

from metaharness.harness import Context, ModelError

BUDGET = 885
NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUMBER}"
WORDS = dict(zip("two three four five six seven eight nine ten eleven twelve".split(), range(2, 13)))
WORDS.update(twice=2, double=2, thrice=3, triple=3, twenty=20, thirty=30, forty=40, fifty=50)


def clean(text):
    text = text.replace("{,}", ",").replace("\\$", "").replace("$", "").replace("**", "")
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r" \1", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d) x (?=\d)", "*", text)
    text = re.sub(r"\\div|÷", "/", text)
    return re.sub(r"\\left|\\right|\\[()\[\]]", " ", text)


def numbers(text, pattern=NUMBER):
    return [round(float(n), 6) for n in re.findall(pattern, text)]


def calculate(expression):
    if len(expression) > 100 or "**" in expression or re.search(r"[\d)]\s*\(", expression):
        return None
    if not re.fullmatch(r"[\d.+\-*/() ]+", expression):
        return None
    try:
        return float(eval(expression.strip(), {"__builtins__": {}}))
    except Exception:
        return None


def final_answer(text, given):
    boxes = re.findall(r"\\boxed\{([^{}]*)\}", text)
    if boxes:
        value = calculate(boxes[-1])
        found = [round(value, 6)] if value is not None else numbers(boxes[-1], SIGNED)
        return found[-1] if found else None
    results = numbers(text, rf"=\s*({SIGNED})")
    for sentence in reversed(re.split(r"\n|(?<=[.!?])\s+", text)):
        found = numbers(sentence, SIGNED)
        if not found:
            continue
        # A closing sentence often repeats a given number after the answer.
        stated = numbers(sentence, rf"=\s*({SIGNED})")
        if stated:
            return stated[-1]
        if results and results[-1] in found:
            return results[-1]
        return ([n for n in found if n not in given] or found)[-1]
    return None


def bad_arithmetic(text):
    for line in text.splitlines():
        sides = line.split("=")
        for left, right in zip(sides, sides[1:]):
            tail = re.search(r"[\d.+\-*/() ]+$", left)
            result = re.match(rf"\s*(-?{NUMBER})", right)
            if not tail or not result or re.search(r"[+\-*/%^(\d]|remainder", right[result.end():]):
                continue
            before, expression = left[:tail.start()], tail.group().strip()
            if before.endswith(("of", "%", "^", " x")) or (before[-1:].isalnum() and tail.group()[0] != " "):
                continue
            if not re.match(r"[\d(].*[+\-*/]", expression):
                continue
            value = calculate(expression)
            if value is not None and abs(value - float(result.group(1))) > 0.051:
                return True
    return False


def values(text):
    return set(numbers(text)) | {WORDS[w] for w in re.findall(r"[a-z]+", text.lower()) if w in WORDS}


def weight(problem, text, answer, finished):
    score = 1.0 if finished else 0.1
    if answer < 0:
        score *= 0.2
    elif answer == 0:
        score *= 0.5
    if answer != int(answer):
        score *= 0.3
    if answer in numbers(problem):
        score *= 0.75
    if bad_arithmetic(text):
        score *= 0.4
    working = "\n".join(line for line in text.splitlines() if "=" in line) or text
    used = values(working)
    for n in values(problem) - used - {1}:
        forms = {n / 100, 1 + n / 100, 1 - n / 100, 1 / n if n else 0}
        if not used & {round(f, 6) for f in forms}:
            score *= 0.75
    return score


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        problem = clean(input)
        given = set(numbers(problem))
        attempts = [
            (f"{ctx.task.instruction}\n\nProblem: {input}", 0),
            (f"{input}\nLet's think step by step.", 0),
            (f"Solve step by step.\n\n{input}", 0.4),
        ]
        spent, overhead, fallback, votes = 0, 40, "", {}
        for i, (prompt, temperature) in enumerate(attempts):
            size = ctx.count_tokens(prompt)
            room = BUDGET - spent - size - overhead
            if i and room < 80:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(400, room)), temperature=temperature)
            except ModelError:
                break
            spent += reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size)
            fallback = fallback or reply.text
            text = clean(reply.text)
            answer = final_answer(text, given)
            if answer is None:
                continue
            score = weight(problem, text, answer, reply.finish_reason != "length")
            ctx.log(attempt=i, answer=answer, weight=score)
            votes.setdefault(answer, []).append((score * (1 - 0.03 * i), reply.text))
            if len(votes[answer]) > 1 and sum(s for s, _ in votes[answer]) > 1:
                break
            # A clean first attempt can only be outvoted by two more; stop if they will not fit.
            if i == 0 and score == 1 and BUDGET - spent < 1.4 * spent:
                break
        if not votes:
            return fallback
        best = max(votes, key=lambda a: sum(s for s, _ in votes[a]))
        solution = max(votes[best])[1]
        if "\\boxed" in solution and best != int(best):
            return solution
        return f"{solution}\n\n\\boxed{{{int(best) if best == int(best) else best}}}"