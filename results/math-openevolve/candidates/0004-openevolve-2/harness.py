"""Check each solution in code, retry within the token limit, and take a weighted vote.

The baseline leaves most of its tokens unused, and its misses include ignored
quantities and implausible answers. Those are free to detect, and a reworded
prompt gives another chance. Ties go to the baseline prompt's solution.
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


def final_answer(text):
    signed = rf"(?:(?<![\w)])-)?{NUMBER}(?:/[1-9]\d*)?"
    if "\\boxed{" in text:
        found = re.findall(signed, text.rsplit("\\boxed{", 1)[1])[:1]
    else:
        found = re.findall(signed, text)
    if not found:
        return None
    top, _, bottom = found[-1].partition("/")
    return round(float(top) / float(bottom or 1), 4)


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
            answer = final_answer(text)
            score = weight(problem, text, answer, reply.finish_reason == "length")
            ctx.log(attempt=i, answer=answer, weight=score, tokens_left=left)
            votes[answer] = votes.get(answer, 0) + score
            if answer not in texts or score > texts[answer][0]:
                texts[answer] = (score, reply.text)

            if votes[answer] > 1:
                break  # a third attempt cannot outvote this
            if i == 0 and score == 1 and left < 2 * (reply.prompt_tokens + 130):
                break  # no room for the two attempts needed to overturn it
        return texts[max(votes, key=votes.get)][1]
