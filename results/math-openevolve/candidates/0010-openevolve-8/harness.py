"""Check each solution in code, retry within the token limit, and take a weighted vote.

The baseline leaves most of its tokens unused, and its misses include ignored
quantities and implausible answers. Those are free to detect, and a reworded
prompt gives another chance. Ties go to the baseline prompt's solution.

Wrong solutions in the traces often compute a quantity and then abandon it, so
discount those, and do not count step labels as using a quantity. Repeated flawed
solutions won votes, so they add less. Replies end in prose, so box the result.
"""

import re

from metaharness.harness import Context


BUDGET = 885  # a margin under the limit of 900
NUMBER = r"(?:\d+(?:\.\d+)?|\.\d+)"


def plain(text):
    """Strip money signs, thousands separators and simple LaTeX."""
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"(\1/\2)", text)
    text = re.sub(r"\\times|\\cdot|×", "*", text)
    text = re.sub(r"\\div|÷", "/", text)
    text = re.sub(r"\\?\$|\\[()\[\]!,]|\*\*", "", text).replace("{,}", ",")
    return re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)


def numbers(text):
    return {round(float(n), 4) for n in re.findall(NUMBER, text)}


def values(text):
    """Signed numbers and fractions, in order."""
    found = re.findall(rf"((?:(?<![\w)])-)?{NUMBER})(?:/([1-9]\d*))?", text)
    return [round(float(top) / float(bottom or 1), 4) for top, bottom in found]


def final_answer(text, problem):
    """The boxed number, or else the computed one in the closing sentence."""
    if "\\boxed{" in text:
        found = values(text.rsplit("\\boxed{", 1)[1])
        return found[0] if found else None
    text = re.sub(r"(?<=\d):00\b|\^\{?[23]\}?", "", text)
    sentences = [s for s in re.split(r"\n|(?<=[.!?])\s+", text) if values(s)]
    if not sentences:
        return None
    closing = values(sentences[-1].rsplit("=", 1)[-1]) or values(sentences[-1])
    given = numbers(problem) | set(values(problem))
    options = [n for n in closing if n not in given] or closing
    for part in reversed(text.split("=")[1:]):
        result = values(part.split("\n")[0])
        if result and result[0] in options:
            return result[0]
    return options[-1]


def abandoned_result(problem, text, answer):
    """Whether a computed quantity never appears again and is not the answer."""
    exempt = numbers(problem) | {0, 1, abs(answer)}
    for match in re.finditer(rf"=[ \t]*({NUMBER})([^=\n]*)", text):
        rest = re.split(r"[.,;]\s", match[2])[0]
        if re.search(r"[\d+*(]|^[a-zA-Z]|^\s*[-/]", rest):
            continue  # the start of an expression, not a result
        n = round(float(match[1]), 4)
        if n in exempt or abs(n - answer) < 1:
            continue
        later = numbers(text[match.end(1):])
        if not any(round(f, 4) in later for f in (n, n / 100, n * 100)):
            return True
    return False


def bad_arithmetic(text):
    """Whether a purely numeric equation is clearly false."""
    for line in text.splitlines():
        parts = line.split("=")
        for left, right in zip(parts, parts[1:]):
            expr = re.search(
                r"(?:^|:|\b(?:is|are|has|have|total of)\b)\s*([\d(][\d. +*/()-]*)$", left
            )
            stated = re.match(rf"\s*(-?{NUMBER})(.*)", right)
            if not expr or not stated or re.search(r"[\d+*/%^-]", stated[2]):
                continue
            source = expr[1].strip()
            if "**" in source or not re.search(r"[+*/-]", source):
                continue
            try:  # only digits, brackets and the four operators get here
                value = float(eval(source, {"__builtins__": {}}))
            except Exception:
                continue
            if abs(value - float(stated[1])) >= 1:
                return True
    return False


def weight(problem, text, answer, truncated):
    """1 for a clean solution, and less for each warning sign."""
    if answer is None or truncated:
        return 0.01
    score = 1.0
    if answer <= 0:
        score *= 0.25
    if answer % 1:
        score *= 0.6 if re.search(r"\d\.\d", problem) else 0.3
    if bad_arithmetic(text):
        score *= 0.4
    if answer in numbers(problem):
        score *= 0.7
    if abandoned_result(problem, text, answer):
        score *= 0.55
    used = numbers(text)
    for n in numbers(problem) - {1, 2}:
        forms = [n]
        if "%" in problem or "percent" in problem:
            forms += [n / 100, 1 + n / 100, 1 - n / 100]
        if not any(round(f, 4) in used for f in forms):
            score *= 0.65
    return score


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        prompts = [
            f"{ctx.task.instruction}\n\nProblem: {input}",
            f"{input}\nLet's think step by step.",
            f"{input}\nSolve in short steps, using every fact.",
        ]
        problem = plain(input)
        left, overhead = BUDGET, 40
        votes, texts = {}, {}
        for i, prompt in enumerate(prompts):
            size = ctx.count_tokens(prompt)
            room = left - size - overhead
            if i and room < 100:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(1, min(room, 520)))
            except Exception:
                if not i:
                    raise
                break
            overhead = max(0, reply.prompt_tokens - size)
            left -= reply.prompt_tokens + reply.completion_tokens

            text = plain(reply.text)
            text = re.sub(r"(?im)\bstep \d+|^[ \t]*\d+[.)][ \t]+(?=[a-z])", "", text)
            answer = final_answer(text, problem)
            score = weight(problem, text, answer, reply.finish_reason == "length")
            ctx.log(attempt=i, answer=answer, weight=score, tokens_left=left)
            # The best solution counts in full, and the rest by weight squared.
            best = texts[answer][0] if answer in texts else 0
            gain = max(0, score - best) + min(score, best) ** 2
            votes[answer] = votes.get(answer, 0) + gain
            if answer not in texts or score > texts[answer][0]:
                texts[answer] = (score, reply.text)

            if votes[answer] > 1:
                break  # a third attempt cannot outvote this
            if i == 0 and score == 1 and left < 2 * (reply.prompt_tokens + 130):
                break  # no room for the two attempts needed to overturn it
        answer = max(votes, key=votes.get)
        solution = texts[answer][1]
        if answer is None or round(answer, 2) != answer:
            return solution  # keep exact fractions as written
        shown = f"{answer:.2f}".rstrip("0").rstrip(".")
        return f"{solution}\n\nThe answer is \\boxed{{{shown}}}."
