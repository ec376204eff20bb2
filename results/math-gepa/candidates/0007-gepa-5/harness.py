"""Vote among short zero-shot attempts, and settle splits with a corpus-trained ranker.

The traces show sound arithmetic but wrong operations (adding instead of multiplying,
or taking the wrong operand), which the surface checks cannot see. So learn corrupts
corpus solutions in those ways and fits a ranker of true against corrupted answers.
It joins token confidence and a check for unused intermediate results in weighting
the votes. None of this adds prompt tokens. A third attempt is skipped when it has
too little room to finish.
"""

import math
import random
import re
import time

from metaharness.harness import Context, ModelError

BUDGET = 888
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
SIGNED = rf"(?:(?<![\w)])-)?{NUM}"
EQUATION = re.compile(rf"([\d(][\d. +\-*/()]*)= *(-?{NUM})")
RESULT = re.compile(rf"= *({NUM})(?=[^=+*/\-\n]*$)", re.M)
DOUBT = re.compile(
    r"mistake|contradict|not possible|impossible|make sense|re-?evaluate|"
    r"cannot be|can't be|not enough information|an error",
    re.I,
)
ROUNDING = re.compile(r"\bround(?:ed|ing)? (?:up|down|to|it|this)|approx|≈|nearest", re.I)
WORDS = dict(
    zip("two three four five six seven eight nine ten eleven twelve".split(), range(2, 13)),
    twice=2, double=2, half=2, thrice=3, triple=3, dozen=12, fifteen=15, twenty=20,
    thirty=30, forty=40, fifty=50, sixty=60, hundred=100,
)
CUES = set(
    "total altogether combined together all left remaining remain change more less "
    "difference each per average percent percentage old hours minutes days weeks week "
    "month year long cost pay spend save profit earn need now originally first".split()
)


def plain(text):
    text = text.replace("\\$", "").replace("$", "").replace("**", "")
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\[dt]?frac\{([\d.]+)\}\{([\d.]+)\}", r"(\1/\2)", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d )x(?= \d)", "*", text)
    text = re.sub(r"\\div|÷", "/", text)
    return re.sub(r"\\[()\[\]]|\\left|\\right", " ", text)


def numbers(text):
    return {float(n) for n in re.findall(NUM, text)}


def quantities(text):
    """Numbers in digits or in words."""
    words = re.findall(r"[a-z]+", text.lower())
    return numbers(text) | {float(WORDS[w]) for w in words if w in WORDS}


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def whole(value):
    return abs(value - round(value)) < 1e-6


def calculate(expr):
    """The value of a purely numeric expression with an operator, or None."""
    expr = expr.strip()
    if not re.fullmatch(r"[\d. +\-*/()]{3,120}", expr) or not re.search(r"[+\-*/]", expr):
        return None
    if re.search(r"\*\*|//|[\d).] *\(", expr):
        return None
    try:
        return float(eval(expr, {"__builtins__": {}}))
    except Exception:
        return None


def repair(text, given):
    """Correct unambiguous arithmetic slips and carry the corrections forward."""
    position, fixed = 0, set()
    for _ in range(40):
        m = EQUATION.search(text, position)
        if not m:
            break
        position = m.end()
        before, after = text[: m.start()], text[m.end() :]
        if re.search(r"(?:[\w.:]|[+\-*/^%{}] *|\b(?:of|times|[a-z]) +)\Z", before[-20:]):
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
    results = set()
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
        results = {float(n) for n in RESULT.findall(text)[-1:]}
    found = [float(n) for n in re.findall(SIGNED, last)]
    # A closing sentence often repeats other numbers beside the last result.
    found = [n for n in found if n in results] or [n for n in found if n not in given] or found
    return found[-1] if found else None


def dangling(text, value, given):
    """Whether some computed result is never mentioned again."""
    for m in RESULT.finditer(text):
        n = float(m[1])
        if n != value and n not in given and n not in numbers(text[m.end() :]):
            return True
    return False


def confidence(reply):
    """Mean log probability of the reply's tokens, or None."""
    try:
        values = [max(t["logprob"], -5.0) for t in reply.logprobs]
        return sum(values) / len(values)
    except Exception:
        return None


