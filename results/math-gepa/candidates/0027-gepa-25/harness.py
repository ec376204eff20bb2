"""Vote over checked attempts, with a clarified retry, repaired arithmetic and a cheap tie-break.

In the traces, retries repeat the same misreading, implicit unit conversions are missed, a
quantity counts as used when it only appears in the prose after a result, and the last attempt
can be cut off and wasted. So the first retry gets digits for number words and any relevant
conversion fact, and only numbers in calculations count as used. When a full attempt will not
fit, the model writes a few assignments that code evaluates. The model writes units inside its
equations, which the old checker could not read: these are now checked, and slips are corrected
and carried through to the answer at no token cost. This candidate has not been run.
"""

import re
from collections import defaultdict

from metaharness.harness import Context, ModelError

BUDGET = 890
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
MULTIPLES = {"twice": 2, "double": 2, "doubled": 2, "triple": 3, "tripled": 3, "thrice": 3}
WORDS = dict(zip("two three four five six seven eight nine ten eleven twelve".split(), range(2, 13)))
WORDS.update(fifteen=15, twenty=20, thirty=30, forty=40, fifty=50, sixty=60)
CONVERSIONS = [
    (r"week(?:s|ly)?", r"days?|daily", 7, "1 week = 7 days."),
    (r"year(?:s|ly)?|annual(?:ly)?", r"month(?:s|ly)?", 12, "1 year = 12 months."),
    (r"years?", r"week(?:s|ly)?", 52, "1 year = 52 weeks."),
    (r"hours?", r"minutes?", 60, "1 hour = 60 minutes."),
    (r"minutes?", r"seconds", 60, "1 minute = 60 seconds."),
    (r"foot|feet", r"inch(?:es)?", 12, "1 foot = 12 inches."),
    (r"yards", r"foot|feet", 3, "1 yard = 3 feet."),
    (r"pounds?", r"ounces?", 16, "1 pound = 16 ounces."),
    (r"dozens?", r"dozens?", 12, "1 dozen = 12."),
]


def plain(text):
    """Turn LaTeX and money notation into plain arithmetic."""
    text = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}", r" \1", text)
    text = re.sub(r"(?<=\d)(?:,\\!|\{,\}|\\,|,)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\(\((\d+)\)/\((\d+)\)\)", r"(\1/\2)", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\w) x (?=[\d$])", " * ", text.replace("**", ""))
    text = re.sub(r"\\div|÷", " / ", text).replace("\\%", "%")
    text = re.sub(r"\\left|\\right|\\?\$|\\[()\[\],!;]", "", text)
    return re.sub(r"[ \t]+", " ", text)


def digits(text):
    """Write simple number words as digits, leaving compounds and fractions alone."""
    names = "|".join(WORDS)
    if re.search(rf"\b(?:{names}|hundred|thousand)(?: and)? (?:{names}|one)\b", text, re.I):
        return text
    compound = r"-| (?:third|quarter|fourth|fifth|sixth|eighth|tenth|hundred|thousand|and a)"
    return re.sub(rf"(?<!-)\b(?:{names})\b(?!{compound})",
                  lambda m: str(WORDS.get(m[0].lower(), m[0])), text, flags=re.I)


def clarified(problem):
    """The problem in digits, after any conversion facts that it leaves unstated."""
    problem = digits(problem)
    low, facts = problem.lower(), []
    own_week = re.search(r"days (?:a|per|each|every) week|weekday|weekend|"
                         r"(?:mon|tues|wednes|thurs|fri|satur|sun)day", low)
    for big, small, factor, fact in CONVERSIONS:
        if factor == 7 and own_week or factor == 52 and "weeks" in low:
            continue
        if re.search(rf"\b(?:{big})\b", low) and re.search(rf"\b(?:{small})\b", low):
            facts.append(fact)
    return " ".join(facts[:2] + [problem])


def values(text):
    """The numbers in a text, reading a/b as one number."""
    pairs = re.findall(rf"((?:(?<![\w)])-)?{NUM})(?:/({NUM}))?", text)
    return [float(top) / (float(bottom or 1) or 1) for top, bottom in pairs]


