"""What a rival optimiser gets: the proposer's model, and a way to have one harness evaluated."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any

from metaharness import source
from metaharness.errors import Rejected, UserError
from metaharness.harness import as_text
from metaharness.runs.experience import input_in
from metaharness.runs.records import Candidate, ExampleKey, example_scores, frontier
from metaharness.runs.trace import last_events, read_trace, trace_path
from metaharness.search.search import Search
from metaharness.search.skill import render_contract

_GOAL = "A harness is the code around a frozen language model. Raise its score, and waste no tokens in its prompts."
REPLY_FORM = "Reply with one whole harness file, in a ```python block."

_CODE_BLOCK = re.compile(r"^(?P<fence>`{3,})\w*\n(?P<code>.*?)^(?P=fence)", re.DOTALL | re.MULTILINE)


class RivalSearch:
    """Each proposal of a rival's is one iteration of the search, with one candidate."""

    def __init__(self, search: Search, name: str) -> None:
        assert search.proposer_gateway
        self.name = name
        self.run = search.run
        self.evaluator = search.evaluator
        self.task_description = f"{_GOAL}\n\n{render_contract(search.evaluator)}"
        self.as_recommended = search.plan.rival_setup == "recommended"
        self._search = search
        self._gateway = search.proposer_gateway
        self._one_submission_at_a_time = asyncio.Lock()

    @property
    def proposals_left(self) -> int:
        """A proposal that is refused counts too, as it does in our own loop."""
        if self._search.is_out_of_examples:
            return 0
        return self._search.plan.iterations - len(self.run.iterations)

    def best_seed(self) -> Candidate:
        seeds = frontier(self.run.seeds)
        if not seeds:
            raise UserError(f"No seed calls the model and works, so {self.name} has nothing to start from: add one.")
        return seeds[0]

    def source_of(self, candidate: Candidate) -> str:
        return self.run.files[candidate.id].source

    async def call_model(self, messages: Sequence[dict[str, Any]]) -> str:
        """Return a fresh reply of the proposer's model."""
        try:
            reply = await self._gateway.sample({"messages": messages, "temperature": 1})
        except Rejected as error:
            return f"The model refused the call: {error}"
        return reply.text

    async def improve(self, parent: Candidate) -> None:
        """Show the model one harness and its score, and submit the better one that it writes."""
        shown = f"This harness scores {parent.search_result.score:.3f}:\n\n```python\n{self.source_of(parent)}\n```"
        prompt = f"{self.task_description}\n\n{shown}\n\nWrite a better one. {REPLY_FORM}"
        reply = await self.call_model([{"role": "user", "content": prompt}])
        await self.submit(_code_in(reply), parent=parent.id)

    async def submit(
        self, code: str, parent: int | None = None, examples: Sequence[ExampleKey] | None = None
    ) -> Candidate | None:
        """Have a harness validated and evaluated, unless the proposals are used up. Return what `find` does.

        It is evaluated on `examples`, or else on the whole search set.
        """
        async with self._one_submission_at_a_time:
            if self._search.finished:
                return self.find(code)
            workspace = await self._search.ask(self.name)
            (workspace.outbox / f"{self.name}-{workspace.iteration}.py").write_text(code, "utf-8", "backslashreplace")
            [candidate] = await self._search.record(workspace, parent=parent)
            if candidate.accepted:
                return await self._search.evaluate_on(candidate, examples or self.evaluator.examples("search"))
            return self.find(code) if candidate.status == "duplicate" else candidate

    async def scores(self, code: str, examples: Sequence[ExampleKey]) -> list[float]:
        """Return a submitted harness's score on each example, running any that it has not met.

        One that was refused scores 0.
        """
        async with self._one_submission_at_a_time:
            candidate = self.find(code)
            if candidate is None or not candidate.accepted:
                return [0.0 for _ in examples]
            scored = {outcome.key for outcome in self.run.experience.outcomes(candidate)}
            if not scored.issuperset(examples):
                await self._search.evaluate_on(candidate, sorted(scored.union(examples)))
            all_scores = example_scores(self.run.experience.outcomes(candidate))
            return [all_scores[dataset][example] for dataset, example in examples]

    def describe_trial(self, candidate: Candidate, example: ExampleKey) -> dict[str, Any]:
        """Return what a candidate did on an example. With the recommended set-up, that includes each model call."""
        if not candidate.accepted:
            return {"Feedback": candidate.reason}
        trace = trace_path(self.run.experience.folder(candidate), *example)
        events = last_events(trace)
        result = events.get("result", {})
        verdict = f"The target is {result.get('target')!r}. The score is {result.get('score')}."
        error = events.get("error", {}).get("text", "")
        described = {"Input": input_in(events)}
        if self.as_recommended:
            described["Model calls"] = [_describe_call(event) for event in read_trace(trace) if event["event"] == "llm"]
        described["Answer"] = result.get("answer")
        described["Feedback"] = " ".join([verdict, result.get("feedback", ""), error]).strip()
        return described

    def find(self, code: str) -> Candidate | None:
        """Return the candidate that has this code. One that was accepted comes before one that was refused."""
        wanted = _comparable(code)
        same = [
            candidate for candidate in self.run.candidates.values() if _comparable(self.source_of(candidate)) == wanted
        ]
        return min(same, key=lambda candidate: not candidate.accepted, default=None)


def _code_in(reply: str) -> str:
    """Return the longest block of code in a reply, or the whole reply if it has none."""
    return max((block["code"] for block in _CODE_BLOCK.finditer(reply)), key=len, default=reply)


def _describe_call(event: dict[str, Any]) -> dict[str, Any]:
    return {"Prompt": as_text(event["messages"]), "Reply": event.get("reply", {}).get("text", event.get("refused"))}


def _comparable(code: str) -> str:
    """Return the fingerprint of a harness, or the text itself if that is not one."""
    try:
        return source.fingerprint(code)
    except source.InvalidSource:
        return code
