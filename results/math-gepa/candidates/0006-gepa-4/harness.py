"""Keep the three zero-shot attempts, and choose among them with two token-free checks.

In the observed failure every attempt looked clean, yet two computed a quantity and
never used it, and the other stopped at an intermediate result. The successes used
everything that they computed. So (1) discount attempts with dangling results, and
(2) learn from the corpus which answers are plausible for a question, by contrasting
true answers with those of corrupted solutions (a skipped step, a wrong operator or
operand, an early stop). This should settle split votes better than length does.
"""

import math
import random
import re

from metaharness.harness import Context, ModelError

BUDGET = 885
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
EQUATION = re.compile(rf"([\d(][\d. +\-*/()]*)= *(-?{NUM})")
DOUBT = re.compile(
    r"mistake|contradict|not possible|impossible|make sense|re-?evaluate|"
    r"cannot be|can't be|not enough information|an error",
    re.I,
)
ROUNDING = re.compile(r"\bround(?:ed|ing)? (?:up|down|to|it|this)|approx|≈|nearest", re.I)
WORDS = dict(
    zip("two three four five six seven eight nine ten eleven twelve".split(), range(2, 13)),
    twice=2, double=2, half=2, triple=3, thrice=3, dozen=12, twenty=20, thirty=30,
)
QUESTION_CUES = [
    r"total|altogether|together|in all|combined", r"left|remain|still|rest\b",
    r"more|fewer|less|difference|longer", r"each|\bper\b|every", r"average",
    r"percent", r"\bold\b|\bage\b", r"how much", r"how long", r"second|minute",
    r"hour", r"\bdays\b|weeks|months", r"\byear\b", r"change|save|profit",
    r"need|must|should", r"start|original|begin|initial|first|before",
]
PROBLEM_CUES = [
    r"%|percent", r"\$|dollar", r"each|\bper\b|every", r"times|twice|double|triple",
    r"half|third|quarter|\d/\d", r"\bthan\b", r"week", r"month|year", r"hour", r"minute",
    r"equal|split|divide|share", r"total",
]


def plain(text):
    text = text.replace("\\$", "").replace("$", "").replace("**", "")
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\[dt]?frac\{([\d.]+)\}\{([\d.]+)\}", r"(\1/\2)", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]+)\}\{([^{}]+)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d )x(?= \d)", "*", text)
    text = re.sub(r"\\div|÷", "/", text)
    return re.sub(r"\\[()\[\]]|\\left|\\right", " ", text)


def numbers(text):
    return {float(n) for n in re.findall(NUM, text)}


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def natural(value):
    return value is not None and 0.5 < value < 1e12 and abs(value - round(value)) < 1e-6


def calculate(expr):
    """The value of a purely numeric expression with an operator, or None."""
    expr = expr.strip()
    if not re.fullmatch(r"[\d. +\-*/()]{3,120}", expr) or not re.search(r"[+\-*/]", expr):
        return None
    if re.search(r"\*\*|//|[\d)] *\(", expr):
        return None
    try:
        return float(eval(expr, {"__builtins__": {}}))
    except Exception:
        return None


def bare(text):
    """The text without list markers, remarks and units."""
    text = re.sub(r"(?m)^ *(?:[-*]|\d+[.)]|Step \d+[:.]) +", "", text)
    text = re.sub(r"\([A-Za-z][^()\d]*\)", " ", text)
    text = re.sub(r"\bdivided by\b", "/", text)
    text = re.sub(r"\bmultiplied by\b| x (?=\d)", " * ", text)
    text = re.sub(r"[A-Za-z]+(?:[/'-][A-Za-z]+)*\.?", " ", text)
    return re.sub(r" +", " ", text)


def steps(text):
    """The true calculations in a solution, as (expression, result)."""
    marked = re.findall(r"<<([^<>]+)>>", text)
    text = "\n".join(marked) if marked else bare(text)
    found = []
    for left, right in re.findall(rf"([\d. +\-*/()]+)=(?= *({NUM}))", text):
        for start in re.finditer(r"(?<![\d.])[\d.(]", left):
            expr = left[start.start() :]
            value = calculate(expr)
            if value is not None and abs(value - float(right)) < 1e-6:
                found.append((expr, float(right)))
                break
    return found


def dangling(text, given, answer):
    """How many computed results feed neither a later calculation nor the answer."""
    stripped = bare(text)
    operands = re.findall(rf"({NUM})[ %)]*[+\-*/(]", stripped)
    operands += re.findall(rf"[+\-*/(][ (]*({NUM})", stripped)
    operands += re.findall(rf"({NUM})(?:[a-z]\b|%? of\b)", text)
    operands += re.findall(rf"(?:%|\)|\d/\d+) of ({NUM})", text)
    used = {float(n) for n in operands} | given | {answer}
    return len({result for _, result in steps(text)} - used)


