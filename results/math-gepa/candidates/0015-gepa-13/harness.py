"""Vote over short attempts, with better answer reading and tie-breaking.

The traces show that the model seldom boxes its answer, so a restated quantity can
be mistaken for it, and that often only two attempts fit, so ties matter. Read the
computed number from the closing sentence. Check arithmetic through unit words.
Distrust forced rounding and results that are computed but never used. Also rank
by an answer prior, learned without model calls by contrasting corpus answers with
those reached after skipping or corrupting a step. The prompts are unchanged.
"""

import math
import random
import re

from metaharness.harness import Context, ModelError

BUDGET = 892
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?<![\w.)])-{NUM}|{NUM}"
TERM = rf"(?:\( *)*{NUM}(?: *\))*"
EQUATION = re.compile(rf"({TERM}(?: *[-+*/] *{TERM})+) *= *(-?{NUM})")
RESULT = re.compile(rf"=[ ;]*(-?{NUM})(?!\d|\.\d| *[-+*/] *[\d(])")
WORDS = dict(
    zip("two three four five six seven eight nine ten eleven twelve".split(), range(2, 13))
)
CUES = (
    "total|altogether|in all|combined",
    "left|remain|change",
    "more|less|fewer|difference",
    "each|per|average",
    "percent|percentage|probability",
    "old|age",
    "hours|days|weeks|months|years",
    "minutes|seconds",
    "much|cost|money|pay",
    "many",
)


def plain(text):
    text = re.sub(r"<<.*?>>", "", text)
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\(?:text|mathrm)\{[^{}\d]*\}", " ", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\left|\\right|\\[$,!]|\$|\*\*", "", text)
    text = re.sub(r"\\[()\[\]]", " ; ", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d )x(?= \d)", "*", text)
    return re.sub(r"\\div|÷", "/", text)


def without_units(text):
    text = re.sub(r"(?<=[\da-z]) +\([A-Za-z][A-Za-z' ]{2,}\)", "", text)
    return re.sub(
        r"(?<=\d) +[A-Za-z]{2,}(?:[ /][A-Za-z]{2,}){0,3} *(?=[-+*/=] *[\d(])", " ", text
    )


def numbers(text):
    return [float(n) for n in re.findall(NUM, text)]


def quantities(text):
    """Numbers in digits or words, leaving out ordinals."""
    text = re.sub(r"\b\d+(?:st|nd|rd|th)\b", " ", text.lower())
    spelled = {float(WORDS[w]) for w in re.findall(r"[a-z]+", text) if w in WORDS}
    return set(numbers(text)) | spelled


def calculate(expression):
    if not re.fullmatch(r"[\d.+\-*/() ]+", expression) or "**" in expression:
        return None
    try:
        return round(float(eval(expression.strip(), {"__builtins__": {}})), 6)
    except Exception:
        return None


def plausible(answer):
    return answer >= 0 and float(answer).is_integer()


def final_answer(text, given):
    if "\\boxed{" in text:
        box = text.rsplit("\\boxed{", 1)[1].split("}")[0].split("=")[-1].strip()
        value = calculate(box)
        if value is not None:
            return value
        found = re.findall(SIGNED, box)
        if found:
            return float(found[0])
    text = re.sub(r"(?m)^ *(?:\d+[.)] |Step \d+[:.]?)", "", text)
    text = re.sub(r"\b\d+(?:st|nd|rd|th)\b", " ", text)
    sentences = [s for s in re.split(r"\n|(?<=[.!?]) +", text) if re.search(r"\d", s)]
    if not sentences:
        return None
    last = sentences[-1]
    tail = last.rsplit("=", 1)[-1]
    if not re.search(r"\d", tail):
        tail = last
    # A number hyphenated to a noun usually describes the thing being counted.
    bare = re.sub(rf"{NUM}-[A-Za-z]+", " ", tail)
    found = [float(n) for n in re.findall(SIGNED, bare) or re.findall(SIGNED, tail)]
    if len(found) == 1:
        return found[0]
    fresh = [n for n in found if n not in given]
    if "=" in last:
        return fresh[-1] if fresh else found[0]
    results = [float(n) for n in RESULT.findall(text)]
    if results and results[-1] in found and (results[-1] in fresh or not fresh):
        return results[-1]
    if fresh:
        return fresh[-1]
    if re.search(rf"\b(?:in|after|over|for|during) (?:the |all )?{NUM} [a-z ]+\.?$", last):
        return found[-2]
    return found[-1]


