"""Short zero-shot prompt, checks in code, and retries only for suspect solutions.

The model reasons well unaided, but ignored the request for a box in all three
traces. So drop that request and box the result in code, preferring a computed
number to a given one that happens to end the closing sentence. The one failure
skipped given quantities and repeated itself. Such signs (also truncation and
negative or fractional answers) trigger a retry within the token limit, followed
by a weighted vote. Arithmetic slips, expected of a model this small though not
seen in these traces, are recomputed and carried forward at no token cost.
"""

import re

from metaharness.harness import Context, ModelError

NUM = re.compile(r"\d+(?:\.\d+)?|\.\d+")
SIGNED = re.compile(r"(?:(?<![\w)])-)?(?:\d+(?:\.\d+)?|\.\d+)")
WORDS = "two three four five six seven eight nine ten eleven twelve".split()
BUDGET = 880


def plain(text):
    text = re.sub(r"\\?\$|\\[()\[\]]|\\left|\\right|\*\*", "", text)
    text = re.sub(r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))", "", text)
    text = re.sub(r"\\text\{([^{}]*)\}", r"\1", text)
    text = re.sub(r"\\d?frac\{([^{}]*)\}\{([^{}]*)\}", r"((\1)/(\2))", text)
    text = re.sub(r"\\times|\\cdot|×|(?<=\d )x(?= \d)", "*", text)
    return re.sub(r"\\div|÷", "/", text).replace("\\%", "%")


def numbers(text):
    found = {float(n) for n in NUM.findall(text)}
    words = set(re.findall(r"[a-z]+", text.lower()))
    return found | {float(i) for i, w in enumerate(WORDS, 2) if w in words}


def show(value):
    return f"{value:.4f}".rstrip("0").rstrip(".")


def calculate(before):
    """The value of the purely numeric expression ending `before`, if unambiguous."""
    match = re.search(r"[\d.+\-*/() ]+$", before)
    if not match:
        return None
    head, raw = before[: match.start()], match.group()
    if ". " in raw:
        head, raw = "", raw.rsplit(". ", 1)[1]
    if head and not raw.startswith(" ") and head[-1] not in "=:":
        return None
    if re.search(r"(?:\b(?:of|times|plus|minus|by|twice|half|[b-z])|[%^}])$", head):
        return None
    expr = raw.strip()
    if not re.match(r"[\d(]", expr) or "**" in expr or "//" in expr:
        return None
    if len(NUM.findall(expr)) < 2 or re.fullmatch(r"\d+/\d+", expr):
        return None
    if re.search(r"[\d.)]\s*\(", expr):
        return None
    expr = re.sub(r"(?<=/ )(\d+/\d+)(?![\d.])", r"(\1)", expr)
    try:  # only digits, brackets and the four operators reach this point
        return float(eval(expr, {"__builtins__": {}}))
    except Exception:
        return None


def repair(text, given):
    """Recompute equations, and carry corrected values into later steps."""
    out, end, fixes, results = "", 0, {}, []
    for match in NUM.finditer(text):
        out += text[end : match.start()]
        end = match.end()
        token = match.group()
        stated, after = float(token), text[end:]
        if (not out or out.endswith(("\n", "Step "))) and after.startswith((". ", ":")):
            out += token
            continue
        written = fixes.get(stated, token)
        if out.rstrip(" ").endswith("=") and not re.match(
            r"[A-Za-z%:(]| *[-+*/^]| +[\d(]", after
        ):
            value = calculate(out.rstrip(" ")[:-1].rsplit("\n", 1)[-1])
            if value is not None:
                unit = 10.0 ** -len(token.partition(".")[2])
                if abs(value - stated) < unit * 0.999:  # right, or rounded
                    written = token
                    fixes.pop(stated, None)
                else:
                    written = show(value)
                    if stated not in given and stated not in results:
                        fixes[stated] = written
            results.append(float(written))
        out += written
    return out + text[end:], results


def final_answer(text, given, results):
    boxes = re.findall(r"\\boxed\{([^{}]*)\}", text)
    parts = boxes or re.split(r"\n|(?<=[.!?])\s+", text)
    for part in reversed(parts):
        values = [float(n) for n in SIGNED.findall(part.rsplit("=", 1)[-1])]
        if not values:
            continue
        if "=" in part:
            return values[0]
        for result in reversed(results):
            if result in values and (result == results[-1] or result not in given):
                return result
        return ([v for v in values if v not in given] or values)[-1]
    return None


def assess(reply, problem):
    """Return the repaired text, its answer, and a weight that is 1 if nothing is suspect."""
    given = numbers(problem)
    text, results = repair(plain(reply.text), given)
    answer = final_answer(text, given, results)
    if answer is None:
        return text, None, 0.0
    weight = 1.0
    if reply.finish_reason == "length":
        weight *= 0.05
    if answer < 0:
        weight *= 0.1
    elif answer == 0:
        weight *= 0.4
    if abs(answer - round(answer)) > 1e-6:
        weight *= 0.25
    if answer in given:
        weight *= 0.8
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    work = numbers(" ".join(line for line in lines if "=" in line) or text)
    for n in given - {1.0}:
        forms = [n]
        if "%" in problem or "percent" in problem or "cent" in problem:
            forms += [n / 100, 1 + n / 100, 1 - n / 100]
        if not any(abs(f - w) < 1e-6 for f in forms for w in work):
            weight *= 0.7
    long = [re.sub(r"^\d+\.\s*", "", line) for line in lines if len(line) > 40]
    if len(set(long)) < len(long):
        weight *= 0.5
    return text, answer, weight


class Harness:
    def solve(self, input: str, ctx: Context) -> str:
        problem = plain(input)
        attempts = [
            (f"Solve the problem step by step.\n\nProblem: {input}", 0),
            (f"{input}\nLet's think step by step.", 0),
            (input, 0.5),
        ]
        used, votes, texts, fallback = 0, {}, {}, ""
        for i, (prompt, temperature) in enumerate(attempts):
            size = ctx.count_tokens(prompt) + 30  # margin for the chat template
            room = min(420, BUDGET - used - size)
            if i and room < 130:
                break
            try:
                reply = ctx.llm(prompt, max_tokens=max(room, 1), temperature=temperature)
            except ModelError:
                continue
            used += (reply.prompt_tokens or size) + (reply.completion_tokens or room)
            fallback = fallback or reply.text
            try:
                text, answer, weight = assess(reply, problem)
            except (ValueError, OverflowError):
                continue
            ctx.log(attempt=i, answer=answer, weight=weight, used=used)
            if answer is None:
                continue
            key = show(answer)
            votes[key] = votes.get(key, 0.0) + weight
            texts.setdefault(key, text)
            if votes[key] >= 0.95:
                break
        if not votes:
            return fallback
        best = max(votes, key=votes.get)
        return f"{texts[best]}\n\nThe answer is \\boxed{{{best}}}."