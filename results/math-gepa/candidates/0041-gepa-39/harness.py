"""Vote over up to three attempts, auditing the flow of each one's calculations.

Wrong attempts often compute a quantity and then forget it, or contain a slip in
arithmetic, while reading as fluently as right ones. So discount dead-end results,
unused quantities given in words, and slips that cannot be repaired. The model also
splits equations over lines and chains them, which hid them from repair: read those
too, and credit an attempt whose repair comes out whole. Prompts are unchanged.
"""

import math
import re

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
TERM = rf"(?:\( *)*{NUM}(?: *\))*"
# The right side is not consumed, since it may begin the next link of a chain.
EQUATION = re.compile(rf"({TERM}(?: *[-+*/] *{TERM})+) *= *(?=(-?{NUM}))")
RESULT = re.compile(rf"= *(-?{NUM})(?!\.?\d| *[-+*/^] *[\d(]|[a-zA-Z])")
WORDS = {
    "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9,
    "ten": 10, "eleven": 11, "twelve": 12, "fifteen": 15, "twenty": 20, "thirty": 30,
    "forty": 40, "fifty": 50, "twice": 2, "double": 2, "half": 2, "triple": 3,
    "thrice": 3,
}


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


def joined(text):
    """Put an equation that continues on the next line onto one line."""
    lines, previous = [], None
    for line in text.splitlines():
        if not line.strip():
            continue
        label, equals, rest = line.partition("=")
        label = label.strip()
        if (
            equals
            and previous is not None
            and label in ("", previous)
            and re.search(r"[-+*/]", lines[-1].rsplit("=", 1)[-1])
        ):
            lines[-1] = f"{lines[-1].rstrip()} ={rest}"
        else:
            lines.append(line)
            previous = label if equals else None
    return "\n".join(lines)


def decimals(text):
    """Write a percentage of a number as a product."""
    return re.sub(
        rf"({NUM}) *\\?% *(?:of|\*) *(?=\d)",
        lambda match: f"{float(match.group(1)) / 100:.6f} * ",
        text,
    )


def numbers(text):
    return [float(n) for n in re.findall(NUM, text)]


def operands(text):
    """The numbers on the lines that calculate something."""
    working = [line for line in text.splitlines() if re.search(r"=|\d *[+*/] *\d", line)]
    return set(numbers("\n".join(working)))


def forms(n):
    return {round(form, 6) for form in (n, n / 100, 1 + n / 100, 1 - n / 100)}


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
        if re.match(r" *[-+*/^(%\d]|[a-zA-Z]|:\d| *\\%| +x\b", text[match.end(2):]):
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
    return fixes.get(answer, answer)


def dead_ends(text, answer, given):
    """How many intermediate results no later calculation uses."""
    latest = {float(match.group(1)): match.end() for match in RESULT.finditer(text)}
    last = max(latest.values(), default=0)
    return sum(
        1
        for n, end in latest.items()
        if end != last
        and n > 1
        and n != answer
        and n not in given
        and not forms(n) & operands(text[end:])
    )


def assess(reply, given, worded):
    text = plain(reply.text)
    read = final_answer(text, given)
    if read is None:
        return None
    whole = joined(text)
    bare = unlabelled(whole)

    answer, weight = read, 1.0
    repairs = [repair(whole, read, given), repair(decimals(bare), read, given, near=True)]
    changed = [n for n in repairs if n != read]
    sound = [n for n in changed if plausible(n)]
    if sound:
        answer = sound[0]
        weight *= 1.1  # offsets the low confidence of the tokens that were fixed
    elif changed:
        weight *= 0.55  # the answer rests on a slip
    if abs(answer - round(answer)) < 1e-4:
        answer = float(round(answer))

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
    weight *= 0.7 ** min(2, dead_ends(bare, read, given))

    mentioned, used = set(numbers(text)), operands(text)
    for n in given:
        if not forms(n) & used:
            weight *= 0.82 if forms(n) & mentioned else 0.72
    for n in worded - given:
        if not (forms(n) | {round(1 / n, 6)}) & used:
            weight *= 0.88
    try:
        logs = [token["logprob"] for token in reply.logprobs]
        weight *= math.exp(1.5 * sum(logs) / len(logs))
    except Exception:
        weight *= 0.75
    return answer, weight


def as_asked(answer, problem):
    """Apply the sign and the rounding that the question calls for."""
    question = " ".join(re.split(r"(?<=[.!?])\s+", problem.strip().lower())[-2:])
    if answer < 0 and re.search(r"how (?:many|much)|difference", question):
        answer = -answer
    if re.search(r"nearest (?:whole|integer|dollar|percent|minute|hour)", question):
        return math.floor(answer + 0.5)
    if re.search(r"how many.*\b(?:needs?|least)\b|minimum number", question):
        return math.ceil(answer)
    if re.search(r"how many.*\b(?:can|full|whole)\b|maximum number", question):
        return math.floor(answer)
    return answer


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{input}\nPlease reason step by step, and put your final answer within \\boxed{{}}.",
            input,
            f"{ctx.task.instruction}\n\nProblem: {input}",
        ]
        given = set(numbers(plain(input)))
        worded = {WORDS[w] for w in re.findall(r"[a-z]+", input.lower()) if w in WORDS}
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
                result = assess(reply, given, worded)
            except Exception as error:
                ctx.log(unread=repr(error))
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
        final = as_asked(best, input)
        shown = int(final) if float(final).is_integer() else final
        solution = texts[best].replace("\\boxed", "")
        return f"{solution}\n\nAfter checking, the answer is \\boxed{{{shown}}}."