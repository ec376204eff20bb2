"""ACE: keep a playbook of short, counted items, and change it only by small edits.

A generator answers with the playbook, a reflector draws a lesson from each outcome, and a curator turns lessons into
edits, which code merges. No call ever rewrites the whole playbook.
"""

import re
from dataclasses import dataclass
from typing import Any

from metaharness.harness import Context, Example, TextIndex, as_text

BATCH = 4  # How many examples are answered before the playbook is edited.
ALIKE = 0.85  # A new item that is this similar to an old one is a duplicate.
PLAYBOOK_TOKENS = 12_000  # The playbook also gets no more than a third of the model's window.

USED = re.compile(r"(?i)\**Used\W*:[ *]*(\[\d+\][ ,]*)+")  # As in "Used: [1] [4]".
VOTES = re.compile(r"(?im)^\W*(helpful|harmful)\W*:(.*)")


@dataclass
class Item:
    text: str
    helpful: int = 0
    harmful: int = 0


class Harness:
    def __init__(self) -> None:
        self.items: dict[int, Item] = {}
        self.last_id = 0

    def learn(self, examples: list[Example], ctx: Context) -> None:
        examples = [example.as_text() for example in examples]
        for start in range(0, len(examples), BATCH):
            if ctx.calls_left < 2 * BATCH + 1:  # An attempt and a lesson for each example, and one call to edit.
                break
            batch = examples[start : start + BATCH]
            lessons = []
            for example, reflection in zip(batch, self.reflect(batch, ctx), strict=True):
                self.count_votes(reflection)
                lesson = VOTES.sub("", reflection).strip()
                lessons.append(f"Input: {example.input}\nCorrect answer: {example.target}\nLesson: {lesson}")
            lessons = ctx.fit(lessons, lambda lessons: self.curator_prompt(lessons, ctx))
            reply = ctx.llm(self.curator_prompt(lessons, ctx))
            edits = reply.text
            if reply.truncated:  # Half of a rule could mislead.
                edits, _, _ = edits.rpartition("\n")
            self.apply_edits(edits)
            self.prune(ctx)

    def solve(self, input: Any, ctx: Context) -> Any:
        input = as_text(input, ctx.images)
        attempt = ctx.llm(self.generator_prompt(input, ctx), images=ctx.images).text
        ctx.log(attempt=attempt)  # The online protocol hands this back to `learn`.
        return ctx.task.read_answer(USED.sub("", attempt))

    def reflect(self, examples: list[Example], ctx: Context) -> list[str]:
        """Return a reflection on each example. Those that `solve` has not attempted are attempted first."""
        unanswered = [example for example in examples if example.prediction is None]
        new_attempts = ctx.llm_many([self.generator_prompt(example.input, ctx) for example in unanswered])
        prompts = []
        for example in examples:
            attempt = new_attempts.pop(0).text if example.prediction is None else example.notes.get("attempt", "")
            prompts.append(self.reflector_prompt(example, attempt))
        return [reply.text for reply in ctx.llm_many(prompts)]

    def count_votes(self, reflection: str) -> None:
        """Update the items' counts from lines such as "Helpful: [1] [4]"."""
        for verdict, listed_ids in VOTES.findall(reflection):
            ids = {int(id) for id in re.findall(r"\d{1,6}", listed_ids)}
            for id in ids & self.items.keys():
                if verdict.lower() == "helpful":
                    self.items[id].helpful += 1
                else:
                    self.items[id].harmful += 1

    def apply_edits(self, edits: str) -> None:
        """Apply each line of the form "ADD: text" or "UPDATE [id]: text"."""
        command = r"(?:ADD|UPDATE \[?(\d{1,6})\]?)"
        colon = r"\**:\** *"  # The model may put the command in bold.
        for id, text in re.findall(rf"(?m)^\W*{command}{colon}(\S.*)", edits):
            if id and int(id) in self.items:
                self.items[int(id)].text = text
            elif not self.is_duplicate(text):
                self.last_id += 1
                self.items[self.last_id] = Item(text)

    def is_duplicate(self, text: str) -> bool:
        old_texts = [item.text for item in self.items.values()]
        # The new text is indexed too, or its new words would not count against a match.
        similarities = TextIndex([*old_texts, text]).scores(text)[: len(old_texts)]
        return max(similarities, default=0) >= ALIKE

    def prune(self, ctx: Context) -> None:
        """Drop the least helpful items until the playbook fits. Among equals, the oldest goes first."""
        best_first = sorted(self.items, key=lambda id: (self.items[id].harmful - self.items[id].helpful, -id))
        kept = ctx.fit(best_first, self.playbook, max_tokens=min(PLAYBOOK_TOKENS, ctx.window // 3))
        self.items = {id: self.items[id] for id in sorted(kept)}

    def playbook(self, ids: list[int] | None = None) -> str:
        """Return the playbook as text, or only the items with these ids."""
        lines = []
        for id, item in self.items.items():
            if ids is None or id in ids:
                lines.append(f"[{id}] helpful={item.helpful} harmful={item.harmful} :: {item.text}")
        return "\n".join(lines) if lines else "(empty)"

    def generator_prompt(self, input: str, ctx: Context) -> str:
        labels = f"\nLabels: {', '.join(ctx.task.labels)}" if ctx.task.labels else ""
        playbook = ""
        if self.items:
            playbook = (
                f"Playbook:\n{self.playbook()}\n\n"
                'If you use any of these items, name them after your answer, as in "Used: [1] [4]".\n\n'
            )
        return f"{ctx.task.instruction}{labels}\n\n{playbook}Input: {input}\nAnswer:"

    def reflector_prompt(self, example: Example, attempt: str) -> str:
        used_ids = [int(id) for id in re.findall(r"\[(\d{1,6})\]", attempt) if int(id) in self.items]
        judging = ""
        if used_ids:  # Asked to judge no items, a small model would give the two lines and no lesson.
            judging = (
                f"Items used:\n{self.playbook(used_ids)}\n\n"
                'First judge these items, in two lines: "Helpful: [ids]" and "Harmful: [ids]".\n'
            )
        return (
            f"Input: {example.input}\n\nAttempt: {attempt}\n\nCorrect answer: {example.target}\n\n{judging}"
            "Reflect: what in the input points to the correct answer? Give a short lesson that would carry over to "
            "other inputs."
        )

    def curator_prompt(self, lessons: list[str], ctx: Context) -> str:
        reflections = "\n\n".join(lessons)
        return (
            f"You curate a playbook for a model whose task is: {ctx.task.instruction!r}\n\n"
            f"Playbook:\n{self.playbook()}\n\nNew lessons:\n\n{reflections}\n\n"
            "Turn each new lesson into a short rule that says which kind of input has which answer. Write one line for "
            'each rule, starting with "ADD:". To reword an item of the playbook, start with "UPDATE [id]:".'
        )
