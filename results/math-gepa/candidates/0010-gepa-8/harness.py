"""Vote over up to three short, differently worded attempts, checked in code.

The failures seen were skipped steps and misread quantities, in calls that used
about a third of the token limit. Rewording should vary such slips, while right
answers should agree. Stop once two plausible answers agree. Otherwise rank by
checks that cost no tokens: finished, a non-negative whole number, uses the given
numbers, and model confidence. Plain arithmetic slips are recomputed and carried
forward. Each call is capped to keep the total under the limit.
"""

import re

from metaharness.harness import Context, ModelError

BUDGET = 885
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
TERM = rf"(?:\( *)*{NUM}(?: *\))*"
EQUATION = re.compile(rf"({TERM}(?: *[-+*/] *{TERM})+) *= *(-?{NUM})")


def plain(text):
    text = re.sub(r"<<.*?>>", "", text)
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\(?:text|mathrm)\{[^{}\d]*\}", " ", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\left|\\right|\\[$,!]|\$|\*\*", "", text)
    text = re.sub(r"\\[()\[\]]", " ; ", text)
    text = re.sub(r"\\times|\\cdot|×", "*", text)
    return re.sub(r"\\div|÷", "/", text)


def numbers(text):
    return [float(n) for n in re.findall(NUM, text)]


def calculate(expression):
    if not re.fullmatch(r"[\d.+\-*/() ]+", expression) or "**" in expression:
        return None
    try:
        return round(float(eval(expression, {"__builtins__": {}})), 6)
    except Exception:
        return None


def final_answer(text):
    if "\\boxed{" in text:
        box = text.rsplit("\\boxed{", 1)[1].split("}")[0].split("=")[-1].strip()
        value = calculate(box)
        if value is not None:
            return value
        found = re.findall(rf"-?{NUM}", box)
        if found:
            return float(found[0])
    stated = re.findall(rf"answer is[:\s]*(-?{NUM}) *\.?\s*$", text, re.I)
    found = stated or re.findall(rf"(?<![\d.])-?{NUM}", text)
    if not found:
        return None
    # In "8 boxes in 3 days", the closing number only restates the question.
    last = text.strip().splitlines()[-1]
    tail = re.search(rf"\b(?:in|after|over|for|during) (?:the |all )?{NUM} [a-z ]+\.?$", last)
    if tail and not stated and "=" not in last:
        earlier = numbers(last[: tail.start()])
        if earlier:
            return earlier[-1]
    return float(found[-1])


def repair(text, answer, given):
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
        if literal != int(literal) and abs(literal - claimed) < 1 and actual == literal:
            continue  # deliberate rounding
        if abs(actual - claimed) > 1e-4:
            fixes[claimed] = actual
        else:
            fixes.pop(claimed, None)
    fixed = fixes.get(answer, answer)
    return fixed if plausible(fixed) else answer


def plausible(answer):
    return answer >= 0 and float(answer).is_integer()


def assess(reply, given):
    text = plain(reply.text)
    answer = final_answer(text)
    if answer is None:
        return None
    answer = repair(text, answer, given)
    weight = 1.0
    if reply.finish_reason == "length":
        weight *= 0.1
    if not plausible(answer):
        weight *= 0.25
    if answer == 0 or answer in given:
        weight *= 0.7
    used = set(numbers(text))
    for n in given:
        forms = (n, n / 100, 1 + n / 100, 1 - n / 100)
        if not any(round(form, 6) in used for form in forms):
            weight *= 0.75
    try:
        logs = [token["logprob"] for token in reply.logprobs]
        weight *= 2.718 ** (1.5 * sum(logs) / len(logs))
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
        votes, texts = {}, {}
        for prompt in prompts:
            size = ctx.count_tokens(prompt)
            room = BUDGET - spent - size - overhead
            if spent and room < 110:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 480)), logprobs=True)
            except ModelError:
                continue
            spent += reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size)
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