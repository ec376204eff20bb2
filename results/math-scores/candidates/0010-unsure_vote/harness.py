"""Start from single_turn, and ask for other solutions only when it was unsure of its own.

Parents: 8, 6
single_turn is the best and cheapest prompt, with short replies that leave room for two more, and other candidates solve
21 of its 51 misses. Voting added 3 to 4 points to zero_shot but nothing to bare_tutor behind a length gate, and length
says little about single_turn's misses. So the gate here is the log probability of the numbers and operators, with its
threshold set in `learn` as a quantile on corpus problems. The first answer is replaced only if it fails a plain check
or two other prompts agree against it. Expect 2 to 3 points more for about twice the tokens.
"""

import re

from metaharness.harness import ModelError

LIMIT = 880  # Under the 900 tokens that an example may use.
NUM = r"(?:\d+(?:\.\d+)?|\.\d+)"
EQUATION = re.compile(rf"([\d.()+*/ -]+)= *(-?{NUM})(?!\d|\.\d| *[-+*/^%(\d]|[a-zA-Z\\])")


def plain(text):
    """Turn LaTeX and money into plain arithmetic."""
    text = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!)(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\text\{[^{}\d]*\}|\\left|\\right|\\[,!; ]|\*\*", " ", text)
    text = re.sub(r"\\?\$", "", text).replace("\\%", "%")
    text = re.sub(r"\\[()\[\]]", "\n", text)
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d )x(?= \d)", "*", text)
    return re.sub(r"\\div|÷", "/", text)


def numbers(text):
    return [float(n) for n in re.findall(NUM, text)]


def show(value):
    return f"{value:.6f}".rstrip("0").rstrip(".")


def calculate(expression):
    """The value of plain arithmetic, or None."""
    tokens = re.findall(rf"{NUM}|\S", expression)[::-1]

    def atom():
        token = tokens.pop()
        if token != "(":
            return float(token)
        value = total()
        if tokens.pop() != ")":
            raise ValueError
        return value

    def product():
        value = atom()
        while tokens and tokens[-1] in "*/":
            value = value * atom() if tokens.pop() == "*" else value / atom()
        return value

    def total():
        value = product()
        while tokens and tokens[-1] in "+-":
            value = value + product() if tokens.pop() == "+" else value - product()
        return value

    try:
        value = total()
    except (ValueError, IndexError, ZeroDivisionError):
        return None
    return None if tokens else value


def final(text, problem):
    """The number that a solution ends on, or None."""
    bold = re.findall(r"\*\*(.+?)\*\*", text.strip().rsplit("\n", 1)[-1])
    text = plain(text)
    if "\\boxed{" in text:
        box = re.match(r"([^{}]*)\}", text.rsplit("\\boxed{", 1)[1])
        if not box:
            return None
        value, found = calculate(box[1]), re.findall(rf"-?{NUM}", box[1])
        return value if value is not None else float(found[0]) if len(found) == 1 else None
    lines = [line for line in text.splitlines() if numbers(line)]
    if not lines:
        return None
    found = [float(n) for n in re.findall(rf"-?{NUM}", lines[-1].rsplit("=", 1)[-1])]
    given = numbers(plain(problem))
    stressed = [n for part in bold for n in numbers(plain(part)) if n in found]
    if len(stressed) == 1:
        return stressed[0]
    results = [float(n) for n in re.findall(rf"=\s*(-?{NUM})(?![\d.]*[ ]*[-+*/])", text)]
    if results and results[-1] in found:
        return results[-1]
    return ([n for n in found if n not in given] or found or [None])[-1]


