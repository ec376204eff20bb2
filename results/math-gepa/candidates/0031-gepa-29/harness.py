"""Keep the three-way vote, but read and check each attempt more accurately.

The traces show two faults in the code: a wrong sum went unrepaired because its
terms had labels, and a quantity restated from the question was taken as the
answer. So strip labels and units before recomputing (guarding against unit
conversions), check chained equations, and prefer the computed number in the
closing line. Repaired attempts should agree sooner, which saves third calls.
A cut-off attempt now supports answers it had reached, and an answer that is
only another attempt's intermediate step is discounted. No prompt gets longer.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 894
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?<![\w.)])-?{NUM}"
TERM = rf"(?:\( *)*{NUM}(?: *\))*"
EQUATION = re.compile(rf"({TERM}(?: *[-+*/] *{TERM})+) *= *(?=(-?{NUM}))")
WORD = (
    r"(?!(?:of|and|or|is|are|was|so|then|plus|minus|more|less|fewer|half|twice"
    r"|percent|dozens?|hundred|thousand|million|billion|squared|cubed)\b)"
    r"[A-Za-z][A-Za-z']+\b"
)
UNITS = re.compile(rf"(?<=[\d)]) +{WORD}(?:(?:/| +){WORD}){{0,3}} *(?=[-+*/=] *[\d(.])")
LABEL = re.compile(r"\((?=[^()]*[A-Za-z]{3})[^()\d=+*]*\)")
MEASURE = re.compile(
    r"\b(second|minute|hour|day|week|month|year|inch|feet|foot|yard|meter|cm"
    r"|pound|ounce|gram|kg|liter|ml|gallon|quart|cent|dollar|dime|nickel|quarter"
    r"|pair|dozen)(?:e?s)?\b"
)
SPELLED = "one two three four five six seven eight nine ten eleven twelve".split()


def plain(text):
    text = re.sub(r"<<.*?>>", "", text)
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\(?:text|mathrm)\{([^{}]*)\}", r" \1 ", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\left|\\right|\\[$,!]|\$|\*\*", "", text)
    text = re.sub(r"\\[()\[\]]", " ; ", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=[\w)]) x (?=\d)", " * ", text)
    text = re.sub(r"\\div|÷", " / ", text)
    text = re.sub(r"(?<=\d):00\b", "", text)
    return re.sub(r" +", " ", text.replace("−", "-").replace("\\%", "%"))


def numbers(text):
    return [float(n) for n in re.findall(NUM, text)]


def results(text):
    """The numbers that stand alone on the right of an equals sign."""
    found = re.findall(rf"= *(-?{NUM})(?!\w|\.\d| *[-+*/])", text)
    return [float(n) for n in found]


def plausible(answer):
    return answer >= 0 and float(answer).is_integer()


def calculate(expression):
    if not re.fullmatch(r"[\d.+\-*/() ]+", expression) or "**" in expression:
        return None
    try:
        return round(float(eval(expression, {"__builtins__": {}})), 6)
    except Exception:
        return None


def final_answer(text, mentioned):
    if "\\boxed{" in text:
        box = text.rsplit("\\boxed{", 1)[1].split("}")[0].split("=")[-1].strip()
        value = calculate(box)
        if value is not None:
            return value
        found = re.findall(rf"-?{NUM}", box)
        if found:
            return float(found[0])
    stated = re.findall(rf"answer(?: is|:)[:;\s]*(-?{NUM})[ ;]*\.?\s*$", text, re.I)
    if stated:
        return float(stated[-1])
    for line in reversed(text.splitlines()):
        line = re.sub(r"^\s*(?:Step \d+[:.]|\d+\.) ", "", line)
        tail = line.rsplit("=", 1)[-1]
        value = calculate(tail.strip(" ;").rstrip("."))
        if value is not None:
            return value
        found = [float(n) for n in re.findall(SIGNED, tail)]
        if not found:
            continue
        fresh = [n for n in found if n not in mentioned]
        if "=" in line:
            return fresh[-1] if fresh else found[0]
        computed = results(text)
        if computed and computed[-1] in found and plausible(computed[-1]):
            return computed[-1]
        return (fresh or found)[-1]
    return None


def repair(text, answer, given):
    """Recompute unambiguous numeric equations, carrying corrections forward."""
    fixes = {}

    def corrected(match):
        n = float(match.group())
        return f"({fixes[n]})" if n in fixes and n not in given else match.group()

    for raw in text.splitlines():
        line = UNITS.sub(" ", LABEL.sub(" ", raw))
        mixed = len(set(MEASURE.findall(raw.lower()))) > 1
        for match in EQUATION.finditer(line):
            before, after = line[: match.start()].strip(), line[match.end(2):]
            if before != "-" and re.search(
                r"(?:[-+*/^%)}{_\d]|\d:|\b(?:of|times|plus|minus|twice|[a-z]))$", before
            ):
                continue
            if re.match(r" *[-+*/^(%\d]|[a-zA-Z]|:\d| +(?:x|percent)\b", after):
                continue
            expression, claimed = match.group(1), float(match.group(2))
            literal = calculate(expression)
            actual = calculate(re.sub(NUM, corrected, expression))
            if literal is None or actual is None:
                continue
            error = abs(literal - claimed)
            rounded = not literal.is_integer() and error < (
                1 if claimed.is_integer() else 0.1
            )
            if rounded and actual == literal:
                continue
            if error > 1e-4 and not rounded:
                if expression.count("/") > 1:
                    continue
                if match.group() not in raw:  # units were dropped: maybe a conversion
                    if not 0.4 * abs(literal) < abs(claimed) < 2.5 * abs(literal):
                        continue
                    if mixed and re.search(r"[-+]", expression):
                        continue
            if abs(actual - claimed) > 1e-4:
                fixes[claimed] = actual
            else:
                fixes.pop(claimed, None)
    fixed = fixes.get(answer, answer)
    return fixed if plausible(fixed) else answer


def assess(reply, given, mentioned):
    text = plain(reply.text)
    stated = final_answer(text, mentioned)
    if stated is None:
        return None
    answer = repair(text, stated, given)
    finished = reply.finish_reason != "length" or bool(
        re.search(r"\\boxed\{[^{}]+\}", text)
    )
    weight = 1.0 if finished else 0.1
    if not plausible(answer):
        weight *= 0.2
    if answer == 0:
        weight *= 0.4
    elif answer in given:
        weight *= 0.7
    used = set(numbers(text))
    for n in given:
        forms = (n, n / 100, 1 + n / 100, 1 - n / 100)
        if not any(round(form, 6) in used for form in forms):
            weight *= 0.75
    try:
        logs = [token["logprob"] for token in reply.logprobs]
        weight *= math.exp(1.5 * sum(logs) / len(logs))
    except Exception:
        weight *= 0.75
    return {
        "answer": answer,
        "weight": weight,
        "finished": finished,
        "steps": results(text),
        "text": reply.text,
    }


def tally(attempts):
    votes = {}
    for attempt in attempts:
        answer, weight = attempt["answer"], attempt["weight"]
        for other in attempts:
            if other["answer"] == answer:
                continue
            if not other["finished"]:
                if answer in other["steps"][-2:]:
                    weight *= 1.2
            elif plausible(other["answer"]) and answer in other["steps"][:-1]:
                weight *= 0.85  # probably stopped a step early
        votes[answer] = votes.get(answer, 0) + weight
    return votes


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{input}\nPlease reason step by step, and put your final answer within \\boxed{{}}.",
            input,
            f"{ctx.task.instruction}\n\nProblem: {input}",
        ]
        given = set(numbers(plain(input)))
        words = set(re.findall(r"[a-z]+", input.lower()))
        mentioned = given | {float(i) for i, w in enumerate(SPELLED, 1) if w in words}
        spent, overhead, fallback = 0, 40, ""
        attempts = []
        for prompt in prompts:
            size = ctx.count_tokens(prompt)
            room = BUDGET - spent - size - overhead
            if spent and room < 110:
                continue
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 480)), logprobs=True)
            except ModelError:
                continue
            spent += reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size)
            fallback = fallback or reply.text
            try:
                attempt = assess(reply, given, mentioned)
            except Exception:
                attempt = None
            if attempt is None:
                continue
            agreed = any(a["answer"] == attempt["answer"] for a in attempts)
            attempts.append(attempt)
            if agreed and attempt["finished"] and plausible(attempt["answer"]):
                break
        if not attempts:
            return fallback
        votes = tally(attempts)
        best = max(votes, key=votes.get)
        ctx.log(votes=str(votes), spent=spent)
        solution = next(a["text"] for a in attempts if a["answer"] == best)
        solution = solution.replace("\\boxed", "")
        if re.search(r"how (?:many|much)", input, re.I):
            best = abs(best)  # an amount has no sign
        shown = int(best) if float(best).is_integer() else best
        return f"{solution}\n\nAfter checking, the answer is \\boxed{{{shown}}}."