def equations(text):
    """Unambiguous numeric equations, as (expression, claimed value, true value)."""
    stripped = without_units(text)
    for match in EQUATION.finditer(stripped):
        before = stripped[: match.start()].rsplit("\n", 1)[-1].strip()
        if before != "-" and re.search(r"(?:[-+*/^%)}{_\d]|\d:|\bof|\b[a-z])$", before):
            continue
        if re.match(r" *[-+*/^(%\d]|[a-zA-Z]|:\d| *\\%| +x\b", stripped[match.end():]):
            continue
        expression, claimed = match.group(1), float(match.group(2))
        literal = calculate(expression)
        if literal is None or expression.count("/") > 1:
            continue
        if match.group() not in text and abs(literal - claimed) > 0.2 * abs(claimed):
            continue  # the units may hide a conversion
        yield expression, claimed, literal


def substitute(expression, fixes, given):
    def swap(match):
        n = float(match.group())
        return f"({fixes[n]})" if n in fixes and n not in given else match.group()

    return re.sub(NUM, swap, expression)


def repair(steps, answer, given):
    """Recompute the steps, carrying corrections forward."""
    fixes = {}
    for expression, claimed, literal in steps:
        actual = calculate(substitute(expression, fixes, given))
        if actual is None:
            continue
        if literal != int(literal) and abs(literal - claimed) < 1 and actual == literal:
            continue  # deliberate rounding
        if abs(actual - claimed) > 1e-4:
            fixes[claimed] = actual
        else:
            fixes.pop(claimed, None)
    return fixes.get(answer, answer)


def corrupt(steps, answer, given, rng):
    """The answer reached if one step is skipped or uses the wrong operation."""
    broken, fixes = rng.randrange(len(steps)), {}
    for i, (expression, claimed, _) in enumerate(steps):
        if i == broken:
            roll = rng.random()
            if roll < 0.4:
                expression = rng.choice(re.findall(NUM, expression))
            elif roll < 0.7 or not given:
                op = rng.choice(list(re.finditer(r"[-+*/]", expression)))
                other = {"+": "-", "-": "+", "*": "/", "/": "*"}[op.group()]
                expression = expression[: op.start()] + other + expression[op.end():]
            else:
                expression = f"({expression}){rng.choice('+-*/')}{rng.choice(sorted(given))}"
        value = calculate(substitute(expression, fixes, given))
        if value is None:
            return None
        fixes[claimed] = value
    return fixes.get(answer)


def features(question, given, answer):
    def bucket(ratio):
        return max(-5, min(6, math.floor(math.log2(max(ratio, 1e-6)))))

    asked = re.split(r"(?<=[.!?])\s+", question.strip())[-1].lower()
    top = max(list(given) + [1.0])
    n = int(answer)
    size, ratio = bucket((n + 1) / 16), bucket(answer / top)
    digits = len(str(n))
    found = [
        ("size", size),
        ("ratio", ratio),
        ("given", answer in given),
        ("round", digits, n % 5 == 0, n % 10 == 0, top % 10 == 0),
        ("significant", len(str(n).rstrip("0"))),
    ]
    for cue in CUES:
        if re.search(rf"\b(?:{cue})", asked):
            found += [(cue, "ratio", ratio), (cue, "size", size), (cue, answer > top)]
    return found