def final_number(text, question):
    if "\\boxed{" in text:
        found = values(text.rsplit("\\boxed{", 1)[1].split("}")[0].split("=")[-1])
        if found:
            return found[0]
    for line in reversed(text.splitlines()):
        if not values(line):
            continue
        sentence = [s for s in re.split(r"(?<=[.!?])\s+", line) if values(s)][-1]
        if "=" in sentence:
            result = values(sentence.rsplit("=", 1)[1])
            if result:
                return result[0]
        found, given = values(sentence), values(question)
        return ([v for v in found if v not in given] or found)[-1]
    return None


def calculate(expr):
    """Evaluate digits, brackets and the four operators, and nothing else."""
    if not re.fullmatch(r"[\d. ()+*/-]{1,300}", expr) or re.search(r"\*\*|[\d)] *\(", expr):
        return None
    try:
        return float(eval(expr.strip(), {"__builtins__": {}}))
    except Exception:
        return None


def equations(text):
    """Each readable calculation, without its units, and the result that was stated."""
    lines = []
    for line in filter(None, map(str.strip, text.splitlines())):
        head, sign, rest = line.partition("=")
        if sign and lines and (not head or lines[-1].startswith(head + "=")):
            lines[-1] += " =" + rest
        else:
            lines.append(line)
    for line in lines:
        parts = line.split("=")
        for left, right in zip(parts, parts[1:]):
            stated = re.fullmatch(rf"\s*(-?{NUM})(?:\s+[A-Za-z]{{2,}}[^\d]*|[.,\s]*)", right)
            expr = re.split(r":|,|\b(?:is|are|has|have|was|be)\b", left)[-1].strip()
            expr = re.sub(r"\([A-Za-z][A-Za-z' ]+\)", "", expr)
            expr = re.sub(r"(?<=[%)]) of (?=\d)", " * ", expr)
            if not stated or re.search(r"\b(?:of|half|twice|dozens?|million|thousand)\b", expr):
                continue
            expr = re.sub(r"^(?:- )?(?:[A-Za-z']{2,} )*", "", expr)
            expr = re.sub(r"(?<=[\d)])[ /][A-Za-z]{2,}(?:[ /-][A-Za-z]{2,})*", "", expr).strip()
            if re.fullmatch(r"\(?\d+/\d+\)?", expr) and re.search(r"[A-Za-z]\s*$", left):
                continue  # a fraction of a unit, which may be a conversion
            if " / " in expr:
                expr = re.sub(r"(?<![\d.])(\d+/\d+)(?![\d.])", r"(\1)", expr)
            expr = re.sub(rf"({NUM})%", r"(\1/100)", expr)
            if re.search(r"[\d)]\s*[-+*/]", expr) and calculate(expr) is not None:
                yield expr, float(stated[1])


def corrections(text, question):
    """Map each wrong result, and each result that depends on one, to its true value."""
    given, fixed, slipped = set(values(question)), {}, False

    def substitute(match):
        value = float(match[0])
        return f"({fixed[value]:.10f})" if value in fixed and value not in given else match[0]

    for expr, stated in equations(text):
        literal, true = calculate(expr), calculate(re.sub(NUM, substitute, expr))
        if true is None:
            continue
        whole = abs(literal - round(literal)) < 1e-6
        tolerance = 0.011 if whole else 0.06 if stated % 1 else 1
        wrong = abs(literal - stated) >= tolerance
        if wrong and any(abs(literal * k - stated) < 1e-6 for k in (60, 100, 1 / 60, 0.01)):
            continue  # a silent change of unit
        slipped = slipped or wrong
        if wrong or abs(true - literal) > 1e-6:
            fixed[stated] = true
        elif stated % 1 and abs(true - stated) > 1e-6:
            fixed[stated] = true  # undo rounding along the way
        else:
            fixed.pop(stated, None)
    return fixed, slipped


def mentioned(text, words):
    found = {float(n) for n in re.findall(NUM, text)}
    return found | {words[w] for w in re.findall(r"[a-z]+", text.lower()) if w in words}


def coverage(text, question):
    """A weight that falls with each given quantity that is in no calculation."""
    question = re.sub(r"\d+:\d\d|\d+(?:st|nd|rd|th)\b|\d+/\d+", "", question)
    given = mentioned(question, MULTIPLES)
    given |= {WORDS[w] for w in re.findall(r"(\w+) times", question.lower()) if w in WORDS}
    work = []
    for line in text.splitlines():
        left, sign, right = line.rpartition("=")
        if sign:
            work.append(line if re.search(r"[-+*/]", right) else left)
    used = {round(v, 6) for v in mentioned("\n".join(work) or text, {**WORDS, **MULTIPLES})}
    weight = 1.0
    for value in (given | mentioned(digits(question), {})) - {0, 1}:
        forms = (value, value / 100, 1 + value / 100, 1 - value / 100, 1 / value)
        if not any(round(form, 6) in used for form in forms):
            weight *= 0.6 if value in given else 0.85
    return max(weight, 0.2)