def corrupt(chain, given, rng):
    """The answer that a chain of calculations gives after one reasoning error."""
    broken, changed, value = rng.randrange(len(chain)), {}, None
    for i, (expr, result) in enumerate(chain):
        expr = re.sub(NUM, lambda n: changed.get(float(n[0]), n[0]), expr)
        value = calculate(expr)
        if i == broken:
            kind = rng.random()
            if kind < 0.35:
                value = float(rng.choice(re.findall(NUM, expr)))
            else:
                swap = kind < 0.7
                m = rng.choice(list(re.finditer(r"[+\-*/]" if swap else NUM, expr)))
                new = rng.choice("+-**/") if swap else show(rng.choice(given))
                value = calculate(expr[: m.start()] + new + expr[m.end() :])
        if value is None or value <= 0:
            return None
        changed[result] = show(value)
    return value


def quantities(problem):
    found = {n for n in numbers(plain(problem)) if n > 0}
    found |= {float(WORDS[w]) for w in re.findall(r"[a-z]+", problem.lower()) if w in WORDS}
    return sorted(found) or [1.0]


def features(problem, value):
    value = int(round(value))
    given = quantities(problem)
    whole = [int(round(n)) for n in given if n > 1.5 and natural(n)]
    text = problem.lower().strip()
    question = re.split(r"(?<=[.!?])\s+", text)[-1]
    size, rough = math.log(value), value
    for p in (2, 3, 5):
        while rough % p == 0:
            rough //= p
    foreign = rough
    for n in whole:
        foreign //= math.gcd(foreign, n)
    pairs = [(a, b) for a in given for b in given if a < b]
    row = [
        size, len(given), math.log(given[-1]), math.log(rough), math.log(foreign),
        size - math.log(given[-1]), size - math.log(given[0]), size - math.log(sum(given)),
        size - sum(math.log(n) for n in given), value in given,
        sum(value % n == 0 for n in whole) / max(len(whole), 1),
        any(n % value == 0 for n in whole),
        any(value in (a + b, b - a) for a, b in pairs),
        any(value in (a * b, b / a) for a, b in pairs),
        sum(n % 5 == 0 for n in whole) / max(len(whole), 1),
    ]
    row += [value % d == 0 for d in (2, 3, 5, 10, 100)]
    row += [bool(re.search(cue, question)) for cue in QUESTION_CUES]
    row += [bool(re.search(cue, text)) for cue in PROBLEM_CUES]
    return [float(x) for x in row]


def repair(text, given):
    """Correct unambiguous arithmetic slips and carry the corrections forward."""
    position, fixed = 0, set()
    for _ in range(40):
        m = EQUATION.search(text, position)
        if not m:
            break
        position = m.start(2)
        before, after = text[: m.start()], text[m.end() :]
        if re.search(r"(?:[\w.:]|[+\-*/^%{}] *|\b(?:of|times|[a-z]) +)$", before[-20:]):
            continue
        if re.match(r"[A-Za-z:]| *(?:[+\-*/^%(\d\\]|percent|with|remainder|R\b)", after):
            continue
        value, claimed = calculate(m[1]), float(m[2])
        if value is None or value <= 0 or claimed <= 0 or abs(value - claimed) < 1e-6:
            continue
        if not numbers(m[1]) & fixed:
            places = len(m[2].partition(".")[2])
            if abs(value - claimed) < 10**-places - 1e-9:  # only rounding
                continue
            if not 0.5 < value / claimed < 2:  # probably a change of units
                continue
        if claimed in given or claimed in numbers(before + " " + m[1]):
            continue
        new = show(value)
        after = re.sub(NUM, lambda n: new if float(n[0]) == claimed else n[0], after)
        text = text[: m.start(2)] + new + after
        position = m.start(2) + len(new)
        fixed.add(float(new))
    return text, bool(fixed)


def final_value(text, given):
    boxes = re.findall(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}", text)
    if boxes:
        last = boxes[-1].split("=")[-1]
        value = calculate(last)
        if value is not None:
            return value
    else:
        lines = [line for line in text.splitlines() if re.search(r"\d", line)]
        if not lines:
            return None
        sentences = re.split(r"(?<=[.!?]) +", lines[-1])
        last = [s for s in sentences if re.search(r"\d", s)][-1].split("=")[-1]
    found = [float(n) for n in re.findall(SIGNED, last)]
    # A closing sentence often repeats a given number beside the answer.
    results = {float(n) for n in re.findall(rf"= *({NUM})", text)[-1:]}
    found = [n for n in found if n in results] or [n for n in found if n not in given] or found
    return found[-1] if found else None


