"""MCE: evolve written skills for building context, and keep the context that validates best.

The upper level writes a new skill by crossing the earlier ones in the light of their scores. The lower level follows
that skill to turn rollouts on training examples into context.
"""

import random
from dataclasses import dataclass
from typing import Any

from metaharness.harness import Context, Example, as_text, read_answer

GENERATIONS = 5
VALIDATION = 40  # How many training examples are kept back to score skills, up to a quarter of them.
BATCH = 16  # How many rollouts the lower level reads in each step.
ONLINE_EVERY = 40  # How many examples a generation waits for, when they come one at a time.
NOTES_TOKENS = 8000  # The notes also get no more than a quarter of the model's window.


@dataclass
class Skill:
    text: str
    notes: str  # The context that was built by following this skill.
    training_score: float
    validation_score: float


class Harness:
    def __init__(self) -> None:
        self.pending: list[Example] = []  # Examples that no generation has learned from yet.
        self.validation: list[Example] = []
        self.skills: list[Skill] = []

    def learn(self, examples: list[Example], ctx: Context) -> None:
        self.pending += [example.as_text() for example in examples]
        online = any(example.prediction is not None for example in examples)
        needed = ONLINE_EVERY if online else 2  # At the least, one to validate on and one to learn from.
        if len(self.pending) < needed:
            return
        random.shuffle(self.pending)
        if not self.validation:
            size = max(1, min(VALIDATION, len(self.pending) // 4, ctx.calls_left // 12))
            self.validation = self.pending[:size]
            self.pending = self.pending[size:]
            _, score = self.roll_out(self.validation, "", ctx)
            self.skills.append(Skill("Build no context.", notes="", training_score=0, validation_score=score))
        generations = 1 if online else min(GENERATIONS, len(self.pending))
        for generation in range(generations):
            self.evolve(self.pending[generation::generations], generations - generation, ctx)
        self.pending = []

    def solve(self, input: Any, ctx: Context) -> Any:
        input = as_text(input, ctx.images)
        reply = ctx.llm(answer_prompt(input, self.best_notes(), ctx), images=ctx.images)
        return ctx.task.read_answer(reply.text)

    def best_notes(self) -> str:
        if not self.skills:
            return ""
        return max(self.skills, key=lambda skill: skill.validation_score).notes

    def evolve(self, examples: list[Example], generations_left: int, ctx: Context) -> None:
        """Run one generation: write a new skill, follow it to revise the notes, and score the result."""
        # Each example takes a call, and each batch one more. So do the skill and each validation example.
        calls_for_examples = ctx.calls_left // generations_left - len(self.validation) - 2
        examples = examples[: max(0, calls_for_examples * BATCH // (BATCH + 1))]
        if not examples:
            return
        skill = self.write_skill(ctx)
        notes = self.best_notes()
        batch_scores = []
        for start in range(0, len(examples), BATCH):
            attempts, score = self.roll_out(examples[start : start + BATCH], notes, ctx)
            batch_scores.append(score)
            notes = self.revise(notes, skill, attempts, ctx)
        training_score = sum(batch_scores) / len(batch_scores)
        _, validation_score = self.roll_out(self.validation, notes, ctx)
        self.skills.append(Skill(skill, notes, training_score, validation_score))
        ctx.log(skill=skill, validation=validation_score)

    def write_skill(self, ctx: Context) -> str:
        history = "\n\n".join(
            f"Skill {number} (training {skill.training_score:.2f}, validation {skill.validation_score:.2f}):\n"
            f"{skill.text}"
            for number, skill in enumerate(self.skills)
        )
        return ctx.llm(
            f"A model's task is: {ctx.task.instruction!r}\nIt is helped by notes, which are written from its graded "
            f"attempts. A skill says how to write those notes. These have been tried:\n\n{history}\n\n"
            "Write a new skill. Cross the parts that raised validation scores, and drop what overfits or did not help. "
            "Give it as a few numbered steps: what to look for in the attempts, and how to organise the notes."
        ).text

    def revise(self, notes: str, skill: str, attempts: list[str], ctx: Context) -> str:
        """Have the model follow the skill on these attempts, and return the revised notes."""

        old_notes = f"Notes so far:\n{notes}\n\n" if notes else ""

        def prompt(attempts: list[str]) -> str:
            graded = "\n\n".join(attempts)
            return (
                f"Follow this skill:\n{skill}\n\nA model's task is: {ctx.task.instruction!r}\n\n"
                f"Its graded attempts:\n{graded}\n\n{old_notes}"
                "Write the model's new notes in full, as a list. They should say which kinds of input have which "
                "correct answer. Do not copy the attempts."
            )

        attempts = ctx.fit(attempts, prompt)
        reply = ctx.llm(prompt(attempts))
        revised = reply.text.strip()
        if reply.truncated:  # Half of a note could mislead.
            revised, _, _ = revised.rpartition("\n")
        # Fitting a list of characters cuts the text to the token limit.
        characters = ctx.fit(list(revised), "".join, max_tokens=min(NOTES_TOKENS, ctx.window // 4))
        return "".join(characters) if characters else notes

    def roll_out(self, examples: list[Example], notes: str, ctx: Context) -> tuple[list[str], float]:
        """Answer the examples with these notes. Return the graded attempts, and the share that were right."""
        replies = ctx.llm_many([answer_prompt(example.input, notes, ctx) for example in examples])
        attempts = []
        correct = 0
        for example, reply in zip(examples, replies, strict=True):
            answer = read_answer(reply.text, ctx.task.labels)
            attempts.append(f"Input: {example.input[:1000]}\nAnswered: {answer}\nCorrect: {example.target}")
            if answer.casefold() == example.target.casefold():
                correct += 1
        return attempts, correct / len(examples)


def answer_prompt(input: str, notes: str, ctx: Context) -> str:
    labels = f"\nLabels: {', '.join(ctx.task.labels)}" if ctx.task.labels else ""
    notes_section = f"Notes:\n{notes}\n\n" if notes else ""
    return f"{ctx.task.instruction}{labels}\n\n{notes_section}Input: {input}\nAnswer:"