class Harness:
    def __init__(self):
        self.prior = {}

    def learn(self, examples, ctx):
        rng, hits, pairs = random.Random(0), {}, []
        for seed in range(30):
            try:
                for hit in ctx.corpus.sample(200, seed=seed, topic="Arithmetic"):
                    hits[hit.id] = hit
            except Exception:
                break
        for hit in hits.values():
            try:
                answer = float(str(hit.answer).replace(",", ""))
                steps = list(equations(plain(hit.solution)))
                if not steps or not plausible(answer):
                    continue
                question = plain(hit.problem)
                given = quantities(question)
                good = features(question, given, answer)
                for _ in range(4):
                    wrong = corrupt(steps, answer, given, rng)
                    if wrong is not None and wrong != answer and plausible(wrong):
                        pairs.append((good, features(question, given, wrong)))
            except Exception:
                continue
        prior = self.prior
        for rate in (0.03, 0.015, 0.007, 0.003):
            rng.shuffle(pairs)
            for good, bad in pairs:
                margin = sum(prior.get(f, 0) for f in good) - sum(prior.get(f, 0) for f in bad)
                step = rate / (1 + math.exp(min(margin, 30)))
                for sign, found in ((1, good), (-1, bad)):
                    for f in found:
                        prior[f] = prior.get(f, 0) * (1 - 0.005 * rate) + sign * step
        ctx.log(problems=len(hits), pairs=len(pairs))

    def assess(self, reply, question, given):
        text = plain(reply.text)
        stated = final_answer(text, given)
        if stated is None:
            return None
        steps = list(equations(text))
        fixed = repair(steps, stated, given)
        answer = fixed if plausible(fixed) else stated
        weight = 1.0
        if reply.finish_reason == "length":
            weight *= 0.05
        if answer != fixed:
            weight *= 0.6  # rests on bad arithmetic
        if answer == 0:
            weight *= 0.5
        if answer in given:
            weight *= 0.8 if self.prior else 0.7
        if plausible(answer):
            score = sum(self.prior.get(f, 0) for f in features(question, given, answer))
            weight *= math.exp(0.5 * max(-2.5, min(2.5, score)))
        else:
            weight *= 0.08

        # Problems that do not ask for rounding seldom need it.
        late = [float(n) for n in RESULT.findall(text)[-1:]] + [s[2] for s in steps[-1:]]
        if not re.search(r"\bround|nearest", question, re.I):
            if answer == stated and any(0.01 < abs(v - answer) < 1 for v in late):
                weight *= 0.5

        # A result that never comes up again suggests a dropped step.
        written = numbers(text)
        for value in {s[1] for s in steps[:-1]}:
            if value != stated and written.count(value) == 1:
                weight *= 0.75

        # Given numbers should be calculated with, not only restated.
        used = quantities(text)
        working = quantities(" ".join(s for s in text.splitlines() if "=" in s))
        for n in given:
            forms = {round(f, 6) for f in (n, n / 100, 1 + n / 100, 1 - n / 100)}
            if n != 1 and not forms & working:
                weight *= 0.85 if forms & used else 0.7

        try:
            logs = [token["logprob"] for token in reply.logprobs]
            weight *= math.exp(2.5 * sum(logs) / len(logs))
        except Exception:
            weight *= 0.65
        return answer, weight

    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{input}\nPlease reason step by step, and put your final answer within \\boxed{{}}.",
            input,
            f"{ctx.task.instruction}\n\nProblem: {input}",
        ]
        question = plain(input)
        given = quantities(question)
        spent, overhead, fallback = 0, 40, ""
        votes, texts, finished = {}, {}, set()
        for prompt in prompts:
            size = ctx.count_tokens(prompt)
            room = BUDGET - spent - size - overhead
            if spent and room < 120:
                continue
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 480)), logprobs=True)
            except ModelError:
                continue
            spent += reply.prompt_tokens + reply.completion_tokens
            overhead = max(0, reply.prompt_tokens - size)
            fallback = fallback or reply.text
            try:
                result = self.assess(reply, question, given)
            except Exception:
                result = None
            if result is None:
                continue
            answer, weight = result
            votes[answer] = votes.get(answer, 0) + weight
            texts.setdefault(answer, reply.text)
            if reply.finish_reason != "length":
                if answer in finished and plausible(answer):
                    votes[answer] *= 2
                    break
                finished.add(answer)
        if not votes:
            return fallback
        best = max(votes, key=votes.get)
        ctx.log(votes=str(votes), spent=spent)
        shown = int(best) if float(best).is_integer() else best
        solution = texts[best].replace("\\boxed", "")
        return f"{solution}\n\nAfter checking, the answer is \\boxed{{{shown}}}."