def assess(reply, problem):
    given = numbers(plain(problem))
    text = plain(reply.text)
    used = numbers(text)
    text, repaired = repair(text, given)
    value = final_value(text, given)
    if value is None:
        return {"text": reply.text, "key": None, "weight": 0.0}
    weight = 1.0
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        weight *= 0.05
    if abs(value - round(value)) > 1e-6:
        weight *= 0.1
    if value < 0:
        weight *= 0.1
    if value == 0:
        weight *= 0.2
    if value in given:
        weight *= 0.8
    if DOUBT.search(text):
        weight *= 0.4
    if not ROUNDING.search(problem):
        if ROUNDING.search(text) or re.search(r"\d\.\d{3,}", text):
            weight *= 0.45
    missing = [n for n in given if n > 2 and n not in used and n / 100 not in used]
    weight *= 0.7 ** min(len(missing), 2)
    weight *= 0.45 ** min(dangling(text, given, value), 2)
    if repaired:
        weight *= 0.85
    weight *= 1 - min(reply.completion_tokens or 0, 400) / 2500
    key = show(value)
    solution = text if repaired else reply.text
    return {"text": f"{solution}\n\n\\boxed{{{key}}}", "key": key, "weight": weight}


class Harness:
    def __init__(self):
        self.verifier = None

    def learn(self, examples, ctx):
        try:
            self.train(ctx)
        except Exception as error:
            ctx.log(verifier_error=repr(error))

    def train(self, ctx):
        from sklearn.ensemble import GradientBoostingClassifier

        hits = {}
        for seed in range(36):
            for hit in ctx.corpus.sample(200, seed=seed, topic="Arithmetic"):
                hits[hit.id] = hit
        rng = random.Random(0)
        rows, labels, weights = [], [], []
        for hit in hits.values():
            try:
                answer = float(plain(str(hit.answer)))
                chain = steps(plain(hit.solution))
                if not natural(answer) or not chain or chain[-1][1] != answer:
                    continue
                given = quantities(hit.problem)
                wrong = [corrupt(chain, given, rng) for _ in range(8)]
                wrong += [result for _, result in chain[-2:-1]]
                wrong = [v for v in wrong if natural(v) and abs(v - answer) > 0.5]
                wrong = rng.sample(wrong, min(len(wrong), 3))
                batch = [features(hit.problem, v) for v in [answer] + wrong]
            except Exception:
                continue
            if wrong:
                rows += batch
                labels += [1] + [0] * len(wrong)
                weights += [1.0] + [1 / len(wrong)] * len(wrong)
        ctx.log(verifier_problems=sum(labels))
        if sum(labels) >= 300:
            self.verifier = GradientBoostingClassifier(
                n_estimators=250, learning_rate=0.06, max_depth=5, min_samples_leaf=30,
                subsample=0.7, max_features=0.3, random_state=0,
            ).fit(rows, labels, sample_weight=weights)

    def plausibility(self, problem, key):
        """Tempered odds that this is the answer, judged from the question alone."""
        try:
            if self.verifier is None or key is None:
                return 1.0
            if not natural(float(key)):
                return 0.6
            logit = float(self.verifier.decision_function([features(problem, float(key))])[0])
            return math.exp(0.6 * max(-2.5, min(1.5, logit)))
        except Exception:
            return 1.0

    def solve(self, input: str, ctx: Context) -> str:
        problem = re.sub(r" {2,}", " ", input.strip())
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {problem}",
            f"{problem}\nLet's think step by step.",
            f"{problem}\nShow each calculation briefly.",
        ]
        spent, overhead = 0, 40  # room for the chat template, until it is measured
        attempts, votes, odds = [], {}, {}
        for i, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = BUDGET - spent - size - overhead
            if room < (90 if attempts else 1):
                break
            limit = min(room, 360)
            try:
                reply = ctx.llm(prompt, max_tokens=limit)
            except ModelError:
                spent += size + overhead
                continue
            prompt_tokens = reply.prompt_tokens or size + overhead
            spent += prompt_tokens + (reply.completion_tokens or limit)
            overhead = max(0, prompt_tokens - size) + 2
            try:
                attempt = assess(reply, problem)
            except Exception:
                attempt = {"text": reply.text, "key": None, "weight": 0.0}
            if i == 0:
                attempt["weight"] *= 1.04
            attempts.append(attempt)
            key = attempt["key"]
            votes[key] = votes.get(key, 0.0) + attempt["weight"]
            odds[key] = self.plausibility(problem, key)
            if votes[key] > 1.1 and votes[key] * odds[key] > 0.9:
                break
        if not attempts:
            return ""
        ctx.log(votes=str(votes), odds=str(odds), spent=spent)
        best = max(attempts, key=lambda a: (votes[a["key"]] ** 1.3 * odds[a["key"]], a["weight"]))
        return best["text"]