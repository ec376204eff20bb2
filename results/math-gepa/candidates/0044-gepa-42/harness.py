"""Vote over up to three audited attempts, checking units, sources and scale.

When attempts disagree, the audit alone picks the winner, and it missed errors that
are neat arithmetic: mixing units without converting, using numbers from nowhere,
and running on to an answer of the wrong scale. Discount those, judging scale from
similar solved problems in the corpus, which costs no tokens. An attempt that is cut
off now supports an answer that it had just reached. Prompts are unchanged.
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
CONSTANTS = {
    0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 7, 10, 12, 14, 16, 24,
    25, 30, 31, 52, 60, 100, 365, 1000, 3600,
}
# If a problem matches both patterns, a solution should use one of the factors.
CONVERSIONS = [
    (r"\b(?:a|per|each|every) (?:day|night|morning)\b|\bdaily\b", r"\bweeks?\b",
     {5, 7, 14, 21, 28}),
    (r"\bminutes?\b", r"\bhours?\b", {60, 120, 180, 0.5, 0.25, 0.75, 1.5}),
    (r"\bseconds\b", r"\bminutes?\b", {60, 120, 180}),
    (r"\b(?:a|per|each|every) month\b|\bmonthly\b", r"\byears?\b|\bannual", {12, 24, 36}),
    (r"\b(?:a|per|each|every) week\b|\bweekly\b", r"\byears?\b|\bannual", {52, 104}),
    (r"\binch(?:es)?\b", r"\b(?:foot|feet)\b", {12}),
    (r"\bdozens?\b", r"\b(?:each|per|many)\b", {6, 12, 24, 36}),
]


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


def invented(text, known):
    """How many operands come from neither the problem nor an earlier step."""
    strays = set()
    for match in EQUATION.finditer(text):
        sources = set(CONSTANTS)
        for n in known | set(numbers(text[: match.start()])):
            sources |= forms(n) | {n + 1, n - 1}
        strays |= {n for n in numbers(match.group(1)) if round(n, 6) not in sources}
    return len(strays)


def unconverted(problem, used):
    """Whether the problem mixes units and the working never converts them."""
    return any(
        re.search(small, problem, re.I) and re.search(large, problem, re.I) and not factors & used
        for small, large, factors in CONVERSIONS
    )


def question_of(problem):
    return " ".join(re.split(r"(?<=[.!?])\s+", problem.strip().lower())[-2:])


def in_units(answer, problem):
    """Turn a fraction into the percentage, or dollars into the cents, asked for."""
    question = question_of(problem)
    if 0 < answer < 1 and re.search(r"what percent|the percentage|as a percent", question):
        return round(answer * 100, 4)
    if not plausible(answer) and re.search(r"(?:in|many) cents", question):
        cents = round(answer * 100, 4)
        if plausible(cents):
            return cents
    return answer


def cut_off(reply):
    return reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", reply.text)


def assess(reply, problem, given, worded):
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
    answer = in_units(answer, problem)
    if abs(answer - round(answer)) < 1e-4:
        answer = float(round(answer))

    if cut_off(reply):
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
    weight *= 0.85 ** min(2, invented(bare, given | worded | set(quantities(plain(problem)))))

    mentioned, used = set(numbers(text)), operands(text)
    if unconverted(problem, used):
        weight *= 0.7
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


def scale(answer, problem):
    """The size of an answer, relative to the numbers of its problem."""
    largest = max(numbers(plain(problem)) + [5])
    return math.log1p(abs(answer)) - 0.75 * math.log1p(largest)


def typicality(answers, problem, ctx):
    """A mild factor for each answer: how usual its scale is in similar problems."""
    scales = []
    for hit in ctx.corpus.search(problem, 60, topic="Arithmetic"):
        found = numbers(plain(str(hit.answer)))
        if len(found) == 1:
            scales.append(scale(found[0], hit.problem))
    if len(scales) < 15:
        return {}
    factors = {}
    for answer in answers:
        own = scale(answer, problem)
        density = sum(math.exp(-0.5 * ((own - s) / 0.8) ** 2) for s in scales) / len(scales)
        factors[answer] = (density + 0.02) ** 0.25
    return factors


def as_asked(answer, problem):
    """Apply the sign and the rounding that the question calls for."""
    question = question_of(problem)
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
        finished, reached = set(), set()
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
                result = assess(reply, input, given, worded)
            except Exception as error:
                ctx.log(unread=repr(error))
                result = None
            if result is None:
                continue
            answer, weight = result
            agreed = answer in finished
            votes[answer] = votes.get(answer, 0) + weight
            if cut_off(reply):
                texts.setdefault(answer, reply.text)
                reached.update(float(n) for n in RESULT.findall(plain(reply.text))[-1:])
                continue
            if not agreed:
                texts[answer] = reply.text
            finished.add(answer)
            if agreed and plausible(answer):
                break
        if not votes:
            return fallback

        for answer in (finished & reached) - given:
            votes[answer] *= 1.4
        if len(votes) > 1:
            try:
                for answer, factor in typicality(list(votes), input, ctx).items():
                    votes[answer] *= factor
            except Exception as error:
                ctx.log(no_prior=repr(error))
        best = max(votes, key=votes.get)
        ctx.log(votes=str(votes), spent=spent)
        final = as_asked(best, input)
        shown = int(final) if float(final).is_integer() else final
        solution = texts[best].replace("\\boxed", "")
        return f"{solution}\n\nAfter checking, the answer is \\boxed{{{shown}}}."