"""Vote over up to three attempts, reading each answer from what it computed.

The model seldom boxes its answer, and its closing sentence often restates given
quantities after the result, so taking the last number loses correct solutions.
Choose the closing number that the working derived instead. Wrong attempts also
mention a quantity without calculating with it, so ties favour attempts whose
equations use the givens. Arithmetic repair now sees through unit labels. A third
call is skipped when it has too little room to finish.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
TERM = rf"(?:\( *)*{NUM}(?: *\))*"
EQUATION = re.compile(rf"({TERM}(?: *[-+*/] *{TERM})+) *= *(-?{NUM})")
RESULT = re.compile(rf"= *(-?{NUM})(?!\.?\d| *[-+*/^] *[\d(]|[a-zA-Z])")


def plain(text):
    text = re.sub(r"<<.*?>>", "", text)
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!|\\,)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\(?:text|mathrm)\{[^{}\d]*\}", " ", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\left|\\right|\\[$,!]|\$|\*\*", "", text)
    text = re.sub(r"\\[()\[\]]", " ; ", text)
    text = re.sub(r"\\times|\\cdot|×", "*", text)
    text = re.sub(r"(?<=\d) +x +(?=\d)", " * ", text)
    text = re.sub(r"(?im)^[ #]*step \d+[:.]?|^ *\d+[.)] +", "", text)
    return re.sub(r"\\div|÷", "/", text)


def unlabelled(text):
    """Drop the notes and units between a number and the next operator."""
    text = re.sub(r"(?<=\d) *\([A-Za-z' ]{3,}\)", "", text)
    units = r"(?<=\d) +(?:[A-Za-z]{2,}(?:/[A-Za-z]+)? +){1,3}(?=[-+*/=])"
    return re.sub(units, " ", text)


def numbers(text):
    return [float(n) for n in re.findall(NUM, text)]


def plausible(answer):
    return answer >= 0 and float(answer).is_integer()


def calculate(expression):
    if not re.fullmatch(r"[\d.+\-*/() ]+", expression) or "**" in expression:
        return None
    try:
        return round(float(eval(expression.strip(), {"__builtins__": {}})), 6)
    except Exception:
        return None


def quantities(sentence):
    """The numbers of a sentence, with each fraction read as one number."""

    def divide(match):
        a, b = float(match.group(1)), float(match.group(2))
        return f"{a / b:.6f}" if b else match.group()

    sentence = re.sub(r"(?<=\d):00\b|(?<=[a-zA-Z ])\^\{?[23]\}?", "", sentence)
    sentence = re.sub(rf"({NUM})\)?/\(?({NUM})", divide, sentence)
    return [float(n) for n in re.findall(SIGNED, sentence)]


def final_answer(text, given):
    if "\\boxed{" in text:
        box = text.rsplit("\\boxed{", 1)[1].split("}")[0].split("=")[-1].strip()
        value = calculate(box)
        if value is not None:
            return value
        found = quantities(box)
        if found:
            return found[0]
    stated = re.search(rf"(?:answer is|answer:|####)[:;\s]*(-?{NUM})[.;\s]*$", text, re.I)
    if stated:
        return float(stated.group(1))
    sentences = [s for s in re.split(r"\n|(?<=[.!?]) +(?=[A-Z])", text) if re.search(r"\d", s)]
    if not sentences:
        return None
    last = sentences[-1]
    if "=" in last:
        tail = last.rsplit("=", 1)[1]
        value = calculate(tail.strip(" .;"))
        if value is not None:
            return value
        found = quantities(tail)
        if found:
            later = [n for n in found[1:] if n not in given]
            if later and re.search(r"\b(?:so|or|which|round\w*)\b|approx|≈", tail):
                return later[-1]
            return found[0]
    found = quantities(last)
    if not found:
        return None
    results = [float(n) for n in RESULT.findall(unlabelled(text))]
    if results and results[-1] in found:
        newer = [n for n in found if n not in given and n not in results]
        if newer and not plausible(results[-1]):
            return newer[-1]  # rounded or converted in words
        return results[-1]
    novel = [n for n in found if n not in given]
    for n in reversed(results):
        if n in novel:
            return n
    if novel:
        return novel[-1]
    for n in reversed(results):
        if n in found:
            return n
    # Numbers that follow a preposition usually restate the question.
    context = rf"\b(?:in|after|over|for|during|of|with|at|the|all) {NUM}"
    return (quantities(re.sub(context, " ", last, flags=re.I)) or found)[-1]


def repair(text, answer, given, near=False):
    """Recompute unambiguous numeric equations, carrying corrections forward."""
    fixes = {}

    def corrected(match):
        n = float(match.group())
        return f"({fixes[n]})" if n in fixes and n not in given else match.group()

    for match in EQUATION.finditer(text):
        before = text[: match.start()].rsplit("\n", 1)[-1].strip()
        if before != "-" and re.search(r"(?:[-+*/^%)}{_\d]|\d:|\bof|\b[a-z])$", before):
            continue
        if re.match(r" *[-+*/^(%\d]|[a-zA-Z]|:\d| *\\%| +x\b", text[match.end():]):
            continue
        expression, claimed = match.group(1), float(match.group(2))
        if expression.count("/") > 1:
            continue
        literal = calculate(expression)
        actual = calculate(re.sub(NUM, corrected, expression))
        if literal is None or actual is None:
            continue
        if near and abs(literal - claimed) > 0.1 * abs(literal):
            continue  # may be a unit conversion
        if literal != int(literal) and abs(literal - claimed) < 1 and actual == literal:
            continue  # deliberate rounding
        if abs(actual - claimed) > 1e-4:
            fixes[claimed] = actual
        else:
            fixes.pop(claimed, None)
    fixed = fixes.get(answer, answer)
    return fixed if plausible(fixed) else answer


def assess(reply, given):
    text = plain(reply.text)
    read = final_answer(text, given)
    if read is None:
        return None
    bare = unlabelled(text)
    answer = repair(text, read, given)
    if answer == read:
        answer = repair(bare, read, given, near=True)
    if abs(answer - round(answer)) < 1e-4:
        answer = float(round(answer))

    weight = 1.0
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        weight *= 0.1
    if not plausible(answer):
        weight *= 0.2
    if answer == 0:
        weight *= 0.5
    elif answer in given:
        weight *= 0.75
    results = [float(n) for n in RESULT.findall(bare)]
    if any(n < 0 for n in results):
        weight *= 0.75
    if any(round(n, 2) != n and n > 1 for n in results):
        weight *= 0.8  # a division that did not come out

    mentioned = set(numbers(text))
    working = [line for line in text.splitlines() if re.search(r"=|\d *[+*/] *\d", line)]
    used = set(numbers("\n".join(working)))
    for n in given:
        forms = {round(form, 6) for form in (n, n / 100, 1 + n / 100, 1 - n / 100)}
        if not forms & used:
            weight *= 0.82 if forms & mentioned else 0.72
    try:
        logs = [token["logprob"] for token in reply.logprobs]
        weight *= math.exp(1.5 * sum(logs) / len(logs))
    except Exception:
        weight *= 0.75
    return answer, weight


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{input}\nPlease reason step by step, and put your final answer within \\boxed{{}}.",
            input,
            f"{ctx.task.instruction}\n\nProblem: {input}",
        ]
        given = set(numbers(plain(input)))
        spent, overhead, fallback = 0, 40, ""
        votes, texts, lengths = {}, {}, []
        for prompt in prompts:
            size = ctx.count_tokens(prompt)
            room = BUDGET - spent - size - overhead
            needed = max(80, 0.7 * min(lengths)) if len(lengths) > 1 else 100
            if not any(plausible(answer) for answer in votes):
                needed = min(needed, 100)
            if spent and room < needed:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 480)), logprobs=True)
            except ModelError:
                continue
            spent += reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size)
            lengths.append(reply.completion_tokens)
            fallback = fallback or reply.text
            try:
                result = assess(reply, given)
            except Exception:
                result = None
            if result is None:
                continue
            answer, weight = result
            agreed = answer in votes
            votes[answer] = votes.get(answer, 0) + weight
            texts.setdefault(answer, reply.text)
            if agreed and plausible(answer) and reply.finish_reason != "length":
                break
        if not votes:
            return fallback
        best = max(votes, key=votes.get)
        ctx.log(votes=str(votes), spent=spent)
        shown = int(best) if float(best).is_integer() else best
        solution = texts[best].replace("\\boxed", "")
        return f"{solution}\n\nAfter checking, the answer is \\boxed{{{shown}}}."