def plausibility(answer, question):
    weight = 0.2 if abs(answer - round(answer)) > 1e-4 else 1.0
    if answer <= 0:
        weight *= 0.2
    if answer in values(question):
        weight *= 0.8
    return weight


def assess(reply, question):
    """The answers that a worked solution supports, with the weights of their votes."""
    text = plain(reply.text)
    answer = final_number(text, question)
    if answer is None:
        return []
    weight = coverage(text, question)
    if reply.finish_reason == "length":
        weight *= 0.05
    fixed, slipped = corrections(text, question)
    if slipped:
        options = [(answer, 0.3)] + ([(fixed[answer], 0.85)] if answer in fixed else [])
    else:
        exact = fixed.get(answer, answer)
        options = [(exact if abs(exact - round(exact)) < 1e-4 else answer, 1.0)]
    return [(round(a, 4), w * weight * plausibility(a, question)) for a, w in options]


def assess_program(reply, question):
    """The same for a list of assignments, which is trusted less."""
    if reply.finish_reason == "length":
        return []
    names, answer = {}, None
    for line in reply.text.splitlines():
        match = re.match(r"\s*([A-Za-z_]\w*)\s*=([^=#]+)", line)
        if not match:
            continue
        answer = calculate(re.sub(r"[A-Za-z_]\w*", lambda m: names.get(m[0], "?"), match[2]))
        if answer is None:
            return []
        names[match[1]] = f"({answer:.10f})"
    if answer is None:
        return assess(reply, question)
    weight = 0.55 * coverage(reply.text.replace("=", "= +"), question)
    return [(round(answer, 4), weight * plausibility(answer, question))]


def program_prompt(problem):
    return [
        {"role": "system", "content": "Solve in Python. Code only."},
        {"role": "user", "content": "Al pays $10 for 3 pens at $2 each. What is his change?"},
        {"role": "assistant", "content": "pens_cost = 3 * 2\nchange = 10 - pens_cost"},
        {"role": "user", "content": problem},
    ]


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        clear, question = clarified(input), plain(input)
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            f"{clear}\nLet's think step by step.",
            f"{digits(input)}\nSolve in short steps, using each given fact.",
        ]
        votes, solutions, lengths = defaultdict(float), {}, []
        left, overhead, fallback = BUDGET, 50, ""

        for attempt, prompt in enumerate(prompts):
            size, check = ctx.count_tokens(prompt), assess
            if attempt and left - size - overhead < min(0.85 * min(lengths), 220):
                prompt, check = program_prompt(clear), assess_program
                size = ctx.count_tokens(prompt)
                if overhead:  # the count leaves out the chat template
                    size += 12
            room = left - size - overhead
            if attempt and room < 40:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 450)))
            except ModelError:
                break
            if check is assess:
                overhead = max(0, reply.prompt_tokens - size)
            cost = reply.prompt_tokens + reply.completion_tokens
            left -= cost
            lengths.append(reply.completion_tokens)
            fallback = fallback or reply.text

            try:
                options = check(reply, question)
            except (ArithmeticError, ValueError, IndexError):
                options = []
            ctx.log(attempt=attempt, check=check.__name__, options=options, left=left)
            for answer, weight in options:
                votes[answer] += weight  # ties go to the earlier attempt
                solutions.setdefault(answer, reply.text)
            if check is assess_program:
                break
            best, second = (sorted(votes.values(), reverse=True) + [0, 0])[:2]
            if best > 1:
                break
            # Only two further attempts that agree could outvote a clean one.
            if best - second == 1 and (attempt or left < 1.4 * cost):
                break

        if not votes:
            return fallback
        answer = max(votes, key=votes.get)
        number = f"{answer:.4f}".rstrip("0").rstrip(".")
        solution = solutions[answer].replace("\\boxed", "")
        return f"{solution}\n\nThe answer is \\boxed{{{number}}}"