def repair(text, answer, problem):
    """Redo the written arithmetic, and carry corrected values on to the answer."""
    text, given, fixed = plain(text), numbers(plain(problem)), {}
    for match in EQUATION.finditer(text):
        left, stated = match[1].strip(), float(match[2])
        before = text[: match.start()]
        if before and before[-1] not in "\n=:" and not (before[-1].isalpha() and match[1][0] == " "):
            continue
        if re.search(r"(?:\d[^=:\n]*|\b(?:of|times|half|twice))$", before.rsplit("\n", 1)[-1]):
            continue  # Perhaps only the tail of a longer expression.
        value = calculate(left)
        if value is None or len(numbers(left)) < 2:
            continue
        carried = calculate(re.sub(NUM, lambda n: show(fixed.get(float(n[0]), float(n[0]))), left))
        decimals = len(match[2].partition(".")[2])
        rounded = abs(value - stated) < (10**-decimals if abs(value - round(value, decimals)) > 1e-9 else 1e-9)
        rescaled = any(abs(value * k - stated) < 1e-9 for k in (100, 60, -1))
        if carried is None or rescaled or (rounded and carried == value):
            fixed.pop(stated, None)
        elif stated not in given:
            fixed[stated] = carried
    new = fixed.get(answer)
    if new is not None and new >= 0 and abs(new - round(new)) < 1e-4:
        return float(round(new))
    return answer


def read(text, problem):
    answer = final(text, problem)
    return None if answer is None else repair(text, answer, problem)


def finish(text, answer):
    return text if answer is None else f"{text}\n\nThe answer is \\boxed{{{show(answer)}}}."


def chat(system, user):
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def tidy(problem):
    return " ".join(problem.replace("\u2019", "'").split())


def alone(problem):
    return [{"role": "system", "content": problem}]


def surprise(reply):
    """The summed surprise of the three least likely numbers and operators, or None if not known."""
    logs = sorted(
        t["logprob"] for t in reply.logprobs or [] if re.search(r"\d|^\s*(?:[+/×÷]|times|div|frac)\s*$|^ [-*]$", t["token"])
    )
    return -sum(logs[:3]) if logs else None


def flaw(reply, answer):
    """2 for no usable answer, 1 for an unlikely one, or else 0."""
    if answer is None or reply.finish_reason == "length":
        return 2
    return int(answer <= 0 or abs(answer - round(answer)) > 1e-6)


def skips(text, problem):
    """Whether a solution leaves a given number out."""
    unused = set(numbers(plain(problem))) - {1.0}
    for n in numbers(plain(text)):
        unused -= {n, round(n * 100, 6), round(abs(n - 1) * 100, 6)}
    return bool(unused)


class Harness:
    def __init__(self):
        self.gate = 1.0

    def learn(self, examples, ctx):
        hits = ctx.corpus.sample(24, seed=0, topic="Arithmetic")
        try:
            replies = ctx.llm_many([{"prompt": alone(tidy(h.problem)), "max_tokens": 250, "logprobs": True} for h in hits])
        except ModelError:
            return
        values = sorted(s for s in map(surprise, replies) if s is not None)
        if len(values) >= 10:
            self.gate = values[int(0.6 * len(values))]
        ctx.log(gate=self.gate)

    def solve(self, input, ctx):
        problem = tidy(input)
        prompts = [alone(problem), chat("Solve step by step.", problem), f"{ctx.task.instruction}\n\nProblem: {input}"]
        left, tried = LIMIT, []
        for turn, prompt in enumerate(prompts):
            room = left - ctx.count_tokens(prompt)
            if turn and room < 150:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(400, room)), logprobs=True)
            except ModelError:
                if not tried:
                    raise
                break
            left -= reply.prompt_tokens + reply.completion_tokens
            answer = read(reply.text, input)
            bad, skipped = flaw(reply, answer), skips(reply.text, input)
            agreed = bad < 2 and any(b < 2 and show(a) == show(answer) for b, _, _, a, _ in tried)
            tried.append((bad, skipped, turn, answer, reply.text))
            if agreed and bad <= min(t[0] for t in tried):
                return finish(reply.text, answer)
            if turn == 0 and not bad and not skipped and (surprise(reply) or 0.0) <= self.gate:
                break
            if turn == 1 and not bad and not skipped and tried[0][0]:
                break
        *_, answer, text = min(tried, key=lambda t: t[:3])
        return finish(text, answer)