def assess(reply, problem):
    given = numbers(plain(problem))
    stated = quantities(plain(problem))
    text = plain(reply.text)
    used = quantities(text)
    text, repaired = repair(text, given)
    value = final_value(text, stated)
    if value is None:
        return {"text": reply.text, "key": None, "weight": 0.0}
    weight = 1.0
    if reply.finish_reason == "length" and not re.search(r"\\boxed\{[^{}]+\}", text):
        weight *= 0.1
    if not whole(value):
        weight *= 0.1
    if value < 0:
        weight *= 0.1
    if value == 0:
        weight *= 0.3
    if value in given:
        weight *= 0.75
    if DOUBT.search(text):
        weight *= 0.4
    if not ROUNDING.search(problem):
        if ROUNDING.search(text) or re.search(r"\d\.\d{3,}", text):
            weight *= 0.45
    missing = [
        n for n in stated if n > 2 and not used & {n, n / 100, (100 + n) / 100, (100 - n) / 100}
    ]
    weight *= 0.7 ** min(len(missing), 2)
    if dangling(text, value, stated):
        weight *= 0.75
    if repaired:
        weight *= 0.9
    weight *= 1 - min(reply.completion_tokens or 0, 400) / 2500
    key = show(value)
    solution = text if repaired else reply.text
    return {"text": f"{solution}\n\n\\boxed{{{key}}}", "key": key, "weight": weight}


def steps_of(solution):
    """The verified (expression, value) steps of a corpus solution."""
    pairs = re.findall(r"<<([^=<>]+)=([^<>]+)>>", solution)
    if not pairs:
        text = re.sub(r"(?<=\d)x(?=\d)", "*", plain(solution))
        text = re.sub(r"(?<=\d) ?[A-Za-z][A-Za-z/ ]*(?=[+\-*/=])", " ", text)
        pairs = EQUATION.findall(text)
    steps = []
    for expr, claimed in pairs:
        value = calculate(expr)
        if value is not None and any(abs(value - n) < 1e-6 for n in numbers(claimed)):
            steps.append((expr, round(value, 6)))
    return steps


def corrupt(steps, stated, rng):
    """The answer after one wrong operator, wrong operand or skipped step."""
    target, changed, value = rng.randrange(len(steps)), {}, None
    for i, (expr, original) in enumerate(steps):
        expr = re.sub(NUM, lambda n: show(changed.get(float(n[0]), float(n[0]))), expr)
        if i == target:
            kind = rng.random()
            m = rng.choice(list(re.finditer(r"[+\-*/]" if kind < 0.35 else NUM, expr)))
            if kind < 0.35:
                new = rng.choice({"+": "--*", "-": "+", "*": "+/", "/": "*"}[m[0]])
                expr = expr[: m.start()] + new + expr[m.end() :]
            elif kind < 0.7:
                new = show(rng.choice(stated + [v for _, v in steps[:i]]))
                expr = expr[: m.start()] + new + expr[m.end() :]
            else:
                expr = m[0] + "+0"
        value = calculate(expr)
        if value is None or not 0 < value < 1e10:
            return None
        changed[original] = value
    return value


def features(problem, value):
    """How a positive whole answer relates to the problem's numbers and question."""
    text, n = plain(problem).lower(), round(value)
    stated = [q for q in quantities(text) if q > 0] or [1.0]
    question = re.findall(r"[a-z]+", re.split(r"(?<=[.!?])\s+", text.strip())[-1])
    ratio = max(-5, min(7, math.floor(math.log2(n / max(stated)))))
    size = min(12, int(2 * math.log10(n)))
    integers = [round(q) for q in stated if whole(q) and q >= 1] or [1]
    found = {f"ratio {ratio}", f"size {size}", f"stated {n in stated}"}
    found.add(f"below all {n < min(stated)}")
    found.add(f"multiples {min(3, sum(q > 2 and n % q == 0 for q in integers))}")
    for d in (2, 3, 5, 10, 100):
        share = sum(q % d == 0 for q in integers) / len(integers)
        found.add(f"divisor {d} {math.ceil(2 * share)} {n % d == 0}")
    for cue in CUES.intersection(question):
        found.add(f"{cue} ratio {ratio // 2}")
        found.add(f"{cue} size {size // 2}")
    if "percent" in question or "percentage" in question:
        found.add(f"percent over {n > 100}")
    return dict.fromkeys(found, 1.0)


def train(ctx):
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression

    start, rng, hits = time.time(), random.Random(0), {}
    for seed in range(1, 33):
        if time.time() - start > 60:
            break
        try:
            hits.update((h.id, h) for h in ctx.corpus.sample(200, seed=seed, topic="Arithmetic"))
        except Exception:
            break
    right, wrong = [], []
    for hit in hits.values():
        if time.time() - start > 150:
            break
        try:
            answer, steps = float(plain(str(hit.answer))), steps_of(hit.solution)
            if not steps or answer < 1 or not whole(answer) or steps[-1][1] != answer:
                continue
            stated = sorted(quantities(plain(hit.problem))) or [2.0]
            truth = features(hit.problem, answer)
            for value in {corrupt(steps, stated, rng) for _ in range(7)}:
                if value and value >= 1 and whole(value) and round(value) != answer:
                    wrong.append(features(hit.problem, value))
                    right.append(truth)
        except Exception:
            continue
    ctx.log(problems=len(hits), pairs=len(right))
    if len(right) < 500:
        return {}
    vectorizer = DictVectorizer().fit(right + wrong)
    x = vectorizer.transform(right + wrong) - vectorizer.transform(wrong + right)
    y = [1] * len(right) + [0] * len(wrong)
    model = LogisticRegression(C=0.03, fit_intercept=False, max_iter=200).fit(x.toarray(), y)
    return {name: float(model.coef_[0][i]) for name, i in vectorizer.vocabulary_.items()}


class Harness:
    def __init__(self):
        self.ranker = {}

    def learn(self, examples, ctx: Context):
        try:
            self.ranker = train(ctx)
        except Exception as error:
            ctx.log(ranker_error=repr(error))

    def rerank(self, problem, attempts):
        """Votes, scaled by bounded factors for confidence and plausibility."""
        known = [a["confidence"] for a in attempts if a["confidence"] is not None]
        votes, scores = {}, {}
        for a in attempts:
            weight, key = a["weight"], a["key"]
            if a["confidence"] is not None:
                gap = a["confidence"] - sum(known) / len(known)
                weight *= math.exp(0.2 * math.tanh(10 * gap))
            votes[key] = votes.get(key, 0.0) + weight
            if key is not None and float(key) >= 1 and whole(float(key)):
                scores[key] = sum(self.ranker.get(f, 0.0) for f in features(problem, float(key)))
        for key, score in scores.items():
            gap = score - sum(scores.values()) / len(scores)
            votes[key] *= math.exp(0.4 * math.tanh(gap))
        return votes

    def solve(self, input: str, ctx: Context) -> str:
        problem = re.sub(r" {2,}", " ", input.strip())
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {problem}",
            f"{problem}\nLet's think step by step.",
            f"{problem}\nShow each calculation briefly.",
        ]
        spent, overhead = 0, 40  # room for the chat template, until it is measured
        attempts, votes = [], {}
        for i, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = BUDGET - spent - size - overhead
            if room < (110 if attempts else 1):
                break
            limit = min(room, 400 if attempts else 360)
            try:
                reply = ctx.llm(prompt, max_tokens=limit, logprobs=True)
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
            attempt["confidence"] = confidence(reply)
            if i == 0:
                attempt["weight"] *= 1.04
            attempts.append(attempt)
            key = attempt["key"]
            votes[key] = votes.get(key, 0.0) + attempt["weight"]
            if votes[key] > 1.1:
                break
        if not attempts:
            return ""
        try:
            ranked = self.rerank(problem, attempts)
        except Exception:
            ranked = votes
        ctx.log(votes=str(votes), ranked=str(ranked), spent=spent)
        return max(attempts, key=lambda a: (ranked[a["key"]], a["weight"]))["text"]